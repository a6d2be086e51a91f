"""Placing separate objects in a picture, and finding them again."""

import math
from random import Random

import numpy as np

from sketchenv.canvas.shapes import Drawing


def scatter(
    rng: Random, count: int, smallest: float, largest: float, margin: float, top: float = 0
) -> list[tuple[float, float, float]]:
    """(x, y, radius) of discs that stay clear of each other and the border, even if grown by `margin`."""
    places: list[tuple[float, float, float]] = []
    misses = 0
    while len(places) < count:
        radius = rng.uniform(smallest, largest)
        edge = radius * margin + 0.02
        x, y = rng.uniform(edge, 1 - edge), rng.uniform(top + edge, 1 - edge)
        if all(math.dist((x, y), other[:2]) > (radius + other[2]) * margin + 0.02 for other in places):
            places.append((x, y, radius))
        elif (misses := misses + 1) % 30 == 0:
            places.clear()
    return places


def mask_of(black_on_white: Drawing) -> np.ndarray:
    return (black_on_white.pixels[..., 0] < 128).view(np.uint8)


def objects_in(foreground: np.ndarray) -> list[np.ndarray]:
    """A mask for each connected part that is more than a speck, with its holes filled."""
    import scipy.ndimage

    labels, count = scipy.ndimage.label(scipy.ndimage.binary_fill_holes(foreground))
    sizes = np.bincount(labels.ravel())
    return [labels == label for label in range(1, count + 1) if sizes[label] > labels.size / 200]
