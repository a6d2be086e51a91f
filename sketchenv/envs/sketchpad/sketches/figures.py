"""The drawing of a geometry figure."""

import cmath
import math
from collections.abc import Sequence

import numpy as np

from sketchenv.canvas.lettering import write
from sketchenv.canvas.shapes import Drawing, Point
from sketchenv.envs.sketchpad.generators.constructions import Figure
from sketchenv.envs.sketchpad.sketches import BLUE, INK, RED, SIDE

Line = tuple[complex, complex]
LABEL_DISTANCE = 18  # in pixels


def draw_figure(figure: Figure, added: Sequence[Line] = ()) -> np.ndarray:
    """A `figure` as a uint8 picture that it fills, with y upwards. `added` lines are blue."""
    points = {name: complex(*place) for name, place in figure.points.items()}
    paths = [[points[name] for name in segment] for segment in figure.segments]
    for centre, through in ((points[name] for name in circle) for circle in figure.circles):
        paths.append([centre + cmath.rect(abs(through - centre), math.tau * step / 72) for step in range(73)])
    extent = np.array([*points.values(), *(point for path in paths for point in path)])
    corners = complex(extent.real.min(), extent.imag.min()), complex(extent.real.max(), extent.imag.max())
    middle, scale = sum(corners) / 2, 0.86 / max(np.ptp(extent.real), np.ptp(extent.imag))

    def placed(point: complex) -> Point:
        return 0.5 + (point - middle).real * scale, 0.5 - (point - middle).imag * scale

    side = SIDE if len(points) <= 14 else SIDE * 3 // 2
    drawing, scaled = Drawing(side, side), SIDE / side  # lines and letters keep their size in pixels
    for path in paths:
        drawing.trace([placed(point) for point in path], 0.004 * scaled, INK)
    for line in added:
        drawing.line([placed(point) for point in line], 0.004 * scaled, BLUE)
    is_inked = drawing.pixels[..., 0] < 200
    for name, point in points.items():
        drawing.circle(*placed(point), 0.008 * scaled, INK)
        write(drawing, name, *_clearest_place(is_inked, placed(point)), 0.032 * scaled, RED)
    return drawing.pixels


def _clearest_place(is_inked: np.ndarray, point: Point) -> Point:
    """Beside a point, where a label covers the least ink. That place is then marked as inked."""

    def patch(place: Point) -> np.ndarray:
        x, y = (max(round(share * len(is_inked)) - 11, 0) for share in place)
        return is_inked[y : y + 22, x : x + 22]

    offsets = [cmath.rect(LABEL_DISTANCE / len(is_inked), math.tau * step / 12) for step in range(12)]
    best = min(((point[0] + each.real, point[1] + each.imag) for each in offsets), key=lambda place: patch(place).sum())
    patch(best)[:] = True
    return best
