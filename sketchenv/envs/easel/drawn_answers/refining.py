"""Takes a rough alignment to a fraction of a pixel, by the steps of Gauss and Newton on the page's edges."""

import numpy as np
from PIL import Image
from scipy import ndimage

from sketchenv.envs.easel.drawn_answers.colours import expected_look
from sketchenv.envs.easel.drawn_answers.pixels import (
    Box,
    blurred,
    cut_out,
    inner_part,
    largest_near,
    length,
    resized,
    some_of,
    values_at,
)

FAINTEST = 2  # edge that counts, in levels for each pixel
STIFFNESS = 500  # so that what no edge fixes stays put
CELLS = 16  # along a side of the page, each of which may move by itself
BLURS = (3, 1.5, 1)  # in pixels of the page at half its size


def refined(picture: Image.Image, page: np.ndarray, box: Box, blur: float) -> Box:
    """A `box` that is within about `blur` pixels of the `page`, moved to fit it."""
    side, edges = len(page), _Edges(page, *cut_out(picture, box, len(page)), blur, most=3000)
    shares = np.hstack([1 - edges.points / side, edges.points / side])  # how far each side of the box moves each point
    axes, moves = [0, 1, 0, 1], np.zeros(4)
    for _ in range(8):
        holds, pulls = edges.forces((shares * moves).reshape(-1, 2, 2).sum(1))
        hold = np.einsum("ni,nij,nj->ij", shares, holds[:, axes][:, :, axes], shares)
        moves += np.linalg.solve(hold + STIFFNESS * np.eye(4), (shares * pulls[:, axes]).sum(0))
    scale = np.tile(np.subtract(box[2:], box[:2]), 2) / side
    return tuple(box + moves.clip(-3 * blur, 3 * blur) * scale)


def unbent(page: np.ndarray, seen: np.ndarray, is_shown: np.ndarray) -> np.ndarray:
    """What is `seen` of a `page`, less the slight and smooth bends that come of a model's painting it anew."""
    side = len(page) // 2
    small_page, small_seen, is_shown = (resized(each, side) for each in (page, seen, is_shown))
    flow = np.zeros((CELLS, CELLS, 2))  # as shares of the side
    for blur in BLURS:
        edges = _Edges(small_page, _moved(small_seen, flow), is_shown, blur, most=8000)
        cells, moves = tuple((edges.points[:, ::-1] * CELLS / side).astype(int).T), np.zeros_like(flow)
        for _ in range(4):
            shifts = np.column_stack([values_at(moves[..., axis], edges.points * CELLS / side) for axis in (0, 1)])
            holds, pulls = (_pooled(each, cells) for each in edges.forces(shifts))
            moves += np.linalg.solve(holds + STIFFNESS / 50 * np.eye(2), pulls[..., None])[..., 0]
        flow += moves.clip(-blur, blur) / side
    return _moved(seen, flow)


class _Edges:
    """Up to `most` points on the edges of a `page` that are clear of ink in what is `seen` of it, under some `blur`."""

    def __init__(self, page: np.ndarray, seen: np.ndarray, is_shown: np.ndarray, blur: float, most: int) -> None:
        expected, reach = expected_look(page, seen, is_shown), round(blur) + 1
        nearest = seen.clip(~largest_near(~expected, reach), largest_near(expected, reach))
        is_ink = largest_near(length(seen - nearest.astype(np.float32)) > 40, reach)  # no colour near by is like it
        target = blurred(expected, blur)
        down, across = np.gradient(target, axis=(0, 1))
        steepness = length(down) + length(across)
        at = some_of((steepness > FAINTEST) & is_shown & inner_part(len(page)) & ~is_ink, most)
        self.points = np.column_stack(at[::-1]) + 0.5
        self._colours, self._slopes = target[at], np.stack([across[at], down[at]], axis=1)
        self._channels, self._scale = blurred(seen, blur).transpose(2, 0, 1).copy(), steepness[at] * blur / 2
        self._holds = self._slopes @ self._slopes.swapaxes(1, 2)

    def forces(self, shifts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each point's terms of the normal equations, (2, 2) and (2,), if it is looked for at these `shifts`."""
        errors = self._colours - np.column_stack([values_at(each, self.points + shifts) for each in self._channels])
        trust = 1 / (1 + (length(errors) / self._scale) ** 2)
        return trust[:, None, None] * self._holds, np.einsum("n,nic,nc->ni", trust, self._slopes, errors)


def _pooled(values: np.ndarray, cells: tuple[np.ndarray, ...]) -> np.ndarray:
    sums = np.zeros((CELLS, CELLS, *values.shape[1:]))
    np.add.at(sums, cells, values)
    return ndimage.gaussian_filter(sums, 1, axes=(0, 1))


def _moved(pixels: np.ndarray, flow: np.ndarray) -> np.ndarray:
    side = len(pixels)
    planes = (Image.fromarray(flow[..., axis].astype(np.float32)).resize((side, side)) for axis in (0, 1))
    points = np.dstack(np.meshgrid(*[np.arange(side) + 0.5] * 2)) + side * np.dstack([*map(np.asarray, planes)])
    return np.dstack([values_at(pixels[..., channel], points) for channel in range(3)]).round().astype(np.uint8)
