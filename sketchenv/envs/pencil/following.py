"""How far ink has followed a tangle's curve, in the order in which it was drawn."""

import math
from typing import NamedTuple

import numpy as np

from sketchenv.canvas.jit import inlined, kernel
from sketchenv.canvas.raster import unit
from sketchenv.envs.pencil.tangles import SHEARS, to_lattice

NEAR = 0.7  # to a joint, where a tile is 2 wide. Joints are 1.41 apart, so ink is near one at most
AHEAD = 3  # joints by which the count can advance at once, so that a cut corner costs nothing
NONE = -1
# Of `Target.counts`: the curve's arcs, those followed, those that would be had the ink never strayed, the one joint off
# the curve that the ink has met since it last advanced, and the stroke with which it strayed.
ARCS, FOLLOWED, REACHED, MISSED, STRAYED_WITH = range(5)


class Target(NamedTuple):
    """A tracing's `Page.goal`."""

    warp: np.ndarray
    order: np.ndarray  # by a joint's (y, x): its place along the curve, or `NONE`
    edge: np.ndarray  # the lattice's side
    counts: np.ndarray


def start_again(target: Target) -> None:
    """Set the counts for a page with no ink."""
    target.counts[FOLLOWED:] = 0, 0, NONE, NONE


@kernel
def follow_stroke(target: Target, path: np.ndarray, number: int) -> None:
    """Go on with the counts along a stroke's centre line. `number` is its place among the page's strokes."""
    x0, y0, x1, y1, x2, y2 = unit(path[0]), unit(path[1]), unit(path[2]), unit(path[3]), unit(path[4]), unit(path[5])
    fastest = 2 * math.sqrt(max((x1 - x0) ** 2 + (y1 - y0) ** 2, (x2 - x1) ** 2 + (y2 - y1) ** 2))
    pieces = 1 + int(8 * fastest / target.warp[SHEARS, 0])
    for piece in range(pieces + 1):
        t = piece / pieces
        first, bend, last = (1 - t) ** 2, 2 * t * (1 - t), t * t
        x, y = to_lattice(target.warp, first * x0 + bend * x1 + last * x2, first * y0 + bend * y1 + last * y2)
        rising, falling = math.floor((x + y) / 2), math.floor((x - y) / 2)  # along the diagonals, joints form a grid
        joint_x, joint_y = rising + falling + 1, rising - falling
        is_on_page = 0 <= joint_x <= target.edge[0] and 0 <= joint_y <= target.edge[0]
        if is_on_page and (x - joint_x) ** 2 + (y - joint_y) ** 2 < NEAR**2:
            _meet(target.counts, target.order[joint_y, joint_x], joint_y * len(target.order) + joint_x, number)


@inlined
def _meet(counts: np.ndarray, place: int, joint: int, number: int) -> None:
    if counts[REACHED] < place <= counts[REACHED] + AHEAD:
        counts[REACHED], counts[MISSED] = place, NONE
        if counts[STRAYED_WITH] == NONE:
            counts[FOLLOWED] = place
    elif place == NONE or place > counts[REACHED]:
        is_second = counts[MISSED] != NONE and counts[MISSED] != joint
        if is_second and counts[STRAYED_WITH] == NONE and counts[FOLLOWED] < counts[ARCS]:
            counts[STRAYED_WITH] = number
        counts[MISSED] = joint
