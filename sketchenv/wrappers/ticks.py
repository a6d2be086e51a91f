"""The margin around a view, from which a model reads where things are."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from sketchenv.canvas.shapes import Drawing, ring
from sketchenv.canvas.view import View
from sketchenv.core.surface import Grid
from sketchenv.envs.easel.brush import SCALE
from sketchenv.envs.easel.pen_tip import MARK_COLOUR

# Lengths are in pixels.
MARGIN, FONT_SIZE = 64, 20
LONG_TICK, SHORT_TICK = 12, 6
LABEL_GAP, CELL_LABEL_GAP = 70, 32  # the least, from one number to the next
TIP_RADIUS = 16
PAPER, INK, CELL_INK = (236, 236, 236), (0, 0, 0), (0, 70, 190)
STEPS = {1: 1, 2: 1, 5: 1, 10: 2, 20: 10, 50: 10, 100: 20, 200: 100, 500: 100, 2000: 1000}  # of long ticks: of short
ACROSS, DOWN = range(2)


class Tick(NamedTuple):
    """A mark on one axis, at so many pixels from the view's left or top. A short one has no label."""

    pixel: float
    label: str = ""
    colour: tuple[int, int, int] = INK


def coordinate_ticks(view: View, axis: int) -> list[Tick]:
    """Ticks at round values of the whole picture's 0 to 1000, as many as can be read."""
    first, last = (round(SCALE * side) for side in view.bounds[axis::2])
    origin, end = view.pixel_of((0, 0))[axis], view.pixel_of((1, 1))[axis]
    unit = (end - origin) / SCALE
    step = next((step for step in STEPS if step * unit >= LABEL_GAP), max(STEPS))
    values = [value for value in range(first, last + 1) if value % STEPS[step] == 0]
    labelled = [value for value in values if value % step == 0] or values[:1] or [first]  # a thin box may hold none
    return [Tick(origin + value * unit, str(value) if value in labelled else "") for value in {*values, *labelled}]


def cell_ticks(view: View, axis: int, grid: Grid) -> list[Tick]:
    """A tick for each column or row of a `grid`, in the middle of as much of it as is in view."""
    start, count = ((grid.left, grid.columns), (grid.top, grid.rows))[axis]
    edges = np.array([view.pixel_of([start + grid.pitch * line] * 2)[axis] for line in range(count + 1)])
    pitch, side = edges[1] - edges[0], view.shape[1 - axis]
    spans = enumerate(itertools.pairwise(edges.clip(0, side)))
    middles = {cell: (near + far) / 2 for cell, (near, far) in spans if far - near >= min(pitch / 2, side / 2, 24)}
    step = next((step for step in STEPS if step * pitch >= CELL_LABEL_GAP), count)
    labelled = [cell for cell in middles if cell % step == 0] or list(middles)[:1]
    return [Tick(middle, str(cell) if cell in labelled else "", CELL_INK) for cell, middle in middles.items()]


def with_ticks(view: View, grid: Grid | None = None, tip: Sequence[float] | None = None) -> np.ndarray:
    """The picture of a `view` in a margin of ticks, with a ring about any `tip`, (x, y) from 0 to 1.

    A `grid` has its cells' numbers above and to the left. Nothing else lies on the view, where it could pass for a
    line.
    """
    height, width = view.shape
    image = Image.new("RGB", (width + 2 * MARGIN, height + 2 * MARGIN), PAPER)
    image.paste(Image.fromarray(view.pixels), (MARGIN, MARGIN))
    pen = ImageDraw.Draw(image)
    for axis in (ACROSS, DOWN):
        ticks = coordinate_ticks(view, axis)
        near_ticks = cell_ticks(view, axis, grid) if grid else ticks
        if tip is not None:
            near_ticks = ticks = [*ticks, Tick(view.pixel_of(tip)[axis], colour=MARK_COLOUR)]
        _draw_ticks(pen, near_ticks, axis, edge=MARGIN, outwards=-1)
        _draw_ticks(pen, ticks, axis, edge=MARGIN + view.shape[axis], outwards=1)
    return np.array(image) if tip is None else _ringed(np.asarray(image), MARGIN + view.pixel_of(tip))


def _draw_ticks(pen: ImageDraw.ImageDraw, ticks: Sequence[Tick], axis: int, edge: int, outwards: int) -> None:
    def point(along: float, out: float) -> tuple[float, float]:
        place = MARGIN + along, edge + outwards * out
        return place if axis == ACROSS else place[::-1]

    anchor = {(ACROSS, -1): "ms", (ACROSS, 1): "mt", (DOWN, -1): "rm", (DOWN, 1): "lm"}[axis, outwards]
    for pixel, label, colour in ticks:
        length = LONG_TICK if label or colour == MARK_COLOUR else SHORT_TICK
        (left, right), (top, bottom) = np.sort([point(round(pixel) - 1, 0), point(round(pixel) + 1, length)], 0).T
        pen.rectangle((left, top, right - 1, bottom - 1), colour)
        pen.text(point(pixel, LONG_TICK + 3), label, colour, _font(), anchor)


def _ringed(picture: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """The ring is open and lets what it crosses show through."""
    drawing, side = Drawing(*picture.shape[:2]), max(picture.shape)
    drawing.paste(picture)
    x, y = 0.5 + (centre - np.divide(picture.shape[1::-1], 2)) / side
    corners = ring(x, y, [TIP_RADIUS / side] * math.ceil(math.tau * TIP_RADIUS / 3))
    drawing.line([*corners, corners[0]], 3 / side, MARK_COLOUR, opacity=0.7)
    return drawing.pixels


@functools.cache
def _font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(FONT_SIZE)
