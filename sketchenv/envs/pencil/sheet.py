"""A picture with an agent's *marks*, each of which claims to be one object: its state, and the kernels that add to it.

A mark is made of *shapes*: strokes and polygons. A pixel belongs to the first shape that covers its centre.
"""

import math
from typing import NamedTuple

import numpy as np

from sketchenv.canvas.jit import inlined, kernel
from sketchenv.canvas.padded import blank_padded
from sketchenv.canvas.raster import (
    END_OPACITY,
    START_OPACITY,
    STROKE_SIZE,
    flatten,
    row_range,
    row_scratch,
    weigh_row,
)
from sketchenv.canvas.simd import LANES
from sketchenv.envs.pencil.labels import CROWD, MAX_OBJECTS, OUTSIDE

MAX_CORNERS = 64
STROKE = 0  # in place of a shape's count of corners
RIM_COLOUR, WASH = (255, 0, 255), (255, 215, 255)
OBJECTS, MARKS, SHAPES = range(3)  # of `Sheet.counts`
OWNER, CORNERS = range(2)  # of `Sheet.kinds`
# Of `Sheet.tallies`: a mark's pixels, those in a crowd, the object that it fits best, the pixels they share, its box.
AREA, IN_CROWD, NEAREST, SHARED, LEFT, TOP, RIGHT, BOTTOM = range(8)


class Sheet(NamedTuple):
    """The state of the annotation env. Kernels change its arrays in place."""

    reference: np.ndarray  # padded
    canvas: np.ndarray  # padded
    labels: np.ndarray  # the truth
    areas: np.ndarray  # of each object, by its number
    marks: np.ndarray  # for each pixel, its mark's number from 1, or 0
    tallies: np.ndarray  # by that number
    shapes: np.ndarray  # in order: a stroke's values, or a polygon's x and y from 0 to 1
    kinds: np.ndarray  # of each of those
    counts: np.ndarray
    terms: np.ndarray

    @property
    def pictures(self) -> tuple[np.ndarray, ...]:
        """The padded pictures of an observation, in its order."""
        return self.reference, self.canvas


def blank_sheet(size: int, budget: int, terms: int) -> Sheet:
    """An empty sheet of `size` pixels a side, with room for `budget` shapes and so many `terms`."""
    return Sheet(
        reference=blank_padded(size, size),
        canvas=blank_padded(size, size),
        labels=np.zeros((size, size), np.int16),
        areas=np.zeros(MAX_OBJECTS + 1, np.int32),
        marks=np.zeros((size, size), np.int16),
        tallies=np.zeros((budget + 1, BOTTOM + 1), np.int32),
        shapes=np.zeros((budget, 2 * MAX_CORNERS), np.float32),
        kinds=np.zeros((budget, 2), np.int32),
        counts=np.zeros(3, np.int64),
        terms=np.zeros(terms),
    )


@inlined
def mark_at(marks: np.ndarray, x: float, y: float) -> int:
    """The number of the mark at a point from 0 to 1, or 0."""
    size = len(marks)
    return marks[min(int(y * size), size - 1), min(int(x * size), size - 1)]


@kernel
def stroke_spans(stroke: np.ndarray, size: int) -> np.ndarray:
    """The pixels under a stroke's body, whatever its opacity and colour, as rows of (y, left, right)."""
    opaque = np.zeros(STROKE_SIZE, np.float32)
    for index in range(END_OPACITY):  # Numba takes seconds to compile the copy of a slice
        opaque[index] = stroke[index]
    opaque[START_OPACITY] = opaque[END_OPACITY] = 1
    cones, scratch, weights = flatten(opaque, size, size), row_scratch(size), np.empty(size + LANES, np.float32)
    top, bottom = row_range(cones)
    spans, count = np.empty((4 * max(bottom - top, 0), 3), np.int32), 0
    for y in range(top, bottom):
        x, right = weigh_row(cones, y, scratch, weights)
        while x < right:
            left = x
            while x < right and weights[x] > 0.5:
                x += 1
            if x > left and count < len(spans):
                spans[count, 0], spans[count, 1], spans[count, 2] = y, left, x
                count += 1
            x += 1
    return spans[:count]


@kernel
def polygon_spans(corners: np.ndarray, size: int) -> np.ndarray:
    """As `stroke_spans`, for a polygon's `corners`: x, y, x, y. Where it crosses itself, the even-odd rule holds."""
    xs, ys, top, bottom = np.empty(len(corners) // 2), np.empty(len(corners) // 2), size, 0
    for index in range(len(xs)):
        xs[index], ys[index] = np.float64(corners[2 * index]) * size, np.float64(corners[2 * index + 1]) * size
        row = min(max(math.ceil(ys[index] - 0.5), 0), size)
        top, bottom = min(top, row), max(bottom, row)
    spans, count = np.empty((max(bottom - top, 0) * (len(xs) // 2), 3), np.int32), 0
    crossings = np.empty(len(xs))
    for y in range(top, bottom):
        found = 0
        for index in range(len(xs)):
            if (ys[index - 1] > y + 0.5) != (ys[index] > y + 0.5):
                along = (y + 0.5 - ys[index - 1]) / (ys[index] - ys[index - 1])
                x, place = xs[index - 1] + along * (xs[index] - xs[index - 1]), found
                while place and crossings[place - 1] > x:
                    crossings[place] = crossings[place - 1]
                    place -= 1
                crossings[place] = x
                found += 1
        for pair in range(0, found, 2):
            left, right = max(math.ceil(crossings[pair] - 0.5), 0), min(math.ceil(crossings[pair + 1] - 0.5), size)
            spans[count, 0], spans[count, 1], spans[count, 2] = y, left, right
            count += 1
    return spans[:count]


@kernel
def shape_spans(values: np.ndarray, corners: int, size: int) -> np.ndarray:
    """The spans of one of `Sheet.shapes`, on a canvas of any `size`."""
    if corners == STROKE:
        return stroke_spans(values, size)
    return polygon_spans(values[: 2 * corners], size)


@kernel
def add_shape(sheet: Sheet, values: np.ndarray, corners: int, owner: int) -> int:
    """Add a shape to the mark `owner`, or make a new mark of it if that is 0. Returns how many pixels it took."""
    counts, size = sheet.counts, len(sheet.marks)
    place = min(counts[SHAPES], len(sheet.shapes) - 1)  # there is room for a whole budget, and no bounds check
    if not owner:
        counts[MARKS] = owner = min(counts[MARKS] + 1, len(sheet.shapes))
        for index in range(BOTTOM + 1):
            sheet.tallies[owner, index] = size if index in (LEFT, TOP) else 0
    for index in range(len(values)):
        sheet.shapes[place, index] = values[index]
    sheet.kinds[place, OWNER], sheet.kinds[place, CORNERS], counts[SHAPES] = owner, corners, place + 1

    tally, taken = sheet.tallies[owner], 0
    for y, left, right in shape_spans(sheet.shapes[place], corners, size):
        before = taken
        for x in range(left, right):
            if not sheet.marks[y, x] and sheet.labels[y, x] != OUTSIDE:
                sheet.marks[y, x] = owner
                taken += 1
        if taken > before:
            tally[LEFT], tally[RIGHT] = min(tally[LEFT], left), max(tally[RIGHT], right)
            tally[TOP], tally[BOTTOM] = min(tally[TOP], y), max(tally[BOTTOM], y + 1)
    if taken:
        _show_and_count(sheet, owner)
    return taken


@kernel
def _show_and_count(sheet: Sheet, mark: int) -> None:
    """Wash a mark, with a solid rim, and renew its tally. No other mark's pixels or rim can have changed."""
    tally, marks, last = sheet.tallies[mark], sheet.marks, len(sheet.marks) - 1
    shared = np.zeros(sheet.counts[OBJECTS] + 1 - CROWD, np.int64)  # by label: a crowd's is the last
    for y in range(tally[TOP], tally[BOTTOM]):
        above, row, below = marks[max(y - 1, 0)], marks[y], marks[min(y + 1, last)]
        for x in range(tally[LEFT], tally[RIGHT]):
            if row[x] == mark:
                shared[sheet.labels[y, x]] += 1
                is_inner = above[x] == below[x] == row[max(x - 1, 0)] == row[min(x + 1, last)] == mark
                for channel in range(3):
                    washed = (sheet.reference[y, x, channel] + WASH[channel]) >> 1
                    sheet.canvas[y, x, channel] = washed if is_inner else RIM_COLOUR[channel]
    tally[AREA], tally[IN_CROWD], best = shared.sum(), shared[CROWD], 0.0
    for number in range(1, sheet.counts[OBJECTS] + 1):
        if shared[number]:
            iou = shared[number] / (tally[AREA] + sheet.areas[number] - shared[number])
            if iou >= best:
                best, tally[NEAREST], tally[SHARED] = iou, number, shared[number]


def washed(picture: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """An enlarged `picture` with its `marks` on it. The wash is fainter than the canvas's, so that edges show."""
    from skimage.segmentation import find_boundaries

    shown = picture.copy()
    shown[marks > 0] = (3 * picture[marks > 0].astype(int) + WASH) // 4
    shown[find_boundaries(marks, connectivity=2, mode="inner")] = RIM_COLOUR
    return shown


def wipe(sheet: Sheet) -> None:
    """Take every mark off a `sheet`."""
    sheet.canvas[:], sheet.marks[:] = sheet.reference, 0
    sheet.counts[MARKS] = sheet.counts[SHAPES] = 0


def remove_mark(sheet: Sheet, mark: int) -> None:
    """Take one `mark` off. Later shapes get what it had kept from them, and later marks move up one number."""
    shapes, kinds = sheet.shapes[: sheet.counts[SHAPES]].copy(), sheet.kinds[: sheet.counts[SHAPES]].tolist()
    wipe(sheet)
    for values, (owner, corners) in zip(shapes, kinds, strict=True):
        number = owner - (owner > mark)
        if owner != mark:
            add_shape(sheet, values, corners, number if number <= sheet.counts[MARKS] else 0)


def marks_at(sheet: Sheet, height: int, width: int) -> np.ndarray:
    """The marks drawn again on the picture at its own `height` and `width`, as int16 numbers."""
    marks = np.zeros((height, width), np.int16)
    for values, (owner, corners) in zip(sheet.shapes, sheet.kinds[: sheet.counts[SHAPES]].tolist(), strict=False):
        _claim(marks, shape_spans(values, corners, max(height, width)), owner)
    return marks


@kernel
def _claim(marks: np.ndarray, spans: np.ndarray, owner: int) -> None:
    for y, left, right in spans:
        for x in range(left, min(right, marks.shape[1]) if y < len(marks) else 0):
            marks[y, x] = marks[y, x] or owner
