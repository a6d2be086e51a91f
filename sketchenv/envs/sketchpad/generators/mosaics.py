"""Mosaics of photographs with small badges on them, questions about the badges, and a solver that reads the pixels.

A problem holds a mosaic's recipe, because its pixels would add megabytes to each record.
"""

import functools
import math
import re
from random import Random
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from sketchenv.canvas.shapes import Drawing
from sketchenv.envs.easel.references import bundled, training_photo
from sketchenv.envs.easel.scenes.programmatic import flat_shape

TILE = 128  # the test photographs' own size
COLOURS = {
    "red": (225, 20, 20),
    "green": (15, 160, 40),
    "blue": (20, 60, 240),
    "purple": (165, 30, 205),
    "orange": (250, 150, 0),
    "black": (15, 15, 15),
}
SHAPES = {
    "triangle": "triangle",
    "star": "star",
    "ring": "hoop",
    "cross": "cross",
    "square": "square",
    "disc": "circle",
}
EDGE, CORNER = (190, 190, 190), (191, 187, 195)  # of a badge. The solver finds one by its top left pixel
OPENING = "White badges lie on image_1, each with a coloured shape on it."
FIND = "What colour is the only {}?"
COUNT = "How many of them show a {} {}?"
RELATE = "What colour is the {} that is nearest to the only {} {}?"
CLEAR_LEAD = 1.25  # how much further the second nearest must be


class Level(NamedTuple):
    """A level's mosaic, in tiles, its badges, with their side in pixels, and its kinds of question."""

    columns: int
    rows: int
    badges: int
    badge_side: int
    questions: tuple[str, ...]
    least_count: int = 1
    variety: int = 6  # how many of the colours and of the shapes are used


LEVELS = {
    1: Level(2, 2, 1, 96, (FIND,)),
    2: Level(4, 4, 6, 40, (FIND,)),
    3: Level(8, 6, 48, 18, (FIND, COUNT, RELATE, COUNT)),
    4: Level(12, 8, 72, 14, (COUNT, RELATE), 3),
    5: Level(16, 12, 144, 12, (COUNT, RELATE), 7),
    6: Level(16, 16, 720, 12, (COUNT,), 78, variety=3),
}


class Badge(NamedTuple):
    """A badge's corner in pixels, and what it shows."""

    left: int
    top: int
    colour: str
    shape: str


Small = Annotated[int, Field(ge=0, le=2048)]


class Mosaic(BaseModel):
    """The recipe of a picture: its tiles in reading order, and the badges on them."""

    photos: str = Field(pattern="^(train|test)$")
    columns: int = Field(ge=1, le=16)
    tiles: list[tuple[Small, Small, Small, bool]] = Field(max_length=256)  # a photo, its crop's left and top, a flip
    badge_side: int = Field(ge=8, le=TILE)
    badges: list[Badge] = Field(max_length=1000)

    def draw(self) -> np.ndarray:
        """The picture, uint8 (H, W, 3)."""
        picture = np.zeros((len(self.tiles) // self.columns * TILE, self.columns * TILE, 3), np.uint8)
        for index, (photo, left, top, is_flipped) in enumerate(self.tiles):
            y, x = (TILE * place for place in divmod(index, self.columns))
            source = _photo(self.photos, photo, is_flipped)
            picture[y : y + TILE, x : x + TILE] = source[top : top + TILE, left : left + TILE]
        side = self.badge_side
        for left, top, colour, shape in self.badges:
            picture[top : top + side, left : left + side] = _badge(side, colour, shape)
        return picture


@functools.cache
def _photo(split: str, index: int, is_flipped: bool) -> np.ndarray:
    photo = bundled("photos/test").load(index, (TILE, TILE)) if split == "test" else training_photo(index)
    return photo[:, ::-1].copy() if is_flipped else photo


@functools.cache
def _badge(side: int, colour: str, shape: str) -> np.ndarray:
    drawing = Drawing(side, side)
    flat_shape(drawing, SHAPES[shape], 0.5, 0.5, 0.32 if shape in ("square", "disc") else 0.38, 0, COLOURS[colour])
    pixels = drawing.pixels
    pixels[[0, -1]] = pixels[:, [0, -1]] = EDGE
    pixels[0, 0] = CORNER
    return pixels


def deal(rng: Random, level: Level, split: str, share: float) -> tuple[str, list[str], int, Mosaic]:
    """A question, its choices, the index of the right one, and the mosaic. `share` picks its kind and its answer."""
    kind, answer = divmod(int(share * len(level.questions) * len(COLOURS)), len(COLOURS))
    colours, shapes = rng.sample(list(COLOURS), level.variety), rng.sample(list(SHAPES), level.variety)
    if level.badges == 1:  # with the choices in a fixed order, a policy that reads no text can learn this level
        colours = list(COLOURS)
    choices = colours
    while True:
        places = _places(rng, level)
        if level.questions[kind] == COUNT:
            choices = [str(level.least_count + index) for index in range(len(COLOURS))]
            looks = _with_count(rng, level.badges, colours, shapes, int(choices[answer]))
            question = COUNT.format(colours[0], shapes[0])
        elif level.questions[kind] == FIND:
            looks, question = _with_one(rng, level.badges, colours, shapes, answer), FIND.format(shapes[0])
        else:
            anchor_colour = rng.choice(colours)
            anchor_first = [anchor_colour, *(colour for colour in colours if colour != anchor_colour)]
            looks = _with_count(rng, level.badges, anchor_first, shapes, 1)
            question = RELATE.format(shapes[1], anchor_colour, shapes[0])
        badges = [Badge(*place, *look) for place, look in zip(places, looks, strict=True)]
        if _answer(question, badges) == choices[answer]:
            tiles = [_tile(rng, split) for _ in range(level.columns * level.rows)]
            mosaic = Mosaic(
                photos=split, columns=level.columns, tiles=tiles, badge_side=level.badge_side, badges=badges
            )
            return f"{OPENING} {question}", choices, answer, mosaic


def _places(rng: Random, level: Level) -> list[tuple[int, int]]:
    """Corners of badges, each somewhere in a cell of its own."""
    cell = 2 * level.badge_side
    columns, rows = level.columns * TILE // cell, level.rows * TILE // cell
    cells = [divmod(index, rows) for index in rng.sample(range(columns * rows), level.badges)]
    return [(x * cell + rng.randrange(level.badge_side), y * cell + rng.randrange(level.badge_side)) for x, y in cells]


def _tile(rng: Random, split: str) -> tuple[int, int, int, bool]:
    photo = rng.randrange(len(bundled(f"photos/{split}")))
    height, width, _ = _photo(split, photo, False).shape
    return photo, rng.randint(0, width - TILE), rng.randint(0, height - TILE), rng.random() < 0.5


def _with_count(rng: Random, total: int, colours: list[str], shapes: list[str], count: int) -> list[tuple[str, str]]:
    """Colours and shapes, as many of each as of any other, in which `count` badges have the first of both.

    Another count is made by swapping two badges' colours, so no total of a colour or a shape tells it.
    """
    each = total // len(colours)
    others = rng.sample(colours[1:] * each, total - each)
    first_shape_colours = [colours[0]] * count + others[: each - count]
    rest = others[each - count :] + [colours[0]] * (each - count)
    every_shape = [shape for shape in shapes for _ in range(each)]
    return list(zip(first_shape_colours + rng.sample(rest, len(rest)), every_shape, strict=True))


def _with_one(rng: Random, total: int, colours: list[str], shapes: list[str], answer: int) -> list[tuple[str, str]]:
    """Colours, as many of each as of any other, and shapes of which only one is the first."""
    others = (colours * (total // len(colours)))[:total]
    if others:
        others.remove(colours[answer])
    return [(colours[answer], shapes[0]), *((colour, rng.choice(shapes[1:])) for colour in others)]


def _answer(question: str, badges: list[Badge]) -> str | None:
    """None if the badges leave it in doubt, or the question is of another kind."""

    def words_of(template: str) -> tuple[str, ...]:
        found = re.search(re.escape(template).replace(r"\{\}", r"(\w+)"), question)
        return found.groups() if found else ()

    if look := words_of(COUNT):
        return str(sum((badge.colour, badge.shape) == look for badge in badges))
    if words := words_of(FIND):
        named = [badge for badge in badges if badge.shape == words[0]]
        return named[0].colour if len(named) == 1 else None
    if words := words_of(RELATE):
        return _nearest_colour(badges, *words)
    return None


def _nearest_colour(badges: list[Badge], shape: str, anchor_colour: str, anchor_shape: str) -> str | None:
    anchors = [badge for badge in badges if (badge.colour, badge.shape) == (anchor_colour, anchor_shape)]
    candidates = [badge for badge in badges if badge.shape == shape]
    if len(anchors) != 1 or len(candidates) < 2:
        return None
    anchor = anchors[0].left, anchors[0].top
    by_distance = sorted((math.dist(anchor, (badge.left, badge.top)), badge.colour) for badge in candidates)
    (nearest, colour), (runner_up, _) = by_distance[:2]
    return colour if runner_up > CLEAR_LEAD * nearest else None


def solve(question: str, picture: np.ndarray) -> str | None:
    """The text of the right choice, from the pixels alone."""
    if not question.startswith(OPENING):
        return None
    rows, columns = np.nonzero(picture[..., 1] == CORNER[1])
    is_corner = (picture[rows, columns] == CORNER).all(1)
    badges = []
    for top, left in zip(rows[is_corner].tolist(), columns[is_corner].tolist(), strict=True):
        for side in {level.badge_side for level in LEVELS.values()}:
            if look := _looks(side).get(picture[top : top + side, left : left + side].tobytes()):
                badges.append(Badge(left, top, *look))
    return _answer(question, badges)


@functools.cache
def _looks(side: int) -> dict[bytes, tuple[str, str]]:
    """The colour and shape that the pixels of a badge stand for."""
    return {_badge(side, colour, shape).tobytes(): (colour, shape) for colour in COLOURS for shape in SHAPES}
