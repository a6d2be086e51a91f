"""The drawing pad: fixed tools in place of Python. They draw and never compute an answer, and run in this process.

Every question env has `zoom` and `brush_stroke`, which work on its latest picture, and adds tools that draw a new one.
"""

import dataclasses
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from sketchenv.canvas.shapes import curve
from sketchenv.envs.easel.brush import COORDINATES, PATH, SCALE, check_scale
from sketchenv.envs.sketchpad.sketches import RED
from sketchenv.tools import Argument, InvalidCall, Tool

PADS = ("code", "tools")
WHOLE = (0, 0, SCALE, SCALE)
ZOOMED_SIDE = 1024


def _check_box(values: dict[str, Any]) -> None:
    left, top, right, bottom = values["box"]
    if min(right - left, bottom - top) < 10:
        raise InvalidCall("A box is [left, top, right, bottom], and at least 10 wide and 10 high.")


BOX = Argument.scaled(
    "box",
    f"[left, top, right, bottom] in the whole picture, even after a zoom; {list(WHOLE)} is all of it",
    SCALE,
    (0, 1, 2, 3),
)
ZOOM = Tool("zoom", "Show a part of the latest picture, enlarged.", (BOX,), _check_box)
MARK = Tool(
    "brush_stroke",
    f"Mark the picture, as you last saw it, with a thin red quadratic Bezier curve. {COORDINATES}",
    PATH,
    check_scale,
)


@dataclasses.dataclass(frozen=True)
class Pad:
    """A picture, and the part of it that is in view."""

    picture: np.ndarray
    box: tuple[int, ...] = WHOLE

    def __deepcopy__(self, memo: dict[int, Any]) -> "Pad":
        return self  # never changed, and its picture may be large

    def _corners(self) -> np.ndarray:
        """The box's top left and bottom right, in pixels."""
        return np.reshape(self.box, (2, 2)) * self.picture.shape[1::-1] / SCALE

    def view(self) -> np.ndarray:
        if self.box == WHOLE:
            return self.picture
        corners = self._corners()
        span = corners[1] - corners[0]
        size = np.maximum(np.rint(span * max(1, ZOOMED_SIDE / span.max())), 1).astype(int)
        return np.asarray(
            Image.fromarray(self.picture).resize(size.tolist(), Image.Resampling.BICUBIC, tuple(corners.ravel()))
        )

    def zoomed(self, box: list[int]) -> "Pad":
        return Pad(self.picture, tuple(box))

    def marked(self, start: list[int], control: list[int], end: list[int]) -> "Pad":
        """The points are in the view. The mark is made on the whole picture, so it stays after another zoom."""
        corners, image = self._corners(), Image.fromarray(self.picture)
        span = corners[1] - corners[0]
        first, bend, last = (tuple(corners[0] + span * point / SCALE) for point in (start, control, end))
        path, width = curve(first, bend, last, pieces=24), max(1, round(span.max() / 170))
        pen = ImageDraw.Draw(image)
        pen.line(path, RED, width, "curve")
        for tip in (path[0], path[-1]):  # a stroke of no length is a dot
            pen.circle(tip, width * 0.75, RED)
        return Pad(np.asarray(image), self.box)
