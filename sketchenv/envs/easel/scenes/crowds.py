"""Overlapping objects with bites out of them, one of which is named by its colour and its place in a row."""

import functools
import itertools
import math
import re
from collections.abc import Callable
from random import Random
from typing import NamedTuple

import numpy as np

from sketchenv.canvas.lettering import write
from sketchenv.canvas.shapes import Drawing, Gradient, Point
from sketchenv.core.tasks import Problem
from sketchenv.envs.easel.scenes.objects import mask_of
from sketchenv.envs.easel.scenes.palette import INK, darker, hsv, lighter

HUES = {"red": 0.0, "yellow": 0.13, "green": 0.28}
ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth", "eleventh")
SIDES = {"left": (0, 1), "right": (0, -1), "top": (1, 1), "bottom": (1, -1)}  # an axis, and the direction along it
CLEAR_LEAD = 0.045  # between the named object and its neighbours in the row
RIM, STEM_WIDTH = 0.005, 0.011
CORNERS = 48
LAYOUTS = 40  # from which a rank's usual place is learned
WHITE, BLACK = (255, 255, 255), (0, 0, 0)


class Kind(NamedTuple):
    """What the objects of a crowd are, such as apples."""

    noun: str
    silhouette: Callable[[float], float]  # from an angle, clockwise from the top, to the distance of the edge
    has_stem: bool


class Crowd(NamedTuple):
    """How many overlapping objects a picture has, their radius, and the bites out of each."""

    things: int
    radius: float
    bites: int

    def describe(self) -> str:
        """The crowd, in words."""
        bites = "a bite" if self.bites == 1 else f"{self.bites} bites"
        return f"{self.things} overlapping objects, with {bites} out of each"


class Thing(NamedTuple):
    """One object of a crowd, in coordinates from 0 to 1."""

    centre: Point
    edge: list[Point]
    colour: str
    stem: list[Point]  # empty if it has none


class VisibleParts(NamedTuple):
    """The objects of a crowd, as they are found in its picture."""

    labels: np.ndarray  # of each pixel
    numbers: list[int]  # each part's label
    middles: list[Point]
    colours: list[str]


def generate(rng: Random, size: int, crowd: Crowd, kind: Kind) -> Problem:
    """A picture of a `crowd`, `size` pixels a side, with the mask of one object and an instruction that names it."""
    while True:
        colours = rng.sample([*HUES] * (crowd.things // len(HUES)), crowd.things)
        things = []
        for centre, colour in zip(_centres(rng, crowd), colours, strict=True):
            stem = _stem(centre, crowd.radius) if kind.has_stem else []
            things.append(Thing(centre, _bitten(rng, centre, crowd, kind), colour, stem))
        drawing = _draw(things, size, crowd.radius)
        parts = _visible_parts(drawing.pixels)
        if sorted(parts.colours) != sorted(colours):  # one is cut in two, or nearly hidden
            continue
        if name := _pick_name(rng, things, parts, crowd.radius):
            break
    index, colour, rank, side = name
    write(drawing, f"{colour} {rank + 1} from {side}", 0.5, 0.04, 0.035, INK)
    named = f"the {ORDINALS[rank]} {colour} {kind.noun} from the {side}"
    if kind.has_stem:
        named += ", without its stem"
    instruction = (
        f"These shapes are {kind.noun}s with large bites out of them. Outline the visible part of {named}. "
        "Count them by their middles."
    )
    return {"image": drawing.pixels, "mask": _mask(things[index:], size), "instruction": instruction}


def _pick_name(
    rng: Random, things: list[Thing], parts: VisibleParts, radius: float
) -> tuple[int, str, int, str] | None:
    """An object's index, colour, rank and side. Ranking whole objects or their visible parts picks the same one."""
    centres, colours = [thing.centre for thing in things], [thing.colour for thing in things]
    ranks = range(1, len(things) // len(HUES) - 1)  # the first and the last of a row would need no counting
    names = list(itertools.product(HUES, ranks, SIDES))
    for name in rng.sample(names, len(names)):
        whole, visible = _clearly_ranked(centres, colours, *name), _clearly_ranked(parts.middles, parts.colours, *name)
        if whole is not None and visible is not None and math.dist(centres[whole], parts.middles[visible]) < radius / 2:
            return whole, *name
    return None


def _centres(rng: Random, crowd: Crowd) -> list[Point]:
    """Near enough to overlap, and far enough apart for most of each to show."""
    centres: list[Point] = []
    edge, misses = crowd.radius * 1.1 + 0.01, 0
    while len(centres) < crowd.things:
        centre = rng.uniform(edge, 1 - edge), rng.uniform(edge + 0.07, 1 - edge)
        if all(math.dist(centre, other) > 1.45 * crowd.radius for other in centres):
            centres.append(centre)
        else:
            misses += 1
            if misses % 200 == 0:  # those so far may leave no room
                centres.clear()
    return centres


def _bitten(rng: Random, centre: Point, crowd: Crowd, kind: Kind) -> list[Point]:
    """Each bite is a disc, at which the rays from the centre stop."""
    spared = 1 if kind.has_stem else 0  # the angle to either side of the top
    first = rng.uniform(spared, math.tau / crowd.bites - spared)
    directions = [first + math.tau * (index + rng.uniform(-0.1, 0.1)) / crowd.bites for index in range(crowd.bites)]
    bites = [(direction, rng.uniform(0.85, 0.95), rng.uniform(0.5, 0.62)) for direction in directions]
    edge = []
    for angle in (math.tau * step / CORNERS for step in range(CORNERS)):
        reach = kind.silhouette(angle)
        for direction, distance, radius in bites:
            along, across = distance * math.cos(angle - direction), distance * math.sin(angle - direction)
            if along > 0 and abs(across) < radius:
                reach = min(reach, along - math.sqrt(radius**2 - across**2))
        edge.append(
            (centre[0] + crowd.radius * reach * math.sin(angle), centre[1] - crowd.radius * reach * math.cos(angle))
        )
    return edge


def _stem(centre: Point, radius: float) -> list[Point]:
    x, y = centre
    return [(x, y - 0.7 * radius), (x, y - radius), (x + 0.1 * radius, y - 1.15 * radius)]


def _draw(things: list[Thing], size: int, radius: float) -> Drawing:
    drawing = Drawing(size, size)
    drawing.paste(np.array([244, 242, 236], np.uint8))
    for (x, y), edge, colour, stem in things:
        skin = hsv(HUES[colour], 0.88, 0.88)
        if stem:
            drawing.line(stem, STEM_WIDTH, INK)
        drawing.polygon(edge, INK, grow=RIM)
        drawing.polygon(edge, Gradient(lighter(skin, 0.12), darker(skin, 0.2), (x, y - radius), (x, y + radius)))
    return drawing


def _mask(things: list[Thing], size: int) -> np.ndarray:
    """What the later things leave visible of the first."""
    target = Drawing(size, size)
    target.polygon(things[0].edge, BLACK)
    for thing in things[1:]:
        if thing.stem:
            target.line(thing.stem, STEM_WIDTH, WHITE)
        target.polygon(thing.edge, WHITE, grow=RIM)
    return mask_of(target)


def _visible_parts(image: np.ndarray) -> VisibleParts:
    """The strongly coloured regions, which the dark rims keep apart. Specks are left out."""
    import scipy.ndimage

    red, green, blue = np.moveaxis(image, 2, 0)
    labels, _ = scipy.ndimage.label(np.maximum(red, green).astype(np.int16) - blue > 90)
    parts = VisibleParts(labels, [], [], [])
    for number, (rows, columns) in enumerate(scipy.ndimage.find_objects(labels), 1):
        pixels = image[rows, columns][labels[rows, columns] == number]
        if len(pixels) > labels.size / 1000:
            redness = pixels[:, 0].mean() / pixels[:, 1].mean()
            parts.numbers.append(number)
            x, y = (columns.start + columns.stop) / 2, (rows.start + rows.stop) / 2
            parts.middles.append((x / len(image), y / len(image)))
            parts.colours.append(_colour_name(redness))
    return parts


def _colour_name(red_over_green: float) -> str:
    if red_over_green > 2:
        return "red"
    return "yellow" if red_over_green > 1 else "green"


def _row(places: list[Point], colours: list[str], colour: str, side: str) -> list[tuple[float, int]]:
    """The objects of a colour, in order from a side: how far along each one is, and its index."""
    axis, sign = SIDES[side]
    return sorted((sign * place[axis], index) for index, place in enumerate(places) if colours[index] == colour)


def _clearly_ranked(places: list[Point], colours: list[str], colour: str, rank: int, side: str) -> int | None:
    """The index of the object at this rank, unless a neighbour in its row is too close to call."""
    (before, _), (place, index), (after, _) = _row(places, colours, colour, side)[rank - 1 : rank + 2]
    return index if min(place - before, after - place) > CLEAR_LEAD else None


def _read_name(instruction: str) -> tuple[int, str, str] | None:
    """The rank, colour and side in an instruction of `generate`, or None for any other instruction."""
    name = re.search(rf"the ({'|'.join(ORDINALS)}) ({'|'.join(HUES)}) \w+ from the ({'|'.join(SIDES)})", instruction)
    return (ORDINALS.index(name[1]), name[2], name[3]) if name else None


def find_named(image: np.ndarray, instruction: str) -> np.ndarray | None:
    """The pixels of the object that an instruction of `generate` names, or None for any other instruction."""
    if not (name := _read_name(instruction)):
        return None
    parts, (rank, colour, side) = _visible_parts(image), name
    row = _row(parts.middles, parts.colours, colour, side)
    if rank >= len(row):
        return None
    _, index = row[rank]
    return parts.labels == parts.numbers[index]


def guess_named(image: np.ndarray, instruction: str, crowd: Crowd) -> list[np.ndarray]:
    """Without counting: the object of the named colour that is nearest to its rank's usual place, or two that tie.

    It passes over those that stand level with another of their colour, because `generate` never names one.
    """
    if not (name := _read_name(instruction)):
        return []
    parts, (rank, colour, side) = _visible_parts(image), name
    axis, sign = SIDES[side]
    alike = [index for index, own in enumerate(parts.colours) if own == colour]
    places = np.array([parts.middles[index][axis] for index in alike])
    is_clear = (abs(places[:, None] - places) <= CLEAR_LEAD).sum(1) == 1
    usual, spread = _usual_places(crowd)[:, rank if sign > 0 else -1 - rank, axis]
    misfits = np.where(is_clear, ((places - usual) / spread) ** 2 / 2, np.inf)
    # With two outlined, the score is 2/3 if either is right, which pays once the second is half as likely as the first.
    likeliest = [each for each in misfits.argsort()[:2] if misfits[each] < misfits.min() + math.log(2)]
    return [parts.labels == parts.numbers[alike[each]] for each in likeliest]


@functools.cache
def _usual_places(crowd: Crowd) -> np.ndarray:
    """The mean and the deviation of each rank's place on each axis, as (2, ranks, 2), in layouts that no task has."""
    rng, count = Random("usual places"), crowd.things // len(HUES)
    layouts = [_centres(rng, crowd) for _ in range(LAYOUTS)]
    rows = np.sort([rng.sample(centres, count) for centres in layouts for _ in range(50)], axis=1)
    return np.stack([rows.mean(0), rows.std(0)])
