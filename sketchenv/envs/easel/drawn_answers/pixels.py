"""Small operations on pictures and masks, which the other steps share."""

import math

import numpy as np
from PIL import Image, ImageFilter
from scipy import ndimage

Box = tuple[float, float, float, float]  # the left, top, right and bottom of a page in a picture, in its pixels
EIGHT_WAYS = np.ones((3, 3), bool)


def resized(pixels: np.ndarray, side: int) -> np.ndarray:
    """A uint8 picture or a mask, scaled to a square of `side` pixels."""
    if pixels.dtype == bool:
        return resized(pixels * np.uint8(255), side) > 127
    return np.asarray(Image.fromarray(pixels).resize((side, side), Image.Resampling.BICUBIC))


def cut_out(picture: Image.Image, box: Box, side: int) -> tuple[np.ndarray, np.ndarray]:
    """What a `picture` has in a `box`, as a square of `side` pixels, and the mask of what lies within the picture."""
    left, top, right, bottom = box
    outer = (math.floor(left), math.floor(top), math.ceil(right), math.ceil(bottom))  # Pillow refuses NumPy's integers
    inner = np.subtract(box, outer[:2] * 2)
    square = picture.crop(outer).resize((side, side), Image.Resampling.BICUBIC, tuple(inner))
    within = []
    for first, last, length in zip(box[:2], box[2:], picture.size, strict=True):
        places, rim = np.linspace(first, last, side), (last - first) / 400  # a margin's colour bleeds into the rim
        within.append((places > max(first, 0) + rim) & (places < min(last, length) - rim))
    return np.asarray(square), within[1][:, None] & within[0]


def inner_part(side: int) -> np.ndarray:
    """A mask of a page without its rim, which may have been cropped, or covered by a margin."""
    is_inner = np.abs(np.linspace(-1, 1, side)) < 0.94
    return is_inner & is_inner[:, None]


def blurred(pixels: np.ndarray, sigma: float) -> np.ndarray:
    """A uint8 picture under a Gaussian blur, as float32."""
    return np.asarray(Image.fromarray(pixels).filter(ImageFilter.GaussianBlur(sigma)), np.float32)


def length(vectors: np.ndarray) -> np.ndarray:
    """The Euclidean length along the last axis, several times as fast as `np.linalg.norm`."""
    return np.sqrt(np.einsum("...i,...i->...", vectors, vectors))


def largest_near(values: np.ndarray, reach: int = 1) -> np.ndarray:
    """The largest value within `reach` rows and columns. This grows a mask."""
    largest = values.copy()
    for view in (largest, largest.swapaxes(0, 1)):
        for _ in range(reach):
            pairs = np.maximum(view[1:], view[:-1])
            view[:-1] = pairs
            np.maximum(view[1:], pairs, out=view[1:])
    return largest


def contrast(pixels: np.ndarray) -> np.ndarray:
    """How far apart the colours of each pixel's neighbours are, in a uint8 picture."""
    return length((largest_near(pixels) - ~largest_near(~pixels)).astype(np.float32))


def some_of(mask: np.ndarray, most: int) -> tuple[np.ndarray, ...]:
    """The rows and columns of up to `most` of a mask's pixels, always the same ones."""
    places = np.flatnonzero(mask)
    if len(places) > most:  # every nth could fall in step with a pattern
        places = np.random.default_rng(0).choice(places, most, replace=False, shuffle=False)
    return np.unravel_index(places, mask.shape)


def parts_with(mask: np.ndarray, seeds: np.ndarray, fewest: float = 1, diagonals: bool = True) -> np.ndarray:
    """The connected parts of a `mask` that hold at least so many pixels of `seeds`."""
    labels, count = ndimage.label(mask, EIGHT_WAYS if diagonals else None)
    return mask & (np.bincount(labels[seeds], minlength=count + 1) >= fewest)[labels]


def values_at(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    """An (H, W) image between its pixels, at (..., 2) points. The first pixel's centre is the point (0.5, 0.5)."""
    places = [points[..., 1] - 0.5, points[..., 0] - 0.5]
    return ndimage.map_coordinates(image, places, np.float32, order=1, mode="nearest")
