"""Connected regions of a mask, found as horizontal runs: far fewer things to visit than pixels."""

import math

import numpy as np

from sketchenv.canvas.jit import inlined, kernel
from sketchenv.canvas.simd import LANES, any_lane, load

ROW, LEFT, RIGHT, REGION = range(4)
STRAY_WEIGHT = 0.25  # low, so that a beginner's stroke which only grazes the line still gains


@kernel
def find_runs(mask: np.ndarray, size: int, value: int) -> np.ndarray:
    """The runs of `value` in a padded square mask. Runs that touch share a REGION, the index of one of them.

    Ones touch diagonally too, and zeros do not, so that a line of ones always parts the zeros.
    """
    runs, count, above = np.empty((size * (size + 1) // 2 + 1, 4), np.int32), 0, 0
    for y in range(size):
        first, x = count, _skip(mask, y, 0, size, 1 - value)
        while x < size:
            end = _skip(mask, y, x, size, value)
            runs[count, ROW], runs[count, LEFT], runs[count, RIGHT], runs[count, REGION] = y, x, end, count
            while above < first and runs[above, RIGHT] + value <= x:
                above += 1
            other = above
            while other < first and runs[other, LEFT] < end + value:
                mine, theirs = _root(runs, count), _root(runs, other)
                runs[max(mine, theirs), REGION] = min(mine, theirs)
                other += 1
            count, x = count + 1, _skip(mask, y, end, size, 1 - value)
        above = first
    for index in range(count):  # a run's parent comes before it
        runs[index, REGION] = runs[runs[index, REGION], REGION]
    return runs[:count]


@inlined
def _skip(mask: np.ndarray, y: int, x: int, size: int, value: int) -> int:
    while x < size and not any_lane(load(mask, y * mask.shape[1] + x) != value):
        x += LANES
    while x < size and mask[np.uint64(y), np.uint64(x)] == value:
        x += 1
    return min(x, size)


@inlined
def _root(runs: np.ndarray, index: int) -> int:
    while runs[index, REGION] != index:
        runs[index, REGION] = runs[runs[index, REGION], REGION]
        index = runs[index, REGION]
    return index


@kernel
def enclosed(ink: np.ndarray, size: int, grow: float) -> np.ndarray:
    """The pixels that ink cuts off from the border, grown by `grow` pixels."""
    runs = find_runs(ink, size, 0)
    is_outside = np.zeros(len(runs), np.bool_)
    for index in range(len(runs)):  # a view of each run would count references, which costs more than the rest
        y, left, right = runs[index, ROW], runs[index, LEFT], runs[index, RIGHT]
        if y == 0 or y == size - 1 or left == 0 or right == size:
            is_outside[runs[index, REGION]] = True
    region, reach = np.zeros((size, size), np.uint8), int(grow)
    half_widths = np.sqrt(grow * grow - np.arange(reach + 1) ** 2).astype(np.int64)
    for index in range(len(runs)):
        if is_outside[runs[index, REGION]]:
            continue
        y, left, right = runs[index, ROW], runs[index, LEFT], runs[index, RIGHT]
        for row in range(max(y - reach, 0), min(y + reach + 1, size)):
            half = half_widths[abs(row - y)]
            for x in range(np.uint64(max(left - half, 0)), np.uint64(min(right + half, size))):
                region[np.uint64(row), x] = 1
    return region


@kernel
def dice(first: np.ndarray, second: np.ndarray) -> float:
    """The Dice overlap, from 0 to 1, of two masks of zeros and ones that are not both empty."""
    if first.shape != second.shape:
        raise ValueError("the masks differ in shape")
    a, b, both, each = first.ravel(), second.ravel(), np.int32(0), np.int32(0)
    for index in range(np.uint64(len(a))):
        both, each = np.int32(both + (a[index] & b[index])), np.int32(each + a[index] + b[index])
    return 2 * both / each


@kernel
def overlap(ink: np.ndarray, guide: np.ndarray) -> float:
    """The share of a square mask that padded ink covers, where stray ink counts as more to cover (a Tversky index)."""
    both, inked, guided = np.int32(0), np.int32(0), np.int32(0)
    for y in range(len(guide)):
        ink_row, guide_row = ink[y], guide[y]
        for x in range(np.uint64(len(guide_row))):
            both = np.int32(both + (ink_row[x] & guide_row[x]))
            inked, guided = np.int32(inked + ink_row[x]), np.int32(guided + guide_row[x])
    return both / (guided + STRAY_WEIGHT * (inked - both)) if both else 0.0


@kernel
def mark_edge(mask: np.ndarray, radius: float, band: np.ndarray) -> None:
    """Set `band` to 1 within `radius` pixels of a square mask's edge, and to 0 elsewhere."""
    size, reach = len(mask), int(radius)
    band[:] = 0
    for y in range(size):
        if not mask[y].any():
            continue
        for x in range(size):
            is_inner = 0 < y < size - 1 and 0 < x < size - 1
            if mask[y, x] and not (is_inner and mask[y - 1, x] & mask[y + 1, x] & mask[y, x - 1] & mask[y, x + 1]):
                for row in range(max(y - reach, 0), min(y + reach + 1, size)):
                    half = int(math.sqrt(radius * radius - (row - y) ** 2))
                    for column in range(max(x - half, 0), min(x + half + 1, size)):
                        band[row, column] = 1
