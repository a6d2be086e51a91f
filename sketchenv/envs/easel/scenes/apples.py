"""Apples on a table, and how to find the one that an instruction names."""

import functools
import math
import re
from random import Random

import numpy as np

from sketchenv.canvas.lettering import write
from sketchenv.canvas.shapes import Colour, Drawing, Gradient, Point, curve
from sketchenv.core.tasks import Problem
from sketchenv.envs.easel.scenes.objects import Scatter, channel_range, mask_of, objects_in, scatter
from sketchenv.envs.easel.scenes.palette import INK, darker, downwards, hsv, lighter

HUES = {"red": 0.0, "yellow": 0.13, "green": 0.25}
# Each word picks the apple with the least of a measure: its x, its y or its radius, with a sign.
EXTREMES = {"left": (0, 1), "right": (0, -1), "top": (1, 1), "bottom": (1, -1), "smallest": (2, 1), "largest": (2, -1)}
CLEAR_LEAD = (0.12, 0.12, 0.025)  # over the runner-up in each measure, for a word to be unambiguous
HEIGHT = 1.8  # of an apple, in radii


def generate(rng: Random, size: int, objects: Scatter) -> Problem:
    """A picture of apples, `size` pixels a side, with the mask of one and an instruction that names it."""
    names: dict[str, int] = {}
    while not names:
        places = scatter(rng, objects, margin=1.3, top=0.12)
        colours = [rng.choice(list(HUES)) for _ in places]
        names = _unambiguous_names(places, colours)
    name = rng.choice(list(names))

    drawing, target = Drawing(size, size), Drawing(size, size)
    cloth = hsv(rng.random(), rng.uniform(0.03, 0.14), rng.uniform(0.85, 0.97))
    drawing.background(downwards(lighter(cloth, 0.4), cloth))
    for index, (place, colour) in enumerate(zip(places, colours, strict=True)):
        body = _body(*place, width=rng.uniform(0.98, 1.08))
        _draw_apple(drawing, rng, body, *place, hsv(HUES[colour] + rng.uniform(-0.01, 0.01), 0.88, 0.85))
        if index == names[name]:
            target.polygon(body, (0, 0, 0))
    write(drawing, name, 0.5, 0.06, 0.06, INK)
    instruction = f"Outline the {name} apple, without its stem and leaf."
    return {"image": drawing.pixels, "mask": mask_of(target), "instruction": instruction}


def _unambiguous_names(places: list[tuple[float, float, float]], colours: list[str]) -> dict[str, int]:
    names = {colour: index for index, colour in enumerate(colours) if colours.count(colour) == 1}
    if len(places) == 1:
        return names
    for word, (measure, sign) in EXTREMES.items():
        ranked = sorted((sign * place[measure], index) for index, place in enumerate(places))
        (least, index), (runner_up, _) = ranked[:2]
        if runner_up - least > CLEAR_LEAD[measure]:
            names[word] = index
    return names


def silhouette(angle: float) -> float:
    """The distance to an apple's edge, clockwise from its top: a dimple at the stem and a smaller one below."""
    from_top = min(angle, math.tau - angle)
    return 1 - (0.2 * math.exp(-((from_top / 0.33) ** 2)) + 0.09 * math.exp(-(((math.pi - from_top) / 0.3) ** 2)))


def _body(x: float, y: float, radius: float, width: float) -> list[Point]:
    """The silhouette, with broad shoulders."""
    points = []
    for step in range(28):
        angle = math.tau * step / 28
        reach = radius * silhouette(angle)
        points.append((x + reach * width * math.sin(angle) * (1 + 0.1 * math.cos(angle)), y - reach * math.cos(angle)))
    return points


def _draw_apple(drawing: Drawing, rng: Random, body: list[Point], x: float, y: float, r: float, skin: Colour) -> None:
    lean, glint = rng.choice((-1, 1)), (x - 0.35 * r, y - 0.35 * r)
    drawing.ellipse(x + 0.2 * r, y + 0.88 * r, 0.9 * r, 0.22 * r, (30, 30, 30), blur=0.03, opacity=0.3)
    stem = curve((x, y - 0.7 * r), (x, y - 1.05 * r), (x - lean * 0.15 * r, y - 1.25 * r), 3)
    drawing.line(stem, 0.09 * r, (80, 62, 50))
    drawing.ellipse(x + lean * 0.27 * r, y - 1.17 * r, 0.27 * r, 0.1 * r, (70, 115, 75), -lean * 0.45)
    drawing.polygon(body, Gradient(lighter(skin, 0.15), darker(skin, 0.4), glint, (x + 0.8 * r, y + 0.7 * r), True))
    drawing.ellipse(*glint, 0.11 * r, 0.2 * r, (255, 255, 255), 0.6, blur=0.2 * r, opacity=0.6)


def find_apple(image: np.ndarray, instruction: str) -> np.ndarray:
    """The mask of the apple that an `instruction` names. With no word that it knows, this takes the largest."""
    words = re.findall(r"\w+", instruction.lower())
    word = next((word for word in words if word in HUES or word in EXTREMES), "largest")

    def misfit(mask: np.ndarray) -> float:
        if word in HUES:
            return _off_colour(image[mask], word)
        measure, sign = EXTREMES[word]
        return sign * _place(mask)[measure]

    return min(_apples_in(image), key=misfit, default=np.zeros(image.shape[:2], bool))


def likeliest_apples(image: np.ndarray) -> list[np.ndarray]:
    """The masks of the apples that it pays to outline, for one who reads no instruction.

    An apple is asked for as often as it has names that fit no other, and each further one dilutes the overlap.
    """
    found = _apples_in(image)
    if len(found) < 2:
        return found
    colours = [min(HUES, key=functools.partial(_off_colour, image[mask])) for mask in found]
    named = list(_unambiguous_names([_place(mask) for mask in found], colours).values())
    odds = np.array([named.count(index) for index in range(len(found))]) + 0.1  # a lead may be measured too short
    areas, order = np.array([mask.sum() for mask in found]), np.argsort(-odds, kind="stable")

    def expected_overlap(chosen: np.ndarray) -> float:
        return float((odds[chosen] * areas[chosen] / (areas[chosen] + areas[chosen].sum())).sum())

    best = max((order[: count + 1] for count in range(len(found))), key=expected_overlap)
    return [found[index] for index in best]


def _apples_in(image: np.ndarray) -> list[np.ndarray]:
    """They are the only strongly coloured things."""
    least, greatest = channel_range(image)
    chroma = greatest - least
    return objects_in((chroma > 0.47 * greatest) & (chroma > 60))


def _off_colour(pixels: np.ndarray, colour: str) -> float:
    import skimage.color

    hues = skimage.color.rgb2hsv(pixels[::8])[:, 0]
    return float(np.mean(abs((hues - HUES[colour] + 0.5) % 1 - 0.5)))


def _place(mask: np.ndarray) -> tuple[float, float, float]:
    """An apple's x, y and radius, as shares of the side."""
    rows, columns = np.nonzero(mask)
    return columns.mean() / len(mask), rows.mean() / len(mask), np.ptp(rows) / HEIGHT / len(mask)
