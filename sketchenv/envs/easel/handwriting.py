"""Write words, or trace a letter."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from typing_extensions import override

from sketchenv.canvas.jit import for_fixed_types, kernel
from sketchenv.canvas.lettering import ADVANCE, Curve, letter_paths, write
from sketchenv.canvas.shapes import Colour, Drawing, curve
from sketchenv.canvas.view import View
from sketchenv.core import Outcome
from sketchenv.core.baselines import Moves
from sketchenv.core.judge import Verdict
from sketchenv.core.levels import DEFAULT_LEVEL, HoldoutOptions
from sketchenv.core.splits import Dealt
from sketchenv.core.tasks import Problem, ProblemSource
from sketchenv.envs.easel.handwriting_tasks import LEVELS, TEST_WORDS, OwnWords, splits
from sketchenv.envs.easel.ink import (
    FINE_PEN_RADIUS,
    PEN_RADIUS,
    SUBMIT,
    InkEnv,
    InkOptions,
    always_drawing,
    ink_baselines,
)
from sketchenv.envs.easel.judges import OFFLINE, HandwritingJudge, letters
from sketchenv.envs.easel.page import ACCEPTED, DENSE, SCORE, SIZE, Page, add_stroke, play_pages
from sketchenv.envs.easel.pen_tip import hide_tip, play_action, show_tip
from sketchenv.envs.easel.regions import dice, overlap
from sketchenv.envs.easel.reviews import HandwritingReview
from sketchenv.envs.easel.word_boxes import (
    Box,
    checked_boxes,
    draw_boxes,
    find_boxes,
    letters_that_fit,
    paths_in,
)
from sketchenv.tools import ToolCall
from sketchenv.vector.kernels import Work
from sketchenv.vector.making import batch_of

MAX_LETTERS = 16
HOW_JUDGED = (
    "A reader who is not told the text will transcribe your ink. You score for each letter that it reads in its right "
    "position, as a capital or not. Wrong, missing and extra letters all cost, and what it cannot read scores nothing."
)
BOX_RULES = "A word scores nothing if ink touches its box's outline, and ink outside the boxes lowers the score."
BLACK, GUIDE = (0, 0, 0), (200, 200, 200)


class Sample(NamedTuple):
    """A handwriting page's `Page.goal`."""

    blank: np.ndarray  # the canvas before any ink. The text in print is on the reference alone
    printed: np.ndarray  # the pixels of the print
    is_traced: np.ndarray  # whether covering them is the task


def paths_of(text: str, boxes: Sequence[Box] = ()) -> list[Curve]:
    """The strokes of a word across the page, or of a word in each box."""
    if boxes:
        return [path for word, box in zip(text.split(), boxes, strict=False) for path in paths_in(word, box)]
    width = min(0.2, 0.96 / ADVANCE / len(text))
    height = max(width, 0.17)
    return letter_paths(text, 0.5, 0.5, height, squeeze=width / height)


def _pen_radius(problem: Problem) -> float:
    return FINE_PEN_RADIUS if len(problem.get("boxes", ())) > 1 else PEN_RADIUS


def _write_common_letters(env: InkEnv, seed: int) -> Moves:
    """Does not read the words: writes letters that are common in each position."""
    boxes = find_boxes(env.observe()["reference"])
    text = " ".join("sareeas"[: letters_that_fit(box)] for box in boxes) or "saree"
    return always_drawing(paths_of(text, boxes))(env, seed)


class HandwritingOptions(InkOptions, HoldoutOptions):
    """What `gym.make` takes for handwriting."""

    own_data = "words"

    words: Any = None
    """Your own words, of up to 16 characters each. They replace the split."""
    judge: str = OFFLINE
    """What reads the handwriting: "rapidocr", "openai:MODEL" or "anthropic:MODEL"."""
    judge_url: str | None = None
    """The server of a judge that is a model."""
    judge_api_key_env: str | None = None
    """The environment variable that holds that server's key."""


class HandwritingEnv(InkEnv):
    """Write a word on a blank canvas, in one line. At other levels, trace a letter or write a word in each box.

    - Action: a stroke, of which the six values of the path count, or a tool call.
    - Observation: `reference` shows the text in print, for agents that read no instruction. `canvas` shows the ink.
    - Score: the letters that the judge reads in their right position, in either case, as a share of the word or of the
      reading, whichever is longer. It comes at the end. A traced letter is scored at every step, by overlap.
    - End: on `submit`, or when the budget is spent.
    - Reset options: a `word`, or words between spaces with as many `boxes`, each [left, top, right, bottom] from 0 to
      1000.
    """

    Options = HandwritingOptions
    constant_fields = ("reference", "goal")
    baselines = ink_baselines(shortcut=_write_common_letters)
    review = HandwritingReview()

    def __init__(self, **given: Any) -> None:
        options = self.read_options(given)
        self.judge = HandwritingJudge(options.judge, options.judge_url, options.judge_api_key_env)
        source: ProblemSource = Dealt(options.split, splits)
        levels = LEVELS
        if options.words is not None:
            listed = options.words.split(",") if isinstance(options.words, str) else options.words
            words = [self._read_problem(word)["word"] for word in listed or [""]]  # which refuses an empty list
            source, levels = OwnWords(words, options), {DEFAULT_LEVEL: LEVELS[DEFAULT_LEVEL]}
        super().__init__(options, levels, {"judge": options.judge}, test_tasks=len(TEST_WORDS), problem_source=source)

    @override
    def _smallest_size(self, level: int) -> int:
        return 384 if LEVELS[level].words > 1 else 64

    @override
    def describe_level(self, level: int) -> str:
        return LEVELS[level].describe()

    @override
    def _read_problem(self, word: str, boxes: Sequence[Box] = (), is_traced: bool = False) -> Problem:  # type: ignore[override]
        words = word.split() if len(boxes) and isinstance(word, str) else [word]
        for each in words:
            if not isinstance(each, str) or not letters(each) or len(each.strip()) > MAX_LETTERS:
                raise ValueError(f"a word is text with a letter or digit, up to {MAX_LETTERS} long, not {each!r}")
        problem: Problem = {"word": word.strip()}
        if len(boxes):
            problem["boxes"] = checked_boxes(boxes, len(words))
        return {**problem, "is_traced": True} if is_traced else problem

    @override
    def _blank_goal(self) -> Sample:
        return Sample(np.zeros((*self.shape, 3), np.uint8), np.zeros(self.shape, np.uint8), np.zeros(1, np.bool_))

    @override
    def _begin(self, problem: Problem) -> None:
        word, boxes, sample = problem["word"], problem.get("boxes", ()), self.state.goal
        printed = Drawing(*self.shape)
        if boxes or "is_traced" in problem:
            self._print(printed, problem, BLACK)
        else:
            write(printed, word, 0.5, 0.5, min(0.2, 0.9 / ADVANCE / len(word)), BLACK)
        reference = printed.pixels
        is_print = reference[..., 0] < 128
        sample.printed[:] = is_print
        sample.is_traced[0] = "is_traced" in problem
        sample.blank[:] = 255
        if "is_traced" in problem:
            sample.blank[is_print] = GUIDE
        draw_boxes(sample.blank, boxes)
        draw_boxes(reference, boxes)
        self._turn_page(reference, _pen_radius(problem))

    def _print(self, drawing: Drawing, problem: Problem, colour: Colour) -> None:
        for path in paths_of(problem["word"], problem.get("boxes", ())):
            drawing.line(curve(*path), 2 * max(_pen_radius(problem), 1 / self.shape[0]), colour)

    @override
    def background(self) -> np.ndarray:
        return self.state.goal.blank

    @override
    def draw_background(self, view: View) -> None:
        page = np.full_like(self.background(), 255)
        draw_boxes(page, self.problem.get("boxes", ()))
        view.enlarge(page, is_smooth=False)  # an outline is whole pixels, which ink must not touch
        if "is_traced" in self.problem:
            self._print(view, self.problem, GUIDE)

    @override
    def _apply(self, action: np.ndarray) -> Outcome:
        return self.outcomes[_write_one(self.state, action)]

    @override
    def play_batch(self, states: Page, work: Work) -> None:
        _write_batch(states, work)

    @override
    def _rescore(self) -> None:
        _score(self.state)

    @override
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

    @override
    def _finish(self, outcome: Outcome) -> Outcome:
        if not self.paths() or "is_traced" in self.problem:
            return outcome
        unjudged = Verdict(0.0, outcome.feedback, outcome.invalid)
        hide_tip(self.state)
        ink_alone = self.observe()["canvas"]
        show_tip(self.state)
        verdict = self.judge.verdict(ink_alone, self.problem, unjudged)
        self.state.terms[SCORE] = verdict.score
        return outcome._replace(feedback=verdict.feedback)

    @override
    def _task(self) -> str:
        word, count = self.problem["word"], len(self.problem.get("boxes", ()))
        if "is_traced" in self.problem:
            return "Trace the grey letter, then submit. You are scored on how well your ink overlaps it."
        if not count:
            return f'Write the word "{word}" legibly, in one line from left to right, then submit. {HOW_JUDGED}'
        listed = ", ".join(f'"{each}"' for each in word.split())
        where = "in the orange box" if count == 1 else "in the orange boxes, one in each from the top down"
        return f"Write {listed} legibly {where}, then submit. {HOW_JUDGED} {BOX_RULES}"

    @override
    def _plan(self) -> Sequence[Curve]:
        return paths_of(self.problem["word"], find_boxes(self.observe()["reference"]))


handwriting_batch = batch_of(HandwritingEnv)


@kernel
def _score(page: Page) -> None:
    """Words score nothing yet: asking the judge after every stroke would let an agent climb on its quirks."""
    size, printed = int(page.pen[SIZE]), page.goal.printed
    score = dice(page.ink[:size, :size].copy(), printed) if page.goal.is_traced[0] else 0.0
    page.terms[SCORE], page.terms[DENSE] = score, (score + overlap(page.ink, printed)) / 2


@kernel
def _draw(page: Page, path: np.ndarray) -> int:
    add_stroke(page, path)
    _score(page)
    return ACCEPTED


@kernel
def _write(page: Page, action: np.ndarray) -> int:
    return play_action(_draw, page, action)


_write_one = for_fixed_types(_write)


@kernel
def _write_batch(pages: Page, work: Work) -> None:
    play_pages(_write, pages, work)
