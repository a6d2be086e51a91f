"""Makes a reference simpler or busier. The arithmetic is in integers, so no library upgrade can change a pixel."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sketchenv.canvas.jit import kernel


class Level(NamedTuple):
    """What a level does to a reference, and to its category's budget."""

    share_of_budget: float
    least_budget: int = 1
    blur: float = 0  # the box's width, as a share of the shorter side
    colours: int = 0  # how many flat colours are left, a power of two; 0 keeps them all
    is_collage: bool = False

    def budget(self, default_budget: int) -> int:
        """The level's budget, for a category that has this `default_budget`."""
        return max(self.least_budget, round(self.share_of_budget * default_budget))

    def describe(self) -> str:
        """What the reference is like, in words."""
        if self.is_collage:
            return "A collage of four pictures"
        if self.colours == 2:
            return "Blurred to a light shape on a dark background"
        return f"Blurred to {self.colours} flat colours" if self.colours else "The picture itself"


LEVELS = {
    1: Level(1 / 8, least_budget=12, blur=0.2, colours=2),
    2: Level(1 / 2, blur=0.06, colours=8),
    3: Level(1),
    4: Level(1 / 4, is_collage=True),
}


def simplify(picture: np.ndarray, level: Level) -> np.ndarray:
    """Blur a picture, and then flatten it to a few colours.

    Blurring alone would leave no edges, and the score gives its whole edge term to a canvas that has none either.
    """
    blurred = picture.astype(np.int64)
    width = round(level.blur * min(picture.shape[:2])) | 1  # odd, so that a box has a middle pixel
    for _ in range(4):  # twice along each axis, which weighs neighbours by a triangle
        blurred = _transposed_box_sums(blurred, width)
    regions, colours = _quantise(blurred.reshape(-1, 3) // width**4, level.colours)
    if level.colours == 2:
        # The background is made dark. On a light one the white canvas scores well, and most strokes would lose.
        background = np.bincount(regions).argmax()
        shape = 1 - background
        colours[background] //= 12
        colours[shape] = 128 + colours[shape] // 2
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
        sums, squares = np.zeros((made, 3), np.int64), np.zeros((made, 3), np.int64)
        sizes = np.zeros((made, 1), np.int64)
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
            is_above = pixels[index, widest[region]] > means[region, widest[region]]
            regions[index] = 2 * region + 1 if is_above else 2 * region
        made *= 2


def collage(pictures: Sequence[np.ndarray]) -> np.ndarray:
    """Four pictures of one shape, each at half of its size, in a picture of that shape."""
    whole = np.vstack([np.hstack(pictures[:2]), np.hstack(pictures[2:])]).astype(np.uint16)
    return ((whole[::2, ::2] + whole[::2, 1::2] + whole[1::2, ::2] + whole[1::2, 1::2] + 2) // 4).astype(np.uint8)
