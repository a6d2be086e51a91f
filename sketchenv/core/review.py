"""What an env can tell a reader about an episode that is over. It may show the answer, so no agent ever sees it."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from sketchenv.tools import Tool, ToolCall


class Mark(NamedTuple):
    """A sign that a report draws over the canvas.

    Points are (x, y), from 0 to 1. A box has two, its opposite corners.
    """

    kind: Literal["line", "box", "cross"]
    points: Sequence[Sequence[float]]
    is_fault: bool = True  # red on a refusal and dashed in an explanation, or else green for what was right


class Explanation(NamedTuple):
    """Why an episode scored as it did."""

    reason: str = ""
    facts: Sequence[tuple[str, str]] = ()  # each a name and a value
    marks: Sequence[Mark] = ()
    overlay: np.ndarray | None = None  # RGBA, laid over the last canvas
    picture: tuple[str, np.ndarray] | None = None  # a caption and an RGB picture, shown beside it


class Review:
    """Tells a report why an episode scored as it did.

    This one suits any env. Each method gets an env that is replaying the episode.
    """

    figures: tuple[str, ...] = ("half", "auc", "best", "gap", "repeated", "regret")  # of these, the ones worth showing
    progress_name = "the score"
    regrets_only_the_end = False  # true if no step but the last can gain or lose anything
    regret_steps: int | None = None  # how many of an episode's steps a report samples, if the expert is slow
    shows_situation = False  # true if the pictures of `situation()` stand for the canvas

    def progress(self, env: Any) -> float | None:
        """How far the task has come, from 0 to 1, or None if that cannot be told. Regret is measured in it."""
        return float(env.metrics["score"])

    def expert_move(self, env: Any, seed: int) -> ToolCall:
        """The move that the agent's next step is compared with."""
        return env.expert(seed)

    def cause_of_refusal(self, tool: Tool) -> str:
        """Why a call with valid arguments may still be refused: "rules", "arguments" or "unreadable"."""
        return "rules"

    def refusal_marks(self, env: Any, call: ToolCall) -> list[Mark]:
        """Where a call with valid arguments, which has just been refused, went wrong."""
        return []

    def explain(self, env: Any, feedback: str) -> Explanation:
        """Why the episode scored as it did. It gets the env after the last step, and that step's `feedback`."""
        return Explanation()
