"""Write a word."""

from collections.abc import Sequence
from random import Random
from typing import Any

import numpy as np

from sketchenv.canvas.jit import for_fixed_types, kernel
from sketchenv.canvas.lettering import ADVANCE, Path, letter_paths, write
from sketchenv.canvas.shapes import Drawing
from sketchenv.core import Outcome
from sketchenv.core.judge import Verdict
from sketchenv.core.tasks import Problem
from sketchenv.envs.easel.ink import SUBMIT, InkEnv
from sketchenv.envs.easel.ink_baselines import always_drawing, ink_baselines
from sketchenv.envs.easel.judges import OFFLINE, HandwritingJudge, letters
from sketchenv.envs.easel.page import SCORE, Page, Pen, add_stroke, play_pages
from sketchenv.tools import ToolCall
from sketchenv.vector.kernels import Work
from sketchenv.vector.native import NativeVectorEnv

MAX_LETTERS = 16
_WORDS = """hello world paint quick brown fox jumps over lazy dog maze apple circle stroke brush canvas vision agent
sketch pixel zebra yellow garden window bridge river cloud night music jungle"""
TEST_WORDS = _WORDS.split()
ONSETS = [*"bcdfghjklmnprstvwxyz", "qu", "ch", "st", "br", "pl"]


def _handwrite(word: str) -> list[Path]:
    width = min(0.2, 0.96 / ADVANCE / len(word))
    return letter_paths(word, 0.5, 0.5, height := max(width, 0.17), squeeze=width / height)


class HandwritingEnv(InkEnv):
    """Write a word on a blank canvas, in one line.

    Action: a stroke, of which the six path values count, or a `brush_stroke`, `undo` or `submit` call.
    Observation: `reference`, the word in print for agents that read no text; `canvas`; `progress`.
    Reward: the score, at the end: the share of the word's letters that the judge reads in their right position,
        in either case.
    End: on `submit`, or when the budget is spent.
    Options: `split`, `size`, `budget`, `words` for your own, `judge` ("rapidocr", "openai:MODEL" or
        "anthropic:MODEL"), `judge_url` for the model's server, and `judge_api_key_env` for that server's key.
    Reset options: `task`, or a `word`.
    """

    baselines = ink_baselines(shortcut=always_drawing(_handwrite("saree")))  # letters that are common in each position

    def __init__(
        self,
        *,
        words: str | Sequence[str] | None = None,
        judge: str = OFFLINE,
        judge_url: str | None = None,
        judge_api_key_env: str | None = None,
        budget: int = 128,
        **common: Any,
    ) -> None:
        self.judge = HandwritingJudge(judge, judge_url, judge_api_key_env)
        listed = words.split(",") if isinstance(words, str) else words
        self._words = [] if listed is None else [self._read_problem(word)["word"] for word in listed or [""]]
        settings = {"judge": judge}
        super().__init__(
            budget=budget, test_tasks=len(TEST_WORDS), own_tasks=len(self._words), settings=settings, **common
        )

    def _generate(self, task: int) -> Problem:
        if self.num_tasks:
            return {"word": (self._words or TEST_WORDS)[task]}
        rng, word = Random(task), TEST_WORDS[0]
        while word in TEST_WORDS:  # made-up words, which no memory of spelling can help with
            word = "".join(rng.choice(ONSETS) + rng.choice("aeiou") for _ in range(4))[: rng.randint(3, 7)]
        return {"word": word}

    def _read_problem(self, word: str) -> Problem:  # type: ignore[override]
        if not isinstance(word, str) or not letters(word) or len(word.strip()) > MAX_LETTERS:
            raise ValueError(f"a word is text with a letter or digit, up to {MAX_LETTERS} long, not {word!r}")
        return {"word": word.strip()}

    def _blank_goal(self) -> np.ndarray:
        return np.zeros(1, np.uint8)  # only the judge scores

    def _begin(self, problem: Problem) -> None:
        sample = Drawing(*self.shape)
        write(sample, problem["word"], 0.5, 0.5, min(0.2, 0.9 / ADVANCE / len(problem["word"])), (0, 0, 0))
        self._turn_page(sample.pixels)

    def _wipe(self) -> None:
        self.state.canvas[:], self.state.ink[:] = 255, 0  # the word in print is on the reference alone

    def _apply(self, action: np.ndarray) -> Outcome:
        return self.outcomes[_write_one(self.state, self.pen, action)]

    def play_batch(self, states: Page, work: Work) -> None:
        _write_batch(states, self.pen, work)

    def _rescore(self) -> float:
        return 0.0  # asking the judge after every stroke would let an agent climb on its quirks

    def step(self, action: Any) -> Any:
        """A judge that fails costs no step."""
        submits = isinstance(action, ToolCall) and action.tool == SUBMIT.name
        if not (self.running and (submits or self.steps + 1 == self.budget)):
            return super().step(action)
        before = self.snapshot()
        try:
            return super().step(action)
        except Exception:
            self.restore(before)
            raise

    def _finish(self, outcome: Outcome) -> Outcome:
        if not self.paths():
            return outcome
        unjudged = Verdict(0.0, outcome.feedback, outcome.invalid)
        verdict = self.judge.verdict(self.observe()["canvas"], self.problem, unjudged)
        self.state.terms[SCORE] = verdict.score
        return outcome._replace(feedback=verdict.feedback)

    def instruction(self) -> str:
        return f'Write the word "{self.problem["word"]}" legibly, in one line from left to right, then submit.'

    def _plan(self) -> Sequence[Path]:
        return _handwrite(self.problem["word"])


class HandwritingVectorEnv(NativeVectorEnv):
    env_class = HandwritingEnv


_write_one = for_fixed_types(add_stroke)


@kernel
def _write_batch(pages: Page, pen: Pen, work: Work) -> None:
    play_pages(add_stroke, pages, pen, work)
