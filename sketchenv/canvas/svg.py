"""Strokes as SVG: one filled path each, around all that its brush sweeps."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from sketchenv.canvas.images import png_base64, png_url
from sketchenv.canvas.raster import radii_of

FLATNESS = 0.02  # px between an outline and the true one, so that it stays smooth under a zoom of 16
STOPS = 5  # of a gradient
# Where a stroke's opacity is sampled: about the centre of the brush, in radii, at each of several t.
_SPOTS = np.array([0, *0.8 * np.exp(2j * np.pi * np.arange(6) / 6)])


def svg_parts(background: np.ndarray, strokes: Sequence[np.ndarray], shown_shape: tuple[int, int]) -> Iterator[str]:
    """The document, line by line. Its units are the canvas's pixels."""
    height, width = background.shape[:2]
    size = f'width="{width}" height="{height}"'
    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{shown_shape[1]}" height="{shown_shape[0]}" '
        f'viewBox="0 0 {width} {height}" preserveAspectRatio="xMidYMid slice">\n'
    )
    if (background == background[0, 0]).all():
        yield f'<rect {size} fill="{_hex(background[0, 0])}"/>\n'
    else:
        yield f'<image {size} href="{png_url(png_base64(background))}"/>\n'
    for number, values in enumerate(strokes):
        yield _stroke_markup(np.clip(values, 0, 1, dtype=np.float64), height, width, f"s{number}")
    yield "</svg>\n"


def _stroke_markup(stroke: np.ndarray, height: int, width: int, name: str) -> str:
    """Points are complex numbers here, x + iy."""
    controls, radii = stroke[0:6:2] * width + 1j * stroke[1:6:2] * height, radii_of(stroke, height, width)
    bend = abs(controls[0] - 2 * controls[1] + controls[2])
    outline = _outline(*_discs(controls, radii, max(1, math.ceil(math.sqrt(bend / (4 * FLATNESS))))))
    colour, opacities = _hex(255 * stroke[10:]), stroke[[7, 9]]
    start, end, stops = _fit_gradient(controls, radii, opacities)
    if np.ptp(stops) < 1 / 255:
        return f'<path fill="{colour}" fill-opacity="{stops.mean():.3g}" d="{outline}"/>\n'
    line = f'x1="{start.real:.2f}" y1="{start.imag:.2f}" x2="{end.real:.2f}" y2="{end.imag:.2f}"'
    steps = "".join(
        f'<stop offset="{index / (STOPS - 1):g}" stop-color="{colour}" stop-opacity="{opacity:.3f}"/>'
        for index, opacity in enumerate(stops)
    )
    gradient = f'<linearGradient id="{name}" gradientUnits="userSpaceOnUse" {line}>{steps}</linearGradient>'
    return f'{gradient}\n<path fill="url(#{name})" d="{outline}"/>\n'


def _discs(controls: np.ndarray, radii: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """The brush's centres and radii, at equal steps of t."""
    t = np.linspace(0, 1, steps + 1)
    centres = (1 - t) ** 2 * controls[0] + 2 * t * (1 - t) * controls[1] + t**2 * controls[2]
    return centres, radii[0] + t * (radii[1] - radii[0])


def _outline(centres: np.ndarray, radii: np.ndarray) -> str:
    """Out along one side and back along the other, on the tangents from disc to disc and the arcs between those.

    It may cross itself, but it winds the same way around all that the discs sweep, and so SVG fills that once.
    """
    chords = np.diff(centres)
    headings = np.unwrap(np.angle(chords))
    spreads = np.arccos(np.clip(-np.diff(radii) / np.maximum(abs(chords), 1e-9), -1, 1))
    outward = [(index + end, angle) for index, angle in enumerate(headings - spreads) for end in (0, 1)]
    homeward = [(index + end, angle) for index, angle in enumerate(headings + spreads) for end in (0, 1)][::-1]
    corners = [*outward, *homeward, (0, outward[0][1] + 2 * np.pi)]

    def point(disc: int, angle: float) -> str:
        place = centres[disc] + radii[disc] * complex(math.cos(angle), math.sin(angle))
        return f"{place.real:.2f} {place.imag:.2f}"

    commands = [f"M{point(*corners[0])}"]
    for (disc, angle), (next_disc, next_angle) in itertools.pairwise(corners):
        turn = next_angle - angle
        if disc != next_disc:
            commands.append(f"L{point(next_disc, next_angle)}")
        elif radii[disc] * turn * turn / 2 > FLATNESS:
            pieces = math.ceil(abs(turn) / (2 * np.pi / 3))  # the centre of a longer arc would be lost in rounding
            arc = f"A{radii[disc]:.2f} {radii[disc]:.2f} 0 0 {int(turn > 0)} "
            commands += [arc + point(disc, angle + turn * (piece + 1) / pieces) for piece in range(pieces)]
    return "".join(commands) + "Z"


def _fit_gradient(
    controls: np.ndarray, radii: np.ndarray, opacities: np.ndarray
) -> tuple[complex, complex, np.ndarray]:
    """Opacity changes along the curve, but in SVG only along a line. Returns the ends of the line that fits best, and
    the opacities at equal steps on it.
    """
    centres, sizes = _discs(controls, radii, 24)
    spots = (centres[:, None] + sizes[:, None] * _SPOTS).ravel()
    distances = abs(spots[:, None] - centres) - sizes
    nearest_t = 1 - distances[:, ::-1].argmin(1) / (len(centres) - 1)  # the later disc takes a tie
    wanted = opacities[0] + nearest_t * (opacities[1] - opacities[0])

    middle = spots.mean()
    offsets = spots - middle
    slope = np.linalg.lstsq(np.stack([offsets.real, offsets.imag], 1), wanted - wanted.mean())[0]
    direction = np.exp(1j * np.angle(complex(*slope)))
    along = (offsets / direction).real
    places = (along - along.min()) / np.ptp(along) * (STOPS - 1)
    shares = np.maximum(1 - abs(places[:, None] - np.arange(STOPS)), 0)  # of each stop, in each spot's opacity
    stops = wanted.mean() + np.linalg.lstsq(shares, wanted - wanted.mean())[0]
    return middle + direction * along.min(), middle + direction * along.max(), stops.clip(*sorted(opacities))


def _hex(colour: np.ndarray) -> str:
    return "#" + bytes(np.rint(colour).astype(np.uint8)).hex()
