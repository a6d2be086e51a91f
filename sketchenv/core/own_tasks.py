"""A user's own data as an env's tasks. It is split, augmented, cached and named here, whatever its kind."""

import functools
import hashlib
import itertools
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from random import Random
from typing import Any, ClassVar, Generic, Self, TypeVar

import cachetools
import numpy as np
from typing_extensions import override

from sketchenv.core.levels import HoldoutOptions
from sketchenv.core.task_files import TaskError
from sketchenv.core.tasks import NAME_LENGTH, Problem, ProblemSource, Shape, name_of, pictures_of

Item = TypeVar("Item")
Result = TypeVar("Result")
File = Path | str
Stamp = tuple[int, int, int] | None  # a file's size and times, or None if it is gone
CACHE_BYTES = 2**31  # of what was read from files: 11,000 phone photos, for a canvas of 128 px
SAMPLE_BYTES = 2**18


class OwnTasks(ProblemSource, ABC, Generic[Item]):
    """The tasks that a user has brought, one for each *item*, such as a file's path.

    A kind of data is a subclass that fills in `read` and `lot`. Given the env's `options`, it keeps only the items on
    their side of the `holdout`.
    """

    is_generated = False
    noun: ClassVar[str] = "tasks"  # for the items, in errors
    error: ClassVar[type[ValueError]] = TaskError

    def __init__(self, items: Iterable[Item], options: HoldoutOptions | None = None) -> None:
        self.items, self.is_augmented = list(items), False
        if options and options.holdout:
            training, test = self.split(options.holdout)
            self.items = test if options.split == "test" else training
            self.is_augmented = options.split == "train" and type(self).augment is not OwnTasks.augment

    # Hooks.

    @staticmethod
    @abstractmethod
    def read(item: Item, shape: Shape) -> Problem:
        """Gets an item and the canvas's shape, and returns the problem."""

    @abstractmethod
    def lot(self, item: Item) -> float:
        """Returns the number that decides an item's side: `lot_of` or `lot_of_file` what no two sides may share."""

    def files(self, item: Item) -> Sequence[File]:
        """Returns the files that `read` opens. If there are any, the item is read again only when one has changed."""
        return ()

    def name(self, item: Item, shape: Shape) -> str:
        """Returns a name for the item's content. Override it if the problem depends on the shape, as this must not."""
        return name_of(self.read_once(self.read, item, shape))

    def augment(self, item: Item, rng: Random, shape: Shape) -> Problem:
        """Returns a random variation of the item's problem. With this hook, a holdout's training side is endless."""
        raise NotImplementedError

    # What is done with them.

    def __len__(self) -> int:
        return len(self.items)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # never changed, so a batch of envs shares one list

    @property
    @override
    def count(self) -> int | None:
        return None if self.is_augmented else len(self.items)

    def split(self, holdout: float) -> tuple[list[Item], list[Item]]:
        """The items to train on, and about `holdout` of them to test on.

        An item's own content decides its side. So a copy is on the same side, and renaming or adding items moves none.
        If that leaves a side empty, `error` is raised: an item that was lent to it would move back later.
        """
        lots = np.array([self.lot(item) for item in self.items])
        if lots.min() == lots.max():
            raise self.error(f"holdout needs at least two different {self.noun}")
        is_test = lots < holdout
        if is_test.all() or not is_test.any():
            use, nearest = ("train", lots.max() - 0.001) if is_test.all() else ("test", lots.min() + 0.001)
            raise self.error(
                f"holdout={holdout} leaves none of these {len(lots)} {self.noun} to {use} on: "
                f"add {self.noun}, or try holdout={nearest:.3f}"
            )
        return list(itertools.compress(self.items, ~is_test)), list(itertools.compress(self.items, is_test))

    def item_of(self, task: int) -> Item:
        """The item that a `task` is made from. Numbers past the last item start again at the first."""
        return self.draw_item(Random(task)) if self.is_augmented else self.items[task % len(self.items)]

    def draw_item(self, rng: Random) -> Item:
        """A random item."""
        return self.items[int(rng.random() * len(self.items))]

    @override
    def problem(self, level: int, task: int, shape: Shape) -> Problem:
        if not self.is_augmented:
            return self.read_once(self.read, self.item_of(task), shape)
        rng = Random(task)
        return self.augment(self.draw_item(rng), rng, shape)

    def read_once(self, read: Callable[[Item, Shape], Problem], item: Item, shape: Shape) -> Problem:
        """What `read` gives for an `item`, which is kept while its files stay as they are. Its arrays are read-only."""
        stamps = tuple(map(_stamp_of, self.files(item)))
        return dict(_read_files(read, item, shape, stamps)) if stamps else read(item, shape)

    @override
    def names(self, level: int, task: int, shape: Shape) -> list[str]:
        return [self.name(self.item_of(task), shape)]

    @override
    def stock(self, shape: Shape) -> list[str]:
        return [self.name(item, shape) for item in self.items] if self.is_augmented else []


def lot_of(content: bytes) -> float:
    """A number from 0 to 1 that depends on the `content` alone."""
    return int.from_bytes(hashlib.sha256(content).digest()[:6]) / 2**48


def once_for_each_file(read: Callable[..., Result]) -> Callable[..., Result]:
    """Decorates a function whose first argument is a file. Its result is kept while that stays as it is."""
    cached = functools.cache(lambda stamp, *arguments: read(*arguments))
    return functools.wraps(read)(lambda path, *others: cached(_stamp_of(path), path, *others))


@once_for_each_file
def lot_of_file(path: File) -> float:
    """As `lot_of`. A file's middle is enough to tell it from others, and spares reading gigabytes."""
    size = Path(path).stat().st_size
    with Path(path).open("rb") as file:
        file.seek(max(0, (size - SAMPLE_BYTES) // 2))
        return lot_of(b"%d %b" % (size, file.read(SAMPLE_BYTES)))


@once_for_each_file
def name_of_file(path: File) -> str:
    """A name for a file's bytes."""
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:NAME_LENGTH]


def _stamp_of(path: File) -> Stamp:
    try:
        status = os.stat(path)  # noqa: PTH116, since making a Path takes longer than this does
    except OSError:
        return None  # whatever opens it will say so
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _bytes_of(problem: Problem) -> int:
    """A character of a JSON value can stand for several bytes of Python's objects."""
    return sum(value.nbytes if isinstance(value, np.ndarray) else 8 * len(repr(value)) for value in problem.values())


@cachetools.cached(cachetools.LRUCache(CACHE_BYTES, _bytes_of), lock=threading.Lock())
def _read_files(read: Callable[[Any, Shape], Problem], item: Any, shape: Shape, stamps: tuple[Stamp, ...]) -> Problem:
    problem = read(item, shape)
    for picture in pictures_of(problem).values():
        picture.flags.writeable = False  # every env that draws this task shares it
    return problem
