"""Strokes as SVG: one filled path each, around all that its brush sweeps."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sketchenv.canvas.images import png_base64, png_url
from sketchenv.canvas.raster import END_OPACITY, RED, START_OPACITY, radii_of

FLATNESS = 0.02  # px between an outline and the true one, so that it stays smooth under a zoom of 16
STOPS = 7  # of a gradient
GOOD_FIT, DIRECTIONS = 0.01, 12  # under this mean error in opacity, a gradient's other directions are not tried
_IN_DISC = np.sqrt((np.arange(64) + 0.5) / 64) * np.exp(2.39996j * np.arange(64))  # evenly, as seeds in a sunflower


def svg_parts(background: np.ndarray, strokes: Sequence[np.ndarray], shown_shape: tuple[int, int]) -> Iterator[str]:
    """Yield the lines of an SVG document of `strokes` over `background`, uint8 (H, W, 3).

    Its units are the canvas's pixels, and it is shown at `shown_shape`, (height, width).
    """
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
    controls = stroke[0:6:2] * width + 1j * stroke[1:6:2] * height
    radii = radii_of(stroke, height, width)
    bend = abs(controls[0] - 2 * controls[1] + controls[2])
    steps_for_flatness = max(1, math.ceil(math.sqrt(bend / (4 * FLATNESS))))
    outline = _outline(*_discs(controls, radii, steps_for_flatness))
    colour, opacities = _hex(255 * stroke[RED:]), stroke[[START_OPACITY, END_OPACITY]]
    _, start, end, stops = _fit_gradient(controls, radii, opacities)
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


class _OpacityRamp(NamedTuple):
    misfit: float
    start: complex
    end: complex
    stops: np.ndarray  # the opacities at equal steps from start to end


def _fit_gradient(controls: np.ndarray, radii: np.ndarray, opacities: np.ndarray) -> _OpacityRamp:
    """Opacity changes along the curve, but in SVG only along a line. This is the line that fits best."""
    spots, t = _sample_t(*_discs(controls, radii, 24))
    wanted = opacities[0] + t * (opacities[1] - opacities[0])
    slope = np.linalg.lstsq(np.stack([spots.real, spots.imag, np.ones(len(spots))], 1), t)[0]
    direction = np.exp(1j * math.atan2(slope[1], slope[0]))
    gradient = _gradient_along(direction, spots, wanted)
    if gradient.misfit < GOOD_FIT:
        return gradient
    turned = direction * np.exp(1j * np.pi * np.arange(DIRECTIONS) / DIRECTIONS)
    return min((_gradient_along(each, spots, wanted) for each in turned), key=lambda each: each.misfit)


def _sample_t(centres: np.ndarray, radii: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Spots that cover the stroke evenly, and the t of the disc that is nearest to each."""
    spacing = radii.mean() / 4
    near = np.unique(np.round((centres[:, None] + radii[:, None] * _IN_DISC) / spacing)) * spacing
    distances = abs(near[:, None] - centres) - radii
    discs_from_end = distances[:, ::-1].argmin(1)  # backwards, so that the later disc takes a tie
    return near, 1 - discs_from_end / (len(centres) - 1)


def _gradient_along(direction: complex, spots: np.ndarray, opacities: np.ndarray) -> _OpacityRamp:
    middle, mean = spots.mean(), opacities.mean()
    along = ((spots - middle) / direction).real
    places = (along - along.min()) / np.ptp(along) * (STOPS - 1)
    shares = np.maximum(1 - abs(places[:, None] - np.arange(STOPS)), 0)  # of each stop, in each spot's opacity
    stops = (mean + np.linalg.lstsq(shares, opacities - mean)[0]).clip(opacities.min(), opacities.max())
    misfit = abs(shares @ stops - opacities).mean()
    return _OpacityRamp(misfit, middle + direction * along.min(), middle + direction * along.max(), stops)


def _hex(colour: np.ndarray) -> str:
    return "#" + bytes(np.rint(colour).astype(np.uint8)).hex()
