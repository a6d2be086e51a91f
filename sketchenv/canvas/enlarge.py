"""Draws a canvas's strokes again at a larger size, where their edges stay sharp."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from sketchenv.canvas.jit import kernel
from sketchenv.canvas.padded import blank_padded, visible
from sketchenv.canvas.raster import (
    END_RADIUS,
    LEAST_RADIUS,
    START_RADIUS,
    blend_row,
    colour_pattern,
    flatten,
    radii_of,
    radius_span,
    row_range,
    row_scratch,
    weigh_row,
)

MAX_ENLARGED_SIDE = 8192
BAND_ROWS = 256


class Enlargement:
    """A canvas that began as `background`, uint8 (H, W, 3), enlarged to `shape`, (height, width).

    `pixels` holds the enlarged picture, or only its `rows` if they are given.
    """

    def __init__(self, background: np.ndarray, shape: tuple[int, int], rows: range | None = None) -> None:
        self._shape, self._small_shape = shape, background.shape[:2]
        self._rows = rows or range(shape[0])
        top = self._rows.start * len(background) / shape[0]
        bottom = self._rows.stop * len(background) / shape[0]
        source_box = (0, top, background.shape[1], bottom)
        size = (shape[1], len(self._rows))
        self._padded = blank_padded(len(self._rows), shape[1])
        self.pixels = visible(self._padded, shape[1])
        self.pixels[:] = Image.fromarray(background).resize(size, Image.Resampling.BICUBIC, source_box)

    def draw(self, stroke: np.ndarray) -> None:
        """Draw a stroke of the small canvas, (13,), where it falls on the enlarged one."""
        # The radius's value would not do as it is: 0 means half a pixel at any size.
        radii = radii_of(stroke, *self._small_shape) * min(self._shape) / min(self._small_shape)
        enlarged = np.array(stroke, np.float32)
        enlarged[[START_RADIUS, END_RADIUS]] = (radii - LEAST_RADIUS) / radius_span(*self._shape)
        paint_cones(self._padded, self._rows.start, flatten(enlarged, *self._shape), enlarged)


def enlarged_image(background: np.ndarray, strokes: Sequence[np.ndarray], shape: tuple[int, int]) -> Image.Image:
    """The picture that `strokes` make over `background`, drawn at `shape`, (height, width).

    It is drawn in bands, so that the image itself is all the memory that grows with the size.
    """
    image = Image.new("RGB", shape[::-1])
    for top in range(0, shape[0], BAND_ROWS):
        band = Enlargement(background, shape, range(top, min(top + BAND_ROWS, shape[0])))
        for stroke in strokes:
            band.draw(stroke)
        image.paste(Image.fromarray(band.pixels), (0, top))
    return image


@kernel
def paint_cones(padded: np.ndarray, first_row: int, cones: np.ndarray, stroke: np.ndarray) -> None:
    """Draw `cones` in a `stroke`'s colour, on a padded picture that holds their rows from `first_row` on."""
    pattern = colour_pattern(stroke)
    scratch, weights = row_scratch(padded.shape[1]), np.empty(padded.shape[1], np.float32)
    top, bottom = row_range(cones)
    for y in range(max(top, first_row), min(bottom, first_row + len(padded) - 1)):
        left, right = weigh_row(cones, y, scratch, weights)
        blend_row(padded, y - first_row, left, right, weights, pattern)
