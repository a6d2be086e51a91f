"""The tasks that the envs of a batch will play next."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sketchenv.core.levels import LevelledEnv

LENGTH = 64


class TaskQueues:
    """Each env's own generator picks its tasks, as in a single env. It picks `LENGTH` at a time, ahead of their use."""

    def __init__(self, envs: Sequence[LevelledEnv]) -> None:
        self._envs = envs
        self._tasks = np.zeros((3, len(envs), LENGTH), np.int64)
        self._used = np.full(len(envs), LENGTH)
        self._random_states: dict[int, Any] = {}  # from before each queue was filled

    def peek(self, indices: np.ndarray) -> np.ndarray:
        """Three rows: the next task of each of these envs, its level, and its number within that level."""
        for index in indices[self._used[indices] == LENGTH].tolist():
            env = self._envs[index]
            self._random_states[index] = env.np_random.bit_generator.state
            tasks = env.task_source.draw(env.np_random, LENGTH)
            self._tasks[:, index], self._used[index] = (tasks, *env.task_source.locate(tasks)), 0
        return self._tasks[:, indices, self._used[indices]]

    def pop(self, indices: np.ndarray | int) -> None:
        """Go on to the task after the one that `peek` gave."""
        self._used[indices] += 1

    def give_back(self, index: int) -> None:
        """Empty an env's queue, and rewind its generator to where a single env's would be."""
        if self._used[index] < LENGTH:
            env = self._envs[index]
            env.np_random.bit_generator.state = self._random_states[index]
            env.task_source.draw(env.np_random, self._used.item(index))
            self._used[index] = LENGTH
