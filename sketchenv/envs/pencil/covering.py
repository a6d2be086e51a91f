"""The annotation expert's moves, for objects whose pixels are known: strokes that cover them, or polygons."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sketchenv.canvas.jit import kernel
from sketchenv.canvas.raster import END_RADIUS, LEAST_RADIUS, START_RADIUS, STROKE_SIZE, radius_span, unit
from sketchenv.envs.easel.brush import SCALE
from sketchenv.envs.pencil.labels import OUTSIDE
from sketchenv.envs.pencil.sheet import AREA, MARKS, MAX_CORNERS, Sheet, mark_at, stroke_spans

LEAST_GAIN = 0.0035  # in an object's IoU, that is worth a stroke at an effort of 1
CAUTION = 6  # how many times a pixel off the object counts at that effort, since no later stroke can take it back
# How a search may change a stroke: an end with half of the control point, that point, all three, and the radii.
_ALONG_X = np.array([(1, 0, 0.5, 0, 0, 0), (0, 0, 0.5, 0, 1, 0), (0, 0, 2, 0, 0, 0), (1, 0, 1, 0, 1, 0)])
CHANGES = np.zeros((11, STROKE_SIZE))
CHANGES[:8, :6] = [*_ALONG_X, *np.roll(_ALONG_X, 1, axis=1)]
CHANGES[[8, 10], START_RADIUS] = CHANGES[[9, 10], END_RADIUS] = 4  # a radius of 1 is a quarter of the side
Box = tuple[slice, slice]


class Cover(NamedTuple):
    """How much of one object its mark has."""

    number: int
    owner: int  # the mark, or 0 if it has none
    shared: int
    union: int
    caution: float = 1.0  # the weight of a pixel that a stroke adds to the union alone


class Coverer:
    """Finds the moves that mark some `objects`, which are labels, on a sheet in any state."""

    def __init__(self, objects: np.ndarray) -> None:
        from scipy import ndimage  # here, so that making an env does not pay for it

        self._objects = objects
        self._boxes = {number: box for number, box in enumerate(ndimage.find_objects(objects.clip(0)), 1) if box}
        self._found: dict[tuple[int, float], tuple[bytes, float, np.ndarray]] = {}

    def strokes(self, sheet: Sheet, effort: float) -> list[np.ndarray]:
        """For each object that a stroke is worthwhile for, the best one. The greatest gain comes first."""
        least, found = LEAST_GAIN / effort, []
        for number, box in self._boxes.items():
            seen, known = sheet.marks[box].tobytes(), self._found.get((number, effort))
            if known is None or known[0] != seen or not _begins_as_before(sheet, box, known):
                known = self._found[number, effort] = seen, *self._best_stroke(sheet, number, effort)
            if known[1] >= least:
                found.append(known[1:])
        return [stroke for _, stroke in sorted(found, key=lambda each: -each[0])]

    def polygons(self, sheet: Sheet) -> Iterator[tuple[np.ndarray | None, np.ndarray]]:
        """For each large part of an object that is bare: a point on the object's mark if it has one, and its
        corners."""
        from scipy import ndimage

        for number, box in self._boxes.items():
            inside, marks = self._objects[box] == number, sheet.marks[box]
            parts, count = ndimage.label(inside, np.ones((3, 3)))
            owner, corner = self._cover(sheet, number).owner, np.array([box[1].start, box[0].start])
            for part in (parts == index for index in range(1, count + 1)):
                if part.sum() > 0.05 * inside.sum() and np.mean(marks[part] > 0) < 0.3:
                    on_mark = (corner + _deepest(marks == owner)[0]) / len(sheet.marks) if owner else None
                    yield on_mark, (corner + outline_of(part)) / len(sheet.marks)

    def stray_point(self, sheet: Sheet) -> np.ndarray | None:
        """A point on a mark that belongs to no object, if one shows."""
        owners = {self._cover(sheet, number).owner for number in self._boxes} if sheet.counts[MARKS] else set()
        for mark in range(1, sheet.counts[MARKS] + 1):
            if mark not in owners and sheet.tallies[mark, AREA]:
                return _deepest(sheet.marks == mark)[0] / len(sheet.marks)
        return None

    def _cover(self, sheet: Sheet, number: int) -> Cover:
        """An object's mark is the one with the most of it, if a good part of that mark is on it."""
        box = self._boxes[number]
        shared = np.bincount(sheet.marks[box][self._objects[box] == number], minlength=2)
        owner, area = int(shared[1:].argmax()) + 1, int(shared.sum())
        if not shared[owner] or shared[owner] < 0.4 * sheet.tallies[owner, AREA]:
            return Cover(number, 0, 0, area)
        return Cover(number, owner, int(shared[owner]), area + int(sheet.tallies[owner, AREA] - shared[owner]))

    def _best_stroke(self, sheet: Sheet, number: int, effort: float) -> tuple[float, np.ndarray]:
        box, size, least = self._boxes[number], len(sheet.marks), LEAST_GAIN / effort
        cover = self._cover(sheet, number)._replace(caution=max(1.0, CAUTION * min(effort, 1.0)))
        is_bare = (self._objects[box] == number) & (sheet.marks[box] == 0)
        enough = max(least, 0 if cover.owner else 0.5) * cover.union  # with less, a new mark could never match
        if is_bare.sum() <= enough:
            return 0.0, np.zeros(STROKE_SIZE, np.float32)
        corner, (deepest, depth) = np.array([box[1].start, box[0].start]), _deepest(is_bare)
        start, end, radius = _capsule(is_bare)
        guesses = [(start, end, radius), (deepest, deepest, depth)]
        if cover.owner:
            on_mark = np.argwhere(sheet.marks[box] == cover.owner)[:, ::-1] + 0.5
            nearest = on_mark[np.linalg.norm(on_mark - deepest, axis=1).argmin()]
            guesses = [(nearest, deepest, depth), (nearest, nearest, 2 * depth)]
        strokes = np.array([_stroke(corner + start, corner + end, radius, size) for start, end, radius in guesses])
        iou, stroke = _improve(self._objects, sheet.marks, sheet.labels, cover, strokes, depth / 2, least / 5)
        return iou - cover.shared / cover.union, stroke


def _begins_as_before(sheet: Sheet, box: Box, known: tuple[bytes, float, np.ndarray]) -> bool:
    """A stroke may begin outside its object's box, where another mark could have come since."""
    x, y = (min(int(value * len(sheet.marks)), len(sheet.marks) - 1) for value in known[2][:2].tolist())
    is_in_box = box[0].start <= y < box[0].stop and box[1].start <= x < box[1].stop
    return known[1] <= 0 or is_in_box


def _deepest(mask: np.ndarray) -> tuple[np.ndarray, float]:
    """The (x, y) that lies furthest inside a mask, in pixels, and how far."""
    from scipy import ndimage

    depths = ndimage.distance_transform_edt(np.pad(mask, 1))
    y, x = np.unravel_index(depths.argmax(), depths.shape)
    return np.array([x, y]) - 0.5, float(depths[y, x])


def _capsule(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The ends and the radius of a straight stroke with a mask's centre, area and elongation."""
    points = np.argwhere(mask)[:, ::-1] + 0.5
    centre = points.mean(0)
    variances, axes = np.linalg.eigh((points - centre).T @ (points - centre) / len(points))
    short, long = 2 * np.sqrt(variances.clip(0))
    half_length, axis = 0.8 * (long - short), axes[:, 1] * (1 if axes[:, 1].sum() > 0 else -1)
    radius = (math.sqrt(4 * half_length**2 + math.pi * len(points)) - 2 * half_length) / math.pi
    return centre - half_length * axis, centre + half_length * axis, radius


def _stroke(start: np.ndarray, end: np.ndarray, radius: float, size: int) -> np.ndarray:
    stroke = np.zeros(STROKE_SIZE, np.float32)
    stroke[:6] = np.concatenate([start, (start + end) / 2, end]) / size
    stroke[[START_RADIUS, END_RADIUS]] = (radius - LEAST_RADIUS) / radius_span(size, size)
    return stroke


@kernel
def _changed(stroke: np.ndarray, change: np.ndarray, amount: float) -> np.ndarray:
    """Rounded, as a call has it."""
    changed = np.empty(STROKE_SIZE, np.float32)
    for index in range(STROKE_SIZE):
        changed[index] = round(unit(stroke[index] + amount * change[index]) * SCALE) / SCALE
    return changed


@kernel
def _iou_after(objects: np.ndarray, marks: np.ndarray, labels: np.ndarray, cover: Cover, stroke: np.ndarray) -> float:
    """Pixels that it takes from another object count twice. Of the `labels`, only the picture's own edge is read."""
    if mark_at(marks, stroke[0], stroke[1]) != cover.owner:
        return -1.0
    shared, spilled = cover.shared, 0
    for y, left, right in stroke_spans(stroke, len(marks)):
        for x in range(left, right):
            if not marks[y, x] and labels[y, x] != OUTSIDE:
                shared += objects[y, x] == cover.number
                spilled += (objects[y, x] != cover.number) * (1 + (objects[y, x] > 0))
    return shared / (cover.union + cover.caution * spilled)


@kernel
def _improve(
    objects: np.ndarray,
    marks: np.ndarray,
    labels: np.ndarray,
    cover: Cover,
    guesses: np.ndarray,
    reach: float,
    least: float,
) -> tuple[float, np.ndarray]:
    """Climb from the best of some `guesses`, in steps from `reach` pixels down, while a step gains the `least`."""
    best, stroke = -2.0, guesses[0]
    for guess in guesses:
        trial = _changed(guess, CHANGES[0], 0.0)
        iou = _iou_after(objects, marks, labels, cover, trial)
        if iou > best + least:
            best, stroke = iou, trial
    reach = max(reach, 1.0)
    while reach >= 0.5:
        before = best
        for change in CHANGES:
            for sign in (1, -1):
                trial = _changed(stroke, change, sign * reach / len(marks))
                iou = _iou_after(objects, marks, labels, cover, trial)
                if iou > best + least:
                    best, stroke = iou, trial
                    break
        if best == before:
            reach /= 2
    return best, stroke


def outline_of(mask: np.ndarray, tolerance: float = 0.7) -> np.ndarray:
    """The (x, y) corners, in pixels, of a polygon about a mask's one part. A call can hold them."""
    from skimage import measure

    edge = max(measure.find_contours(np.pad(mask, 1), 0.5, fully_connected="high"), key=len)[:, ::-1] - 0.5
    tolerance = min(tolerance, len(edge) / 60)  # less for a small one, which would collapse
    while len(corners := measure.approximate_polygon(edge, tolerance)[:-1]) > MAX_CORNERS:
        tolerance *= 1.3
    return corners
