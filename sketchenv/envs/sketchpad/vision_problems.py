"""Questions made from the bundled photos, and their solvers: a small target's colour, and a jigsaw piece."""

import functools
import re
from random import Random

import numpy as np

from sketchenv.canvas.images import enlarge
from sketchenv.canvas.shapes import Drawing
from sketchenv.core.tasks import Problem
from sketchenv.envs.easel.references import bundled, photo_crop
from sketchenv.envs.easel.scenes.programmatic import flat_shape

LETTERS = "ABCD"
COLOURS = {"red": (231, 21, 23), "green": (21, 171, 41), "blue": (23, 61, 241), "purple": (171, 31, 211)}
SHAPES = {"triangle": "triangle", "star": "star", "ring": "hoop", "cross": "cross"}
ZOOM, BADGE, HOLE = 6, 18, 48
TARGET = "Four tiny white badges are hidden in image_1, each with a shape on it. What colour is the {}?"
JIGSAW = "A square is missing from image_1. Which picture fills it, exactly as shown, without being turned or flipped?"


def deal(rng: Random, share: float, split: str) -> Problem:
    """Every choice is in the picture, or has the same colours, so that no statistic of it tells."""
    make, answer = (_small_target, _jigsaw)[int(2 * share)], int(8 * share) % 4
    while True:
        photos = bundled("photos/test")
        photo = photos.load(rng.randrange(len(photos)), (128, 128)) if split == "test" else photo_crop(rng, (128, 128))
        question, options, pictures = make(rng, photo, answer)
        listing = "\n".join(f"({letter}) {option}" for letter, option in zip(LETTERS, options, strict=True))
        problem: Problem = {"question": f"{question}\n{listing}", "options": options, "label": LETTERS[answer]}
        problem |= {f"image_{number}": picture for number, picture in enumerate(pictures, 1)}
        if solve(problem) == [problem["label"]]:  # or the piece is too plain to place
            return problem


def _small_target(rng: Random, photo: np.ndarray, answer: int) -> tuple[str, list[str], list[np.ndarray]]:
    picture, colours, shapes = enlarge(photo, ZOOM), rng.sample(list(COLOURS), 4), rng.sample(list(SHAPES), 4)
    for colour, shape, spot in zip(colours, shapes, rng.sample(range(900), 4), strict=True):
        top, left = (24 * (1 + index) for index in divmod(spot, 30))
        picture[top : top + BADGE, left : left + BADGE] = _badge(shape, colour)
    return TARGET.format(shapes[answer]), colours, [picture]


@functools.cache
def _badge(shape: str, colour: str) -> np.ndarray:
    drawing = Drawing(BADGE, BADGE)
    flat_shape(drawing, SHAPES[shape], 0.5, 0.52, 0.38, 0, COLOURS[colour])
    return drawing.pixels


def _jigsaw(rng: Random, photo: np.ndarray, answer: int) -> tuple[str, list[str], list[np.ndarray]]:
    top, left = (rng.randint(8, 128 - HOLE - 8) for _ in range(2))
    holed, piece = photo.copy(), photo[top : top + HOLE, left : left + HOLE]
    holed[top : top + HOLE, left : left + HOLE] = 255, 0, 255
    pieces = [piece[::-1], piece[:, ::-1], piece[::-1, ::-1]]
    pieces = rng.sample(pieces, 3)
    pieces.insert(answer, piece)
    return JIGSAW, [f"image_{number}" for number in range(2, 6)], [enlarge(part, 4) for part in (holed, *pieces)]


def solve(problem: Problem) -> list[str]:
    """Empty for a question of another kind."""
    if problem["question"].startswith(JIGSAW):
        picture = problem["image_1"][::4, ::4].astype(int)
        top, left = np.argwhere((picture == (255, 0, 255)).all(2))[0]
        seams = []
        for number in range(2, 6):
            picture[top : top + HOLE, left : left + HOLE] = problem[f"image_{number}"][::4, ::4]
            around = picture[top - 1 : top + HOLE + 1, left - 1 : left + HOLE + 1]
            seams.append(sum(abs(np.diff(around, axis=axis).take([0, -1], axis)).sum() for axis in (0, 1)))
        return [letter for letter, seam in zip(LETTERS, seams, strict=True) if seam <= 1.5 * min(seams)]
    if match := re.match(re.escape(TARGET).replace(r"\{\}", f"({'|'.join(SHAPES)})"), problem["question"]):
        options = zip(LETTERS, problem["options"], strict=True)
        return [letter for letter, colour in options if _contains(problem["image_1"], _badge(match[1], colour))]
    return []


def _contains(picture: np.ndarray, badge: np.ndarray) -> bool:
    row, column = np.unravel_index(badge.min(2).argmin(), badge.shape[:2])
    corners = np.argwhere((picture[..., 0] == badge[row, column, 0]) & (picture[..., 1] == badge[row, column, 1]))
    return any(np.array_equal(picture[y : y + BADGE, x : x + BADGE], badge) for y, x in corners - (row, column))


def guess(problem: Problem) -> str:
    """The shortcut: the colour, or the piece, that is nearest to the first picture's mean colour."""
    means = {name: value.mean((0, 1)).round(3) for name, value in problem.items() if isinstance(value, np.ndarray)}
    colours = [means.get(option, COLOURS.get(option, (0, 0, 0))) for option in problem["options"]]
    return chr(ord("A") + int(np.linalg.norm(colours - means["image_1"], axis=1).argmin()))
