"""A box of a picture, drawn again at a larger scale. Its cost follows its own size, however small the box is."""

import copy
from collections.abc import Sequence

import numpy as np
from PIL import Image
from typing_extensions import override

from sketchenv.canvas.enlarge import paint_cones
from sketchenv.canvas.raster import flatten
from sketchenv.canvas.shapes import Drawing, Fill, Gradient, Point
from sketchenv.canvas.simd import LANES

VIEW_SIDE = 896  # px, which with its ticks makes 1,024


class View(Drawing):
    """A `Drawing` of a whole picture that keeps only a box of it, enlarged. It begins white.

    So the code that draws a picture also draws a view of it, with the same places and sizes.

    Args:
        whole: The picture's height and width, in pixels.
        box: The left, top, right and bottom of what is in view, as shares of the picture's width and height.

    Attributes:
        bounds: The `box`. What lies outside it need not be drawn.
        scale: The view's pixels for each of the picture's, across and down alike. It is never under 1.
        shape: The view's height and width.
    """

    def __init__(self, whole: tuple[int, int], box: Sequence[float]) -> None:
        left, top, right, bottom = self.bounds = tuple(box)
        if not (0 <= left < right <= 1 and 0 <= top < bottom <= 1):
            raise ValueError(f"a view's box is its left, top, right and bottom, from 0 to 1, not {box}")
        self._whole_size = np.array(whole[::-1])
        self._corner = self._whole_size * (left, top)
        span = self._whole_size * (right, bottom) - self._corner
        self.scale = max(1.0, VIEW_SIDE / float(span.max()))
        width, height = (max(1, int(side * self.scale + 1e-6)) for side in span)
        self.shape = height, width
        super().__init__(height, width)
        # The unit square of shapes, in the whole picture's pixels.
        self._square_side = float(max(whole))
        self._square_corner = (self._whole_size - self._square_side) / 2

    def pixel_of(self, point: Sequence[float]) -> np.ndarray:
        """The (x, y) in the view, in pixels, of a `point` that is given as shares of the picture's width and height."""
        return (self._whole_size * point - self._corner) * self.scale

    def within(self, left: float, top: float, side: float) -> "View":
        """The same pixels, for shapes whose unit square is this square of the present one."""
        inner = copy.copy(self)
        inner._square_corner = self._square_corner + np.multiply((left, top), self._square_side)
        inner._square_side = side * self._square_side
        return inner

    def enlarge(self, picture: np.ndarray, is_smooth: bool = True) -> None:
        """Fill the view from a whole `picture`, uint8 (H, W, 3). Unless it `is_smooth`, pixels become squares."""
        size = self.shape[::-1]
        opposite = np.minimum(self._corner + np.divide(size, self.scale), self._whole_size)
        box = np.ravel([self._corner, opposite] * (picture.shape[1::-1] / self._whole_size))
        method = Image.Resampling.BICUBIC if is_smooth else Image.Resampling.NEAREST
        self.paste(np.asarray(Image.fromarray(picture).resize(size, method, tuple(box))))

    def stroke(self, stroke: np.ndarray) -> None:
        """Draw a `stroke` of the whole picture, (13,), with sharp edges.

        It has the very chords that the rasterizer cuts it into there, so it touches just what it touches in the env.
        """
        stroke, (width, height) = np.array(stroke, np.float32), self._whole_size.tolist()
        cones = self._cones_in_view(flatten(stroke, height, width))
        if len(cones):
            paint_cones(self._padded, 0, cones, stroke)

    def _cones_in_view(self, cones: np.ndarray) -> np.ndarray:
        (left, top), (height, width) = self._corner, self.shape
        for first, last, start, side in (("left", "right", left, width), ("top", "bottom", top, height)):
            cones[first] = np.floor((cones[first] - start) * self.scale).clip(0, side)
            cones[last] = np.ceil((cones[last] - start) * self.scale).clip(0, side)
        cones = cones[(cones["left"] < cones["right"]) & (cones["top"] < cones["bottom"])]
        if not len(cones):
            return cones
        cones["left"] -= cones["left"] % LANES
        cones["x"], cones["y"] = (cones["x"] - left) * self.scale, (cones["y"] - top) * self.scale
        for name in ("length", "radius", "radius_change", "tie"):
            cones[name] *= self.scale
        cones["per_length"] /= self.scale
        cones["fences"] = 0  # they only save time, so they are opened to the cone's box
        cones["fences"][:, :, 0, 0], cones["fences"][:, :, 1, 0] = cones["left"][:, None], cones["right"][:, None]
        return cones

    @override
    def _draw(
        self, kind: int, points: Sequence[Point], fill: Fill, grow: float = 0, blur: float = 0, opacity: float = 1
    ) -> None:
        if isinstance(fill, Gradient):
            start, end = self._in_own_square([fill.start, fill.end])
            fill = fill._replace(start=start, end=end)
        factor = self._square_side * self.scale / max(self.shape)
        super()._draw(kind, self._in_own_square(points), fill, grow * factor, blur * factor, opacity)

    def _in_own_square(self, points: Sequence[Point]) -> list[Point]:
        pixels = (self._square_corner + np.multiply(points, self._square_side) - self._corner) * self.scale
        return (0.5 + (pixels - np.divide(self.shape[::-1], 2)) / max(self.shape)).tolist()
