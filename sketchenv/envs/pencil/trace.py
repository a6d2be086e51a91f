"""Follow one curve through a page of look-alikes."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from typing_extensions import override

from sketchenv.canvas.jit import for_fixed_types, kernel
from sketchenv.canvas.lettering import Curve
from sketchenv.canvas.view import View
from sketchenv.core import Outcome
from sketchenv.core.splits import Dealt, Splits
from sketchenv.core.surface import Surface
from sketchenv.core.tasks import Problem
from sketchenv.envs.easel.brush import COORDINATES, PATH, SCALE
from sketchenv.envs.easel.dialogue import InkDialogue, line_tool
from sketchenv.envs.easel.drawn_answers.reader import PictureReader
from sketchenv.envs.easel.ink import PEN, SUBMIT, UNDO, InkEnv, path_of, pen_call, straight
from sketchenv.envs.easel.page import ACCEPTED, DRAWN, OWN_TERMS, SCORE, Page, add_stroke, play_pages
from sketchenv.envs.easel.pen_tip import play_action
from sketchenv.envs.easel.plans import Plan
from sketchenv.envs.pencil import tangles
from sketchenv.envs.pencil.following import (
    ARCS,
    FOLLOWED,
    NONE,
    REACHED,
    STRAYED_WITH,
    Target,
    follow_stroke,
    start_again,
)
from sketchenv.envs.pencil.reviews import TraceReview
from sketchenv.envs.pencil.tangle_picture import DOT_COLOUR, draw_tangle
from sketchenv.envs.pencil.tangles import SHEARS
from sketchenv.envs.pencil.trace_baselines import BASELINES
from sketchenv.tools import Argument, ToolCall
from sketchenv.vector.kernels import Work
from sketchenv.vector.making import batch_of

TEST_TASKS = 40
LEAST_TILE = 8  # pixels along its side
PEN_RADIUS = 0.24  # on the lattice, where a tile is 2 wide
ARCS_FOLLOWED, STRAYED = range(OWN_TERMS, OWN_TERMS + 2)  # of `Page.terms`
FINE_PEN = dataclasses.replace(
    PEN,
    description=f"Draw one quadratic Bezier stroke in translucent blue. {COORDINATES}",
    arguments=tuple(Argument.scaled(each.name, each.description, SCALE, each.slots, decimals=1) for each in PATH),
)


class Level(NamedTuple):
    """The tangle and page size of a level."""

    tiles: int  # along a side
    arcs: int  # the fewest of the curve
    size: int
    crossings: float = 0  # the share of the tiles
    test_tasks: int = TEST_TASKS

    @property
    def budget(self) -> int:
        """Room for over two strokes an arc, of the longest curve."""
        return 3 * self.arcs + 4


LEVELS = {
    1: Level(3, 5, 256),
    2: Level(6, 16, 256),
    3: Level(12, 44, 256),
    4: Level(28, 80, 640, crossings=0.15),
    5: Level(56, 200, 1024, crossings=0.25),
    6: Level(112, 1600, 2000, crossings=0.25, test_tasks=20),
}


class TraceEnv(InkEnv):
    """Follow the curve that starts at the red dot to its end, through a page of curves that look alike.

    - Action: a stroke, of which the six values of the path count, or a tool call. A call's points may have decimals.
    - Observation: `reference` is the page without ink, and `canvas` the page with it.
    - Score: the share of the curve that the ink has followed in order from the dot. The count ends where the ink has
      followed another curve for an arc, and goes on only after an undo.
    - End: on `submit`, or when the budget is spent.
    - Reset options: `tiles`, as rows of `/` and `\\` for turns, and `-` and `|` for crossings; the joint at which to
      `start`, as [x, y] in half tiles; and optionally a `warp`.
    """

    family = "tracing"
    tools = (FINE_PEN, UNDO, SUBMIT)
    dialogue = InkDialogue(
        history=2,
        calls=32,
        zoom=True,
        turns=10,
        shorthands=(line_tool(decimals=1),),
        read_picture=PictureReader(dots=(DOT_COLOUR,), flaw=1, is_one_line=True),
    )
    baselines = BASELINES
    review = TraceReview()
    constant_fields = ("reference", "warp", "order")
    metric_names: ClassVar = (*InkEnv.metric_names, "arcs_followed", "strayed")
    state_terms: ClassVar = metric_names
    leading_terms = ()  # the score is dense
    draws_in_order = True
    ink_colour, ink_opacity = (0, 120, 255), 0.6  # which leaves the curve under it in view

    def __init__(self, **given: Any) -> None:
        options = self.read_options(given)
        super().__init__(options, LEVELS, test_tasks=TEST_TASKS, problem_source=Dealt(options.split, _splits))

    @override
    def _smallest_size(self, level: int) -> int:
        return max(64, LEAST_TILE * LEVELS[level].tiles)

    @override
    def _count_test_tasks(self, level: int) -> int:
        return LEVELS[level].test_tasks

    @override
    def describe_level(self, level: int) -> str:
        tiles, arcs, _, crossings, _ = LEVELS[level]
        page = f"{tiles} by {tiles} tiles" + (" with crossings" if crossings else "")
        return f"{page}, and a curve of {arcs} or more arcs"

    @override
    def _read_problem(self, tiles: Sequence[str], start: Sequence[int], warp: Any = None) -> Problem:  # type: ignore[override]
        rows, most = list(tiles), self.shape[0] // LEAST_TILE
        is_square = all(isinstance(row, str) and len(row) == len(rows) for row in rows)
        if not (is_square and 1 <= len(rows) <= most and set("".join(rows)) <= set(tangles.TILES)):
            raise ValueError(f"tiles are a square of the characters {tangles.TILES}, up to {most} a side at this size")
        if not tangles.is_on_border(joint := np.asarray(start).tolist(), len(rows)):
            raise ValueError(f"start is the middle of a tile's side on the border, such as [0, 1], and not {start!r}")
        shears = np.array([(0, 1, 0)] * SHEARS if warp is None else warp, np.float64)
        is_whole = shears.shape == (SHEARS, 3) and np.isfinite(shears).all()
        if not is_whole or np.any(np.abs(shears[:, tangles.AMPLITUDE]) * 16 >= shears[:, tangles.WAVELENGTH]):
            raise ValueError(f"a warp is {SHEARS} rows of an amplitude, a wavelength over 16 times that, and a phase")
        return {"tiles": rows, "start": [int(at) for at in joint], "warp": shears.tolist()}

    @override
    def _blank_goal(self) -> Target:
        joints = 2 * (self.shape[0] // LEAST_TILE) + 1
        order, counts = np.zeros((joints, joints), np.int32), np.zeros(STRAYED_WITH + 1, np.int64)
        return Target(np.zeros((SHEARS + 1, 3)), order, np.zeros(1, np.int64), counts)

    @override
    def _begin(self, problem: Problem) -> None:
        target, joints = self.state.goal, _joints_of(problem)
        target.warp[:], target.edge[0] = tangles.fitted_warp(problem), 2 * len(problem["tiles"])
        target.order[:] = NONE
        target.order[joints[:, 1], joints[:, 0]] = np.arange(len(joints))
        target.counts[ARCS] = len(joints) - 1
        start_again(target)
        dot = tangles.on_page(target.warp, joints[:1])[0]
        self._turn_page(draw_tangle(problem, self.shape), PEN_RADIUS * target.warp[SHEARS, 0], tip=dot)

    @override
    def surface(self) -> Surface:
        return Surface(pen=super().surface().pen, has_walls=True)

    @override
    def draw_background(self, view: View) -> None:
        left, top = view.bounds[:2]
        bottom, right = np.add((top, left), np.divide(view.shape, view.scale * self.shape[0]))
        view.paste(draw_tangle(self.problem, view.shape, (left, top, right, bottom)))

    @override
    def _apply(self, action: np.ndarray) -> Outcome:
        return self.outcomes[_trace_one(self.state, action)]

    @override
    def play_batch(self, states: Page, work: Work) -> None:
        _trace_batch(states, work)

    @override
    def _rescore(self) -> None:
        page = self.state
        start_again(page.goal)
        for number in page.strokes_that_were(DRAWN).tolist():
            follow_stroke(page.goal, page.paths[number], number)
        _score(page)

    @override
    def _task(self) -> str:
        has_crossings = set("".join(self.problem["tiles"])) & set("-|")
        crossings = " Where two curves cross, each goes straight on, and the lower has a gap." if has_crossings else ""
        return (
            "Draw along the curve that starts at the red dot, in order from the dot to where it ends at the edge, then "
            f"submit.{crossings} You score the share of it that your ink follows. A point or two for each bend is "
            "enough. Once your ink runs along any other curve, nothing after that counts, unless you undo it."
        )

    @override
    def demonstration(self, seed: int = 0, effort: float = 1.0) -> ToolCall:
        """Straight strokes, which score the same and join into paths."""
        move = self.expert(seed, effort)
        return pen_call(straight(*np.reshape(path_of(move), (3, 2))[::2] / SCALE)) if move.arguments else move

    @override
    def _plan(self) -> Sequence[Curve]:
        joints = _joints_of(self.problem)
        return tangles.strokes_along(self.state.goal.warp, np.hstack([joints[:-1], joints[1:]])).tolist()

    @override
    def _is_missing(self, plan: Plan) -> np.ndarray:
        """After a stray stroke too, so that imitation, which cannot undo, still learns to follow."""
        return np.arange(len(plan.paths)) >= self.state.goal.counts[REACHED]

    @override
    def _is_stray(self, plan: Plan, drawn: np.ndarray) -> np.ndarray:
        first = self.state.goal.counts[STRAYED_WITH]
        return (self.state.strokes_that_were(DRAWN) >= first) & (first != NONE)

    @override
    def _steps_needed_after(self, plan: Plan, kept: np.ndarray) -> int:
        return 1  # the count has ended, so any further stroke of the curve is a gain


trace_batch = batch_of(TraceEnv)


@functools.lru_cache(len(LEVELS))
def _splits(level: int) -> Splits:
    tiles, arcs, _, crossings, _ = LEVELS[level]
    deal = functools.partial(tangles.generate, tiles, arcs, crossings)
    return Splits(deal, LEVELS[level].test_tasks, is_plentiful=level > 1, content=_unwarped)


def _unwarped(problem: Problem) -> tuple[Any, ...]:
    return *problem["tiles"], *problem["start"]


def _joints_of(problem: Problem) -> np.ndarray:
    return tangles.follow_curve(tangles.tiles_of(problem), *problem["start"])


@kernel
def _score(page: Page) -> None:
    counts = page.goal.counts
    page.terms[SCORE], page.terms[ARCS_FOLLOWED] = counts[FOLLOWED] / counts[ARCS], counts[FOLLOWED]
    page.terms[STRAYED] = counts[STRAYED_WITH] != NONE


@kernel
def _draw(page: Page, path: np.ndarray) -> int:
    add_stroke(page, path)
    follow_stroke(page.goal, path, page.tried[0] - 1)
    _score(page)
    return ACCEPTED


@kernel
def _trace(page: Page, action: np.ndarray) -> int:
    return play_action(_draw, page, action)


_trace_one = for_fixed_types(_trace)


@kernel
def _trace_batch(pages: Page, work: Work) -> None:
    play_pages(_trace, pages, work)
