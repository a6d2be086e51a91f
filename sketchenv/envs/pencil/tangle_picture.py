"""Draws a tangle, or any part of it at any size."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sketchenv.canvas.jit import inlined, kernel
from sketchenv.core.tasks import Problem
from sketchenv.envs.pencil.tangles import SHEARS, along_arc, arcs_of, fitted_warp, on_page, tiles_of, to_page

LINE_RADIUS, DOT_RADIUS, GAP = 0.1, 0.5, 0.24  # on the lattice, where a tile is 2 wide; and as a share of an arc
HALO_RADIUS = 0.015  # of the page's side. It shows where a small dot is, and hides no line
DOT_COLOUR, HALO_COLOUR = (225, 20, 20), (255, 185, 185)
WHOLE = (0.0, 0.0, 1.0, 1.0)


def draw_tangle(problem: Problem, shape: tuple[int, int], box: Sequence[float] = WHOLE) -> np.ndarray:
    """The picture, uint8 (H, W, 3), of the part of the page within a `box` from 0 to 1."""
    warp, corner = fitted_warp(problem), np.array(box[:2], np.float64)
    pixels = np.array(shape[::-1]) / (np.array(box[2:]) - corner)  # for the whole page, across and down
    unit = warp[SHEARS, 0] * pixels[0]
    grey = np.full(shape, 255, np.uint8)
    _draw_arcs(grey, warp, arcs_of(tiles_of(problem)), corner, pixels, max(LINE_RADIUS * unit, 0.6), unit)
    picture = np.empty((*shape, 3), np.uint8)
    _copy_grey(grey, picture)

    centre = (on_page(warp, np.array([problem["start"]]))[0] - corner) * pixels
    halo, cover = _disc(centre, HALO_RADIUS * pixels[0], shape)
    picture[halo] = np.minimum(picture[halo], np.rint(cover * HALO_COLOUR + (1 - cover) * 255))
    dot, cover = _disc(centre, DOT_RADIUS * unit, shape)
    picture[dot] = np.rint(cover * DOT_COLOUR + (1 - cover) * picture[dot])
    return picture


def _disc(centre: np.ndarray, radius: float, shape: tuple[int, int]) -> tuple[Any, np.ndarray]:
    """The index of the pixels about a disc, and the share of each that it covers."""
    (x, y), (height, width) = centre, shape
    rows = np.arange(max(int(y - radius) - 1, 0), min(int(y + radius) + 2, height))
    columns = np.arange(max(int(x - radius) - 1, 0), min(int(x + radius) + 2, width))
    distances = np.sqrt((columns + 0.5 - x) ** 2 + (rows[:, None] + 0.5 - y) ** 2)
    return np.ix_(rows, columns), (radius + 0.5 - distances).clip(0, 1)[..., None]


@kernel
def _copy_grey(grey: np.ndarray, picture: np.ndarray) -> None:
    for y, x in np.ndindex(grey.shape):
        picture[y, x, 0] = picture[y, x, 1] = picture[y, x, 2] = grey[y, x]


@kernel
def _draw_arcs(
    grey: np.ndarray,
    warp: np.ndarray,
    arcs: np.ndarray,
    corner: np.ndarray,
    pixels: np.ndarray,
    radius: float,
    unit: float,
) -> None:
    pieces, reach = 2 + int(math.sqrt(unit)), 4 * unit  # for each half of an arc; and in pixels from its first joint
    for index, (x0, y0, x1, y1) in enumerate(arcs):
        half = 0.5 - GAP if index % 2 and (x0 == x1 or y0 == y1) else 0.5
        for end in (0, 1):  # from each joint inwards
            before = (0.0, 0.0)
            for piece in range(pieces + 1):
                x, y = along_arc(x0, y0, x1, y1, abs(end - half * piece / pieces))
                x, y = to_page(warp, x, y)
                after = (x - corner[0]) * pixels[0], (y - corner[1]) * pixels[1]
                if not (-reach < after[0] < grey.shape[1] + reach and -reach < after[1] < len(grey) + reach):
                    break
                if piece:
                    _draw_piece(grey, before, after, radius)
                before = after


@inlined
def _draw_piece(grey: np.ndarray, start: tuple[float, float], end: tuple[float, float], radius: float) -> None:
    (x0, y0), (x1, y1) = start, end
    run, rise = x1 - x0, y1 - y0
    per_square = 1 / (run * run + rise * rise + 1e-12)
    for y in range(max(int(min(y0, y1) - radius), 0), min(int(max(y0, y1) + radius) + 1, len(grey))):
        for x in range(max(int(min(x0, x1) - radius), 0), min(int(max(x0, x1) + radius) + 1, grey.shape[1])):
            across, down = x + 0.5 - x0, y + 0.5 - y0
            share = min(max((across * run + down * rise) * per_square, 0.0), 1.0)
            distance = math.sqrt((across - share * run) ** 2 + (down - share * rise) ** 2)
            grey[y, x] = min(grey[y, x], int(255 * min(max(distance - radius + 0.5, 0.0), 1.0)))
