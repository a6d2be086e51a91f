"""Crops and scales a photo at every reset. Pillow's resize costs four times this, and holds up a batch."""

import math
from typing import Any

import numpy as np

from sketchenv.canvas.jit import kernel
from sketchenv.canvas.simd import LANES, copy_bytes, load, rounded, splat, store, to_float

SMALLEST_CROP = 0.6  # of the largest that fits


def place_crop(photo_shape: Any, shape: tuple[int, int], draws: Any) -> tuple[Any, Any, Any, Any]:
    """The `top`, `left`, `zoom` and `mirror` that four `draws` from 0 to 1 choose, as numbers or as arrays."""
    girth, down, across, flip = draws
    largest = np.minimum(photo_shape[0] / shape[0], photo_shape[1] / shape[1])
    zoom = largest * (SMALLEST_CROP + (1 - SMALLEST_CROP) * girth)
    return down * (photo_shape[0] - shape[0] * zoom), across * (photo_shape[1] - shape[1] * zoom), zoom, flip < 0.5


@kernel
def resample(
    image: np.ndarray, top: float, left: float, zoom: float, shape: tuple[int, int], mirror: bool
) -> np.ndarray:
    """A crop of a uint8 (H, W, 3) `image`, scaled to `shape`, (height, width), and mirrored left to right if asked.

    Its corner is at (left, top) in `image`, and each of its pixels is `zoom` of that image's pixels wide.
    """
    first_rows, row_weights = _taps(top, zoom, shape[0], image.shape[0])
    first_columns, column_weights = _taps(left, zoom, shape[1], image.shape[1])
    start, stop = 3 * first_columns[0], 3 * (first_columns[-1] + column_weights.shape[1])
    # Whole vectors are read and written, of which a pixel uses three lanes: hence the spare ends.
    source, line = np.empty(image.size + LANES, np.uint8), np.zeros(stop + LANES, np.float32)
    copy_bytes(source, 0, image, 0, image.size)
    result = np.empty(shape[0] * shape[1] * 3 + LANES, np.uint8)
    for y in range(shape[0]):
        for at in range(start, stop, LANES):
            blend = splat(0.0)
            for tap in range(row_weights.shape[1]):
                blend += to_float(load(source, (first_rows[y] + tap) * image.shape[1] * 3 + at)) * row_weights[y, tap]
            store(line, at, blend)
        for x in range(shape[1]):
            column, blend = np.uint64(shape[1] - 1 - x if mirror else x), splat(0.0)
            for tap in range(column_weights.shape[1]):
                blend += load(line, 3 * (first_columns[column] + tap)) * column_weights[column, tap]
            store(result, 3 * (y * shape[1] + x), rounded(blend))
    return result[:-LANES].reshape(shape[0], shape[1], 3)


@kernel
def _taps(start: float, zoom: float, count: int, length: int) -> tuple[np.ndarray, np.ndarray]:
    """For each new pixel, its first source pixel and a triangle of weights, which widens when shrinking."""
    reach = max(zoom, 1.0)
    taps = min(math.ceil(2 * reach), length)
    firsts, weights = np.empty(count, np.int64), np.empty((count, taps), np.float32)
    for index in range(count):
        centre, mass = start + (index + 0.5) * zoom - 0.5, 0.0
        firsts[index] = min(max(math.floor(centre - reach) + 1, 0), length - taps)
        for tap in range(taps):
            weights[index, tap] = max(1 - abs(firsts[index] + tap - centre) / reach, 0)
            mass += weights[index, tap]
        for tap in range(taps):
            weights[index, tap] /= mass
    return firsts, weights
