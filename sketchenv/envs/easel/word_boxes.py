"""Boxes for handwriting: dealing, drawing and finding them. A box is [left, top, right, bottom] from 0 to 1000."""

from collections.abc import Sequence
from random import Random

import numpy as np

from sketchenv.canvas.lettering import ADVANCE, Curve, letter_paths

Box = Sequence[int]
OUTLINE = (250, 170, 60)  # its red sets it apart from ink, which a judge finds by that channel
OUTLINE_WIDTH = 2  # in pixels
MARGIN = 0.16  # around the letters in a box, as a share of its height
LETTER_WIDTH = 0.72  # that a box allows, on the same scale


def deal_boxes(rng: Random, words: Sequence[str], heights: tuple[int, int]) -> list[list[int]]:
    """A box for each word, wide enough for its letters, each in a band of its own from the top down."""
    boxes, band = [], 1000 // len(words)
    for index, word in enumerate(words):
        height = rng.randint(*heights)
        width = round(height * (LETTER_WIDTH * len(word) + MARGIN))
        left, top = rng.randint(15, 985 - width), index * band + rng.randint(15, band - 15 - height)
        boxes.append([left, top, left + width, top + height])
    return boxes


def letters_that_fit(box: Box) -> int:
    """How many letters a `box` has room for."""
    left, top, right, bottom = box
    return max(1, round(((right - left) / (bottom - top) - MARGIN) / LETTER_WIDTH))


def checked_boxes(boxes: Sequence[Box], count: int) -> list[list[int]]:
    """A user's `boxes` as plain lists. Raises ValueError unless there are `count`, each below the one before."""
    usage = (
        f"boxes must list {count} of [left, top, right, bottom], each wholly below the one before, "
        "within 0 to 1000 and 40 or more across"
    )
    edges = np.array(boxes)
    if edges.shape != (count, 4) or edges.dtype.kind not in "iu" or edges.min() < 0 or edges.max() > 1000:
        raise ValueError(usage)
    if (edges[:, 2:] < edges[:, :2] + 40).any() or (edges[1:, 1] <= edges[:-1, 3]).any():
        raise ValueError(usage)
    return edges.tolist()


def paths_in(word: str, box: Box) -> list[Curve]:
    """The strokes of a word that fills a box."""
    left, top, right, bottom = (edge / 1000 for edge in box)
    margin = MARGIN * (bottom - top)
    height, width = (bottom - top - 2 * margin) * 8 / 9, right - left - 2 * margin  # a Q's tail needs the ninth
    natural_width = height * (ADVANCE * len(word) - 3 / 8)
    return letter_paths(word, (left + right) / 2, (top + bottom) / 2, height, min(1, width / natural_width))


def interior(box: Box, size: int, grow: int = 0) -> tuple[slice, slice]:
    """The rows and columns inside a box, or of a box that is `grow` pixels larger all round."""
    left, top, right, bottom = (round(edge * size / 1000) for edge in box)
    return slice(max(top - grow, 0), bottom + grow), slice(max(left - grow, 0), right + grow)


def draw_boxes(picture: np.ndarray, boxes: Sequence[Box]) -> None:
    """Outline each box, just outside its interior."""
    for box in boxes:
        inside = picture[interior(box, len(picture))].copy()
        picture[interior(box, len(picture), grow=OUTLINE_WIDTH)] = OUTLINE
        picture[interior(box, len(picture))] = inside


def find_boxes(picture: np.ndarray) -> list[Box]:
    """The boxes that a picture shows, from the top down."""
    import scipy.ndimage

    labels, _ = scipy.ndimage.label((picture == OUTLINE).all(2))
    outer = [(xs.start, ys.start, xs.stop, ys.stop) for ys, xs in scipy.ndimage.find_objects(labels)]
    inner = np.reshape(outer, (-1, 4)) + np.multiply(OUTLINE_WIDTH, (1, 1, -1, -1))
    return np.rint(1000 * inner / len(picture)).astype(int).tolist()
