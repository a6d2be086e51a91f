"""One to three plain shapes, stripes, or a gradient."""

import math
from random import Random

import numpy as np

from sketchenv.canvas.shapes import Colour, Drawing, Gradient, ring
from sketchenv.envs.easel.scenes.palette import Palette

FLAT_SHAPES = ("circle", "square", "triangle", "ellipse", "bar", "hexagon", "star", "hoop", "cross")


def generate(rng: Random, shape: tuple[int, int]) -> np.ndarray:
    """A random picture of plain shapes, uint8, of this (height, width)."""
    drawing, palette = Drawing(*shape), Palette(rng)
    drawing.background(palette.background)
    rng.choice((_shapes, _shapes, _shapes, _stripes, _gradient))(drawing, rng, palette)
    return drawing.pixels


def flat_shape(drawing: Drawing, kind: str, x: float, y: float, size: float, turn: float, colour: Colour) -> None:
    """Draw one `kind` of `FLAT_SHAPES`, within about `size` of (x, y), turned by `turn` radians."""
    match kind:
        case "circle":
            drawing.circle(x, y, size, colour)
        case "ellipse":
            drawing.ellipse(x, y, size * 1.1, size * 0.6, colour, turn)
        case "bar":
            drawing.line(ring(x, y, [size * 0.8] * 2, turn), size * 0.6, colour)
        case "cross":
            for arm in (turn, turn + math.pi / 2):
                drawing.line(ring(x, y, [size * 0.8] * 2, arm), size * 0.45, colour)
        case "hoop":
            rim = ring(x, y, [size * 0.82] * 32)
            drawing.line([*rim, rim[0]], size * 0.36, colour)
        case "star":
            drawing.polygon(ring(x, y, [size * 1.1, size * 0.5] * 5, turn), colour)
        case _:
            corners = {"triangle": 3, "square": 4, "hexagon": 6}[kind]
            upright = math.pi / 4 if kind == "square" else 0
            drawing.polygon(ring(x, y, [size * 1.1] * corners, turn + upright), colour)


def _shapes(drawing: Drawing, rng: Random, palette: Palette) -> None:
    count = rng.randint(1, 3)
    places = ring(0.5, 0.5, [rng.uniform(0, 0.15) if count == 1 else 0.24] * count, rng.uniform(0, math.tau))
    for x, y in places:
        size = rng.uniform(0.22, 0.34) if count == 1 else rng.uniform(0.14, 0.23)
        turn = rng.choice((0, rng.uniform(0, math.tau)))
        flat_shape(drawing, rng.choice(FLAT_SHAPES), x, y, size, turn, palette.next())


def _stripes(drawing: Drawing, rng: Random, palette: Palette) -> None:
    turn, pitch = rng.choice((0, 2, 1, 3, rng.uniform(0, 4))) * math.pi / 4, rng.uniform(0.22, 0.42)
    colours = [palette.next() for _ in range(rng.randint(1, 3))]
    shift, width = rng.random(), pitch * rng.uniform(0.35, 0.6)
    for index in range(-4, 4):
        offset = (index + shift) * pitch
        ends = ring(0.5 + offset * math.cos(turn), 0.5 + offset * math.sin(turn), [1, 1], turn)
        drawing.line(ends, width, colours[index % len(colours)])


def _gradient(drawing: Drawing, rng: Random, palette: Palette) -> None:
    start, end = ring(0.5, 0.5, [0.55, 0.55], rng.uniform(0, math.tau))
    radial = rng.random() < 0.35
    if radial:
        start = rng.uniform(0.35, 0.65), rng.uniform(0.35, 0.65)
    drawing.background(Gradient(palette.next(), palette.background, start, end, radial))
    if rng.random() < 0.6:  # a gradient alone has no edges, so a flat fill would take the whole edge term
        x, y = rng.uniform(0.3, 0.7), rng.uniform(0.3, 0.7)
        flat_shape(drawing, rng.choice(FLAT_SHAPES), x, y, rng.uniform(0.15, 0.25), 0, palette.next())
