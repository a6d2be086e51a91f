"""What the semantic tasks share: a pen of one width, undo and submit."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sketchenv.canvas.lettering import Path
from sketchenv.canvas.padded import canvas_shape, visible
from sketchenv.chat.dialogue import Dialogue
from sketchenv.core import Outcome
from sketchenv.core.levels import Mixture
from sketchenv.core.tasks import Problem
from sketchenv.envs.easel.brush import COORDINATES, PATH, SCALE, check_scale, stroke_space
from sketchenv.envs.easel.page import (
    DRAWN,
    INK_RADIUS,
    RADIUS,
    SCORE,
    SUBMIT_STEP,
    UNDONE,
    UNDOS,
    Page,
    blank_page,
    draw_path,
)
from sketchenv.tools import Tool, ToolCall
from sketchenv.util.checks import check_count
from sketchenv.vector.array_env import ArrayEnv

PEN_RADIUS, FINE_PEN_RADIUS = 1 / 80, 1 / 200  # of the canvas's side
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
    state: Page
    ink_reach = 1.0  # the radius of `Page.ink`, in pen radii

    def __init__(
        self,
        *,
        levels: Mapping[int, Any],
        mixture: Mixture,
        size: int | None = None,
        budget: int | None = None,
        settings: dict[str, Any] | None = None,
        **common: Any,
    ) -> None:
        """Each of `levels` has a `budget` and a `size`, the page's side by default."""
        side = max(levels[level].size for level in mixture) if size is None else size
        size, _ = shape = canvas_shape(check_count("size", side, max(map(self._smallest_size, mixture))))
        super().__init__(
            shape=shape,
            action_space=stroke_space(),
            budgets={number: level.budget for number, level in levels.items()},
            mixture=mixture,
            budget=None if budget is None else check_count("budget", budget, 1, MAX_BUDGET),
            settings={"size": size, **(settings or {})},
            **common,
        )
        self.state = blank_page(size, max(self.budgets.values()), self._blank_goal())
        self._planned: tuple[Problem, list[ToolCall]] | None = None

    @abstractmethod
    def _smallest_size(self, level: int) -> int:
        """Returns the side, in pixels, under which a level's tasks cannot be drawn."""

    @abstractmethod
    def _task(self) -> str:
        """Returns the instruction, less what every ink env says."""

    @abstractmethod
    def _blank_goal(self) -> Any:
        """Returns room for `Page.goal`."""

    @abstractmethod
    def _rescore(self) -> float:
        """Returns the score of the page as it now is."""

    @abstractmethod
    def _plan(self) -> Sequence[Path]:
        """Returns the expert's strokes for an empty page, in coordinates from 0 to 1."""

    def _needs_for(self, level: int) -> str:
        return f"size={self._smallest_size(level)} or more" if self.shape[0] < self._smallest_size(level) else ""

    def instruction(self) -> str:
        width = round(2 * SCALE * self.state.pen[RADIUS] / self.shape[0])
        return f"{self._task()} The pen's line is {width} wide, where the canvas is {SCALE} wide."

    def _turn_page(self, reference: np.ndarray, pen_radius: float = PEN_RADIUS) -> None:
        """Start afresh, with this picture as the reference. The radius is a share of the page's side."""
        page, radius = self.state, max(1.0, self.shape[0] * pen_radius)
        page.pen[RADIUS], page.pen[INK_RADIUS] = radius, radius * self.ink_reach
        visible(page.reference, self.shape[0])[:] = reference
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
            draw_path(page, path)
        page.terms[SCORE] = self._rescore()
        page.terms[UNDOS] += 1
        return Outcome()

    def paths(self, fate: int = DRAWN) -> list[list[float]]:
        """The strokes that are on the page, or those that met another fate, in order."""
        return self.state.paths[self.state.strokes_that_were(fate)].tolist()

    def rounded_paths(self, fate: int = DRAWN) -> list[list[int]]:
        """As `paths`, but in whole numbers from 0 to 1000, as a call has them."""
        paths = self.state.paths[self.state.strokes_that_were(fate)].astype(np.float64)
        return np.rint(paths * SCALE).astype(int).tolist()

    def expert(self, seed: int = 0, effort: float = 1.0) -> ToolCall:
        self.require_running()
        if self._planned is None or self._planned[0] is not self.problem:
            self._planned = self.problem, [pen_call(path) for path in self._plan()]
        return self.follow(self._planned[1])

    def follow(self, plan: Sequence[ToolCall]) -> ToolCall:
        """The next move towards a page that holds just these strokes."""
        drawn = self.rounded_paths()
        if drawn != [path_of(call) for call in plan[: len(drawn)]]:
            return ToolCall(UNDO.name)
        return plan[len(drawn)] if len(drawn) < len(plan) else ToolCall(SUBMIT.name)


def path_of(call: ToolCall) -> list[int]:
    return [*call.arguments["start"], *call.arguments["control"], *call.arguments["end"]]


def pen_call(path: Path) -> ToolCall:
    return PEN.from_array(np.ravel(path))


def straight(start: Sequence[float], end: Sequence[float]) -> Path:
    return (start[0], start[1]), ((start[0] + end[0]) / 2, (start[1] + end[1]) / 2), (end[0], end[1])
