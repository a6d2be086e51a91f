"""The memory layout that kernels draw on.

A padded picture is an RGB uint8 array whose rows are whole vectors long, with one spare row at the end. A kernel
can then load and store eight pixels anywhere in the picture with no special case at the border.
"""

import math

import numpy as np

from sketchenv.canvas.jit import inlined
from sketchenv.canvas.simd import LANES, copy_bytes

MIN_SIDE, MAX_SIDE = 16, 2048
CHUNK = 128  # bytes, which LLVM copies without a call
Size = int | tuple[int, int]


def canvas_shape(size: Size) -> tuple[int, int]:
    """Check a side length or a (height, width) pair, and return the pair."""
    sides = np.asarray(size)
    if sides.shape not in ((), (2,)) or sides.dtype.kind not in "iu":
        raise ValueError(f"size must be a whole number of pixels or (height, width), not {size!r}")
    height, width = np.broadcast_to(sides, 2).tolist()
    if not (MIN_SIDE <= height <= MAX_SIDE and MIN_SIDE <= width <= MAX_SIDE):
        raise ValueError(f"a canvas is {MIN_SIDE} to {MAX_SIDE} px a side, not {height} high and {width} wide")
    return height, width


def blank_padded(height: int, width: int) -> np.ndarray:
    """A white padded picture whose visible part has this size."""
    padded_width = math.ceil(width / LANES) * LANES
    return np.full((height + 1, padded_width, 3), 255, np.uint8)


def visible(padded: np.ndarray, width: int) -> np.ndarray:
    """The picture without its padding, as a view."""
    return padded[:-1, :width]


def pad(image: np.ndarray) -> np.ndarray:
    """A padded copy of a uint8 (H, W, 3) image."""
    image = np.asarray(image)
    if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3:
        raise ValueError(f"expected a uint8 image of shape (H, W, 3), got {image.dtype} of shape {image.shape}")
    height, width = canvas_shape((image.shape[0], image.shape[1]))
    padded = blank_padded(height, width)
    visible(padded, width)[:] = image
    return padded


@inlined
def copy_visible(padded: np.ndarray, image: np.ndarray) -> None:
    """Copy a padded picture into a C-contiguous (H, W, 3) image."""
    row_bytes = image.shape[1] * 3
    if padded.shape[1] == image.shape[1]:
        _copy_run(image, 0, padded, 0, len(image) * row_bytes)
        return
    for y in range(len(image)):
        _copy_run(image, y * row_bytes, padded, y * padded.shape[1] * 3, row_bytes)


@inlined
def _copy_run(target: np.ndarray, target_index: int, source: np.ndarray, source_index: int, count: int) -> None:
    """In vectors: on AMD CPUs, the C library's memcpy is several times slower for some pairs of addresses."""
    whole = count - count % CHUNK
    for done in range(0, whole, CHUNK):
        copy_bytes(target, target_index + done, source, source_index + done, CHUNK)
    copy_bytes(target, target_index + whole, source, source_index + whole, count - whole)
