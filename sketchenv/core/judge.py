"""A judge scores what rules cannot, such as whether handwriting is legible.

An env asks its `judge` and never learns which kind it has: a live one, one that repeats a record
(`records/replaying.py`), or none.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sketchenv.chat.messages import Reply

Ask = Callable[..., Reply]  # of a model, a key that names the call, and the messages


class Verdict(NamedTuple):
    """A step's score, what the agent is told, and whether the step was refused."""

    score: float
    feedback: str  # all that the step says
    invalid: bool


class Judge:
    """The base of judges.

    It judges nothing itself: with it an env keeps the score that it has, which is all that a search may look ahead to.
    """

    @property
    def is_paid(self) -> bool:
        """Whether a verdict costs money."""
        return False

    def paid_calls(self, problem: dict[str, Any]) -> int:
        """How many calls to a model the verdict on this problem takes."""
        return 0

    def verdict(self, canvas: np.ndarray, problem: dict[str, Any], unjudged: Verdict) -> Verdict:
        """The verdict on a step, given what the rules alone made of it."""
        return unjudged

    def asking_through(self, ask: Ask) -> "Judge":
        """The same judge, with any call to a model made by `ask`, so that a run can save and count it."""
        return self

    def check_ready(self) -> None:
        """Raise now if something is missing that a verdict will need."""


NO_JUDGE = Judge()
