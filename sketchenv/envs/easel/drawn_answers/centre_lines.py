"""From a mask of ink to its centre lines, in order. A line is (points, 2), as (x, y) in the mask's pixels."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from skimage.measure import find_contours

from sketchenv.envs.easel.drawn_answers.centring import centred, smoothed
from sketchenv.envs.easel.drawn_answers.fitting import evenly_spaced, is_closed
from sketchenv.envs.easel.drawn_answers.joining import join_branches
from sketchenv.envs.easel.drawn_answers.pixels import EIGHT_WAYS, largest_near, length, parts_with
from sketchenv.envs.easel.drawn_answers.skeleton import find_branches

STOUT = 16  # a filled region's area is at most this many times the square of its depth. A disc's is 3.14 times
SPARSEST = 0.15  # share of its bounding box
RUN_TOGETHER = 1.45  # times a line's depth. Where two cross, it is up to 1.41 times


def centre_lines(mask: np.ndarray, cover: np.ndarray, bareness: np.ndarray, flaw: float) -> list[np.ndarray]:
    """The lines along the middle of a `mask`, with a point for each pixel of their length.

    `cover`, from 0 to 1, places them between pixels. A gap, spur, hole or speck that is smaller than a `flaw`, in
    pixels, is taken for a slip. With 0, every detail counts, as in lettering. `bareness` is that of `join_branches`.
    """
    if flaw:
        mask = ~parts_with(~mask, ~mask, flaw**2 / 4, diagonals=False)
    depths = ndimage.distance_transform_edt(mask)
    branches = find_branches(mask if flaw else _parted(mask, cover, depths), depths, flaw)
    lines = join_branches(branches, depths, bareness, flaw)
    shortest = min(flaw, max(map(len, lines), default=0))
    return centred([line for line in lines if len(line) >= shortest], cover * largest_near(mask))


def edges_of_fills(mask: np.ndarray, least_depth: float) -> tuple[list[np.ndarray], np.ndarray]:
    """The closed edge of each part of a `mask` that is a filled region and not a line, and the mask without those."""
    labels, _ = ndimage.label(mask, EIGHT_WAYS)
    edges, rest = [], mask.copy()
    for label, window in enumerate(ndimage.find_objects(labels), 1):
        part = np.pad(labels[window] == label, 1)
        if part.sum() < max(SPARSEST * part.size, least_depth**2):
            continue
        solid = ndimage.binary_fill_holes(part)
        depth = ndimage.distance_transform_edt(solid).max()
        if depth > least_depth and 0.9 * solid.sum() < part.sum() < STOUT * depth**2:
            edge = max(find_contours(solid, 0.5, fully_connected="high"), key=len)[:, ::-1]
            corner = np.array([window[1].start, window[0].start]) - 0.5  # less the padding
            edges.append(smoothed(evenly_spaced(edge + corner, 1), 1))
            rest[window] &= ~part[1:-1, 1:-1]
    return edges, rest


def from_start(lines: list[np.ndarray], start: np.ndarray) -> list[np.ndarray]:
    """The `lines` in order outwards: each begins at its end that is nearest to `start`, or to an earlier line.

    A line that only passes by the start is cut in two there.
    """
    if not lines:
        return []
    left = sorted(lines, key=lambda line: length(line - start).min())
    first = left.pop(0)
    at = length(first - start).argmin()
    halves = [np.vstack([first[at:-1], first[: at + 1]])] if is_closed(first) else [first[at:], first[at::-1]]
    ordered = [half for half in sorted(halves, key=len, reverse=True) if len(half) > 1] or [first]
    tips = np.reshape([line[[0, -1]] for line in left], (-1, 2, 2))
    gaps, is_placed = KDTree(np.vstack(ordered)).query(tips)[0], np.zeros(len(left), bool)
    for _ in left:
        index, end = np.unravel_index(np.where(is_placed[:, None], np.inf, gaps).argmin(), gaps.shape)
        ordered.append(left[index][::-1] if end else left[index])
        gaps, is_placed[index] = np.minimum(gaps, KDTree(left[index]).query(tips)[0]), True
    return ordered


def _parted(mask: np.ndarray, cover: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """The `mask`, with slits where lines have run together: where it is faint, or too thick, as in a small A."""
    ridge = depths[mask & (depths >= largest_near(depths))]
    if not len(ridge) or np.median(ridge) < 2:  # a thin line is faint all along
        return mask
    mask = mask & (cover > 0.75)
    depths = ndimage.distance_transform_edt(mask)
    return mask & (depths < RUN_TOGETHER * np.median(ridge) + 0.3)
