"""`actions="pen"`: a small action that goes on from the pen's tip, in place of a whole stroke.

Its three values are from 0 to 1. The first two move the tip across and down, and the third presses the pen.
"""

from collections.abc import Callable

import numpy as np
from gymnasium import spaces

from sketchenv.canvas.jit import kernel, template
from sketchenv.envs.easel.page import ACCEPTED, PATH_SIZE, SHOWS_TIP, SIZE, TIP_X, TIP_Y, Page

MOVE_SIZE = 3
REACH = 0.25  # of one move along each axis, as a share of the page's side
LIFTED_BELOW = 0.25  # so that a policy which knows nothing mostly draws
MARK_COLOUR = (255, 0, 255)


def move_space() -> spaces.Box:
    """The space of one move of the pen: 3 values from 0 to 1."""
    return spaces.Box(0, 1, (MOVE_SIZE,), np.float32)


def move_by(shift: np.ndarray, is_pressed: bool) -> np.ndarray:
    """The action for an (x, y) shift, which is cut down to what one move can reach."""
    within_reach = shift / max(1, np.abs(shift).max() / REACH)
    return np.array([*(0.5 + within_reach / (2 * REACH)), is_pressed], np.float32)


@kernel
def path_of_move(page: Page, move: np.ndarray) -> np.ndarray:
    """The straight path from the tip that an action stands for."""
    path = np.empty(PATH_SIZE, np.float32)
    for axis in range(2):
        start = page.pen[TIP_X + axis]
        end = min(max(start + (2 * move[axis] - 1) * REACH, 0.0), 1.0)
        path[axis], path[2 + axis], path[4 + axis] = start, (start + end) / 2, end
    return path


@template
def play_action(rules: Callable[[Page, np.ndarray], int], page: Page, action: np.ndarray) -> int:
    """Play a stroke or a move of the pen, with an env's rules for a path."""
    is_move, outcome = len(action) == MOVE_SIZE, ACCEPTED
    path = path_of_move(page, action) if is_move else action
    hide_tip(page)
    if not (is_move and action[2] < LIFTED_BELOW):
        outcome = rules(page, path)
    if outcome == ACCEPTED:
        page.pen[TIP_X], page.pen[TIP_Y] = path[4], path[5]
    show_tip(page)
    return outcome


@kernel
def _mark_corner(page: Page) -> tuple[int, int]:
    """The top and left of the square that marks the tip. It stays whole at the page's edge."""
    size, side = int(page.pen[SIZE]), len(page.under_tip)
    top, left = int(page.pen[TIP_Y] * size - side / 2 + 0.5), int(page.pen[TIP_X] * size - side / 2 + 0.5)
    return min(max(top, 0), size - side), min(max(left, 0), size - side)


@kernel
def show_tip(page: Page) -> None:
    """Mark the pen's tip on the canvas, if the page shows one, and keep the pixels that the mark hides."""
    if page.pen[SHOWS_TIP]:
        top, left = _mark_corner(page)
        for y, x, channel in np.ndindex(page.under_tip.shape):
            page.under_tip[y, x, channel] = page.canvas[top + y, left + x, channel]
            page.canvas[top + y, left + x, channel] = MARK_COLOUR[channel]


@kernel
def hide_tip(page: Page) -> None:
    """Put back the pixels that `show_tip` hid."""
    if page.pen[SHOWS_TIP]:
        top, left = _mark_corner(page)
        for y, x, channel in np.ndindex(page.under_tip.shape):
            page.canvas[top + y, left + x, channel] = page.under_tip[y, x, channel]
