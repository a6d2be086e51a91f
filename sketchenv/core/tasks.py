"""Which task an episode plays. A *task* is a number, and a *problem* is the content that it stands for."""

import hashlib
import inspect
import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from sketchenv.util.checks import check_count

Problem = dict[str, Any]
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


class TaskSource:
    """Deals the numbers below `count`, or endless ones if that is None."""

    mixture: tuple[int, ...] = ()  # the levels that they come from, if there are levels

    def __init__(self, count: int | None) -> None:
        self.count, self._limit = count, count or ENDLESS

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """`count` random tasks, as int64. Drawing several at once gives the same ones as drawing them in turn."""
        return self.pick(rng.random(count))

    def pick(self, draws: np.ndarray) -> np.ndarray:
        """The tasks that uniform `draws` stand for."""
        return (draws * self._limit).astype(np.int64)

    def requested(
        self, options: Mapping[str, Any] | None, read_problem: Callable[..., Problem]
    ) -> tuple[int | None, dict[str, Any]]:
        """The task that reset options name, or else the fields that they give for `read_problem`, or neither."""
        fields = {key: value for key, value in (options or {}).items() if key != "reset_mask" and value is not None}
        task = fields.pop("task", None)
        if task is not None:
            task = check_count("task", task, 0, self._limit - 1)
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
