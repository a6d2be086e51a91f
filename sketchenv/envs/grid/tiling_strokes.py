"""Reads a stroke as the board's cells that it covers, and finds a stroke for given cells."""

import numpy as np

from sketchenv.canvas.jit import kernel
from sketchenv.canvas.raster import (
    END_OPACITY,
    END_RADIUS,
    START_OPACITY,
    START_RADIUS,
    STROKE_SIZE,
    flatten,
    row_scratch,
    weigh_row,
)
from sketchenv.canvas.rng import uniform
from sketchenv.canvas.simd import LANES, count_bits
from sketchenv.envs.grid.polyominoes import has_bit
from sketchenv.envs.grid.tiling_picture import COLUMNS, LEFT, TOP, Artwork


@kernel
def covered_cells(art: Artwork, height: int, stroke: np.ndarray) -> int:
    """The bit mask of the cells whose centres a `stroke` would ink, whatever its opacity."""
    size, cell, width = len(art.background), art.tiles.shape[1], art.places[COLUMNS]
    opaque = stroke.copy()
    opaque[START_OPACITY] = opaque[END_OPACITY] = 1
    cones, mask = flatten(opaque, size, size), 0
    scratch, weights = row_scratch(size), np.empty(size + LANES, np.float32)
    for row in range(height):
        left, right = weigh_row(cones, art.places[TOP] + row * cell + cell // 2, scratch, weights)
        for column in range(width):
            x = art.places[LEFT] + column * cell + cell // 2
            if left <= x < right and weights[x] > 0.5:
                mask |= 1 << (row * width + column)
    return mask


@kernel
def stroke_covering(art: Artwork, height: int, wanted: int) -> np.ndarray:
    """A stroke that covers exactly the cells of the mask `wanted`, or all zeros.

    It climbs from random strokes near them.
    """
    rng, cell = np.zeros(1, np.uint64), art.tiles.shape[1] / len(art.background)
    bits = [bit for bit in range(63) if has_bit(wanted, bit)]
    stroke, fewest = np.ones(STROKE_SIZE, np.float32), 64
    for attempt in range(200_000):
        trial = stroke.copy()
        if attempt % 200 == 0:
            for point in (0, 2, 4):
                row, column = divmod(bits[int(uniform(rng) * len(bits))], art.places[COLUMNS])
                trial[point] = art.places[LEFT] / len(art.background) + (column + 0.5) * cell
                trial[point + 1] = art.places[TOP] / len(art.background) + (row + 0.5) * cell
            trial[START_RADIUS], trial[END_RADIUS] = 3 * cell * uniform(rng), 3 * cell * uniform(rng)
            fewest = 64
        else:
            for index in (0, 1, 2, 3, 4, 5, START_RADIUS, END_RADIUS):
                trial[index] = min(max(trial[index] + cell * (uniform(rng) - 0.5), 0.0), 1.0)
        errors = count_bits(covered_cells(art, height, trial) ^ wanted)
        if errors == 0:
            return trial
        if errors <= fewest:
            stroke, fewest = trial, errors
    return np.zeros(STROKE_SIZE, np.float32)
