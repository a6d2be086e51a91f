"""Cartoon faces, creatures and landscapes, and free compositions of colour."""

import math
from random import Random

import numpy as np

from sketchenv.canvas.shapes import Colour, Drawing, Gradient, Point, curve, ring
from sketchenv.envs.easel.scenes.palette import INK, WHITE, Palette, darker, downwards, hsv, lighter, mix
from sketchenv.envs.easel.scenes.programmatic import FLAT_SHAPES, flat_shape


def generate(rng: Random, shape: tuple[int, int]) -> np.ndarray:
    """A random cartoon or composition, uint8, of this (height, width)."""
    drawing, palette = Drawing(*shape), Palette(rng)
    drawing.background(palette.backdrop())
    subjects = (_face, _animal, _monster, _fish, _cottage, _sailboat, _rocket, _composition, _waves, _flowers)
    rng.choice(subjects)(drawing, rng, palette)
    return drawing.pixels


def _eyes(drawing: Drawing, rng: Random, places: list[Point], size: float) -> None:
    look_x, look_y = rng.uniform(-0.35, 0.35) * size, rng.uniform(-0.25, 0.3) * size
    for x, y in places:
        drawing.circle(x, y, size + 0.007, INK)
        drawing.circle(x, y, size, WHITE)
        drawing.circle(x + look_x, y + look_y, size * 0.52, INK)
        drawing.circle(x + look_x - size * 0.18, y + look_y - size * 0.18, size * 0.16, WHITE)


def _mouth(drawing: Drawing, rng: Random, x: float, y: float, half: float) -> None:
    if rng.random() < 0.5:
        drawing.line(curve((x - half, y), (x, y + half * rng.uniform(-0.5, 1.2)), (x + half, y)), 0.02, INK)
    else:
        drawing.polygon(curve((x - half, y), (x, y + half * 1.9), (x + half, y)), (110, 25, 45), grow=0.008)
        drawing.box(x - half * 0.6, y, x + half * 0.6, y + half * 0.25, WHITE)


def _ridge(rng: Random, level: float, swing: float) -> list[Point]:
    """The outline of all that lies under a rolling line."""
    phase, pitch = rng.uniform(0, math.tau), rng.uniform(4, 9)
    crest = [(i / 14 - 0.07, level + swing * math.sin(phase + pitch * i / 14)) for i in range(17)]
    return [*crest, (1.1, 1.1), (-0.1, 1.1)]


def _sky(drawing: Drawing, rng: Random) -> None:
    top, bottom = rng.choice((((70, 150, 230), (200, 232, 250)), ((90, 60, 150), (255, 175, 105))))
    drawing.background(downwards(mix(top, hsv(rng.random(), 0.5, 0.8), 0.15), bottom, 0, 0.65))
    x, y = rng.uniform(0.12, 0.88), rng.uniform(0.12, 0.3)
    drawing.circle(x, y, 0.13, (255, 240, 170), blur=0.12, opacity=0.6)
    drawing.circle(x, y, rng.uniform(0.06, 0.09), (255, 220, 80))
    for _ in range(rng.randint(1, 3)):
        x, y = rng.random(), rng.uniform(0.08, 0.35)
        drawing.line([(x - 0.09, y), (x + 0.09, y)], 0.06, WHITE)
        drawing.circle(x - 0.01, y - 0.03, 0.05, WHITE)


def _face(drawing: Drawing, rng: Random, palette: Palette) -> None:
    x, y = rng.uniform(0.44, 0.56), rng.uniform(0.44, 0.5)
    wide, tall = rng.uniform(0.23, 0.29), rng.uniform(0.27, 0.31)
    skin = mix((255, 219, 180), (115, 70, 45), rng.random())
    hair = hsv(rng.uniform(0, 0.13), rng.uniform(0.5, 0.9), rng.uniform(0.15, 0.85))
    drawing.ellipse(x, y + rng.uniform(-0.08, 0.04), wide + 0.06, tall + 0.04, hair)
    drawing.ellipse(x, 1.05, 0.38, 0.25, palette.next())
    drawing.line([(x, y), (x, 0.8)], 0.16, darker(skin, 0.15))
    drawing.line([(x - wide, y + 0.02), (x + wide, y + 0.02)], 0.09, darker(skin, 0.1))
    drawing.ellipse(x, y, wide, tall, skin)
    drawing.ellipse(x + rng.uniform(-0.06, 0.06), y - tall * 0.8, wide * 0.85, 0.1, hair, rng.uniform(-0.3, 0.3))
    frown = rng.uniform(-0.02, 0.02)
    for side in (-1, 1):
        drawing.circle(x + side * wide * 0.62, y + 0.1, 0.04, (240, 110, 110), blur=0.04, opacity=0.5)
        drawing.line([(x + side * 0.06, y - 0.1 + frown), (x + side * 0.15, y - 0.1 - frown)], 0.018, darker(hair))
    _eyes(drawing, rng, [(x - 0.105, y - 0.015), (x + 0.105, y - 0.015)], rng.uniform(0.04, 0.055))
    drawing.ellipse(x, y + 0.07, 0.03, 0.022, darker(skin, 0.22))
    _mouth(drawing, rng, x, y + 0.145, rng.uniform(0.06, 0.1))


def _animal(drawing: Drawing, rng: Random, palette: Palette) -> None:
    x, y, ears = rng.uniform(0.44, 0.56), rng.uniform(0.5, 0.56), rng.choice(("cat", "bear", "rabbit"))
    fur = hsv(rng.uniform(0.03, 0.12), rng.uniform(0.15, 0.85), rng.uniform(0.55, 0.95))
    drawing.circle(0.5, 0.5, 0.46, mix(palette.background, palette.next(), 0.6))
    drawing.ellipse(x, 1.0, 0.26, 0.28, darker(fur, 0.15))
    for side in (-1, 1):
        for size, colour in ((1, darker(fur, 0.1)), (0.55, (240, 160, 170))):
            if ears == "cat":
                drawing.polygon(ring(x + side * 0.2, y - 0.23, [0.15 * size] * 3, side * 0.45), colour)
            elif ears == "bear":
                drawing.circle(x + side * 0.22, y - 0.21, 0.1 * size, colour)
            else:
                drawing.ellipse(x + side * 0.13, y - 0.31, 0.07 * size, 0.19 * size, colour, side * 0.2)
    drawing.ellipse(x, y, rng.uniform(0.27, 0.32), 0.25, downwards(lighter(fur, 0.15), fur, y - 0.2, y + 0.2))
    drawing.ellipse(x, y + 0.1, 0.13, 0.1, lighter(fur, 0.75))
    _eyes(drawing, rng, [(x - 0.12, y - 0.05), (x + 0.12, y - 0.05)], rng.uniform(0.04, 0.06))
    drawing.polygon(ring(x, y + 0.06, [0.025] * 3, math.pi), INK, grow=0.01)
    for side in (-1, 1):
        drawing.line(curve((x, y + 0.09), (x + side * 0.03, y + 0.17), (x + side * 0.07, y + 0.12), 4), 0.014, INK)
        if ears != "bear":  # whiskers
            for droop in (0.04, 0.14):
                drawing.line([(x + side * 0.15, y + 0.09), (x + side * 0.36, y + droop)], 0.009, INK)


def _monster(drawing: Drawing, rng: Random, palette: Palette) -> None:
    x, y, wide = rng.uniform(0.42, 0.58), 0.52, rng.uniform(0.2, 0.28)
    skin, horn = palette.next(), palette.next()
    drawing.polygon(_ridge(rng, 0.82, 0.02), darker(palette.background, 0.3))
    for side in (-1, 1):
        hand = x + side * (wide + 0.12), y + rng.uniform(-0.2, 0.15)
        drawing.line(curve((x, y + 0.05), (hand[0], y + 0.1), hand, 5), 0.055, darker(skin, 0.2))
        drawing.line([(x + side * 0.1, y), (x + side * 0.11, 0.88), (x + side * 0.17, 0.88)], 0.07, darker(skin, 0.2))
        drawing.polygon(ring(x + side * 0.13, y - 0.28, [0.13, 0.06, 0.06], side * 0.45), horn)
    drawing.ellipse(x, y, wide, 0.29, downwards(lighter(skin, 0.25), skin, 0.25, 0.7))
    drawing.ellipse(x, y + 0.18, wide * 0.5, 0.08, lighter(skin))
    count = rng.randint(1, 3)
    eye_places = [(x + (index - (count - 1) / 2) * 0.13, y - 0.12) for index in range(count)]
    _eyes(drawing, rng, eye_places, 0.04 + 0.05 / count)
    _mouth(drawing, rng, x, y + 0.02, rng.uniform(0.08, 0.13))


def _fish(drawing: Drawing, rng: Random, palette: Palette) -> None:
    drawing.background(downwards(hsv(rng.uniform(0.47, 0.56), 0.55, 0.9), hsv(0.6, 0.85, rng.uniform(0.3, 0.55))))
    drawing.polygon(_ridge(rng, 0.9, 0.025), (225, 200, 140))
    for _ in range(rng.randint(3, 5)):
        x, weed = rng.random(), hsv(rng.uniform(0.28, 0.42), 0.75, 0.6)
        drawing.line(curve((x, 0.95), (x + rng.uniform(-0.1, 0.1), 0.8), (x, rng.uniform(0.55, 0.75)), 5), 0.03, weed)
        drawing.circle(rng.random(), rng.uniform(0.05, 0.3), rng.uniform(0.015, 0.035), WHITE, opacity=0.55)
    x, y = rng.uniform(0.45, 0.55), rng.uniform(0.4, 0.55)
    ahead, tall = rng.choice((-1, 1)), rng.uniform(0.14, 0.21)
    scales, fins = hsv(rng.uniform(-0.1, 0.16), 0.8, 1), palette.next()
    drawing.polygon([(x - ahead * 0.15, y), (x - ahead * 0.4, y - 0.15), (x - ahead * 0.4, y + 0.15)], fins, grow=0.01)
    drawing.polygon([(x + ahead * 0.12, y - 0.1), (x - ahead * 0.1, y - tall - 0.1), (x - ahead * 0.15, y)], fins)
    drawing.ellipse(x, y, 0.26, tall, downwards(scales, lighter(scales), y, y + tall))
    for offset in (-0.13, -0.03):
        drawing.ellipse(x + ahead * offset, y, 0.022, tall * (1 + offset * 1.3), WHITE)
    _eyes(drawing, rng, [(x + ahead * 0.14, y - 0.035)], 0.042)
    drawing.line([(x + ahead * 0.23, y + 0.045), (x + ahead * 0.16, y + 0.06)], 0.014, INK)


def _cottage(drawing: Drawing, rng: Random, palette: Palette) -> None:
    _sky(drawing, rng)
    grass = hsv(rng.uniform(0.17, 0.36), 0.6, 0.72)
    drawing.polygon(_ridge(rng, 0.54, 0.06), mix(grass, (70, 90, 150), 0.5))
    drawing.polygon(_ridge(rng, 0.68, 0.03), downwards(grass, darker(grass, 0.25), 0.65))
    side, base = rng.choice((-1, 1)), rng.uniform(0.78, 0.88)
    x, tree, eaves = 0.5 + side * rng.uniform(0.1, 0.2), 0.5 - side * rng.uniform(0.24, 0.33), base - 0.23
    drawing.line([(tree, base), (tree, base - 0.25)], 0.045, (105, 65, 40))
    for place in ring(tree, base - 0.3, [0.06] * 3, rng.random()):
        drawing.circle(*place, 0.085, darker(grass, rng.uniform(0.2, 0.5)))
    drawing.box(x + 0.08, eaves - 0.17, x + 0.13, eaves, (130, 70, 60))
    drawing.box(x - 0.17, eaves, x + 0.17, base, lighter(palette.next(), 0.7))
    drawing.polygon([(x - 0.22, eaves), (x, eaves - rng.uniform(0.14, 0.22)), (x + 0.22, eaves)], palette.next())
    drawing.box(x - 0.12, base - 0.15, x - 0.04, base, darker(palette.next()))
    drawing.box(x + 0.02, base - 0.17, x + 0.12, base - 0.08, INK, grow=0.008)
    drawing.box(x + 0.02, base - 0.17, x + 0.12, base - 0.08, (255, 225, 120))


def _sailboat(drawing: Drawing, rng: Random, palette: Palette) -> None:
    _sky(drawing, rng)
    sea, x, y = hsv(rng.uniform(0.5, 0.62), 0.75, 0.7), rng.uniform(0.35, 0.65), rng.uniform(0.66, 0.72)
    drawing.box(-0.1, 0.6, 1.1, 1.1, lighter(sea, 0.25))
    top = y - rng.uniform(0.4, 0.52)
    drawing.line([(x, y), (x, top)], 0.016, (90, 55, 35))
    drawing.polygon([(x + 0.02, y - 0.04), *curve((x + 0.02, top), (x + 0.2, y - 0.3), (x + 0.24, y - 0.04), 5)], WHITE)
    drawing.polygon([(x - 0.02, y - 0.04), (x - 0.02, top + 0.08), (x - 0.21, y - 0.04)], palette.next())
    drawing.polygon([(x - 0.27, y), (x + 0.27, y), (x + 0.18, y + 0.13), (x - 0.18, y + 0.13)], darker(palette.next()))
    drawing.polygon(_ridge(rng, y + 0.11, 0.018), sea)
    drawing.polygon(_ridge(rng, 0.92, 0.025), darker(sea, 0.3))


def _rocket(drawing: Drawing, rng: Random, palette: Palette) -> None:
    drawing.background(downwards((12, 12, 45), hsv(rng.uniform(0.6, 0.9), 0.7, 0.45)))
    for _ in range(12):
        drawing.circle(rng.random(), rng.random(), rng.uniform(0.005, 0.012), (255, 245, 200))
    for x, y in ring(0.5, 0.5, [0.42, 0.42], rng.uniform(1.6, 2.6)):
        size, colour = rng.uniform(0.08, 0.2), palette.next()
        drawing.circle(
            x, y, size, Gradient(lighter(colour), darker(colour), (x - size, y - size), (x + size, y + size))
        )
    turn, trim = rng.uniform(-0.3, 0.9), hsv(rng.random(), 0.8, 0.95)

    def at(across: float, up: float) -> Point:
        cos, sin = math.cos(turn), math.sin(turn)
        return 0.5 + across * cos + up * sin, 0.47 + across * sin - up * cos

    drawing.ellipse(*at(0, -0.3), 0.06, 0.15, (255, 130, 40), turn)
    drawing.ellipse(*at(0, -0.27), 0.03, 0.09, (255, 235, 120), turn)
    drawing.polygon([at(0, 0.05), at(0.2, -0.26), at(0, -0.17), at(-0.2, -0.26)], trim)
    drawing.ellipse(*at(0, 0.03), 0.11, 0.27, Gradient(WHITE, (160, 170, 195), at(0, 0), at(0.11, 0)), turn)
    drawing.polygon([at(-0.085, 0.2), at(0, 0.37), at(0.085, 0.2)], trim)
    drawing.circle(*at(0, 0.07), 0.06, darker(trim))
    drawing.circle(*at(0, 0.07), 0.04, (150, 215, 250))


def _composition(drawing: Drawing, rng: Random, palette: Palette) -> None:
    def anywhere() -> Point:
        return rng.uniform(0.08, 0.92), rng.uniform(0.08, 0.92)

    for _ in range(4):
        drawing.circle(*anywhere(), rng.uniform(0.2, 0.35), palette.next(), blur=rng.choice((0, 0.25)), opacity=0.6)
    for _ in range(rng.randint(4, 6)):
        size, turn = rng.uniform(0.07, 0.17), rng.uniform(0, math.tau)
        flat_shape(drawing, rng.choice(FLAT_SHAPES), *anywhere(), size, turn, palette.next())
    for _ in range(rng.randint(2, 3)):
        ink = WHITE if palette.is_dark else INK
        drawing.line(curve(anywhere(), anywhere(), anywhere(), 12), rng.uniform(0.01, 0.03), ink)


def _waves(drawing: Drawing, rng: Random, palette: Palette) -> None:
    count, first, last = rng.randint(5, 7), palette.next(), palette.next()
    drawing.circle(rng.uniform(0.2, 0.8), 0.24, rng.uniform(0.11, 0.18), palette.next())
    for index in range(count):
        colour: Colour = mix(lighter(first, 0.3), darker(last, 0.3), index / (count - 1))
        level = 0.3 + 0.7 * index / count
        fill = downwards(lighter(colour, 0.2), darker(colour, 0.25), level - 0.05, level + 0.2)
        drawing.polygon(_ridge(rng, level, rng.uniform(0.03, 0.08)), fill)


def _flowers(drawing: Drawing, rng: Random, palette: Palette) -> None:
    count, green = rng.randint(2, 3), hsv(rng.uniform(0.25, 0.4), 0.7, 0.6)
    drawing.polygon(_ridge(rng, 0.86, 0.03), darker(green, 0.2))
    for index in range(count):
        x, y, size = 0.05 + 0.9 * (index + 0.5) / count, rng.uniform(0.22, 0.55), rng.uniform(0.08, 0.105)
        drawing.line(curve((x, y), (x + rng.uniform(-0.1, 0.1), 0.7), (x, 0.92), 5), 0.022, green)
        drawing.ellipse(x + 0.06, 0.74, 0.075, 0.028, green, -0.6)
        petals, colour = rng.randint(5, 8), palette.next()
        for petal, place in enumerate(ring(x, y, [size] * petals)):
            fill = Gradient(lighter(colour), colour, (x, y), (x + size * 1.5, y), True)
            drawing.ellipse(*place, size * 0.42, size * 0.75, fill, math.tau * petal / petals)
        drawing.circle(x, y, size * 0.5, (250, 200, 50))
