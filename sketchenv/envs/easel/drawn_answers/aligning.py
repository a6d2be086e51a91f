"""Finds a page in a picture, and the ink on it, or says why it cannot."""

from collections.abc import Iterator

import numpy as np
from PIL import Image

from sketchenv.envs.easel.drawn_answers.colours import EDGE
from sketchenv.envs.easel.drawn_answers.margins import Frame, find_frames
from sketchenv.envs.easel.drawn_answers.matching import matched_boxes
from sketchenv.envs.easel.drawn_answers.new_ink import NOISE, Ink, find_ink
from sketchenv.envs.easel.drawn_answers.pixels import Box, contrast, cut_out, resized
from sketchenv.envs.easel.drawn_answers.refining import refined, unbent
from sketchenv.tools import InvalidCall

SMALLEST = 32  # pixels along a side of a picture
SEARCH_SIDE, INK_SIDE = 256, 512  # the least at which a page is looked for, and at which its ink is
WELL_ALIGNED, BENT, MOST_LOST = 0.01, 0.04, 0.3  # shares of the page's edges
CLEARLY_BETTER = 0.015  # on the same scale
MOST_INK = 0.45  # of the page
ADVICE = "Send the whole canvas as it was shown, with your lines drawn on it and nothing else changed."


def ink_on(page: np.ndarray, pixels: np.ndarray, may_be_paper: bool = False) -> Ink:
    """The ink that a picture's `pixels` add to a square `page`, at that page's size or at 512 px if that is more.

    `may_be_paper` is that of `find_ink`. Raises `InvalidCall` if the picture is not of this page.
    """
    side = max(INK_SIDE, len(page))
    picture, small, page = _checked(pixels, side), resized(page, max(SEARCH_SIDE, side // 4)), resized(page, side)
    frames = find_frames(picture)
    box, tried = _best_box(picture, small, frames, may_be_paper)
    closer = refined(picture, page, box, blur=1)
    if np.abs(np.subtract(closer, box)).max() < 2.5 * (box[2] - box[0]) / side:  # or else ink has dragged it
        box = closer
    ink = find_ink(page, *cut_out(picture, box, side), may_be_paper)
    if ink.lost > BENT:
        likest = max(tried, key=lambda each: _likeness(small, cut_out(picture, each, len(small))[0]))
        for each in dict.fromkeys([likest, box]):
            seen, is_shown = cut_out(picture, each, side)
            other = find_ink(page, unbent(page, seen, is_shown), is_shown, may_be_paper)
            ink = other if other.lost < ink.lost * 2 / 3 else ink
            if ink.lost <= BENT:
                break
    if ink.lost > MOST_LOST / 4 and _is_turned(picture, small, [box, frames[0].box]):
        raise InvalidCall(f"The picture shows the page mirrored or turned. {ADVICE}")
    if ink.lost > MOST_LOST:
        raise InvalidCall(f"The picture cannot be aligned with the page: too much is missing or has moved. {ADVICE}")
    if ink.mask.mean() > MOST_INK or ink.noise > NOISE:
        raise InvalidCall(f"The picture cannot be aligned with the page: it differs nearly everywhere. {ADVICE}")
    return ink


def _checked(pixels: np.ndarray, side: int) -> Image.Image:
    """The picture, with no more pixels than a page of this `side` has a use for."""
    picture = Image.fromarray(pixels)
    if min(picture.size) < SMALLEST:
        raise InvalidCall(f"The picture is only {picture.width} by {picture.height} pixels. {ADVICE}")
    if max(picture.size) > 4 * min(picture.size):
        raise InvalidCall(
            f"The picture is {picture.width} by {picture.height} pixels, but the page is square. {ADVICE}"
        )
    picture = picture.reduce(max(1, min(picture.size) // (2 * side)))
    if np.ptp(picture.getextrema(), axis=1).max() < NOISE / 2:
        raise InvalidCall(f"The picture is blank. {ADVICE}")
    return picture


def _best_box(picture: Image.Image, page: np.ndarray, frames: list[Frame], may_be_paper: bool) -> tuple[Box, list[Box]]:
    """The best guess, and all that were tried.

    Ink may hide all that would tell two guesses apart, so a later one has to be clearly better.
    """
    best, least, tried = frames[0].box, np.inf, []
    for box in _guesses(picture, page, frames):
        ink = find_ink(page, *cut_out(picture, box, len(page)), may_be_paper)
        tried.append(box)
        cost = ink.lost + 0.3 * ink.mask.mean() + 0.1 * ink.cut_off
        if cost < least - CLEARLY_BETTER:
            best, least = box, cost
        if ink.lost < WELL_ALIGNED and ink.covered + ink.cut_off < 0.3 and ink.mask.mean() < MOST_INK / 2:
            break
    return best, tried


def _guesses(picture: Image.Image, page: np.ndarray, frames: list[Frame]) -> Iterator[Box]:
    yield from (box for frame in frames for box in (frame.square, frame.box) if box)
    if contrast(page).max() > EDGE:
        for frame in frames:
            for box in dict.fromkeys(matched_boxes(picture, page, frame.box)):
                yield _moved_to(box, frame.box, page)  # the size of a lone object is in doubt once ink hides its edge
                yield refined(picture, page, box, blur=1.5)
        yield refined(picture, page, refined(picture, page, frames[0].box, blur=4), blur=1.5)


def _moved_to(box: Box, frame: Box, page: np.ndarray) -> Box:
    """A box of the `frame`'s size, which puts the middle of the `page`'s marks where another `box` does."""
    middle = np.argwhere(contrast(page) > EDGE).mean(0)[::-1] / len(page)
    first, last = np.subtract(box, frame).reshape(2, 2)
    shift = first + middle * (last - first)
    return tuple(frame + np.tile(shift, 2))


def _is_turned(picture: Image.Image, page: np.ndarray, boxes: list[Box]) -> bool:
    """Whether the page is much more like the picture in another of its eight positions."""
    turns = [np.rot90(side, quarters) for side in (page, page[:, ::-1]) for quarters in range(4)]
    likenesses = []
    for each in boxes:
        seen = cut_out(picture, each, len(page))[0]
        likenesses.append([_likeness(turn, seen) for turn in turns])
    upright, *others = np.max(likenesses, axis=0)
    return bool(max(others) > max(upright + 0.03, 0.5))


def _likeness(page: np.ndarray, seen: np.ndarray) -> float:
    """The correlation of two pictures."""
    first, second = ((each - each.mean((0, 1))).ravel() for each in (page[::2, ::2], seen[::2, ::2]))
    return first @ second / max(np.sqrt((first @ first) * (second @ second)), 1)
