"""The drawing pad: fixed tools in place of Python. They draw and never compute an answer, and run in this process.

Every question env has `zoom` and `brush_stroke`, which work on its latest picture, and adds tools that draw a new one.
"""

import dataclasses
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from sketchenv.canvas.shapes import Point, curve
from sketchenv.envs.easel.brush import COORDINATES, PATH, SCALE, check_scale
from sketchenv.envs.sketchpad.sketches import RED
from sketchenv.envs.zoom import WHOLE, ZOOMED_SIDE
from sketchenv.tools import Tool

MARK = Tool(
    "brush_stroke",
    f"Mark the picture, as you last saw it, with a thin red quadratic Bezier curve. {COORDINATES}",
    PATH,
    check_scale,
)


@dataclasses.dataclass(frozen=True)
class Pad:
    """A picture, the marks on it, and the part of it that is in view."""

    picture: np.ndarray
    box: tuple[int, ...] = WHOLE
    marks: tuple[np.ndarray, ...] = ()  # each the points of a curve, from 0 to 1000 in the whole picture

    def __deepcopy__(self, memo: dict[int, Any]) -> "Pad":
        return self  # never changed, and its picture may be large

    def zoomed(self, box: list[int]) -> "Pad":
        """The pad with this `box` of the whole picture in view, from 0 to 1000."""
        return dataclasses.replace(self, box=tuple(box))

    def marked(self, start: Point, control: Point, end: Point) -> "Pad":
        """The pad with one more curve, whose points are in the view.

        The mark belongs to the whole picture, so it stays after another zoom.
        """
        corner, opposite = np.reshape(self.box, (2, 2))
        mark = corner + (opposite - corner) * np.array(curve(start, control, end, pieces=24)) / SCALE
        return dataclasses.replace(self, marks=(*self.marks, mark))

    def unmarked(self) -> "Pad":
        """The pad with the same picture and box, and no marks."""
        return dataclasses.replace(self, marks=())

    def view(self) -> np.ndarray:
        """The part of the picture that is in view, with its marks, as uint8 (H, W, 3)."""
        image = Image.fromarray(self.picture)
        corner, opposite = np.reshape(self.box, (2, 2))
        if self.box != WHOLE:
            pixels = np.multiply(self.box, (*image.size, *image.size)) / SCALE
            span = pixels[2:] - pixels[:2]
            size = np.rint(span * max(1, ZOOMED_SIDE / span.max())).clip(1).astype(int)
            image = image.resize(size.tolist(), Image.Resampling.BICUBIC, tuple(pixels))
        pen, width = ImageDraw.Draw(image), max(2, max(image.size) // 170)
        for mark in self.marks:
            path = [tuple(point) for point in (mark - corner) / (opposite - corner) * image.size]
            pen.line(path, RED, width, "curve")
            for tip in (path[0], path[-1]):  # a stroke of no length is a dot
                pen.circle(tip, width * 0.75, RED)
        return np.asarray(image)
