"""EASEL-Data's references: geometry, text and glyphs, and photo crops. None is a test picture."""

import functools
import itertools
import string
from random import Random

import numpy as np

from sketchenv.canvas.images import load_image
from sketchenv.canvas.lettering import ADVANCE, write
from sketchenv.canvas.shapes import Drawing
from sketchenv.envs.easel.painting import CATEGORIES
from sketchenv.envs.easel.references import bundled, photo_crop
from sketchenv.envs.easel.scenes import abstract, programmatic, spatial
from sketchenv.envs.easel.scenes.palette import Palette

THUMBNAIL = (24, 24)
LIKENESS = 2.5  # mean levels between thumbnails, within which a picture is a resized or recompressed copy


def lettering(rng: Random, shape: tuple[int, int]) -> np.ndarray:
    """A picture of random letters and digits, uint8, of this (height, width)."""
    drawing, palette = Drawing(*shape), Palette(rng)
    drawing.background(palette.backdrop())
    lines = rng.choice((1, 1, 2, 3))
    for line in range(lines):
        text = "".join(rng.choices(string.ascii_uppercase + string.digits, k=rng.randint(lines, lines + 2)))
        height = rng.uniform(0.7, 1) * min(0.7 / lines, 0.85 / ADVANCE / len(text))
        write(drawing, text, rng.uniform(0.46, 0.54), 0.05 + 0.9 * (line + 0.5) / lines, height, palette.next())
    return drawing.pixels


SOURCES = (photo_crop, spatial.generate, photo_crop, lettering, abstract.generate, photo_crop, programmatic.generate)


def generated_reference(seed: int, number: int, shape: tuple[int, int]) -> np.ndarray:
    """The reference of this `number` in the dataset with this `seed`, uint8, of this (height, width)."""
    source = SOURCES[number % len(SOURCES)]
    # The text of this seed decides every stored dataset's pictures.
    pictures = (source(Random(f"pool/{seed}/{number}/{attempt}"), shape) for attempt in itertools.count())
    return next(picture for picture in pictures if not is_test_picture(picture))


def is_test_picture(picture: np.ndarray) -> bool:
    """Whether a `picture` is one of the test references, or a resized, recompressed or mirrored copy of one."""
    gaps = abs(_test_thumbnails() - load_image(picture, THUMBNAIL)).mean((1, 2, 3))
    return bool(gaps.min() < LIKENESS)


@functools.cache
def _test_thumbnails() -> np.ndarray:
    splits = [bundled(category.test_folder) for category in CATEGORIES.values()]
    thumbnails = np.array([load_image(path, THUMBNAIL) for split in splits for path in split.items], np.int16)
    return np.concatenate([thumbnails, thumbnails[:, :, ::-1]])
