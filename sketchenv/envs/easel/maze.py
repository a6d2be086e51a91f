"""Draw a line through a maze."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field
from typing_extensions import override

from sketchenv.canvas.jit import for_fixed_types, kernel
from sketchenv.canvas.lettering import Curve
from sketchenv.canvas.raster import flatten, row_scratch, weigh_row
from sketchenv.canvas.simd import LANES
from sketchenv.canvas.view import View
from sketchenv.core import Outcome
from sketchenv.core.levels import DEFAULT_LEVEL, read_levels
from sketchenv.core.splits import Splits
from sketchenv.core.surface import Surface
from sketchenv.core.tasks import Problem
from sketchenv.envs.easel import maze_layout
from sketchenv.envs.easel.dialogue import InkDialogue
from sketchenv.envs.easel.drawn_answers.reader import PictureReader
from sketchenv.envs.easel.ink import PEN_RADIUS, InkEnv, InkOptions, straight
from sketchenv.envs.easel.maze_baselines import BASELINES
from sketchenv.envs.easel.maze_layout import GOAL_COLOUR, START_COLOUR, WALL_COLOUR, centre, locate, route
from sketchenv.envs.easel.maze_progress import (
    LEG_SIZE,
    count_stray_cells,
    fill_legs,
    joined_ink,
    keep_joined,
    progress_and_reach,
)
from sketchenv.envs.easel.page import (
    ACCEPTED,
    DENSE,
    DRAWN,
    OWN_TERMS,
    RADIUS,
    REFUSED,
    SCORE,
    Page,
    add_stroke,
    note_stroke,
    pen_stroke,
    play_pages,
)
from sketchenv.envs.easel.pen_tip import play_action
from sketchenv.envs.easel.plans import Plan, is_inked
from sketchenv.envs.easel.regions import find_runs
from sketchenv.envs.easel.reviews import MazeReview
from sketchenv.util.options import Served, Whole, check_count
from sketchenv.vector.kernels import Work
from sketchenv.vector.making import batch_of

TEST_TASKS = 40
NO_STRAY = 2**62
TOUCHES_WALL = 1  # of `outcomes`
NARROWEST_PITCH = 12  # pixels from one cell to the next, at the smallest `size`
THIN_WALL = 14  # out of 1000
FULL_RULE_CELLS = 6  # along a side. A learner starts in smaller mazes, with strokes that mostly fail
ROUTE_PROGRESS, STRAY_CELLS, WALL_HITS = range(OWN_TERMS, OWN_TERMS + 3)  # of `Page.terms`
CELLS, LAST_STAGE, FREE_HITS, KEPT_BY_FAULT = range(4)  # of `Course.rules`


class Level(NamedTuple):
    """The maze, budget and page size of a level."""

    cells: int  # along a side
    budget: int
    size: int = 256
    has_thin_walls: bool = False  # which leaves room for a beginner's strokes


LEVELS = {
    "simple": {
        1: Level(2, 48, has_thin_walls=True),
        2: Level(4, 64, has_thin_walls=True),
        3: Level(6, 64),
        4: Level(12, 128, 512),
        5: Level(24, 320, 512),
        6: Level(36, 640, 768),
    },
    "full": {
        1: Level(2, 48, has_thin_walls=True),
        2: Level(5, 64, has_thin_walls=True),
        3: Level(10, 128),
        4: Level(18, 256, 512),
        5: Level(30, 480, 512),
        6: Level(48, 1024, 1024),
    },
}


class Course(NamedTuple):
    """A maze's `Page.goal`. The first three are those of `maze_layout.Layout`."""

    walls: np.ndarray
    start: np.ndarray
    stages: np.ndarray
    legs: np.ndarray  # see `maze_progress`
    rules: np.ndarray
    reach: np.ndarray  # `closeness`, before faults
    first_stray: np.ndarray  # the index in `Page.paths` of the earliest stroke that is off the route, or `NO_STRAY`
    contact: np.ndarray  # where the latest stroke touched a wall, from 0 to 1000


def _side_for(cells: int) -> int:
    """The side, in pixels, of the smallest page that can show this many `cells` along it."""
    return max(128, 128 * cells // maze_layout.MOST_CELLS_AT_FULL_SCALE)


class MazeOptions(InkOptions):
    """What `gym.make` takes for a maze."""

    series: Literal["simple", "full"] = "full"
    """Which levels there are. The id sets it."""
    cells: Annotated[Whole | None, Served()] = Field(default=None, ge=2, le=48)
    """The cells along a side, from 2 to 48, in place of the level's. The level's budget and size rise, if they must: to
    a step for every second cell, and to 12.8 px for each cell along a side, rounded down."""


class MazeEnv(InkEnv):
    """Draw an unbroken line from the green start to the red goal, without touching a wall.

    - Action: a stroke, of which the six values of the path count, or a tool call. A stroke that would put any ink on a
      wall is refused, and the feedback says where.
    - Observation: `reference` is the maze without ink, and `canvas` the maze with it.
    - Score: the share of the route that ink joined to the start has covered, times `n / (n + 2)` for each *fault*,
      where `n` is the cells along a side, or 6 if that is more. A fault is a cell off the route that holds ink, or,
      from 6 cells a side up, a refused stroke after the first `n`.
    - End: on `submit`, or when the budget is spent.
    - Reset options: a `maze` as rows of text in which walls and cells alternate. One of 2 by 2 cells, the fewest, is
      `["#####", "#S..#", "###.#", "#G..#", "#####"]`. `xs` and `ys` are the lines around its columns and rows, such as
      `[0, 500, 1000]`.
    """

    Options = MazeOptions
    constant_fields = ("reference", "walls", "start", "stages", "legs")
    baselines = BASELINES
    review = MazeReview()
    dialogue = InkDialogue(read_picture=PictureReader(dots=(START_COLOUR, GOAL_COLOUR), walls=WALL_COLOUR, flaw=1.5))
    outcomes = (Outcome(), Outcome(invalid=True))
    metric_names = (*InkEnv.metric_names, "route_progress", "stray_cells", "wall_hits")
    leading_terms = ("closeness",)
    state_terms = (*metric_names, *leading_terms)
    draws_in_order = True
    _counts_faults = True

    def __init__(self, **given: Any) -> None:
        options = self.read_options(given)
        self._levels, cells = LEVELS[options.series], options.cells
        mixture = read_levels(options.level, self._levels, DEFAULT_LEVEL)
        if cells is not None:
            if len(set(mixture)) > 1:
                raise ValueError("the levels of a mixture differ in their cells: leave out cells, or name one level")
            steps, side = cells**2 // 2, _side_for(cells)  # a route turns in fewer than half of the cells
            self._levels = {
                number: Level(cells, max(each.budget, steps), max(each.size, side), each.has_thin_walls or cells < 5)
                for number, each in self._levels.items()
            }
        super().__init__(options, self._levels, {"cells": self._levels[max(mixture)].cells}, test_tasks=TEST_TASKS)

    @property
    def free_hits(self) -> float:
        """How many strokes of this episode may touch a wall at no cost to the score."""
        return float(self.state.goal.rules[FREE_HITS])

    @override
    def revert_rules(self) -> None:
        self._counts_faults = False  # in version 0, the score was the route's progress

    @override
    def surface(self) -> Surface:
        return Surface(pen=super().surface().pen, has_walls=True)

    @override
    def _smallest_size(self, level: int) -> int:
        return _side_for(self._levels[level].cells)

    @override
    def generate_at(self, level: int, task: int) -> Problem:
        return _splits(self._levels[level].cells, self._levels[level].has_thin_walls).problem(self.split, task)

    @override
    def describe_level(self, level: int) -> str:
        cells, _, _, has_thin_walls = self._levels[level]
        return f"{cells} by {cells} cells, with thin walls" if has_thin_walls else f"{cells} by {cells} cells"

    @override
    def _read_problem(self, maze: list[str], xs: list[int], ys: list[int], wall: int | None = None) -> Problem:  # type: ignore[override]
        problem: Problem = {"maze": list(maze), "xs": list(xs), "ys": list(ys)}
        if wall is not None:
            problem["wall"] = check_count("wall", wall, 1, 300)
        try:
            maze_layout.lay_out(problem, self.shape[0])
        except (ValueError, KeyError, IndexError, TypeError) as error:
            raise ValueError(
                "a maze needs rows in which walls and cells alternate, a route from S to G, "
                "and rising lines xs and ys around its cells"
            ) from error
        if (xs[0], ys[0], xs[-1], ys[-1]) != (0, 0, 1000, 1000):
            raise ValueError("the maze's lines xs and ys must run from 0 to 1000")
        return problem

    @override
    def _blank_goal(self) -> Course:
        walls, start = np.zeros(self.shape, np.uint8), np.zeros(self.shape, np.uint8)
        legs = np.zeros(((self.shape[0] // NARROWEST_PITCH) ** 2, LEG_SIZE), np.float32)
        stages, first_stray, contact = np.zeros(self.shape, np.int32), np.zeros(1, np.int64), np.zeros(2, np.int64)
        return Course(walls, start, stages, legs, np.zeros(4), np.zeros(1), first_stray, contact)

    @override
    def _begin(self, problem: Problem) -> None:
        layout, course = maze_layout.lay_out(problem, self.shape[0]), self.state.goal
        start = centre(problem, locate(problem["maze"], "S"))
        self._turn_page(layout.picture, PEN_RADIUS * maze_layout.scale_of(problem), tip=start)
        course.walls[:], course.start[:], course.stages[:] = layout.walls, layout.start, layout.stages
        fill_legs(course.legs, layout.route, *layout.edges)
        side = maze_layout.cells_along(problem)
        weight = max(side, FULL_RULE_CELLS)
        kept_by_fault = weight / (weight + 2) if self._counts_faults else 1
        free_hits = side if self._counts_faults and side >= FULL_RULE_CELLS else math.inf
        course.rules[:] = side**2, len(layout.route), free_hits, kept_by_fault
        course.reach[0], course.first_stray[0] = 0, NO_STRAY

    @override
    def draw_background(self, view: View) -> None:
        maze_layout.draw_maze(view, self.problem, self.state.goal.walls)

    @override
    def _apply(self, action: np.ndarray) -> Outcome:
        return self.outcome(self.state, _thread_one(self.state, action))

    @override
    def play_batch(self, states: Page, work: Work) -> None:
        _maze_batch(states, work)

    @override
    def outcome(self, state: Page, index: int) -> Outcome:
        if index == ACCEPTED:
            return self.outcomes[index]
        return Outcome(
            f"That stroke touches a wall at {state.goal.contact.tolist()}, so it was not drawn.", invalid=True
        )

    @override
    def _rescore(self) -> None:
        _score(self.state)

    @override
    def _task(self) -> str:
        task = (
            "Draw an unbroken line through the maze, from the green dot to the red dot, then submit. A stroke that "
            "touches a wall is rejected. Only ink that is joined to the green dot counts, and you score the share of "
            "the way that it has come."
        )
        if not self._counts_faults:
            return task
        cost = 1 - self.state.goal.rules[KEPT_BY_FAULT]
        task += f" Each cell off the shortest way that holds ink takes {cost:.0%} off your score, until you undo it."
        if math.isfinite(self.free_hits):
            task += f" After the first {self.free_hits:.0f}, each stroke that touches a wall takes as much, for good."
        return task

    @override
    def _plan(self) -> Sequence[Curve]:
        cells = route(self.problem["maze"])
        triples = zip(cells, cells[1:], cells[2:], strict=False)
        turns = [cell for before, cell, after in triples if before[0] != after[0] and before[1] != after[1]]
        corners = [centre(self.problem, cell) for cell in (cells[0], *turns, cells[-1])]
        return [straight(*ends) for ends in itertools.pairwise(corners)]

    @override
    def _is_missing(self, plan: Plan) -> np.ndarray:
        """Ink that is joined to the start makes every stroke before it needless, however it got there."""
        is_reached = is_inked(plan.points, joined_ink(self.state.ink, self.state.goal.start))
        furthest = np.flatnonzero(is_reached.any(1)).max(initial=0)
        is_goal_reached = is_reached[-1, -1]
        is_needed = (np.arange(len(plan.paths)) >= furthest) & ~is_goal_reached
        return super()._is_missing(plan) & is_needed

    @override
    def _is_stray(self, plan: Plan, drawn: np.ndarray) -> np.ndarray:
        """Any line through the route's cells will do. To undo the first stray stroke, all later ones must go."""
        return self.state.strokes_that_were(DRAWN) >= self.state.goal.first_stray[0]


maze_batch = batch_of(MazeEnv)


@functools.lru_cache(16)
def _splits(cells: int, has_thin_walls: bool) -> Splits:
    walls = {"wall": THIN_WALL} if has_thin_walls else {}
    return Splits(lambda seed: maze_layout.generate(cells, seed) | walls, TEST_TASKS, is_plentiful=True)


@kernel
def _first_contact(walls: np.ndarray, path: np.ndarray, radius: float) -> tuple[int, int]:
    """The first wall pixel along a stroke that would take ink, from 0 to 1000, or (-1, -1).

    The weights are those of the rasterizer, cone by cone, so no curve is too fast to be caught.
    """
    size = len(walls)
    cones = flatten(pen_stroke(path, size, radius), size, size)
    scratch, weights = row_scratch(size), np.empty(size + LANES, np.float32)
    for index, cone in enumerate(cones):
        nearest, contact = np.inf, (-1, -1)
        for y in range(cone["top"], cone["bottom"]):
            left, right = weigh_row(cones[index : index + 1], y, scratch, weights)
            for x in range(left, right):
                gap = (x - cone["x"]) ** 2 + (y - cone["y"]) ** 2
                if weights[x] > 0 and walls[y, x] and gap < nearest:
                    nearest, contact = gap, (round(1000 * (x + 0.5) / size), round(1000 * (y + 0.5) / size))
        if contact[0] >= 0:
            return contact
    return -1, -1


@kernel
def _score(page: Page) -> None:
    course = page.goal
    runs = find_runs(page.ink, len(course.start), 1)
    cells, last_stage = int(course.rules[CELLS]), int(course.rules[LAST_STAGE])
    strays = count_stray_cells(runs, course.stages, cells)
    course.first_stray[0] = min(course.first_stray[0], page.tried[0] - 1) if strays else NO_STRAY
    joined = keep_joined(runs, course.start)
    page.terms[ROUTE_PROGRESS], course.reach[0] = progress_and_reach(joined, course.stages, last_stage, course.legs)
    if strays and page.terms[ROUTE_PROGRESS] < 1:  # or a dot in any cell would tell whether that is on the route
        strays = count_stray_cells(joined, course.stages, cells)
    page.terms[STRAY_CELLS] = strays
    _charge_faults(page)


@kernel
def _charge_faults(page: Page) -> None:
    """A factor, and not a sum: the score stays above 0, and so goes on telling better play from worse."""
    rules, terms = page.goal.rules, page.terms
    faults = terms[STRAY_CELLS] + max(terms[WALL_HITS] - rules[FREE_HITS], 0.0)
    kept = rules[KEPT_BY_FAULT] ** int(faults)
    terms[SCORE], terms[DENSE] = kept * terms[ROUTE_PROGRESS], kept * page.goal.reach[0]


@kernel
def _try_stroke(page: Page, path: np.ndarray) -> int:
    course = page.goal
    course.contact[0], course.contact[1] = _first_contact(course.walls, path, page.pen[RADIUS])
    if course.contact[0] >= 0:
        note_stroke(page, path, REFUSED)
        page.terms[WALL_HITS] += 1
        _charge_faults(page)
        return TOUCHES_WALL
    add_stroke(page, path)
    _score(page)
    return ACCEPTED


@kernel
def _thread(page: Page, action: np.ndarray) -> int:
    return play_action(_try_stroke, page, action)


_thread_one = for_fixed_types(_thread)


@kernel
def _maze_batch(pages: Page, work: Work) -> None:
    play_pages(_thread, pages, work)
