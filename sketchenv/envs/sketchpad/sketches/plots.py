"""The plot of a function."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sketchenv.canvas.lettering import ADVANCE, write
from sketchenv.canvas.shapes import Drawing
from sketchenv.envs.sketchpad.sketches import BLUE, GREY, INK, SIDE

SAMPLES = 901
LEFT, TOP, RIGHT, BOTTOM = 0.13, 0.03, 0.94, 0.93
GRID, SHADE, TEXT_HEIGHT = (228, 228, 232), (255, 243, 205), 0.02


def plot(
    x: np.ndarray, y: np.ndarray, shaded: tuple[float, float] | None = None, limits: Sequence[float] = ()
) -> np.ndarray:
    """The curve through these points, with gaps where `y` is not finite. `limits` are the least and greatest y."""
    y = np.where(abs(y) < 1e100, y, np.nan)
    low, high = limits or _limits(y[np.isfinite(y)])
    drawing = Drawing(SIDE, SIDE)

    def across(value: Any) -> Any:
        return np.interp(value, (x[0], x[-1]), (LEFT, RIGHT))

    def down(value: Any) -> Any:
        return np.interp(value, (low, high), (BOTTOM, TOP))

    if shaded:
        drawing.box(across(shaded[0]), TOP, across(shaded[1]), BOTTOM, SHADE)
    for tick, text in _ticks(x[0], x[-1]):
        place = across(tick)
        drawing.line([(place, TOP), (place, BOTTOM)], 0.003, GRID if tick else GREY)
        write(drawing, text, place, BOTTOM + 0.03, min(TEXT_HEIGHT, 0.11 / ADVANCE / len(text)), INK)
    for tick, text in _ticks(low, high):
        place = down(tick)
        drawing.line([(LEFT, place), (RIGHT, place)], 0.003, GRID if tick else GREY)
        write(drawing, text, LEFT / 2, place, min(TEXT_HEIGHT, 0.12 / ADVANCE / len(text)), INK)
    points = zip(across(x).tolist(), down(y).tolist(), (low <= y) & (y <= high), strict=True)
    for is_shown, run in itertools.groupby(points, key=lambda point: point[2]):
        if is_shown:
            drawing.trace([point[:2] for point in run], 0.004, BLUE)
    return drawing.pixels


def _limits(values: np.ndarray) -> tuple[float, float]:
    """They leave out a pole's spike, which would flatten the rest."""
    if not len(values):
        return -1, 1
    near, far = np.quantile(values, (0.03, 0.97))
    low, high = max(values.min(), 2 * near - far), min(values.max(), 2 * far - near)
    margin = max(0.05 * (high - low), 1e-6 * (1 + abs(high)))  # so rounding errors are not blown up into a curve
    return low - margin, high + margin


def _ticks(low: float, high: float) -> list[tuple[float, str]]:
    """Up to eight round values, each with its label."""
    power = 10.0 ** math.floor(math.log10((high - low) / 7))
    step = next(power * factor for factor in (1, 2, 5, 10) if (high - low) / (power * factor) <= 7)
    values = [step * multiple for multiple in range(math.ceil(low / step), math.floor(high / step) + 1)]
    return [(value, f"{value:.9g}") for value in values]
