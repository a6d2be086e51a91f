"""A user's own annotation tasks, whatever files they came in. A task is one picture and one class of its objects."""

import logging
import math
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
from sketchenv.envs.pencil.labels import CROWD, extent_of, fit
from sketchenv.envs.pencil.variations import varied

LARGEST_DEFAULT_SIZE = 1024
STEPS_AN_OBJECT, SPARE_STEPS, UNLABELLED_BUDGET = 4, 16, 1024
UNNAMED = "object"  # the class, where no file names one
log = logging.getLogger("sketchenv")


@dataclass(frozen=True)
class Subject:
    """A picture and one class of its objects. This one has no labels: each kind of file has a subclass that does."""

    picture: Path
    category: str
    side: int  # the picture's longer one
    objects: int

    def labels(self, shape: Shape) -> np.ndarray | None:
        """Gets the upright picture's shape, and returns int32 labels: of the shape that their file states, if any."""
        return None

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
        most = max(subject.objects for subject in subjects)
        self.budget = STEPS_AN_OBJECT * most + SPARE_STEPS if most else UNLABELLED_BUDGET

    @staticmethod
    @override
    def read(item: Subject, shape: Shape) -> Problem:
        try:
            pixels = item.pixels()
            labels = item.labels((pixels.shape[0], pixels.shape[1]))
            if labels is not None:
                labels = _visible_at(shape[0], _aligned(labels, pixels.shape[:2], item))
            return fit(pixels, labels, f"Mark every {item.category}.", shape[0])
        except (ValueError, OSError) as error:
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
        return varied(self.read_once(self.read, item, shape), rng)


def stacked(shape: tuple[int, ...], objects: Iterable[np.ndarray], crowds: Iterable[np.ndarray] = ()) -> np.ndarray:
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
    if np.asarray(Image.fromarray(labels).resize((width, height), Image.Resampling.NEAREST)).max() > 0:
        return labels
    from scipy import ndimage

    return ndimage.maximum_filter(labels, math.ceil(max(labels.shape) / size) + 1)
