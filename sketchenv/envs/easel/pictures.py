"""The problem sources of painting: the reference that a task's number stands for, at each level."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from random import Random

import numpy as np
from typing_extensions import override

from sketchenv.canvas.rng import first_draws
from sketchenv.core.levels import DEFAULT_LEVEL
from sketchenv.core.tasks import Problem, ProblemSource, Shape
from sketchenv.envs.easel.painting_levels import LEVELS, collage, simplify
from sketchenv.envs.easel.references import ImageList

COLLAGE_STRIDE = 11  # between the numbers of a collage's pictures
WHOLE = (1.0, 0.0, 0.0, 1.0)  # the draws of a crop that leaves a picture as it is


@dataclass(frozen=True)
class Pictures(ProblemSource, ABC):
    """Numbered pictures of one `shape`."""

    shape: Shape

    @abstractmethod
    def picture(self, number: int) -> np.ndarray:
        """uint8 (H, W, 3)."""

    def reference(self, level: int, number: int) -> np.ndarray:
        """What a `level` makes of the picture of this `number`."""
        if LEVELS[level].is_collage:
            return collage([self.picture(each) for each in _numbers_in(level, number)])
        picture = self.picture(number)
        return simplify(picture, LEVELS[level]) if LEVELS[level].colours else picture

    @override
    def problem(self, level: int, task: int, shape: Shape) -> Problem:
        return {"reference": self.reference(level, task)}

    def are_crops(self, level: int) -> bool:
        """Whether this level's references are plain crops of photographs, which a GPU can make."""
        return False


@dataclass(frozen=True)
class Scenes(Pictures):
    """Endless pictures from a generator."""

    generate: Callable[[Random, Shape], np.ndarray]

    @override
    def picture(self, number: int) -> np.ndarray:
        return self.generate(Random(number), self.shape)


@dataclass(frozen=True)
class Photographs(Pictures):
    """The pictures of a list: each one whole, or endless crops of them if the list is augmented."""

    images: ImageList
    is_generated = False

    @property
    @override
    def count(self) -> int | None:
        return self.images.count

    @override
    def picture(self, number: int) -> np.ndarray:
        return self.images.problem(DEFAULT_LEVEL, number, self.shape)["reference"]

    @override
    def names(self, level: int, task: int, shape: Shape) -> list[str]:
        return [self.images.name(self.images.item_of(each), shape) for each in _numbers_in(level, task)]

    @override
    def stock(self, shape: Shape) -> list[str]:
        return [self.images.name(item, shape) for item in self.images.items]

    @override
    def unconverted_pictures(self, task: int, shape: Shape) -> Problem:
        return self.images.unconverted_pictures(task, shape)

    @override
    def are_crops(self, level: int) -> bool:
        return not (LEVELS[level].is_collage or LEVELS[level].colours)

    def photo(self, index: int) -> np.ndarray:
        """The photograph of this `index`, uint8 (H, W, 3), for a GPU to crop."""
        if self.images.is_augmented:
            return self.images.load_for_crops(self.images.items[index], self.shape)
        return self.images.load(index, self.shape)

    def choose_crops(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The index of each picture's photograph, (n,), and the draws that `place_crop` takes, (n, 4)."""
        if not self.images.is_augmented:
            return numbers % len(self.images), np.tile(WHOLE, (len(numbers), 1))
        draws = first_draws(numbers, 5)  # that of `draw_item`, and then those of `augment`
        return (draws[:, 0] * len(self.images)).astype(np.int64), draws[:, 1:]


def _numbers_in(level: int, number: int) -> list[int]:
    """Of the pictures that a reference is made from."""
    return [number + quarter * COLLAGE_STRIDE for quarter in range(4 if LEVELS[level].is_collage else 1)]
