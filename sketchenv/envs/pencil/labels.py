"""A picture's labels, as an annotation problem holds them.

*Labels* are int16 (H, W): an object's number from 1, or `BACKGROUND`, `CROWD` or `OUTSIDE`. A problem holds only
pictures and JSON, so it keeps them as `regions`, uint8 (H, W, 3).
"""

from typing import Any

import numpy as np
from PIL import Image

from sketchenv.canvas.images import ImageError, ImageSource, load_image
from sketchenv.core.tasks import Problem

BACKGROUND, CROWD, OUTSIDE = 0, -1, -2  # a crowd is objects that are not told apart. Outside, nothing can be marked
MAX_OBJECTS = 4000
MARGIN_COLOUR = 128


def regions_of(labels: np.ndarray) -> np.ndarray:
    """The picture that stands for some `labels`: red and green are a number's low and high byte."""
    regions = np.zeros((*labels.shape, 3), np.uint8)
    regions[..., :2] = labels.astype("<i2")[..., None].view(np.uint8)
    return regions


def labels_of(regions: np.ndarray) -> np.ndarray:
    """The inverse of `regions_of`."""
    return (regions[..., 1].astype(np.int16) << 8) | regions[..., 0]


def extent_of(shape: tuple[int, ...], size: int) -> tuple[int, int]:
    """The height and width at which a picture of this `shape` lies on a canvas of `size`, from its top left corner."""
    height, width = (max(1, round(side * size / max(shape[:2]))) for side in shape[:2])
    return height, width


def fit(image: ImageSource, labels: Any, instruction: str, size: int) -> Problem:
    """The problem of a picture and its `labels`, or of none, with the longer side scaled to `size`.

    Objects may have any positive numbers. One that is left with no pixel is dropped.
    """
    if not isinstance(instruction, str) or not instruction.strip():
        raise ValueError("the instruction is empty")
    pixels = load_image(image)
    numbers = np.zeros(pixels.shape[:2], np.int32) if labels is None else _checked(labels, pixels.shape[:2])
    height, width = extent_of(pixels.shape, size)
    canvas, placed = np.full((size, size, 3), MARGIN_COLOUR, np.uint8), np.full((size, size), OUTSIDE, np.int32)
    canvas[:height, :width] = np.asarray(Image.fromarray(pixels).resize((width, height), Image.Resampling.LANCZOS))
    placed[:height, :width] = np.asarray(Image.fromarray(numbers).resize((width, height), Image.Resampling.NEAREST))
    if labels is not None and placed.max() <= 0:
        raise ImageError(f"the labels mark no object at {size} px")
    return {"image": canvas, "regions": regions_of(numbered_in_turn(placed)), "instruction": instruction.strip()}


def numbered_in_turn(labels: np.ndarray) -> np.ndarray:
    """The same `labels` as int16, with the objects numbered from 1 and no number left out."""
    is_object = labels > 0
    present, places = np.unique(labels[is_object], return_inverse=True)
    if len(present) > MAX_OBJECTS:
        raise ImageError(f"a picture can have {MAX_OBJECTS:,} objects, and this one has {len(present):,}: cut it up")
    numbered = np.minimum(labels, 0).astype(np.int16)
    numbered[is_object] = places + 1
    return numbered


def _checked(labels: Any, shape: tuple[int, ...]) -> np.ndarray:
    numbers = np.asarray(labels)
    if numbers.shape != shape or numbers.dtype.kind not in "biu":
        raise ImageError(f"labels are integers of the picture's shape, {shape}, not {numbers.dtype} of {numbers.shape}")
    if numbers.min() < CROWD or numbers.max() >= 2**31:
        raise ImageError(f"a label is an object's number, {BACKGROUND} for the background or {CROWD} for a crowd")
    return numbers.astype(np.int32)
