"""The reference that a painting task's number stands for. These hold no env, so a worker process can be sent one."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from random import Random

import numpy as np
from typing_extensions import override

from sketchenv.canvas.images import ImageSource
from sketchenv.canvas.rng import first_draws
from sketchenv.envs.easel.painting_levels import LEVELS, collage, simplify
from sketchenv.envs.easel.references import ImageList, bundled, crop, draw_crop, training_photo

COLLAGE_STRIDE = 11  # between the numbers of a collage's pictures
WHOLE = (1.0, 0.0, 0.0, 1.0)  # the draws of a crop that leaves a picture as it is


@dataclass(frozen=True)
class Pictures(ABC):
    """Numbered pictures of one `shape`."""

    shape: tuple[int, int]

    @abstractmethod
    def picture(self, number: int) -> np.ndarray:
        """uint8 (H, W, 3)."""

    def reference(self, level: int, number: int) -> np.ndarray:
        """What a `level` makes of the picture of this `number`."""
        if LEVELS[level].is_collage:
            return collage([self.picture(number + quarter * COLLAGE_STRIDE) for quarter in range(4)])
        picture = self.picture(number)
        return simplify(picture, LEVELS[level]) if LEVELS[level].colours else picture

    def are_crops(self, level: int) -> bool:
        """Whether this level's references are plain crops of photographs, which a GPU can make."""
        return False


@dataclass(frozen=True)
class Scenes(Pictures):
    """Endless pictures from a generator."""

    generate: Callable[[Random, tuple[int, int]], np.ndarray]

    @override
    def picture(self, number: int) -> np.ndarray:
        return self.generate(Random(number), self.shape)


class Photographs(Pictures):
    """Pictures that are each a crop of one of a list of photographs."""

    images: ImageList

    def sources_of(self, level: int, number: int) -> list[ImageSource]:
        """The files or arrays that `reference` is made from."""
        numbers = number + COLLAGE_STRIDE * np.arange(4 if LEVELS[level].is_collage else 1)
        return [self.images.sources[index] for index in self.choose_crops(numbers)[0]]

    @abstractmethod
    def photo(self, index: int) -> np.ndarray:
        """The photograph of this `index`, uint8 (H, W, 3)."""

    @abstractmethod
    def choose_crops(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The index of each picture's photograph, (n,), and the draws that `place_crop` takes, (n, 4)."""

    @override
    def are_crops(self, level: int) -> bool:
        return not (LEVELS[level].is_collage or LEVELS[level].colours)


@dataclass(frozen=True)
class Crops(Photographs):
    """Endless crops and flips of the user's `own` pictures, or else of the bundled training photographs."""

    own: ImageList | None = None

    @property
    @override
    def images(self) -> ImageList:  # type: ignore[override]
        return self.own or bundled("photos/train")

    def __len__(self) -> int:
        return len(self.images)

    @override
    def picture(self, number: int) -> np.ndarray:
        index, draws = draw_crop(Random(number), len(self))
        return crop(self.photo(index), self.shape, draws)

    @override
    def photo(self, index: int) -> np.ndarray:
        return self.own.load_for_crops(index, self.shape) if self.own else training_photo(index)

    @override
    def choose_crops(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        draws = first_draws(numbers, 5)  # those of `draw_crop`
        return (draws[:, 0] * len(self)).astype(np.int64), draws[:, 1:]


@dataclass(frozen=True)
class WholePictures(Photographs):
    """A fixed list, such as a test split."""

    images: ImageList

    @override
    def picture(self, number: int) -> np.ndarray:
        return self.photo(number % len(self.images))

    @override
    def photo(self, index: int) -> np.ndarray:
        return self.images.load(index, self.shape)

    @override
    def choose_crops(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return numbers % len(self.images), np.tile(WHOLE, (len(numbers), 1))
