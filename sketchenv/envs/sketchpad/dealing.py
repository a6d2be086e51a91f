"""Turns a question's generator into splits: endless training tasks, and test tasks with balanced labels."""

import functools
import itertools
from collections.abc import Callable
from random import Random
from typing import Any, NamedTuple

from sketchenv.core.levels import DEFAULT_LEVEL
from sketchenv.core.splits import Splits
from sketchenv.core.tasks import Problem


class Dealer(NamedTuple):
    """The tasks of one level of one env."""

    name: str  # the env's
    level: int
    test_tasks: int
    may_repeat: bool  # there are so few tasks that chance could deal one twice
    deal: Callable[[Random, int, float, str], Problem]  # see `QuestionEnv._deal`

    def problem(self, split: str, task: int) -> Problem:
        """The problem of a `task` in the `split` "train" or "test"."""
        if self.may_repeat:
            return _listed_splits(self).problem(split, task)
        return self.training_problem(task) if split == "train" else self.test_problem(task)

    def training_problem(self, task: int) -> Problem:
        """The problem of a training `task`, with a random label."""
        rng = self._rng(task)
        return self.deal(rng, self.level, rng.random(), "train")

    def test_problem(self, task: int, attempt: int = 0) -> Problem:
        """The problem of a test `task`.

        Labels are spread evenly over the split. Another `attempt` gives another problem with the same label.
        """
        order = self._rng(self.name).sample(range(self.test_tasks), self.test_tasks)
        rng = self._rng(f"test/{task + attempt * self.test_tasks}")
        return self.deal(rng, self.level, (order[task] + 0.5) / self.test_tasks, "test")

    def _rng(self, seed: int | str) -> Random:
        return Random(seed if self.level == DEFAULT_LEVEL else f"level {self.level}/{seed}")


@functools.cache
def _listed_splits(dealer: Dealer) -> Splits:
    """The test tasks are dealt at once, so that they differ and training can avoid them."""
    test: dict[Any, Problem] = {}
    for task in range(dealer.test_tasks):
        attempts = (dealer.test_problem(task, attempt) for attempt in itertools.count())
        problem = next(problem for problem in attempts if _statement(problem) not in test)
        test[_statement(problem)] = problem
    return Splits(dealer.training_problem, test=test.values(), content=_statement)


def _statement(problem: Problem) -> str:
    """What is asked. Another diagram or window does not make it another task."""
    return problem.get("question") or str([problem.get(name) for name in ("formula", "domain", "variables")])
