"""Keeps generated training tasks apart from the test tasks, by content."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
from typing_extensions import override

from sketchenv.core.tasks import ENDLESS, Problem, ProblemSource, Shape

FIRST_TEST_SEED = 2**62


def _all_of(problem: Problem) -> tuple[Any, ...]:
    return tuple((v.shape, v.tobytes()) if isinstance(v, np.ndarray) else repr(v) for v in problem.values())


class Splits:
    """Makes training tasks that equal no test task.

    Args:
        deal: Makes the problem of a seed.
        count: How many test tasks to keep. Where few problems exist, a third of them are kept.
        test: The test tasks. By default they are the first distinct problems of seeds that training never uses.
        is_plentiful: Says that many problems exist, which spares making more to find that out.
        content: What must be equal for two problems to be the same.
    """

    def __init__(
        self,
        deal: Callable[[int], Problem],
        count: int = 100,
        test: Iterable[Problem] = (),
        is_plentiful: bool = False,
        content: Callable[[Problem], Hashable] = _all_of,
    ) -> None:
        self._deal, self._content, self.test = deal, content, list(test)
        if is_plentiful:
            self.test = [deal(FIRST_TEST_SEED + seed) for seed in range(count)]
        elif not self.test:
            distinct = self._distinct_problems(wanted=3 * count, most_tries=20 * count)
            if len(distinct) < 3:
                raise ValueError("these options leave too few different tasks for a training and a test split")
            self.test = distinct[: len(distinct) // 3]
        self._held_out = {self._content(problem) for problem in self.test}

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # never changed

    def problem(self, split: str, task: int) -> Problem:
        """The problem of a `task` in the `split` "train" or "test"."""
        if split == "test":
            return self.test[task]
        seed, problem = task, self._deal(task)
        while self._content(problem) in self._held_out:
            seed = (seed * 6364136223846793005 + 1442695040888963407) % ENDLESS  # Knuth's congruential generator
            problem = self._deal(seed)
        return problem

    def _distinct_problems(self, wanted: int, most_tries: int) -> list[Problem]:
        by_content: dict[Hashable, Problem] = {}
        for seed in range(FIRST_TEST_SEED, FIRST_TEST_SEED + most_tries):
            problem = self._deal(seed)
            by_content.setdefault(self._content(problem), problem)
            if len(by_content) == wanted:
                break
        return list(by_content.values())


class HasSplits(Protocol):
    """Makes the problems of one level, as `Splits` does."""

    def problem(self, split: str, task: int) -> Problem:
        """The problem of a `task` in the `split` "train" or "test"."""


@dataclass(frozen=True)
class Dealt(ProblemSource):
    """The generated problems of one `split`. `splits_of` gives the splits of a level."""

    split: str
    splits_of: Callable[[int], HasSplits]

    @override
    def problem(self, level: int, task: int, shape: Shape) -> Problem:
        return self.splits_of(level).problem(self.split, task)
