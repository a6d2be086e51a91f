"""What an agent can see of an ink env, and the lines that a picture adds to it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from sketchenv.canvas.shapes import Colour
from sketchenv.envs.easel.brush import SCALE
from sketchenv.envs.easel.drawn_answers.aligning import ink_on
from sketchenv.envs.easel.drawn_answers.centre_lines import centre_lines, edges_of_fills, from_start
from sketchenv.envs.easel.drawn_answers.new_ink import Ink
from sketchenv.envs.easel.drawn_answers.pixels import largest_near, parts_with, resized, values_at
from sketchenv.envs.easel.pen_tip import MARK_COLOUR
from sketchenv.tools import InvalidCall

NO_NEW_INK = "The picture has no new ink. Draw your lines on the canvas, in a colour that stands out from it."


class Dot(NamedTuple):
    """A mark at which a line should begin or end, on the scale of 0 to 1000."""

    centre: np.ndarray
    radius: float


class Sheet(NamedTuple):
    """A page, as an agent sees it."""

    canvas: np.ndarray  # uint8, and square
    background: np.ndarray  # the same, before any stroke
    pen_radius: float  # from 0 to 1000

    def painted(self, colour: Colour) -> np.ndarray:
        """Where the background has this `colour`."""
        return (self.background == colour).all(2)

    def dot(self, colour: Colour) -> Dot:
        """The background's one disc of a `colour`."""
        pixels, scale = np.argwhere(self.painted(colour))[:, ::-1] + 0.5, SCALE / len(self.background)
        return Dot(pixels.mean(0) * scale, (np.sqrt(len(pixels) / np.pi) + 0.5) * scale)


def new_lines(
    sheet: Sheet,
    pixels: np.ndarray,
    dots: Sequence[Dot] = (),
    walls: np.ndarray | None = None,
    encloses: bool = False,
    flaw: float = 0,
) -> list[np.ndarray]:
    """The centre lines that a picture adds to a sheet. Each goes straight on where it crosses itself or another.

    Args:
        sheet: The page.
        pixels: The picture, uint8 (H, W, 3).
        dots: A line that ends at one of these is taken on to its centre. Lines run outwards from the first. With none,
            they come from the top down, or the longest first if the task `encloses`.
        walls: A mask of the page. Two lines stay two even if they run together over it.
        encloses: Whether the task is to draw around things. A filled region then stands for its edge.
        flaw: The largest gap, spur or speck that is taken for a slip, in widths of the pen. With 0, every detail
            counts.

    Returns:
        At least one line. Each is (points, 2), as (x, y) from 0 to 1000, and a closed one ends with its first point.

    Raises:
        InvalidCall: The picture is not of this page, or has no new ink, or too much.
    """
    is_old = (sheet.canvas != sheet.background).any(2) & (sheet.canvas != MARK_COLOUR).any(2)
    ink = _ink_on_either(sheet, pixels, may_be_paper=encloses)
    scale = len(ink.mask) / SCALE
    is_old, radius = resized(is_old, len(ink.mask)), sheet.pen_radius * scale
    is_wall = np.zeros_like(is_old) if walls is None else resized(walls, len(is_old))
    is_open = ~largest_near(is_wall)  # a wall's blurred edge may look like any pen

    mask = ink.mask & ~is_old & is_open
    if walls is None:
        mask |= _hidden_between(mask, ink.is_hidden, round(radius) + 1)
    for dot in dots:  # a line may stop at its edge, or be of its colour
        disc = _disc(dot.centre * scale, dot.radius * scale + radius / 2, len(mask)) & ~is_wall
        mask |= disc & (mask & disc).any()
    edges, mask = edges_of_fills(mask, least_depth=2 * radius) if encloses else ([], mask)
    if is_old.any():  # which is traced too, so that new lines join it
        mask = parts_with(mask | is_old | (largest_near(mask, 2) & largest_near(is_old, 2)), mask)

    bareness = ~(ink.mask | mask | ink.is_hidden) * np.where(
        is_wall, np.uint8(255), np.uint8(1)
    )  # no slip crosses a wall
    cover = np.maximum(ink.cover, mask & ~ink.mask) * is_open
    lines = [*edges, *centre_lines(mask, cover, bareness, 2 * radius * flaw)]

    if dots:
        lines = from_start(lines, dots[0].centre * scale)
    else:
        lines.sort(key=lambda line: -len(line) if encloses else line[:, 1].min())
    lines = [part / scale for line in lines for part in _off_old_ink(line, is_old, radius)]
    if not lines:
        raise InvalidCall(NO_NEW_INK)
    return lines


def _ink_on_either(sheet: Sheet, pixels: np.ndarray, may_be_paper: bool) -> Ink:
    """A model may draw on the canvas, or begin again on the page without its ink."""
    try:
        return ink_on(sheet.canvas, pixels, may_be_paper)
    except InvalidCall:
        if np.array_equal(sheet.canvas, sheet.background):
            raise
    return ink_on(sheet.background, pixels, may_be_paper)


def _hidden_between(mask: np.ndarray, is_hidden: np.ndarray, reach: int) -> np.ndarray:
    """The middle of a line that runs along something of its own colour, such as a black pen's along a black rim."""
    closed = ~largest_near(~largest_near(mask, reach), reach)
    return closed & largest_near(is_hidden)


def _disc(centre: np.ndarray, radius: float, side: int) -> np.ndarray:
    across, down = np.arange(side) + 0.5 - centre[:, None]
    return across**2 <= radius**2 - down[:, None] ** 2


def _off_old_ink(line: np.ndarray, is_old: np.ndarray, radius: float) -> list[np.ndarray]:
    """The parts of a `line` that are not yet inked, each reaching well into the old ink that it meets."""
    is_new = values_at(is_old.view(np.uint8), line) < 0.5
    if is_new.all():
        return [line]
    is_new = ndimage.binary_opening(is_new, np.ones(3))
    labels, _ = ndimage.label(ndimage.binary_dilation(is_new, iterations=round(2 * radius)))
    return [line[part] for part in ndimage.find_objects(labels)]
