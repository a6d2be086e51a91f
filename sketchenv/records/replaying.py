"""A judge and a code runner that repeat a record, so that a replay calls no model and runs no code."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, cast

import numpy as np
from typing_extensions import override

from sketchenv.core import SketchEnv
from sketchenv.core.code_runner import CodeRunner, Evidence
from sketchenv.core.judge import Judge, Verdict


class EpisodeError(ValueError):
    """A ValueError: a record cannot be read, or does not replay to its own scores."""


class RecordedJudge(Judge):
    """Gives the `recorded` verdict, whatever the canvas."""

    def __init__(self, recorded: Verdict) -> None:
        self._recorded = recorded

    @override
    def verdict(self, canvas: np.ndarray, problem: dict[str, Any], unjudged: Verdict) -> Verdict:
        return self._recorded


class RecordedRunner(CodeRunner):
    """Gives the recorded `evidence` of each of an `env`'s next steps, whatever the code."""

    def __init__(self, evidence: Sequence[Mapping[str, Any]], env: SketchEnv) -> None:
        self._evidence, self._env = dict(enumerate(evidence, env.steps + 1)), env

    @override
    def run(self, code: str, earlier: Sequence[str], problem: dict[str, Any]) -> Evidence:
        step = self._env.steps + 1
        evidence = self._evidence.get(step, {})
        if not {"text", "pictures", "completed"} <= evidence.keys():
            raise EpisodeError(f"step {step} lacks the evidence of its code, and a replay runs no code")
        return cast(Evidence, dict(evidence))


@contextlib.contextmanager
def repeating(env: SketchEnv, verdict: Verdict, evidence: Sequence[Mapping[str, Any]]) -> Iterator[None]:
    """Within the block, the env's judge gives this verdict, and the code of its next steps gives this evidence."""
    live = env.judge, env.code_runner
    env.judge, env.code_runner = RecordedJudge(verdict), RecordedRunner(evidence, env)
    try:
        yield
    finally:
        env.judge, env.code_runner = live
