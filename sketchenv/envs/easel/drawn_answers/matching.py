"""Where a page lies in a picture, to judge by what is on it. It may be scaled and shifted along each axis."""

from collections.abc import Iterator

import numpy as np
from PIL import Image
from scipy import ndimage

from sketchenv.canvas.jit import kernel
from sketchenv.envs.easel.drawn_answers.margins import SMALLEST_PAGE
from sketchenv.envs.easel.drawn_answers.pixels import (
    Box,
    blurred,
    inner_part,
    length,
)

MOST_CROPPED = 0.12  # of the picture's side, at each edge
BANDS = (1, 4, 16, 32)  # of each round of the search, whose hold on the other axis gets firmer
FAINT_EDGE = 4.0  # in levels for each pixel. All stronger edges count much the same, so that ink does not outweigh them


def matched_boxes(picture: Image.Image, page: np.ndarray, frame: Box) -> Iterator[Box]:
    """Guesses at the box of a square `page` that is mostly within a `frame`, each good to a pixel or two of it.

    With one axis known, the best scale and shift along the other can be found by trying all. So the axes take turns.
    """
    side = len(page) * 5 // 4
    seen = np.asarray(picture.resize((side, side), Image.Resampling.BILINEAR, frame))
    trust = np.where(inner_part(len(page)), 1, 0.1).astype(np.float32)[..., None]
    page_edges, seen_edges = [edges * trust for edges in _edges(page)], _edges(seen)
    for first_axis in (1, 0):
        spans = [(0, side), (0, side)]
        for turn, bands in enumerate(BANDS):
            axis = (first_axis + turn) % 2
            page_bands = _in_bands(page_edges[axis], (0, len(page)), bands)
            seen_bands = _in_bands(seen_edges[axis], spans[1 - axis], bands)
            spans[axis] = _best_span(page_bands @ seen_bands.T, round(SMALLEST_PAGE * side), round(MOST_CROPPED * side))
        yield tuple((frame[:2] + np.transpose(spans) * np.subtract(frame[2:], frame[:2]) / side).ravel())


def _edges(pixels: np.ndarray) -> list[np.ndarray]:
    """For x and then y, (along, across, 4): the direction of the change in colour along it, and its strength."""
    smooth, edges = blurred(pixels, 0.8), []
    for view in (smooth.swapaxes(0, 1), smooth):
        change = np.gradient(view, axis=0)
        change /= length(change)[..., None] + FAINT_EDGE
        strength = ndimage.gaussian_filter1d(length(change), 2, axis=0)
        edges.append(np.dstack([change, strength - ndimage.uniform_filter1d(strength, len(view) // 8, axis=0)]))
    return edges


def _in_bands(edges: np.ndarray, span: tuple[int, int], bands: int) -> np.ndarray:
    """For each place along an axis, the sums of its `edges` over so many bands across a `span` of the other."""
    band_of = (np.arange(edges.shape[1]) - span[0]) * bands // (span[1] - span[0])
    members = (band_of == np.arange(bands)[:, None]).astype(np.float32)
    return (members @ edges).reshape(len(edges), -1)


@kernel
def _best_span(likeness: np.ndarray, shortest: int, overhang: int) -> tuple[int, int]:
    """The ends of the straight line through `likeness`, (page's places, picture's), along which its sum is greatest."""
    places, side = likeness.shape
    best, span = 0.0, (0, side)
    for extent in range(shortest, side + 2 * overhang + 1):
        sums = np.zeros(side + 2 * overhang - extent + 1, np.float32)  # for each first end, from -overhang
        for place in range(places):
            offset = int((place + 0.5) * extent / places) - overhang
            for first in range(max(0, -offset), min(len(sums), side - offset)):
                sums[np.uint64(first)] += likeness[place, np.uint64(first + offset)]
        first = int(sums.argmax())
        if sums[first] > best:
            best, span = sums[first], (first - overhang, first - overhang + extent)
    return span
