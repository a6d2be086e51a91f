"""The tasks that the tensor batch will play, generated on the host and kept on the device."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from gymnasium.utils import seeding
from torch import Tensor

from sketchenv.canvas.score import start_painting
from sketchenv.core.levels import LevelledTasks
from sketchenv.util.checks import check_count
from sketchenv.vector.array_env import ArrayEnv
from sketchenv.vector.tensor_step import Starts

USUAL_SIZE, USUAL_BYTES = 1024, 2**26  # of a small batch's bank, whichever is less


class Bank:
    """At least `size` tasks of `env` on a `device`, for a batch of `count` envs.

    Each env has a stretch of rows, which holds the tasks that its own generator picks, as in a single env. An env that
    has played its stretch goes on to the next env's, among those of the same levels, and so round.
    """

    def __init__(self, env: ArrayEnv, count: int, size: int | None, device: torch.device) -> None:
        usual = max(2 * count, min(USUAL_SIZE, USUAL_BYTES // (3 * env.shape[0] * env.shape[1])))
        wanted = usual if size is None else check_count("bank_size", size)
        self.stretch = math.ceil(wanted / count)
        self.size, self._env, self._count = count * self.stretch, env, count
        self.sources: list[LevelledTasks] = [env.task_source] * count
        self._generators: list[np.random.Generator] = []

        def numbers(length: int) -> Tensor:
            return torch.zeros(length, dtype=torch.int64, device=device)

        references = torch.zeros(self.size, *env.shape, 3, dtype=torch.uint8, device=device)
        terms = torch.zeros(self.size, len(env.state_terms), dtype=torch.float32, device=device)
        self.starts = Starts(references, terms, numbers(self.size), numbers(self.size), numbers(self.size))
        self.upcoming = numbers(count)  # each env's next row
        self._dealt = numbers(count)  # the tasks that each has taken since its stretch was filled
        self._successors = numbers(self.size)

    @property
    def is_filled(self) -> bool:
        """Whether `fill` has made any tasks yet."""
        return bool(self._generators)

    def advance(self, dealt: Tensor) -> None:
        """Move each env of the mask `dealt`, which has taken its upcoming task, on to its next row."""
        self.upcoming.copy_(torch.where(dealt, self._successors[self.upcoming], self.upcoming))
        self._dealt += dealt

    def fill(self, seeds: dict[int, int | None], sources: Sequence[LevelledTasks]) -> None:
        """Generate new stretches for the envs in `seeds`. One whose seed is None goes on with its generator.

        If any env's levels change, all are filled, because others may be playing its stretch.
        If a task cannot be generated, the bank stays as it was.
        """
        levels_change = [source.mixture for source in sources] != [source.mixture for source in self.sources]
        if levels_change or not self.is_filled:
            seeds = dict.fromkeys(range(self._count)) | seeds
        if not seeds:
            return
        dealt = self._dealt.tolist()
        generators = {index: self._generator(index, seed, dealt[index]) for index, seed in seeds.items()}
        tasks = [sources[index].draw(rng, self.stretch) for index, rng in generators.items()]
        located = [sources[index].locate(own) for index, own in zip(seeds, tasks, strict=True)]
        levels, numbers = (np.concatenate(parts) for parts in zip(*located, strict=True))
        budgets = np.array([self._env.budgets[level] for level in levels.tolist()])
        fresh = (*self._generate(levels.tolist(), numbers.tolist()), np.concatenate(tasks), levels, budgets)

        envs = torch.tensor(list(seeds), device=self.upcoming.device)
        rows = (envs[:, None] * self.stretch + torch.arange(self.stretch, device=envs.device)).flatten()
        for kept, new in zip(self.starts, fresh, strict=True):
            kept[rows] = torch.from_numpy(new).to(kept)
        self.upcoming[envs], self._dealt[envs] = envs * self.stretch, 0
        self._generators = [generators.get(index) or self._generators[index] for index in range(self._count)]
        self.sources = list(sources)
        self._link_stretches()

    def _generator(self, index: int, seed: int | None, dealt: int) -> np.random.Generator:
        """A new one, or a copy of the env's own that has been given back the draws which were never played."""
        if seed is not None or not self.is_filled:
            return seeding.np_random(seed)[0]
        bits = np.random.PCG64(0)
        bits.state = self._generators[index].bit_generator.state  # type: ignore[assignment]
        unplayed = max(self.stretch - dealt, 0)
        return np.random.Generator(bits.advance(-unplayed))

    def _generate(self, levels: list[int], numbers: list[int]) -> tuple[np.ndarray, np.ndarray]:
        """The references, and the terms of a white canvas against each."""
        references = np.empty((len(levels), *self._env.shape, 3), np.uint8)
        terms, white = np.empty((len(levels), len(self._env.state_terms))), np.full_like(references[0], 255)
        first_rows: dict[tuple[int, int], int] = {}
        for row, task in enumerate(zip(levels, numbers, strict=True)):
            first = first_rows.setdefault(task, row)  # a task that comes twice is generated once
            if first == row:
                references[row] = self._env.generate_at(*task)["reference"]
                terms[row] = start_painting(references[row], white).terms
            else:
                references[row], terms[row] = references[first], terms[first]
        return references, terms

    def _link_stretches(self) -> None:
        rings: dict[tuple[int, ...], list[int]] = {}
        for index, source in enumerate(self.sources):
            rings.setdefault(source.mixture, []).append(index)
        successors = np.arange(1, self.size + 1).reshape(self._count, self.stretch)
        for envs in rings.values():
            successors[envs, -1] = np.roll(envs, -1) * self.stretch
        self._successors.copy_(torch.from_numpy(successors.reshape(-1)))
