"""A user's own annotation tasks, whatever files they came in. A task is one picture and one class of its objects."""

import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

import numpy as np
from PIL import Image
from typing_extensions import override

from sketchenv.canvas.images import load_image
from sketchenv.canvas.masks import orientation_of, turned_upright
from sketchenv.core.levels import HoldoutOptions
from sketchenv.core.own_tasks import OwnTasks, lot_of_file, name_of_file
from sketchenv.core.task_files import TaskError
from sketchenv.core.tasks import Problem, Shape, joined
from sketchenv.envs.pencil.labels import CROWD, MARGIN_COLOUR, OUTSIDE, extent_of, fit, labels_of, regions_of

LARGEST_DEFAULT_SIZE = 1024
STEPS_AN_OBJECT, SPARE_STEPS = 4, 16
MOST_ZOOM, MOST_CONTRAST, MOST_BRIGHTNESS = 1.25, 1.25, 12  # of a variation: two factors, and levels of 255
TURNS = (None, *Image.Transpose)
log = logging.getLogger("sketchenv")


@dataclass(frozen=True)
class Subject(ABC):
    """A picture and one class of its objects. Each kind of file has a subclass, which draws the labels."""

    picture: Path
    category: str
    side: int  # the picture's longer one
    objects: int

    @abstractmethod
    def labels(self, shape: Shape) -> np.ndarray | None:
        """Gets the upright picture's shape, and returns int32 labels: of the shape that their file states, if any."""

    def label_files(self) -> Sequence[Path]:
        """Those that `labels` opens."""
        return ()

    def name_of_labels(self) -> str:
        """A name for their content."""
        return joined(map(name_of_file, self.label_files()))

    def pixels(self) -> np.ndarray:
        """The picture, upright."""
        return load_image(self.picture)

    def orientation(self) -> int:
        """The EXIF orientation by which `pixels` has turned it."""
        return orientation_of(self.picture)

    def name_of_picture(self) -> str:
        """A name for its content."""
        return name_of_file(self.picture)

    def lot(self) -> float:
        """The number that decides the picture's side of a holdout."""
        return lot_of_file(self.picture)


class OwnPictures(OwnTasks[Subject]):
    """The tasks of some `subjects`. The `size` and the `budget` that suit them are the same on both sides."""

    noun = "pictures"

    def __init__(self, subjects: Sequence[Subject], options: HoldoutOptions) -> None:
        super().__init__(subjects, options)
        self.size = min(max(subject.side for subject in subjects), LARGEST_DEFAULT_SIZE)
        self.budget = STEPS_AN_OBJECT * max(subject.objects for subject in subjects) + SPARE_STEPS

    @staticmethod
    @override
    def read(item: Subject, shape: Shape) -> Problem:
        pixels = item.pixels()
        try:
            labels = item.labels((pixels.shape[0], pixels.shape[1]))
            if labels is not None:
                labels = _visible_at(shape[0], _aligned(labels, pixels.shape[:2], item))
            return fit(pixels, labels, f"Mark every {item.category}.", shape[0])
        except ValueError as error:
            raise TaskError(f"{item.picture}: {error}") from error

    @override
    def lot(self, item: Subject) -> float:
        return item.lot()

    @override
    def files(self, item: Subject) -> Sequence[Path]:
        return item.picture, *item.label_files()

    @override
    def name(self, item: Subject, shape: Shape) -> str:
        return joined([item.name_of_picture(), item.category, item.name_of_labels()])

    @override
    def names(self, level: int, task: int, shape: Shape) -> list[str]:
        """The picture's too: one that was trained on is no test, whatever its class or its labels were."""
        return [*super().names(level, task, shape), self.item_of(task).name_of_picture()]

    @override
    def stock(self, shape: Shape) -> list[str]:
        tasks = super().stock(shape)
        return tasks and [*tasks, *(item.name_of_picture() for item in self.items)]

    @override
    def augment(self, item: Subject, rng: Random, shape: Shape) -> Problem:
        problem = self.read_once(self.read, item, shape)
        return _varied(problem, rng, MOST_ZOOM ** rng.uniform(-1, 1)) or _varied(problem, rng, 1)


def stacked(shape: Shape, objects: Iterable[np.ndarray], crowds: Iterable[np.ndarray] = ()) -> np.ndarray:
    """The labels of some boolean masks. Where they overlap, the smaller object is on top, and crowds are beneath."""
    labels = np.zeros(shape, np.int32)
    for mask in crowds:
        labels[mask] = CROWD
    places = [np.flatnonzero(mask) for mask in objects]  # a thousand whole masks would not fit in memory
    for number, pixels in sorted(enumerate(places, 1), key=lambda each: -len(each[1])):
        labels.ravel()[pixels] = number
    return labels


def _aligned(labels: np.ndarray, shape: tuple[int, ...], subject: Subject) -> np.ndarray:
    """Labels may have been drawn on a larger or smaller copy of the picture, or on its pixels as they are stored."""
    orientation = subject.orientation()
    turned = turned_upright(labels, orientation) if orientation != 1 else labels
    fitting = [each for each in (labels, turned) if _is_in_proportion(each.shape, shape)]
    if not fitting:
        raise ValueError(
            f"it is {shape[1]} by {shape[0]} px, but its labels are for {labels.shape[1]} by {labels.shape[0]}: "
            "it has been cropped or turned since it was labelled, or is another picture"
        )
    if orientation != 1 and len(fitting) == 2:
        log.warning("%s has an EXIF rotation. Its labels are taken to fit it as a viewer shows it.", subject.picture)
    return np.asarray(Image.fromarray(fitting[0]).resize((shape[1], shape[0]), Image.Resampling.NEAREST))


def _is_in_proportion(one: tuple[int, ...], other: tuple[int, ...]) -> bool:
    smaller, larger = sorted([one, other], key=max)
    return bool(np.abs(np.subtract(extent_of(larger, max(smaller)), smaller)).max() <= 1)


def _visible_at(size: int, labels: np.ndarray) -> np.ndarray:
    """If every object would fall between the canvas's pixels, they are grown, so that no run stops at such a task."""
    height, width = extent_of(labels.shape, size)
    if np.max(Image.fromarray(labels).resize((width, height), Image.Resampling.NEAREST)) > 0:
        return labels
    from scipy import ndimage

    return ndimage.maximum_filter(labels, math.ceil(max(labels.shape) / size) + 1)


def _varied(problem: Problem, rng: Random, zoom: float) -> Problem:
    """The picture scaled, turned and lit at random. It is empty if the crop that a `zoom` needs has no object."""
    size, labels = len(problem["image"]), labels_of(problem["regions"])
    extent = np.array([np.count_nonzero(line != OUTSIDE) for line in (labels[0], labels[:, 0])])  # width, height
    shown = np.clip(np.rint(extent * zoom), 1, size).astype(int)
    window = np.minimum(shown / zoom, extent)
    corner = (extent - window) * (rng.random(), rng.random())
    box, turn = (*corner, *np.minimum(corner + window, extent)), rng.choice(TURNS)

    def moved(array: np.ndarray, resampling: Image.Resampling) -> Image.Image:
        scaled = Image.fromarray(array[: extent[1], : extent[0]]).resize(tuple(shown), resampling, box)
        return scaled if turn is None else scaled.transpose(turn)

    numbers = np.asarray(moved((labels - CROWD).astype(np.uint16), Image.Resampling.NEAREST))  # from 0, to index with
    is_kept = np.bincount(numbers.ravel())[1 - CROWD :] > 0
    if not is_kept.any():
        return {}
    renumbered = np.concatenate([[CROWD, 0], is_kept.cumsum()]).astype(np.int16)
    placed = np.full((size, size), OUTSIDE, np.int16)
    placed[: len(numbers), : numbers.shape[1]] = renumbered.take(numbers)

    mean = problem["image"][: extent[1] : 8, : extent[0] : 8].mean()
    levels = (np.arange(256) - mean) * MOST_CONTRAST ** rng.uniform(-1, 1) + mean + MOST_BRIGHTNESS * rng.uniform(-1, 1)
    lit = levels.clip(0, 255).round().astype(np.uint8).take(moved(problem["image"], Image.Resampling.BILINEAR))
    image = np.full((size, size, 3), MARGIN_COLOUR, np.uint8)
    image[: len(lit), : lit.shape[1]] = lit
    return {**problem, "image": image, "regions": regions_of(placed)}
