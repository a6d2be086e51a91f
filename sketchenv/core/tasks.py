"""Which task an episode plays. A *task* is a number, and a *problem* is the content that it stands for."""

import hashlib
import inspect
import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from sketchenv.util.options import check_count

Problem = dict[str, Any]
Shape = tuple[int, int]  # a canvas's height and width
NAME_LENGTH = 16  # in hexadecimal digits. Checkpoints store such names
ENDLESS = 2**53  # training tasks are numbered below this, which JSON holds exactly
NO_TASK = -1  # in place of a number, for a problem that was passed to `reset`


def pictures_of(problem: Problem) -> dict[str, np.ndarray]:
    """Those fields of a `problem` that are arrays."""
    return {name: value for name, value in problem.items() if isinstance(value, np.ndarray)}


def digest_of(problem: Problem, context: Any = None) -> str:
    """A hash that is equal for two problems only if their content is, and their `context`, which holds JSON values."""
    digest = hashlib.sha256(json.dumps(context, sort_keys=True).encode())
    for _, value in sorted(problem.items()):
        digest.update(value.tobytes() if isinstance(value, np.ndarray) else json.dumps(value).encode())
    return digest.hexdigest()


def name_of(problem: Problem, context: Any = None) -> str:
    """A short name for a `problem`'s content."""
    return digest_of(problem, context)[:NAME_LENGTH]


def joined(names: Iterable[str]) -> str:
    """One name for these `names`, in their order."""
    return hashlib.sha256(" ".join(names).encode()).hexdigest()[:NAME_LENGTH]


class ProblemSource:
    """Where the problems of a `LevelledEnv` come from: a generator, or a user's data. It holds no env."""

    is_generated = True  # and not read from files or lists

    @property
    def count(self) -> int | None:
        """How many tasks replace the env's split, if any do."""
        return None

    def problem(self, level: int, task: int, shape: Shape) -> Problem:
        """Gets a level, a task's number within it and the canvas's shape. Returns the content, and changes nothing."""
        raise NotImplementedError("a LevelledEnv needs a problem_source, or its own generate_at")

    def names(self, level: int, task: int, shape: Shape) -> list[str]:
        """Names what a task is made from, by content. The names are the same for any shape."""
        return [name_of(self.problem(level, task, shape))]

    def stock(self, shape: Shape) -> list[str]:
        """Names the items that the tasks are made from, if those are not one for each task."""
        return []

    def unconverted_pictures(self, task: int, shape: Shape) -> Problem:
        """A task's pictures as release 0.1 recorded them. Only an id of that release which read photos needs this."""
        return {}


class TaskSource:
    """Deals the numbers below `count`, or endless ones if that is None."""

    mixture: tuple[int, ...] = ()  # the levels that they come from, if there are levels

    def __init__(self, count: int | None) -> None:
        self.count, self._limit = count, count or ENDLESS

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """`count` random tasks, as int64. Drawing several at once gives the same ones as drawing them in turn."""
        return self.pick(rng.random(count))

    def draw_one(self, rng: np.random.Generator) -> int:
        """As `draw`, without the microseconds that an array costs."""
        return int(rng.random() * self._limit)

    def pick(self, draws: np.ndarray) -> np.ndarray:
        """The tasks that uniform `draws` stand for."""
        return (draws * self._limit).astype(np.int64)

    def checked(self, task: Any) -> int:
        """The number of a `task`. Raises a ValueError if there is no such task."""
        return check_count("task", task, 0, self._limit - 1)

    def requested(
        self, options: Mapping[str, Any] | None, read_problem: Callable[..., Problem]
    ) -> tuple[int | None, dict[str, Any]]:
        """The task that reset options name, or else the fields that they give for `read_problem`, or neither."""
        if not options:
            return None, {}
        fields = {key: value for key, value in options.items() if key != "reset_mask" and value is not None}
        task = fields.pop("task", None)
        if task is not None:
            task = self.checked(task)
        if fields:
            _check_fields(fields, task, inspect.signature(read_problem))
        return task, fields


def _check_fields(fields: dict[str, Any], task: int | None, signature: inspect.Signature) -> None:
    usage = f'reset takes the option "task", or else a problem with the fields {list(signature.parameters)}'
    try:
        signature.bind(**fields)
    except TypeError as error:
        raise ValueError(f"{usage}, but got {list(fields)}") from error
    if task is not None:
        raise ValueError(f"{usage}, but got both")
