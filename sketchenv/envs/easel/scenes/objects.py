"""Placing separate objects in a picture, and finding them again."""

import math
from random import Random
from typing import NamedTuple

import numpy as np

from sketchenv.canvas.shapes import Drawing


class Scatter(NamedTuple):
    """How many separate objects a picture has, and their radii."""

    counts: tuple[int, int]
    radii: tuple[float, float]

    def describe(self) -> str:
        """The objects, in words."""
        fewest, most = self.counts
        if most == 1:
            return "One large object"
        return f"{most} separate objects" if fewest == most else f"{fewest} to {most} separate objects"


def scatter(rng: Random, objects: Scatter, margin: float, top: float = 0) -> list[tuple[float, float, float]]:
    """(x, y, radius) of discs that stay clear of each other and the border, even if grown by `margin`."""
    places: list[tuple[float, float, float]] = []
    count, misses = rng.randint(*objects.counts), 0
    while len(places) < count:
        radius = rng.uniform(*objects.radii)
        edge = radius * margin + 0.02
        x, y = rng.uniform(edge, 1 - edge), rng.uniform(top + edge, 1 - edge)
        if all(math.dist((x, y), other[:2]) > (radius + other[2]) * margin + 0.02 for other in places):
            places.append((x, y, radius))
        else:
            misses += 1
            if misses % 30 == 0:  # those so far may leave no room
                places.clear()
    return places


def mask_of(black_on_white: Drawing) -> np.ndarray:
    """The dark pixels of a drawing, as uint8 (H, W) ones."""
    return (black_on_white.pixels[..., 0] < 128).view(np.uint8)


def objects_in(foreground: np.ndarray) -> list[np.ndarray]:
    """A mask for each connected part that is more than a speck, with its holes filled."""
    import scipy.ndimage

    grounds, _ = scipy.ndimage.label(np.pad(~foreground, 1, constant_values=True))
    labels, count = scipy.ndimage.label(grounds[1:-1, 1:-1] != grounds[0, 0])  # much faster than binary_fill_holes
    sizes = np.bincount(labels.ravel())
    return [labels == label for label in range(1, count + 1) if sizes[label] > labels.size / 200]


def channel_range(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's least and greatest channel. NumPy is slow to reduce an axis of three."""
    red, green, blue = np.moveaxis(image, 2, 0)
    return np.minimum(np.minimum(red, green), blue), np.maximum(np.maximum(red, green), blue)


def largest_object(image: np.ndarray) -> np.ndarray:
    """The mask of the largest region that is more strongly coloured than the background."""
    nothing = np.zeros(image.shape[:2], bool)
    least, greatest = channel_range(image)
    return max(objects_in(greatest - least > 70), key=np.count_nonzero, default=nothing)
