"""Anti-aliased polygons, lines and ellipses, for the generators that draw a task's picture."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sketchenv.canvas.jit import inlined, kernel
from sketchenv.canvas.padded import blank_padded, visible
from sketchenv.canvas.raster import blend_row
from sketchenv.canvas.simd import (
    LANES,
    lane_numbers,
    load,
    maximum,
    minimum,
    splat,
    sqrt,
    store,
    to_float,
    where,
)

Point = tuple[float, float]
Colour = tuple[float, float, float]  # 0 to 255
_POLYGON, _LINE, _ELLIPSE = range(3)


class Gradient(NamedTuple):
    """A fill that runs from one colour to another.

    Args:
        first: The colour at `start`.
        second: The colour at `end`.
        start: A point of the unit square.
        end: Another.
        radial: Whether the colours lie in rings about `start`, and not along a line.
    """

    first: Colour
    second: Colour
    start: Point
    end: Point
    radial: bool = False


Fill = Colour | Gradient


class Drawing:
    """A picture of `height` by `width` pixels, which begins white.

    Places and sizes are in a unit square, which is scaled to cover the picture and cropped about its centre. A `fill`
    is a colour, as (red, green, blue) from 0 to 255, or a `Gradient`. A shape's `style` may give its `opacity`, the
    width of a `blur` at its edge, and a margin by which to `grow`.
    """

    def __init__(self, height: int, width: int) -> None:
        if min(height, width) < 1:
            raise ValueError(f"a drawing cannot be {height} by {width} px")
        self._padded, self._width = blank_padded(height, width), width

    @property
    def pixels(self) -> np.ndarray:
        """A copy of the picture, uint8 (H, W, 3)."""
        return visible(self._padded, self._width).copy()

    def paste(self, image: np.ndarray) -> None:
        """Replace the whole picture with an `image` of its size."""
        visible(self._padded, self._width)[:] = image

    def background(self, fill: Fill) -> None:
        """Cover the whole picture with `fill`."""
        self.box(-0.1, -0.1, 1.1, 1.1, fill)

    def box(self, left: float, top: float, right: float, bottom: float, fill: Fill, **style: float) -> None:
        """Fill the rectangle that has these four sides."""
        self.polygon([(left, top), (right, top), (right, bottom), (left, bottom)], fill, **style)

    def polygon(self, corners: Sequence[Point], fill: Fill, **style: float) -> None:
        """Fill the polygon that has these `corners`."""
        self._draw(_POLYGON, corners, fill, **style)

    def line(self, points: Sequence[Point], width: float, fill: Fill, **style: float) -> None:
        """Join the `points` with a line of this `width` and round ends."""
        self._draw(_LINE, points, fill, grow=width / 2, **style)

    def trace(self, points: Sequence[Point], width: float, fill: Fill) -> None:
        """Like `line`, and quicker for many points: it is drawn in pieces, so a pixel meets only the points near it."""
        for start in range(0, len(points) - 1, 6):
            self.line(points[start : start + 7], width, fill)

    def circle(self, x: float, y: float, radius: float, fill: Fill, **style: float) -> None:
        """Fill the disc of this `radius` about (x, y)."""
        self.line([(x, y), (x, y)], 2 * radius, fill, **style)

    def ellipse(self, x: float, y: float, rx: float, ry: float, fill: Fill, turn: float = 0, **style: float) -> None:
        """Fill the ellipse about (x, y) with semi-axes `rx` and `ry`, turned clockwise by `turn` radians."""
        cos, sin = math.cos(turn), math.sin(turn)
        self._draw(_ELLIPSE, [(x, y), (x + rx * cos, y + rx * sin), (x - ry * sin, y + ry * cos)], fill, **style)

    def _draw(
        self,
        kind: int,
        points: Sequence[Point],
        fill: Fill,
        grow: float = 0,
        blur: float = 0,
        opacity: float = 1,
    ) -> None:
        ramp = fill if isinstance(fill, Gradient) else Gradient(fill, fill, (0, 0), (0, 0))
        places = np.array([ramp.start, ramp.end, *points], np.float64)
        colours = np.array([ramp.first, ramp.second], np.float32)
        style = float(grow), float(blur), float(opacity)
        if len(places) < 3 or places.shape[1:] != (2,) or colours.shape != (2, 3):
            raise ValueError("a shape takes at least one point (x, y), and colours of three values")
        extent = abs(places).max() + sum(map(abs, style))
        if math.isnan(extent) or extent >= 1e5:
            raise ValueError("a shape's points and sizes must be finite, on a scale of 0 to 1")
        _fill(self._padded, self._width, kind, places, colours, ramp.radial, *style)


def ring(x: float, y: float, radii: Sequence[float], turn: float = 0) -> list[Point]:
    """One corner for each of the `radii`, evenly spaced about (x, y).

    The first is at the top, before a clockwise `turn` in radians. Equal radii make a regular polygon.
    """
    angles = [turn + math.tau * index / len(radii) for index in range(len(radii))]
    return [(x + r * math.sin(angle), y - r * math.cos(angle)) for r, angle in zip(radii, angles, strict=True)]


def curve(start: Point, control: Point, end: Point, pieces: int = 8) -> list[Point]:
    """The `pieces + 1` points that cut a quadratic Bezier curve at equal steps of its parameter."""
    points = []
    for step in range(pieces + 1):
        t = step / pieces
        a, b, c = (1 - t) ** 2, 2 * t * (1 - t), t * t
        points.append((a * start[0] + b * control[0] + c * end[0], a * start[1] + b * control[1] + c * end[1]))
    return points


@kernel
def _fill(
    padded: np.ndarray,
    width: int,
    kind: int,
    places: np.ndarray,
    colours: np.ndarray,
    radial: bool,
    grow: float,
    blur: float,
    opacity: float,
) -> None:
    """`places` holds the gradient's two ends, then the shape's points."""
    height = padded.shape[0] - 1
    scale = max(height, width)
    for place in places:
        place[0], place[1] = (place[0] - 0.5) * scale + width / 2, (place[1] - 0.5) * scale + height / 2
    points, grow, softness = places[2:], grow * scale, 1 + blur * scale
    left, top, right, bottom = _bounds(kind, points, grow + softness / 2)
    left, right = max(left, 0) // LANES * LANES, min(right, width)

    patterns = np.empty((2, 3 * LANES), np.float32)
    for index in range(3 * LANES):
        patterns[0, index], patterns[1, index] = colours[0, index % 3], colours[1, index % 3]
    weights = np.empty(padded.shape[1], np.float32)
    for y in range(max(top, 0), min(bottom, height)):
        for x in range(left, right, LANES):
            xs = to_float(lane_numbers() + x) + 0.5
            if kind == _ELLIPSE:
                distance = _to_ellipse(points, xs, y + 0.5)
            else:
                distance = _to_path(points, kind == _POLYGON, xs, y + 0.5)
            store(weights, x, minimum(maximum(0.5 - (distance - grow) * (1 / softness), 0.0), 1.0) * opacity)
        blend_row(padded, y, left, right, weights, patterns[0])
        if places[0, 0] != places[1, 0] or places[0, 1] != places[1, 1]:
            for x in range(left, right, LANES):
                share = _along_gradient(places, radial, to_float(lane_numbers() + x) + 0.5, y + 0.5)
                store(weights, x, load(weights, x) * share)
            blend_row(padded, y, left, right, weights, patterns[1])


@inlined
def _bounds(kind: int, points: np.ndarray, margin: float) -> tuple[int, int, int, int]:
    left, top, right, bottom = points[0, 0], points[0, 1], points[0, 0], points[0, 1]
    for index in range(1, len(points)):
        x, y = points[index, 0], points[index, 1]
        if kind == _ELLIPSE:
            across, down = abs(x - points[0, 0]), abs(y - points[0, 1])
            left, top, right, bottom = left - across, top - down, right + across, bottom + down
        else:
            left, top, right, bottom = min(left, x), min(top, y), max(right, x), max(bottom, y)
    return int(left - margin - 1), int(top - margin - 1), int(right + margin + 1), int(bottom + margin + 1)


@inlined
def _to_path(points: np.ndarray, closed: bool, xs: np.ndarray, y: float) -> np.ndarray:
    """Distance to a chain of segments; negative inside a closed one."""
    nearest, sign = splat(1e12), splat(1.0)
    for index in range(0 if closed else 1, len(points)):
        x0, y0 = points[index - 1, 0], points[index - 1, 1]
        run, rise = points[index, 0] - x0, points[index, 1] - y0
        dx, dy = xs - x0, y - y0
        share = minimum(maximum((dx * run + dy * rise) * (1 / (run * run + rise * rise + 1e-9)), 0.0), 1.0)
        off_x, off_y = dx - share * run, dy - share * rise
        nearest = minimum(nearest, off_x * off_x + off_y * off_y)
        if closed and (y0 > y) != (points[index, 1] > y):
            sign = where(dx < dy * run / rise, 0.0 - sign, sign)
    return sqrt(nearest) * sign


@inlined
def _to_ellipse(points: np.ndarray, xs: np.ndarray, y: float) -> np.ndarray:
    """A first-order distance, exact at the rim. `points` are the centre and the ends of the two semi-axes."""
    dx, dy, level, slope = xs - points[0, 0], y - points[0, 1], splat(1e-8), splat(1e-14)
    for axis in (1, 2):
        run, rise = points[axis, 0] - points[0, 0], points[axis, 1] - points[0, 1]
        per_square = 1 / (run * run + rise * rise + 1e-9)
        share = (dx * run + dy * rise) * per_square
        level += share * share
        slope += share * share * per_square
    return (level - sqrt(level)) / sqrt(slope)


@inlined
def _along_gradient(places: np.ndarray, radial: bool, xs: np.ndarray, y: float) -> np.ndarray:
    run, rise = places[1, 0] - places[0, 0], places[1, 1] - places[0, 1]
    dx, dy, per_square = xs - places[0, 0], y - places[0, 1], 1 / (run * run + rise * rise)
    share = sqrt((dx * dx + dy * dy) * per_square) if radial else (dx * run + dy * rise) * per_square
    return minimum(maximum(share, 0.0), 1.0)
