"""How far along a maze's route the ink has come, and where it has strayed from it."""

import math

import numpy as np

from sketchenv.canvas.jit import kernel
from sketchenv.envs.easel.regions import LEFT, REGION, RIGHT, ROW, find_runs

# A leg is the way through one cell of the route, in pixels: the box that it lies in, its exit and its length.
BOX_LEFT, BOX_TOP, BOX_RIGHT, BOX_BOTTOM, EXIT_X, EXIT_Y, LENGTH = range(7)
LEG_SIZE = 7


@kernel
def fill_legs(legs: np.ndarray, route: np.ndarray, xs: np.ndarray, ys: np.ndarray) -> None:
    """Write a leg into `legs` for each cell of a `route`.

    That holds (x, y) of bands, whose edges are at the pixels `xs` and `ys`.
    """
    x, y = route[0]
    entry_x, entry_y = (xs[x] + xs[x + 1]) / 2, (ys[y] + ys[y + 1]) / 2
    for index in range(min(len(route), len(legs))):
        x, y = route[index]
        next_x, next_y = route[min(index + 1, len(route) - 1)]
        leg = legs[index]
        exit_x = min(max((xs[x] + xs[x + 1]) / 2, xs[next_x]), xs[next_x + 1])  # where the next cell begins
        exit_y = min(max((ys[y] + ys[y + 1]) / 2, ys[next_y]), ys[next_y + 1])
        leg[BOX_LEFT], leg[BOX_RIGHT] = min(xs[x], exit_x), max(xs[x + 1], exit_x)
        leg[BOX_TOP], leg[BOX_BOTTOM] = min(ys[y], exit_y), max(ys[y + 1], exit_y)
        leg[EXIT_X], leg[EXIT_Y], leg[LENGTH] = exit_x, exit_y, math.hypot(exit_x - entry_x, exit_y - entry_y)
        entry_x, entry_y = exit_x, exit_y


@kernel
def count_stray_cells(runs: np.ndarray, stages: np.ndarray, cells: int) -> int:
    """How many of a maze's `cells` lie off the route, and hold ink of these `runs`."""
    is_inked = np.zeros(cells + 1, np.uint8)
    for run in runs:
        for x in range(run[LEFT], run[RIGHT]):
            is_inked[max(-stages[run[ROW], x], 0)] = 1
    return is_inked[1:].sum()


@kernel
def keep_joined(runs: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Those of the `runs` of ink that are joined to the start. It overwrites the others."""
    is_joined = np.zeros(len(runs), np.bool_)
    for run in runs:
        for x in range(run[LEFT], run[RIGHT]):
            is_joined[run[REGION]] |= start[run[ROW], x] > 0
    count = 0
    for index in range(len(runs)):
        if is_joined[runs[index, REGION]]:
            for field in range(runs.shape[1]):
                runs[count, field] = runs[index, field]
            count += 1
    return runs[:count]


@kernel
def joined_ink(ink: np.ndarray, start: np.ndarray) -> np.ndarray:
    """A mask of the `ink` that is joined to the mask `start`."""
    mask = np.zeros(start.shape, np.uint8)
    for run in keep_joined(find_runs(ink, len(start), 1), start):
        mask[run[ROW], run[LEFT] : run[RIGHT]] = 1
    return mask


@kernel
def progress_and_reach(runs: np.ndarray, stages: np.ndarray, last: int, legs: np.ndarray) -> tuple[float, float]:
    """Two shares of the route, for the `runs` of ink that are joined to the start.

    The progress is the furthest of the `stages` that holds any, as a share of the `last`. The reach adds how far that
    ink has come towards the next stage.
    """
    furthest = 0
    if not len(runs):
        return 0.0, 0.0
    for run in runs:
        for x in range(run[LEFT], run[RIGHT]):
            furthest = max(furthest, stages[run[ROW], x])
    if furthest == last or furthest >= len(legs):
        return furthest / last, furthest / last
    leg = legs[furthest]
    nearest = leg[LENGTH]
    for run in runs:
        left, right = max(run[LEFT], leg[BOX_LEFT]), min(run[RIGHT], leg[BOX_RIGHT])
        if left < right and leg[BOX_TOP] <= run[ROW] < leg[BOX_BOTTOM]:
            across = max(left + 0.5 - leg[EXIT_X], leg[EXIT_X] - right + 0.5, 0)
            nearest = min(nearest, math.hypot(across, run[ROW] + 0.5 - leg[EXIT_Y]))
    return furthest / last, (furthest + 1 - nearest / leg[LENGTH]) / last
