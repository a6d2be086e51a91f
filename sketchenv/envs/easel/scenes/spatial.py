"""Several objects in a layout: overlapping, nested, in rows, or shaded solids that cast shadows."""

import math
from random import Random

import numpy as np

from sketchenv.canvas.shapes import Colour, Drawing, Gradient, ring
from sketchenv.envs.easel.scenes.palette import INK, Palette, darker, downwards, lighter, mix
from sketchenv.envs.easel.scenes.programmatic import FLAT_SHAPES, flat_shape

SOLIDS = ("sphere", "cube", "cylinder", "cone", "pyramid")
FULL_SHAPES = ("circle", "square", "hexagon")


def generate(rng: Random, shape: tuple[int, int]) -> np.ndarray:
    """A random layout of objects, uint8, of this (height, width)."""
    drawing, palette = Drawing(*shape), Palette(rng)
    drawing.background(palette.backdrop())
    layouts = (_overlap, _containment, _rows, _orbit, _still_life, _still_life, _towers, _shelves)
    rng.choice(layouts)(drawing, rng, palette)
    return drawing.pixels


def _overlap(drawing: Drawing, rng: Random, palette: Palette) -> None:
    count, is_chain = rng.randint(4, 6), rng.random() < 0.5
    (x0, y0), (x1, y1) = ring(0.5, 0.5, [0.34, 0.34], rng.uniform(0, math.tau))
    chain = [(x0 + (x1 - x0) * i / (count - 1), y0 + (y1 - y0) * i / (count - 1)) for i in range(count)]
    for x, y in chain if is_chain else ring(0.5, 0.5, [0.21] * count, rng.random()):
        x, y, size = x + rng.uniform(-0.07, 0.07), y + rng.uniform(-0.07, 0.07), rng.uniform(0.16, 0.24)
        kind, turn = rng.choice((*FULL_SHAPES, "triangle", "ellipse")), rng.uniform(0, math.tau)
        flat_shape(drawing, kind, x + 0.015, y + 0.02, size, turn, darker(palette.background, 0.45))
        flat_shape(drawing, kind, x, y, size, turn, palette.next())


def _containment(drawing: Drawing, rng: Random, palette: Palette) -> None:
    count = rng.randint(1, 3)
    for x, y in ring(0.5, 0.5, [(0.03, 0.29, 0.28)[count - 1]] * count, math.pi / 4 + rng.randint(0, 3) * math.pi / 2):
        size = (0.45, 0.28, 0.22)[count - 1]
        for depth in range(rng.randint(3, 4) if count == 1 else 2):
            colour = lighter(palette.next(), 0.6) if depth % 2 else palette.next()
            flat_shape(drawing, rng.choice(FULL_SHAPES), x, y, size, 0, colour)
            x, y, size = x + size * rng.uniform(-0.08, 0.08), y + size * rng.uniform(-0.08, 0.08), size * 0.66
        flat_shape(drawing, rng.choice(FLAT_SHAPES), x, y, size * 0.9, 0, darker(palette.next(), 0.3))


def _rows(drawing: Drawing, rng: Random, palette: Palette) -> None:
    rows, columns, growth = rng.randint(2, 4), rng.randint(3, 4), rng.choice((0, 0, 0.5))
    odd_one = rng.randrange(rows), rng.randrange(columns)
    for row in range(rows):
        kind, colour, y = rng.choice(FLAT_SHAPES), palette.next(), 0.05 + 0.9 * (row + 0.5) / rows
        drawing.line([(0.15, y), (0.85, y)], 0.8 / max(rows, columns), lighter(palette.background, 0.25))
        for column in range(columns):
            size = 0.35 / max(rows, columns) * (1 - growth * column / columns)
            x = 0.05 + 0.9 * (column + 0.5) / columns
            flat_shape(drawing, kind, x, y, size, 0, palette.next() if (row, column) == odd_one else colour)


def _orbit(drawing: Drawing, rng: Random, palette: Palette) -> None:
    x, y, count, hub = rng.uniform(0.46, 0.54), rng.uniform(0.46, 0.54), rng.randint(5, 8), palette.next()
    kinds, colours = rng.sample(FLAT_SHAPES, 2), [palette.next() for _ in range(3)]
    for index, place in enumerate(ring(x, y, [rng.uniform(0.3, 0.36)] * count, rng.random())):
        drawing.line([(x, y), place], 0.018, mix(palette.background, hub, 0.6))
        flat_shape(drawing, kinds[index % 2], *place, rng.uniform(0.075, 0.105), 0, colours[index % 3])
    size = rng.uniform(0.12, 0.18)
    _solid(drawing, "sphere", x, y + size, size, hub, -1)


def _floor(drawing: Drawing, rng: Random, palette: Palette, horizon: float) -> None:
    colour = lighter(palette.next(), rng.uniform(0.3, 0.65))
    drawing.box(-0.1, horizon, 1.1, 1.1, downwards(darker(colour, 0.25), colour, horizon))


def _shadow(drawing: Drawing, x: float, base: float, size: float, light: int) -> None:
    drawing.ellipse(x - light * size * 0.6, base - size * 0.1, size * 1.4, size * 0.4, INK, blur=0.03, opacity=0.45)


def _still_life(drawing: Drawing, rng: Random, palette: Palette) -> None:
    count, light = rng.randint(3, 5), rng.choice((-1, 1))
    _floor(drawing, rng, palette, rng.uniform(0.3, 0.48))
    for depth, column in enumerate(rng.sample(range(count), count)):
        x, base = 0.08 + 0.84 * (column + 0.5) / count, 0.56 + 0.34 * depth / (count - 1)
        size = rng.uniform(0.11, 0.15) * (0.45 + base * 0.8)
        _shadow(drawing, x, base, size, light)
        _solid(drawing, rng.choice(SOLIDS), x, base, size, palette.next(), light)


def _towers(drawing: Drawing, rng: Random, palette: Palette) -> None:
    count, light = rng.randint(2, 3), rng.choice((-1, 1))
    _floor(drawing, rng, palette, rng.uniform(0.58, 0.72))
    for column in range(count):
        x, base, size = 0.05 + 0.9 * (column + 0.5) / count, rng.uniform(0.82, 0.93), rng.uniform(0.11, 0.135)
        _shadow(drawing, x, base, size, light)
        for _ in range(rng.randint(1, 2)):
            _solid(drawing, rng.choice(("cube", "cylinder")), x, base, size, palette.next(), light)
            base, size = base - size * 1.75, size * 0.85
        _solid(drawing, rng.choice(("sphere", "cone", "pyramid")), x, base, size, palette.next(), light)


def _shelves(drawing: Drawing, rng: Random, palette: Palette) -> None:
    light, wood = rng.choice((-1, 1)), mix((150, 100, 60), palette.next(), 0.2)
    for base in (rng.uniform(0.38, 0.44), rng.uniform(0.82, 0.88)):
        drawing.box(0.05, base + 0.03, 0.95, base + 0.08, INK, blur=0.04, opacity=0.4)
        drawing.box(0.03, base - 0.05, 0.97, base + 0.02, lighter(wood, 0.3))
        drawing.box(0.03, base + 0.02, 0.97, base + 0.05, wood)
        count = rng.randint(2, 4)
        for column in range(count):
            x = 0.06 + 0.88 * (column + 0.5) / count
            _solid(drawing, rng.choice(SOLIDS), x, base, rng.uniform(0.075, 0.105), palette.next(), light)


def _solid(drawing: Drawing, kind: str, x: float, base: float, size: float, colour: Colour, light: int) -> None:
    """A solid that stands on (x, base), lit from the left (-1) or the right (1)."""
    lit, shaded, tilt = x + light * size, x - light * size, size * 0.3
    bright, dark, foot = lighter(colour, 0.25), darker(colour, 0.5), base - tilt
    sideways = Gradient(bright, dark, (x + light * size * 0.6, 0), (shaded, 0))
    if kind == "sphere":
        glint = x + light * size * 0.35, base - size * 1.4
        drawing.circle(x, base - size, size, Gradient(bright, dark, glint, (shaded, base - size * 0.6), True))
        drawing.circle(*glint, size * 0.15, lighter(colour, 0.85), blur=size * 0.3)
    elif kind in ("cylinder", "cone"):
        top = foot - size * (1.6 if kind == "cylinder" else 2.2)
        drawing.ellipse(x, foot, size, tilt, sideways)
        if kind == "cone":
            drawing.polygon([(lit, foot), (x, top), (shaded, foot)], sideways)
        else:
            drawing.box(lit, top, shaded, foot, sideways)
            drawing.ellipse(x, top, size, tilt, lighter(colour))
    elif kind == "pyramid":
        apex = x, base - size * 2.2
        drawing.polygon([(shaded, foot), apex, (lit, foot), (x + light * tilt, base)], dark)
        drawing.polygon([(lit, foot), apex, (x + light * tilt, base)], bright)
    else:
        rise = size * 1.55
        lid = [(lit, foot - rise), (x, base - rise), (shaded, foot - rise), (x, foot - tilt - rise)]
        drawing.polygon([(lit, foot), (x, base), (shaded, foot), lid[2], lid[3], lid[0]], dark)
        drawing.polygon([(lit, foot), (x, base), lid[1], lid[0]], colour)
        drawing.polygon(lid, lighter(colour))
