"""What the semantic tasks share: a pen of one width, undo and submit, and their common baselines."""

import itertools
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field
from typing_extensions import override

from sketchenv.canvas.lettering import Curve
from sketchenv.canvas.padded import canvas_shape, visible
from sketchenv.canvas.raster import STROKE_SIZE
from sketchenv.canvas.view import View
from sketchenv.core import Outcome
from sketchenv.core.baselines import Baselines, Moves, Player
from sketchenv.core.drawn import Drawn
from sketchenv.core.levels import DEFAULT_LEVEL, LevelOptions, read_levels
from sketchenv.core.options import Budget
from sketchenv.core.surface import Surface
from sketchenv.core.tasks import Problem
from sketchenv.envs.easel.brush import COORDINATES, PATH, SCALE, check_scale, stroke_space
from sketchenv.envs.easel.dialogue import InkDialogue
from sketchenv.envs.easel.page import (
    DRAWN,
    INK_RADIUS,
    PATH_SIZE,
    PEN_COLOUR,
    RADIUS,
    SUBMIT_STEP,
    TIP_X,
    UNDONE,
    UNDOS,
    Page,
    blank_page,
    draw_path,
    visible_stroke,
)
from sketchenv.envs.easel.pen_tip import LIFTED_BELOW, REACH, move_by, move_space, path_of_move, show_tip
from sketchenv.envs.easel.plans import Plan, is_inked, move_along
from sketchenv.tools import InvalidCall, Tool, ToolCall
from sketchenv.util.options import Served, check_count
from sketchenv.vector.array_env import ArrayEnv

PEN_RADIUS, FINE_PEN_RADIUS = 1 / 80, 1 / 200  # of the canvas's side
MAX_BUDGET = 1_000_000  # a page has room for a stroke at every step
PEN = Tool("brush_stroke", f"Draw one quadratic Bezier stroke in dark blue. {COORDINATES}", PATH, check_scale)
UNDO = Tool("undo", "Take back your latest stroke. This costs a turn.")
SUBMIT = Tool("submit", "Finish, and have the canvas scored as it is.")


class InkOptions(LevelOptions):
    """What `gym.make` takes for an env that is drawn on with a pen."""

    budget: Budget = Field(default=None, ge=1, le=MAX_BUDGET)
    """The most steps of an episode, at every level, up to 1,000,000. By default each level has its own."""
    actions: Annotated[Literal["stroke", "pen"], Served()] = "stroke"
    """Either "stroke" for an array of 13 values, or "pen" for one of 3 that moves the pen's tip."""


class InkEnv(ArrayEnv, Drawn):
    """The base of the envs that are drawn on with a pen.

    `reference` is the page before any ink, with what an agent that reads no text needs to know. A subclass gives its
    `levels`, each with a `budget` and a `size`, and the `settings` of its own that change the rules.
    """

    Options = InkOptions
    tools = (PEN, UNDO, SUBMIT)
    image_keys = ("reference", "canvas")
    dialogue = InkDialogue()
    metric_names: ClassVar[tuple[str, ...]] = ("score", "undos", "submit_step")
    leading_terms: ClassVar[tuple[str, ...]] = ("traced",)
    state_terms: ClassVar[tuple[str, ...]] = (*metric_names, *leading_terms)
    used_values = PATH_SIZE
    state: Page
    ink_colour, ink_opacity = PEN_COLOUR, 1.0
    ink_reach = 1.0  # the radius of `Page.ink`, in pen radii
    draws_in_order = False  # whether a stroke of the plan is good only after those before it

    def __init__(
        self, options: InkOptions, levels: Mapping[int, Any], settings: dict[str, Any] | None = None, **common: Any
    ) -> None:
        self.takes_moves, mixture = options.actions == "pen", read_levels(options.level, levels, DEFAULT_LEVEL)
        size = options.size or max(levels[level].size for level in mixture)
        size = check_count("size", size, low=max(map(self._smallest_size, mixture)))
        settings = {"size": size, **(settings or {})}
        if size < self._smallest_size(DEFAULT_LEVEL):  # or these settings could not make the env again
            settings["level"] = max(mixture)
        if self.takes_moves:
            settings["actions"] = options.actions
        super().__init__(
            options,
            shape=canvas_shape(size),
            action_space=move_space() if self.takes_moves else stroke_space(),
            budgets={number: level.budget for number, level in levels.items()},
            mixture=mixture,
            settings=settings,
            **common,
        )
        most_strokes, style = max(self.budgets.values()), np.array([self.ink_opacity, *np.divide(self.ink_colour, 255)])
        self.state = blank_page(size, most_strokes, len(self.state_terms), self._blank_goal(), self.takes_moves, style)
        self._planned: tuple[Problem, Plan] | None = None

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
    def _rescore(self) -> None:
        """Sets the score and the dense term, for the page as it now is."""

    @abstractmethod
    def _plan(self) -> Sequence[Curve]:
        """Returns the expert's strokes for an empty page, in coordinates from 0 to 1."""

    @override
    def _needs_for(self, level: int) -> str:
        return f"size={self._smallest_size(level)} or more" if self.shape[0] < self._smallest_size(level) else ""

    @override
    def instruction(self) -> str:
        width = round(2 * SCALE * self.state.pen[RADIUS] / self.shape[0])
        return f"{self._task()} The pen's line is {width} wide, where the canvas is {SCALE} wide."

    @override
    def surface(self) -> Surface:
        return Surface(pen=float(self.state.pen[RADIUS]) / self.shape[0])

    def _turn_page(
        self, reference: np.ndarray, pen_radius: float = PEN_RADIUS, tip: Sequence[float] = (0.5, 0.5)
    ) -> None:
        """Start afresh, with this picture as the reference. The radius and the tip's place are shares of the side."""
        page, radius = self.state, max(1.0, self.shape[0] * pen_radius)
        page.pen[RADIUS], page.pen[INK_RADIUS] = radius, radius * self.ink_reach
        visible(page.reference, self.shape[0])[:] = reference
        self._wipe()
        page.tried[0] = 0
        page.terms[:] = 0
        page.terms[SUBMIT_STEP] = 100  # all of the budget, without a submit
        self._put_tip(tip)

    def _put_tip(self, place: Any) -> None:
        """On a canvas that shows none."""
        self.state.pen[TIP_X:] = place
        if self.takes_moves:
            show_tip(self.state)

    def _wipe(self) -> None:
        visible(self.state.canvas, self.shape[0])[:] = self.background()
        self.state.ink[:] = 0

    @override
    def _call(self, tool: Tool, values: dict[str, Any]) -> Outcome:
        if tool is SUBMIT:
            self.state.terms[SUBMIT_STEP] = 100 * (self.steps + 1) / self.budget
            return Outcome(finished=True)
        return self._undo() if tool is UNDO else self._apply(tool.to_array(values, STROKE_SIZE))

    @override
    def _encode(self, tool: Tool, values: dict[str, Any]) -> Any:
        if not self.takes_moves or tool.name != PEN.name:
            return super()._encode(tool, values)
        start, control, end = tool.to_array(values, PATH_SIZE).reshape(3, 2)
        gaps = np.abs([start - self.state.pen[TIP_X:], control - (start + end) / 2])
        if gaps.max() > 1 / SCALE or np.abs(end - start).max() > REACH + 1 / SCALE:
            raise InvalidCall("Only a short straight stroke from the pen's tip has an array form.")
        return move_by(end - self.state.pen[TIP_X:], is_pressed=True)

    @override
    def to_call(self, action: Any) -> ToolCall:
        if not self.takes_moves:
            return super().to_call(action)
        move = self._read_action(action)
        if move[2] < LIFTED_BELOW:
            return ToolCall(error="The pen moved without drawing.")
        return self.tools[0].from_array(path_of_move(self.state, move))

    def _undo(self) -> Outcome:
        page = self.state
        drawn = page.strokes_that_were(DRAWN)
        if not len(drawn):
            return Outcome("There is no stroke to undo.", invalid=True)
        page.fates[drawn[-1]] = UNDONE
        self._wipe()
        for path in page.paths[drawn[:-1]]:
            draw_path(page, path)
        self._put_tip(page.paths[drawn[-1], :2])
        self._rescore()
        page.terms[UNDOS] += 1
        return Outcome()

    def paths(self, fate: int = DRAWN) -> list[list[float]]:
        """The strokes that are on the page, or those that met another fate, in order."""
        return self.state.paths[self.state.strokes_that_were(fate)].tolist()

    @override
    def background(self) -> np.ndarray:
        return visible(self.state.reference, self.shape[0])

    @override
    def update_strokes(self, strokes: list[np.ndarray], action: Any) -> None:
        paths = self._drawn()
        del strokes[len(paths) :]
        strokes += [visible_stroke(self.state, path) for path in paths[len(strokes) :]]

    @override
    def draw_view(self, view: View) -> None:
        self.draw_background(view)
        for path in self._drawn():
            view.stroke(visible_stroke(self.state, path))

    @override
    def pen_tip(self) -> tuple[float, float] | None:
        drawn = self._drawn()
        return (drawn.item(-1, 4), drawn.item(-1, 5)) if len(drawn) else None

    def rounded_paths(self, fate: int = DRAWN) -> list[list[int]]:
        """As `paths`, but in whole numbers from 0 to 1000, as a call has them."""
        paths = self.state.paths[self.state.strokes_that_were(fate)].astype(np.float64)
        return np.rint(paths * SCALE).astype(int).tolist()

    @override
    def expert(self, seed: int = 0, effort: float = 1.0) -> ToolCall:
        self.require_running()
        to_draw = self._still_to_draw()
        if self._is_undo_worthwhile():
            return ToolCall(UNDO.name)
        return PEN.from_array(to_draw[0]) if len(to_draw) else ToolCall(SUBMIT.name)

    @override
    def expert_actions(self, seed: int = 0, effort: float = 1.0) -> list[np.ndarray]:
        self.require_running()
        paths = self._still_to_draw()[: 1 if self.draws_in_order else None]
        if self.takes_moves and len(paths):
            tip, tolerance = self.state.pen[TIP_X:], self.state.pen[INK_RADIUS] / self.shape[0]
            return [move_along(paths, visible(self.state.ink, self.shape[0]), tip, tolerance)]
        return list(np.pad(paths, ((0, 0), (0, STROKE_SIZE - PATH_SIZE))))

    def _current_plan(self) -> Plan:
        if self._planned is None or self._planned[0] is not self.problem:
            self._planned = self.problem, Plan(self._plan())
        return self._planned[1]

    def _drawn(self) -> np.ndarray:
        return self.state.paths[self.state.strokes_that_were(DRAWN)]

    def _still_to_draw(self) -> np.ndarray:
        """The (strokes, 6) paths of the plan that the page lacks."""
        plan, drawn = self._current_plan(), self._drawn()
        if plan.begins_with(drawn):
            return plan.paths[len(drawn) :]
        return plan.paths[self._is_missing(plan)]

    def _is_missing(self, plan: Plan) -> np.ndarray:
        """For each stroke of the plan, whether it is still needed on a page that others have drawn on."""
        return np.any(~is_inked(plan.points, visible(self.state.ink, self.shape[0])), axis=1)

    def _is_stray(self, plan: Plan, drawn: np.ndarray) -> np.ndarray:
        """For each of the `drawn` strokes, whether the page would be better without it."""
        return plan.strays(drawn, tolerance=self.state.pen[RADIUS] / self.shape[0])

    def _is_undo_worthwhile(self) -> bool:
        """Whether there is stray ink, and the budget allows taking it back and then finishing."""
        plan, drawn = self._current_plan(), self._drawn()
        if not len(plan.paths) or plan.begins_with(drawn):
            return False
        is_stray = self._is_stray(plan, drawn)
        if not is_stray.any():
            return False
        kept = drawn[: is_stray.argmax()]
        return len(drawn) - len(kept) + self._steps_needed_after(plan, kept) <= self.budget - self.steps

    def _steps_needed_after(self, plan: Plan, kept: np.ndarray) -> int:
        """How many strokes must follow, for it to pay to take back all but those `kept`."""
        return len(plan.paths) - (len(kept) if plan.begins_with(kept) else 0)

    def follow(self, plan: Sequence[ToolCall]) -> ToolCall:
        """The next move towards a page that holds just these strokes."""
        drawn = self.rounded_paths()
        if drawn != [path_of(call) for call in plan[: len(drawn)]]:
            return ToolCall(UNDO.name)
        return plan[len(drawn)] if len(drawn) < len(plan) else ToolCall(SUBMIT.name)


def path_of(call: ToolCall) -> list[int]:
    """The six coordinates of a `brush_stroke` call, from 0 to 1000."""
    return [*call.arguments["start"], *call.arguments["control"], *call.arguments["end"]]


def pen_call(path: Curve) -> ToolCall:
    """The `brush_stroke` call that draws a `path` with coordinates from 0 to 1."""
    return PEN.from_array(np.ravel(path))


def straight(start: Sequence[float], end: Sequence[float]) -> Curve:
    """The curve that runs straight from `start` to `end`."""
    return (start[0], start[1]), ((start[0] + end[0]) / 2, (start[1] + end[1]) / 2), (end[0], end[1])


def ink_baselines(shortcut: Player, exploits: Mapping[str, Player] | None = None) -> Baselines:
    """The baselines of an ink env, with its own `shortcut` and any `exploits` of its own."""
    controls = {"blank": submit_at_once, "shortcut": shortcut}
    return Baselines(controls, exploits={"undo loop": _undo_loop, **(exploits or {})})


def always_drawing(paths: Sequence[Curve]) -> Player:
    """A player who draws the same strokes whatever the task, and submits."""

    def draw(env: InkEnv, seed: int) -> Moves:
        calls = [pen_call(path) for path in paths]
        while env.running:
            yield env.follow(calls)

    return draw


def submit_after(env: Any, calls: Iterable[ToolCall]) -> Moves:
    """The `calls` that the `env` has not yet had, one for each step, and then the one that submits."""
    yield from itertools.islice(calls, env.steps, None)
    yield ToolCall(SUBMIT.name)


def submit_at_once(env: Any, seed: int) -> Moves:
    """Submits at once, with nothing drawn."""
    return submit_after(env, ())


def _undo_loop(env: InkEnv, seed: int) -> Moves:
    """Works until the score first rises, then undoes and redoes that stroke."""
    while env.running:
        move = env.expert()
        yield ToolCall(UNDO.name) if env.metrics["score"] > 0 or move.tool == SUBMIT.name else move
