"""Where a page may lie in a picture, to judge by its margins alone."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from sketchenv.envs.easel.drawn_answers.pixels import Box, blurred, length

SAME_COLOUR = 9  # the furthest that a margin's pixels are from its colour
MOST_MARGINS = 3  # one inside another, such as padding, a border and the strip that a shift leaves
SMALLEST_PAGE = 0.35  # of each side of the picture
SIDE = 512  # at which margins are looked for


class Frame(NamedTuple):
    """What lies within a margin."""

    box: Box
    square: Box | None  # in its middle, if the rest may be padding in the paper's colour


def find_frames(picture: Image.Image) -> list[Frame]:
    """The whole `picture`, and what lies within each of its margins. The innermost comes first."""
    small = picture.resize((SIDE, SIDE), Image.Resampling.BILINEAR)
    pixels, frames = blurred(np.asarray(small), 0.6), [np.array([0, 0, SIDE, SIDE])]
    while len(frames) <= MOST_MARGINS and (inner := _within_margin(pixels, frames[-1])) is not None:
        frames.append(inner)
    scale, found = np.tile(picture.size, 2) / SIDE, []
    for frame in reversed(frames):
        square = _central_square(frame * scale)
        is_padded = _is_plain_around(pixels, frame, np.rint(square / scale).astype(int))
        found.append(Frame(tuple(frame * scale), tuple(square) if is_padded else None))
    return found


def _within_margin(pixels: np.ndarray, frame: np.ndarray) -> np.ndarray | None:
    """The rectangle that differs from the colour of one of a frame's corners."""
    left, top, right, bottom = clear = np.add(frame, (3, 3, -3, -3))  # of the blur from the margin around it
    inside = pixels[top:bottom, left:right]
    for corner in (inside[0, 0], inside[-1, -1]):
        gaps = length(inside - corner)
        differs = gaps > max(SAME_COLOUR, np.median(gaps[::8, ::8]) / 2)  # half way up a blurred edge
        columns, rows = (np.flatnonzero(differs.mean(axis) > SMALLEST_PAGE) for axis in (0, 1))
        if not (len(columns) and len(rows)) or min(np.ptp(columns), np.ptp(rows)) < SMALLEST_PAGE * SIDE:
            continue
        inner = np.array([left + columns[0], top + rows[0], left + columns[-1] + 1, top + rows[-1] + 1])
        has_margin = inner != clear
        if has_margin.any() and _steps_at_sides(pixels, inner)[has_margin].min() > SAME_COLOUR / 2:
            return np.where(has_margin, inner, frame)
    return None


def _steps_at_sides(pixels: np.ndarray, box: np.ndarray) -> np.ndarray:
    """How sharply the colour changes along nearly all of each side of a `box`. A shaded page has no such step."""
    left, top, right, bottom = box
    pairs = [pixels[top:bottom, [x - 2, x + 1]] for x in (left, right)]
    pairs += [pixels[[y - 2, y + 1], left:right].swapaxes(0, 1) for y in (top, bottom)]
    return np.array([np.percentile(length(pair[:, 0] - pair[:, 1]), 10) for pair in pairs])[[0, 2, 1, 3]]


def _central_square(box: np.ndarray) -> np.ndarray:
    centre, half = (box[:2] + box[2:]) / 2, (box[2:] - box[:2]).min() / 2
    return np.concatenate([centre - half, centre + half])


def _is_plain_around(pixels: np.ndarray, frame: np.ndarray, square: np.ndarray) -> bool:
    around = np.zeros(pixels.shape[:2], bool)
    around[frame[1] + 3 : frame[3] - 3, frame[0] + 3 : frame[2] - 3] = True
    around[square[1] : square[3], square[0] : square[2]] = False
    colours = pixels[around]
    return len(colours) > 0 and length(colours - colours.mean(0)).max() < 4 * SAME_COLOUR
