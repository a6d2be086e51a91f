"""An episode as values: its bookkeeping, and a snapshot of the whole of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from sketchenv.core.tasks import NO_TASK, Problem


class Standing(NamedTuple):
    """Where an episode stands.

    In a single env each field is a number or a flag. In a batch it is an array or a tensor, with one for each env. The
    same arithmetic serves all three.
    """

    task: Any
    level: Any  # None in an env without levels
    budget: Any
    steps: Any
    refusals: Any
    finished: Any  # whether a move, and not just the budget, has ended it
    running: Any

    @classmethod
    def at_start(cls, task: Any, level: Any, budget: Any) -> "Standing":
        """That of an episode which has just begun."""
        return cls(task, level, budget, 0 * budget, 0 * budget, budget < 0, budget > 0)  # not finished, but running

    @classmethod
    def before_reset(cls, budget: int) -> "Standing":
        """That of an env in which no episode has begun."""
        return cls(NO_TASK, None, budget, 0, 0, finished=False, running=False)

    def after_step(self, is_refused: Any, finishes: Any) -> "Standing":
        """The standing after a move. An episode that is not running stays as it is."""
        task, level, budget, steps, refusals, finished, plays = self
        steps, refusals, finished = steps + plays, refusals + (plays & is_refused), finished | (plays & finishes)
        running = (plays & (steps < budget)) > finished  # "and not", in one operation
        return tuple.__new__(Standing, (task, level, budget, steps, refusals, finished, running))  # 3 times as quick


@dataclass(frozen=True)
class Snapshot:
    """All that an episode's future depends on. It can be pickled, and restored any number of times."""

    env_class: str
    settings: dict[str, Any]
    mixture: Any  # of the levels of the episodes to come
    standing: Standing
    problem: Problem
    state: Any
    metrics: dict[str, float]
    random_state: Mapping[str, Any]
    recording: list[Any]
    strokes: tuple[bytes, ...] = ()  # of a painting, whose state holds only their pixels
