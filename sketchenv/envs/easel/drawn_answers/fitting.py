"""Fits the pen's strokes to lines. A line is (points, 2), as (x, y) from 0 to 1000, and distances are on that scale."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from sketchenv.canvas.jit import kernel
from sketchenv.envs.easel.brush import BRUSH, SCALE
from sketchenv.tools import ToolCall

Room = Callable[[np.ndarray], np.ndarray]  # gets a line, and returns the furthest that a stroke may be from each point
MOST_POINTS = 50_000  # of all lines, once they are evenly spaced
LOOSENING = 1.15  # of the tolerance, each time that the strokes are too many
LEAST_TOLERANCE = 0.75  # a call's coordinates are whole numbers
SHORTEST = 3  # in tolerances: a shorter line is given up if strokes are scarce
KNOT_PLAY = 6  # points by which the joint of two strokes may move


def fit_strokes(points: np.ndarray | Sequence[Sequence[float]], most: int, tolerance: float) -> list[ToolCall]:
    """The `brush_stroke` calls that follow a line through `points`, each from where the one before ends.

    They keep within `tolerance` of it, if `most` strokes can. Otherwise they keep as close as that many can. A line
    that ends with its first point stays closed, unless `most` is 1.
    """
    line = np.asarray(points, float)
    if line.shape[1:] != (2,) or not len(line) or not np.isfinite(line).all() or most < 1:
        raise ValueError("fitting needs one point or more, each a finite (x, y), and room for a stroke")
    return fit_lines([line], most, tolerance)[:most]


def fit_lines(lines: Sequence[np.ndarray], most: int, tolerance: float, room: Room | None = None) -> list[ToolCall]:
    """As `fit_strokes`, for several `lines` in order, which share the strokes.

    The tolerance never grows past the `room`, and a loop never folds flat. So there may be more than
    `most`, of which the first are the ones to play.
    """
    tolerance = max(tolerance, LEAST_TOLERANCE)
    spacing = max(tolerance / 2, sum(map(length_of, lines)) / MOST_POINTS)
    lines = [evenly_spaced(line, spacing).clip(0, SCALE) for line in lines]
    limits = [_limits(line, room) for line in lines]
    lengths, kept = np.array([length_of(line) for line in lines]), list(range(len(lines)))
    while True:
        knots = {index: _fewest_knots(lines[index], np.minimum(limits[index], tolerance)) for index in kept}
        is_loosest = all(tolerance >= limits[index].max() for index in kept)
        count = sum(len(each) - 1 for each in knots.values())
        if count <= most or is_loosest:
            break
        tolerance *= LOOSENING ** (1 if count < 1.5 * most else 4)
        kept = np.flatnonzero(lengths >= min(SHORTEST * tolerance, lengths.max())).tolist()
    paths = (_paths(lines[index], np.minimum(limits[index], tolerance), knots[index]) for index in kept)
    return [_call(path) for path in itertools.chain.from_iterable(paths)]


def is_closed(line: np.ndarray) -> bool:
    """Whether a `line` ends where it begins."""
    return len(line) > 3 and bool((line[0] == line[-1]).all())


def length_of(line: np.ndarray) -> float:
    """The distance along a `line`."""
    return float(np.hypot(*np.diff(line, axis=0).T).sum())


def evenly_spaced(line: np.ndarray, spacing: float) -> np.ndarray:
    """Two or more points along a `line`, from its first to its last, and at most `spacing` apart."""
    along = np.concatenate([[0], np.hypot(*np.diff(line, axis=0).T).cumsum()])
    stops = np.linspace(0, along[-1], int(along[-1] / spacing) + 2)
    return np.column_stack([np.interp(stops, along, values) for values in line.T])


def _limits(line: np.ndarray, room: Room | None) -> np.ndarray:
    widest = np.ptp(line, axis=0).max() / 4 if is_closed(line) else 2 * SCALE  # or a loop would fold flat
    limits = np.minimum(room(line), widest) if room else np.full(len(line), widest)
    return np.maximum(limits, LEAST_TOLERANCE).astype(float)


def _call(path: np.ndarray) -> ToolCall:
    start, control, end = path.astype(int).reshape(3, 2).tolist()
    return ToolCall(BRUSH.name, {"start": start, "control": control, "end": end})


@kernel
def _fewest_knots(line: np.ndarray, tolerances: np.ndarray) -> np.ndarray:
    """The indices of the points at which strokes meet, if each goes as far as it can."""
    knots, count, last = np.zeros(len(line), np.int64), 1, len(line) - 1
    while knots[count - 1] < last:
        first = knots[count - 1]
        reached, stride, is_growing = first + 1, 4, True
        while stride and reached < last:
            end = min(reached + stride, last)
            if np.isfinite(_fit(line, tolerances, first, end)[0]):
                reached = end
            else:
                is_growing = False
            stride = stride * 2 if is_growing else stride // 2
        knots[count], count = reached, count + 1
    return knots[:count]


@kernel
def _paths(line: np.ndarray, tolerances: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """(strokes, 6). A stroke that goes as far as it can overshoots a corner, so each knot first moves to its best
    place."""
    for _ in range(2):
        for index in range(len(knots) - 2, 0, -1):
            before, after, least, stride = knots[index - 1], knots[index + 1], np.inf, KNOT_PLAY
            while stride:
                for knot in (knots[index], knots[index] - stride, knots[index] + stride):
                    if before < knot < after:
                        error = _fit(line, tolerances, before, knot)[0] + _fit(line, tolerances, knot, after)[0]
                        if error < least:
                            least, knots[index], stride = error, knot, stride * 2 if least < np.inf else stride
                stride //= 2
    paths = np.empty((len(knots) - 1, 6))
    for index in range(len(paths)):
        first, last = knots[index], knots[index + 1]
        _, paths[index, 2], paths[index, 3] = _fit(line, tolerances, first, last)
        for axis in range(2):
            paths[index, axis], paths[index, 4 + axis] = np.rint(line[first, axis]), np.rint(line[last, axis])
    return paths


@kernel
def _fit(line: np.ndarray, tolerances: np.ndarray, first: int, last: int) -> tuple[float, float, float]:
    """One stroke's squared error, or infinity if it is out of tolerance, and its control point's x and y."""
    count = last - first + 1
    points = np.empty(count, np.complex128)
    for index in range(count):
        points[index] = complex(line[first + index, 0], line[first + index, 1])
    start, end, times = _rounded(points[0]), _rounded(points[-1]), np.linspace(0, 1, count)
    control = _rounded((start + end) / 2)
    for _ in range(6 if count > 3 else 0):
        pull, weight = 0j, 0.0
        for index in range(count):
            share = 2 * times[index] * (1 - times[index])
            pull += share * (points[index] - _point(start, 0j, end, times[index]))
            weight += share * share
        control = _rounded(pull / max(weight, 1e-9))
        for index in range(1, count - 1):  # each point's nearest place on the curve, by a step of Newton's method
            time = times[index]
            heading = 2 * ((1 - time) * (control - start) + time * (end - control))
            ahead = (points[index] - _point(start, control, end, time)) * heading.conjugate()
            times[index] = min(max(time + ahead.real / max(heading.real**2 + heading.imag**2, 1.0), 0.0), 1.0)
    error = 0.0
    for index in range(1, count):
        miss = abs(points[index] - _point(start, control, end, times[index]))
        halfway = _point(start, control, end, (times[index - 1] + times[index]) / 2)  # it must not swing out between
        swing = abs(halfway - points[index]) - abs(points[index] - points[index - 1])
        error += miss**2 if max(miss, swing) <= tolerances[first + index] else np.inf
    return error, control.real, control.imag


@kernel
def _point(start: complex, control: complex, end: complex, time: float) -> complex:
    return (1 - time) * (1 - time) * start + 2 * time * (1 - time) * control + time * time * end


@kernel
def _rounded(point: complex) -> complex:
    """As a call can have it."""
    return complex(min(max(np.rint(point.real), 0), SCALE), min(max(np.rint(point.imag), 0), SCALE))
