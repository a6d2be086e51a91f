"""Turns a mask into the strokes that enclose it."""

from typing import NamedTuple

import numpy as np

from sketchenv.canvas.lettering import Curve
from sketchenv.envs.easel.ink import PEN_RADIUS, straight
from sketchenv.envs.easel.plans import points_along

ARCS, FEWEST_ARCS = 16, 3  # of a loop
INK_REACH = 2.0  # ink counts at twice its width, which closes the gaps
TOLERANCE = 0.004  # of the side: the mean distance between an edge and its arcs, past which it gets more of them
SPECK = 0.002  # of the object's area: a smaller part or hole is not worth its strokes


class Loop(NamedTuple):
    """The edge of a part or of a hole."""

    edge: np.ndarray  # points, as (x, y) from 0 to 1
    hatching: list[Curve]  # which fills a hole with ink, since ink is never enclosed


def trace(mask: np.ndarray, most: int = 63, pen_radius: float = PEN_RADIUS) -> list[Curve]:
    """The strokes that enclose a mask: a loop round each part, and ink all over each hole.

    Args:
        mask: (S, S), with 1 on the object.
        most: The most strokes. If they are too few, the smallest parts and holes are left out.
        pen_radius: As a share of the side.

    Returns:
        Curves, each a start, a control and an end point as (x, y) from 0 to 1. A plain shape takes 16, and an empty
        mask none.
    """
    if not mask.any():
        return []
    ink_radius = INK_REACH * max(1.0, pen_radius * len(mask))
    loops: list[Loop] = []
    spare = most
    for loop in _loops(_widened(mask > 0, ink_radius), ink_radius):
        spare -= FEWEST_ARCS + len(loop.hatching)
        if spare < 0 and loops:
            break
        loops.append(loop)
    hatching = [line for loop in loops for line in loop.hatching]
    lengths = np.array([_distances_along(loop.edge)[-1] for loop in loops])
    usual = np.ceil(ARCS * np.sqrt(lengths / lengths.max())).astype(int).clip(FEWEST_ARCS)
    counts = np.array([_arcs_needed(loop.edge, count, most) for loop, count in zip(loops, usual, strict=True)])
    while counts.sum() + len(hatching) > most and counts.max() > FEWEST_ARCS:
        counts[np.where(counts > FEWEST_ARCS, counts / np.sqrt(lengths), 0).argmax()] -= 1
    arcs = [arc for loop, count in zip(loops, counts, strict=True) for arc in _arcs(loop.edge, count)]
    return (arcs + hatching)[:most]


def trace_one(mask: np.ndarray, arcs: int = ARCS) -> list[Curve]:
    """So many `arcs` along the longest edge of a square `mask`, or none if it is empty."""
    return _arcs(_longest_edge(mask), arcs) if mask.any() else []


def _widened(mask: np.ndarray, ink_radius: float) -> np.ndarray:
    """Ink fills a loop that is too narrow, so thin parts are widened where that gains more than it loses."""
    from skimage.morphology import skeletonize

    depths, least = _depths(mask), ink_radius + 1.5
    spine = skeletonize(mask) & (depths < least)

    def overlap_of(shape: np.ndarray) -> float:
        region = _within(_depths(shape) > ink_radius + 0.5, ink_radius + 0.5)
        return 2 * (region & mask).sum() / (region.sum() + mask.sum())

    wider = [mask | _within(spine & (depths > share * ink_radius), least) for share in (0.5, 0.25, 0)]
    best = max(wider, key=overlap_of)
    return best if overlap_of(best) > overlap_of(mask) + 0.01 else mask


def _depths(mask: np.ndarray) -> np.ndarray:
    import scipy.ndimage

    return scipy.ndimage.distance_transform_edt(np.pad(mask, 1))[1:-1, 1:-1]


def _within(points: np.ndarray, distance: float) -> np.ndarray:
    import scipy.ndimage

    return scipy.ndimage.distance_transform_edt(~points) <= distance if points.any() else points


def _loops(mask: np.ndarray, ink_radius: float) -> list[Loop]:
    """The largest first, so that a part comes before its holes."""
    import skimage.measure
    from scipy.ndimage import binary_fill_holes

    regions = []
    for is_hole, pixels in enumerate((mask, binary_fill_holes(mask) & ~mask)):
        labels = skimage.measure.label(pixels, connectivity=1)
        areas = np.bincount(labels.ravel())
        is_kept = areas >= min(SPECK * mask.sum(), np.inf if is_hole else areas[1:].max())
        regions += [(labels == label, is_hole) for label in np.flatnonzero(is_kept[1:]) + 1]
    filled = [(binary_fill_holes(region), region, is_hole) for region, is_hole in regions]
    return [
        Loop(_longest_edge(whole), _hatching(region, ink_radius) if is_hole else [])
        for whole, region, is_hole in sorted(filled, key=lambda each: -each[0].sum())
    ]


def _hatching(hole: np.ndarray, ink_radius: float) -> list[Curve]:
    """Lines across a hole, which cover what the ink along its edge does not."""
    spacing, lines = max(1, int(2 * ink_radius) - 1), []
    bare = _depths(hole) > ink_radius - 1
    rows = np.flatnonzero(bare.any(1))
    for top in range(rows[0], rows[-1] + 1, spacing) if len(rows) else ():
        band = bare[top : top + spacing]
        row = (top + min(top + spacing - 1, rows[-1])) // 2
        ends = np.flatnonzero(np.diff(band.any(0) & hole[row], prepend=False, append=False)) / len(hole)
        y = (row + 0.5) / len(hole)
        lines += [straight((left, y), (right, y)) for left, right in ends.reshape(-1, 2)]
    return lines


def _longest_edge(mask: np.ndarray) -> np.ndarray:
    import skimage.measure

    longest = max(skimage.measure.find_contours(np.pad(mask, 1), 0.5), key=len)
    return (longest[:, ::-1] - 0.5) / len(mask)  # from padded (row, column) to (x, y)


def _distances_along(edge: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.linalg.norm(np.diff(edge, axis=0), axis=1).cumsum()])


def _arcs(edge: np.ndarray, count: int) -> list[Curve]:
    along = _distances_along(edge)
    stops = np.linspace(0, along[-1], 2 * count + 1)
    marks = np.column_stack([np.interp(stops, along, edge[:, axis]) for axis in (0, 1)])
    arcs = zip(marks[:-1:2], marks[1::2], marks[2::2], strict=True)
    # With that control point, a curve passes through the middle of its arc.
    return [(tuple(start), tuple(2 * middle - (start + end) / 2), tuple(end)) for start, middle, end in arcs]


def _arcs_needed(edge: np.ndarray, count: int, most: int) -> int:
    """At least `count`, and more for a winding edge."""
    import scipy.spatial

    while count < most:
        drawn = points_along(np.array(_arcs(edge, count))).reshape(-1, 2)
        if scipy.spatial.KDTree(drawn).query(edge)[0].mean() <= TOLERANCE:
            break
        count += 1 + count // 4
    return count
