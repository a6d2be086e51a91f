"""Keeps generated training tasks apart from the test tasks, by content."""

import itertools
from collections.abc import Callable, Hashable, Iterable
from typing import Any, Self

import numpy as np

from sketchenv.core.tasks import ENDLESS, Problem

FIRST_TEST_SEED = 2**62


def _all_of(problem: Problem) -> tuple[Any, ...]:
    return tuple((v.shape, v.tobytes()) if isinstance(v, np.ndarray) else repr(v) for v in problem.values())


class Splits:
    """`deal(seed)` makes a problem. Unless `test` lists them, the test tasks are the first distinct ones of
    seeds that training never uses: `count` of them, or a third of all where few exist. `is_plentiful` says
    that many do, which spares dealing more to find that out. Two problems are the same if their `content` is.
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
            distinct: dict[Any, Problem] = {}
            for seed in itertools.takewhile(lambda _: len(distinct) < 3 * count, range(20 * count)):
                distinct.setdefault(self._content(problem := deal(FIRST_TEST_SEED + seed)), problem)
            if len(distinct) < 3:
                raise ValueError("these options leave too few different tasks for a training and a test split")
            self.test = list(distinct.values())[: len(distinct) // 3]
        self._held_out = {self._content(problem) for problem in self.test}

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # never changed

    def problem(self, split: str, task: int) -> Problem:
        if split == "test":
            return self.test[task]
        while self._content(problem := self._deal(task)) in self._held_out:
            task = (task * 6364136223846793005 + 1442695040888963407) % ENDLESS
        return problem
