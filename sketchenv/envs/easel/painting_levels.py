"""Makes a reference simpler or busier. The arithmetic is in integers, so no library upgrade can change a pixel."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sketchenv.canvas.jit import kernel


class Level(NamedTuple):
    share_of_budget: float
    least_budget: int = 1
    blur: float = 0  # the box's width, as a share of the shorter side
    colours: int = 0  # how many flat colours are left, a power of two; 0 keeps them all
    is_collage: bool = False

    def budget(self, default_budget: int) -> int:
        return max(self.least_budget, round(self.share_of_budget * default_budget))


LEVELS = {
    1: Level(1 / 8, least_budget=12, blur=0.2, colours=2),
    2: Level(1 / 2, blur=0.06, colours=8),
    3: Level(1),
    4: Level(1 / 4, is_collage=True),
}
DEFAULT_LEVEL = 3


def simplify(picture: np.ndarray, level: Level) -> np.ndarray:
    """Blur a picture, and then flatten it to a few colours.

    Blurring alone would leave no edges, and the score gives its whole edge term to a canvas that has none either.
    """
    blurred, width = picture.astype(np.int64), round(level.blur * min(picture.shape[:2])) | 1
    for _ in range(4):  # twice along each axis, which weighs neighbours by a triangle
        blurred = _transposed_box_sums(blurred, width)
    regions, colours = _quantise(blurred.reshape(-1, 3) // width**4, level.colours)
    if level.colours == 2:
        # A pale shape on a dark ground. On a pale one the white canvas scores well, and most strokes would lose.
        ground = np.bincount(regions).argmax()
        colours[ground] //= 12
        colours[1 - ground] = 128 + colours[1 - ground] // 2
    return colours.astype(np.uint8).take(regions, 0).reshape(picture.shape)


@kernel
def _transposed_box_sums(picture: np.ndarray, width: int) -> np.ndarray:
    """The sum of `width` pixels of a row about each pixel, with rows and columns swapped. The edges repeat."""
    rows, columns, _ = picture.shape
    sums, reach = np.empty((columns, rows, 3), np.int64), width // 2
    for y, channel in np.ndindex(rows, 3):
        total = 0
        for x in range(-reach - 1, reach):
            total += picture[y, min(max(x, 0), columns - 1), channel]
        for x in range(columns):
            total += picture[y, min(x + reach, columns - 1), channel] - picture[y, max(x - reach - 1, 0), channel]
            sums[x, y, channel] = total
    return sums


@kernel
def _quantise(pixels: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's region, and each region's mean colour. Every round parts each region at the mean of the channel
    in which its pixels differ most.
    """
    regions, made = np.zeros(len(pixels), np.int64), 1
    while True:
        sums, squares, sizes = (
            np.zeros((made, 3), np.int64),
            np.zeros((made, 3), np.int64),
            np.zeros((made, 1), np.int64),
        )
        for index, region in enumerate(regions):
            sizes[region, 0] += 1
            for channel in range(3):
                sums[region, channel] += pixels[index, channel]
                squares[region, channel] += pixels[index, channel] ** 2
        means = sums // np.maximum(sizes, 1)
        if made == count:
            return regions, means
        widest = (squares * sizes - sums * sums).argmax(axis=1)
        for index, region in enumerate(regions):
            regions[index] = 2 * region + (pixels[index, widest[region]] > means[region, widest[region]])
        made *= 2


def collage(pictures: Sequence[np.ndarray]) -> np.ndarray:
    """Four pictures of one shape, each at half of its size, in a picture of that shape."""
    whole = np.vstack([np.hstack(pictures[:2]), np.hstack(pictures[2:])]).astype(np.uint16)
    return ((whole[::2, ::2] + whole[::2, 1::2] + whole[1::2, ::2] + whole[1::2, 1::2] + 2) // 4).astype(np.uint8)
