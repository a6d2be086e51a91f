"""What the semantic tasks share: a fixed pen, undo and submit."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from sketchenv.canvas.lettering import Path
from sketchenv.canvas.padded import canvas_shape, visible
from sketchenv.chat.dialogue import Dialogue
from sketchenv.core import Outcome
from sketchenv.core.tasks import Problem
from sketchenv.envs.easel.brush import COORDINATES, PATH, check_scale, stroke_space
from sketchenv.envs.easel.page import DRAWN, SCORE, SUBMIT_STEP, UNDONE, UNDOS, Page, Pen, blank_page, draw_path
from sketchenv.tools import Tool, ToolCall
from sketchenv.util.checks import check_count
from sketchenv.vector.array_env import ArrayEnv

PEN_RADIUS = 1 / 80  # of the canvas's side
MAX_BUDGET = 1_000_000  # a page has room for a stroke at every step
PEN = Tool("brush_stroke", f"Draw one quadratic Bezier stroke in dark blue. {COORDINATES}", PATH, check_scale)
UNDO = Tool("undo", "Take back your latest stroke. This costs a turn.")
SUBMIT = Tool("submit", "Finish, and have the canvas scored as it is.")


class InkEnv(ArrayEnv):
    """The array action is the painting envs' stroke, of which only the path counts. `reference` is the page before
    any ink, with what an agent that reads no text needs to know.
    """

    tools = (PEN, UNDO, SUBMIT)
    image_keys = ("reference", "canvas")
    dialogue = Dialogue(history=3)
    state_terms = metric_names = ("score", "undos", "submit_step")
    fixed = ("pen",)
    state: Page
    ink_reach = 1.0  # the radius of `Page.ink`, in pen radii
    smallest_size = 64

    def __init__(self, *, budget: int, size: int = 256, settings: dict[str, Any] | None = None, **common: Any) -> None:
        size, _ = shape = canvas_shape(check_count("size", size, self.smallest_size))
        super().__init__(
            shape=shape,
            action_space=stroke_space(),
            budget=check_count("budget", budget, 1, MAX_BUDGET),
            settings={"size": size, **(settings or {})},
            **common,
        )
        self.pen = Pen(size, max(1.0, size * PEN_RADIUS), self.ink_reach)
        self.state = blank_page(size, self.budget, self._blank_goal())
        self._planned: tuple[Problem, list[ToolCall]] | None = None

    @abstractmethod
    def _blank_goal(self) -> Any:
        """Returns room for `Page.goal`."""

    @abstractmethod
    def _rescore(self) -> float:
        """Returns the score of the page as it now is."""

    @abstractmethod
    def _plan(self) -> Sequence[Path]:
        """Returns the expert's strokes for an empty page, in coordinates from 0 to 1."""

    def _turn_page(self, reference: np.ndarray) -> None:
        """Start afresh, with this picture as the reference."""
        page = self.state
        visible(page.reference, self.pen.size)[:] = reference
        self._wipe()
        page.tried[0] = 0
        page.terms[:] = 0, 0, 100  # without a submit, `submit_step` is all of the budget

    def _wipe(self) -> None:
        self.state.canvas[:], self.state.ink[:] = self.state.reference, 0

    def _call(self, tool: Tool, values: dict[str, Any]) -> Outcome:
        if tool is SUBMIT:
            self.state.terms[SUBMIT_STEP] = 100 * (self.steps + 1) / self.budget
            return Outcome(finished=True)
        return self._undo() if tool is UNDO else super()._call(tool, values)

    def _undo(self) -> Outcome:
        page = self.state
        drawn = page.strokes_that_were(DRAWN)
        if not len(drawn):
            return Outcome("There is no stroke to undo.", invalid=True)
        page.fates[drawn[-1]] = UNDONE
        self._wipe()
        for path in page.paths[drawn[:-1]]:
            draw_path(page, self.pen, path)
        page.terms[SCORE] = self._rescore()
        page.terms[UNDOS] += 1
        return Outcome()

    def paths(self, fate: int = DRAWN) -> list[list[float]]:
        """The strokes that are on the page, or those that met another fate, in order."""
        return self.state.paths[self.state.strokes_that_were(fate)].tolist()

    def expert(self, seed: int = 0, effort: float = 1.0) -> ToolCall:
        self.require_running()
        if self._planned is None or self._planned[0] is not self.problem:
            self._planned = self.problem, [pen_call(path) for path in self._plan()]
        return self.follow(self._planned[1])

    def follow(self, plan: Sequence[ToolCall]) -> ToolCall:
        """The next move towards a page that holds just these strokes."""
        drawn = [PEN.from_array(np.array(path)) for path in self.paths()]
        if drawn != list(plan[: len(drawn)]):
            return ToolCall(UNDO.name)
        return plan[len(drawn)] if len(drawn) < len(plan) else ToolCall(SUBMIT.name)


def pen_call(path: Path) -> ToolCall:
    return PEN.from_array(np.ravel(path))


def straight(start: Sequence[float], end: Sequence[float]) -> Path:
    return (start[0], start[1]), ((start[0] + end[0]) / 2, (start[1] + end[1]) / 2), (end[0], end[1])
