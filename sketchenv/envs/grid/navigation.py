"""Walk to the goal in straight moves."""

import functools
import warnings
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field
from typing_extensions import override

from sketchenv.canvas.padded import canvas_shape
from sketchenv.canvas.raster import STROKE_SIZE
from sketchenv.canvas.view import View
from sketchenv.chat.dialogue import WHOLE_CONVERSATION, Dialogue
from sketchenv.core import Outcome
from sketchenv.core.levels import DEFAULT_LEVEL, HoldoutOptions, read_levels
from sketchenv.core.splits import Dealt, Splits
from sketchenv.core.surface import Grid, Surface
from sketchenv.core.task_files import find_tasks
from sketchenv.core.tasks import Problem
from sketchenv.envs.grid import maps
from sketchenv.envs.grid.base import GridEnv, GridOptions, GridVectorEnv, PresetName, as_rows, content_hash
from sketchenv.envs.grid.baselines import NAVIGATION_BASELINES
from sketchenv.envs.grid.blind_walk import Felt
from sketchenv.envs.grid.maps import DIRECTIONS, DX, DY, GOAL, ROAD, START, moves_to_goal
from sketchenv.envs.grid.navigation_rules import (
    OFF_THE_MAP,
    Walk,
    X,
    Y,
    begin_walk,
    cell_tiles,
    deal_walks,
    draw_walk,
    legal_moves,
    read_stroke,
    walk_batch,
    walk_one,
)
from sketchenv.envs.grid.reviews import NavigationReview
from sketchenv.tools import Argument, Tool, ToolCall
from sketchenv.util.options import Served, Whole, check_count
from sketchenv.vector.kernels import Work
from sketchenv.vector.making import batch_of

SIZES = {8: 256, 20: 512, 40: 945, 50: 1008}  # of the picture, up to each level
TOP_LEVELS = {"default": 50, "paper": 5}


def _budget(level: int) -> int:
    """On the maps with loops, it allows no wandering: one move to spare, and above level 40 none."""
    if level < maps.FIRST_LEVEL_WITH_LOOPS:
        return max(10, 2 * level)
    return level + 1 if level <= 40 else level


def _map_as_text(env: "NavigationEnv") -> str:
    grid = np.where(env.problem["map"] == START, np.uint8(ROAD), env.problem["map"])
    grid[env.state.status[Y], env.state.status[X]] = ord("@")
    return "\n".join(["The map (@ you, G goal, . road, # wall):", *map(" ".join, as_rows(grid))])


class NavigationOptions(GridOptions, HoldoutOptions):
    """What `gym.make` takes for navigation."""

    preset: PresetName = "default"
    """Either "default" for roads that branch, or "paper" for VisuoThink's single corridors, up to level 5."""
    tasks: Path | str | None = None
    """A folder of VisuoThink's `N/solution.json` files. They replace the split."""
    side: Annotated[Whole | None, Served()] = Field(default=None, ge=1, le=maps.MAX_SIDE)
    """The most cells that a map may span, up to 64. By default it is what the level needs."""


class NavigationEnv(GridEnv):
    """Reach the goal in straight moves. A move that meets a wall or the edge is cancelled whole. A level is the
    number of moves in the best route.

    - Action: `direction * (side - 1) + steps - 1`, where the directions are up, right, down and left, or a tool call.
      With `actions="stroke"`, a stroke moves along its longer axis by its length in cells.
    - Observation: `canvas` is the map.
    - Score: 1 for stopping on the goal, and else 0.
    - End: on the goal, or when the budget is spent.
    - Reset options: a `map`, as rows of `.` (road), `#` (wall), `S` (start) and `G` (goal).
    """

    Options = NavigationOptions
    family = "navigation"
    fixed = (*GridEnv.fixed, "side")
    outcomes = (
        Outcome("You moved."),
        Outcome("You reached the goal.", finished=True),
        Outcome("That move meets a wall or the edge, so it was cancelled and you did not move.", invalid=True),
        Outcome("That stroke is shorter than half a cell, so you did not move.", invalid=True),
    )
    dialogue = Dialogue(history=WHOLE_CONVERSATION, text_picture=_map_as_text, rewordings=(("the turn", "the step"),))
    baselines = NAVIGATION_BASELINES
    review = NavigationReview()
    state_terms = ("score", "closeness")
    state: Walk

    def __init__(self, **given: Any) -> None:
        options = self.read_options(given)
        level, preset, tasks, size = options.level, options.preset, options.tasks, options.size
        if tasks and (level is not None or preset != "default"):
            warnings.warn("level and preset do not choose among the maps in tasks: all are played", stacklevel=2)
        budgets = {each: _budget(each) for each in range(1, TOP_LEVELS[preset] + 1)}
        mixture, self.preset = read_levels(level, budgets, DEFAULT_LEVEL), preset
        own = [maps.read_map(path) for path in find_tasks(tasks, "solution.json")] if tasks else []
        source = maps.OwnMaps(own, options) if own else Dealt(options.split, functools.partial(maps.splits, preset))
        # Both sides of a holdout get room for all maps, so that one policy can play them.
        needed = max((max(grid.shape) for grid in own), default=maps.side_for(max(mixture)))
        self.side = check_count("side", options.side or max(needed, 9), needed, maps.MAX_SIDE)
        if size is None:
            size = next(size for highest, size in SIZES.items() if max(mixture) <= highest)
        shape = canvas_shape(check_count("size", size, 2 * self.side))
        super().__init__(
            options,
            moves=4 * (self.side - 1),
            shape=shape,
            budgets=budgets,
            mixture=mixture,
            problem_source=source,
            settings={"size": shape[0], "side": self.side},
        )
        self._tiles = cell_tiles(size // self.side)
        cells = (self.side, self.side)
        self.state = Walk(
            grid=np.zeros(cells, np.uint8),
            distances=np.zeros(cells, np.int64),
            trodden=np.zeros(cells, np.uint8),
            refused=np.zeros((*cells, 4), np.uint8),
            status=np.zeros(3, np.int64),
            terms=np.zeros(2),
            canvas=np.full((*shape, 3), OFF_THE_MAP, np.uint8),
        )

    @property
    @override
    def tools(self) -> tuple[Tool, ...]:  # type: ignore[override]
        return (_move_tool(self.side - 1),)

    @override
    def _needs_for(self, level: int) -> str:
        is_too_large = self.problem_source.is_generated and maps.side_for(level) > self.side
        return f"side={maps.side_for(level)}" if is_too_large else ""

    @override
    def _splits(self, level: int) -> Splits:
        return maps.splits(self.preset, level)

    @override
    def describe_level(self, level: int) -> str:
        roads = "loops" if level >= maps.FIRST_LEVEL_WITH_LOOPS else "dead ends"
        return f"As many moves as the level, on a map of {maps.side_for(level)} cells a side with {roads}"

    @override
    def _read_problem(self, map: Any) -> Problem:  # type: ignore[override]
        grid = maps.checked_map(map)
        if max(grid.shape) > self.side:
            raise ValueError(f"the map is over {self.side} cells a side: make the env with side={max(grid.shape)}")
        return {"map": grid}

    @override
    def _begin(self, problem: Problem) -> None:
        begin_walk(self.state, self._tiles, problem["map"])

    @override
    def _deals_in_kernel(self) -> bool:
        return self.preset == "default" and super()._deals_in_kernel()

    @override
    def _deal_into(self, states: Walk, rows: np.ndarray, level: int, seeds: np.ndarray) -> np.ndarray:
        return deal_walks(states, self._tiles, rows, seeds, maps.side_for(level), level)

    @override
    def _hash(self, problem: Problem) -> int:
        return content_hash(problem["map"], 0)

    @override
    def _play(self, move: int) -> int:
        return walk_one(self.state, self._tiles, move)

    @override
    def play_batch(self, states: Walk, work: Work) -> None:
        walk_batch(states, self._tiles, work)

    def felt(self) -> Felt:
        """What a walker who sees no wall knows by now."""
        grid = self.problem["map"]
        start, goal = (tuple(np.argwhere(grid == mark)[0, ::-1].tolist()) for mark in (START, GOAL))
        on_map = np.s_[: grid.shape[0], : grid.shape[1]]
        return Felt(start, goal, self.position, self.state.trodden[on_map].copy(), self.state.refused[on_map].copy())

    @property
    def has_branching_maps(self) -> bool:
        """Whether the episode's level deals roads with dead ends and one route."""
        is_default = self.preset == "default" and self.problem_source.is_generated
        return is_default and self.episode_level < maps.FIRST_LEVEL_WITH_LOOPS

    @property
    def position(self) -> tuple[int, int]:
        """The walker's cell, (x, y)."""
        return self.state.status.item(X), self.state.status.item(Y)

    def centre_of(self, x: float, y: float) -> tuple[float, float]:
        """A cell's place in the picture, from 0 to 1."""
        pitch = self._tiles.shape[1] / self.shape[0]
        return (x + 0.5) * pitch, (y + 0.5) * pitch

    @override
    def surface(self) -> Surface:
        x, y = self.position
        return Surface(Grid(self.side, self.side, 0, 0, self._tiles.shape[1] / self.shape[0], walker=(y, x)))

    @override
    def draw_view(self, view: View) -> None:
        draw_walk(view, self.state, self.problem["map"], self._tiles.shape[1])

    @override
    def legal_moves(self, states: Walk, rows: np.ndarray) -> np.ndarray:
        return legal_moves(states, rows)

    @override
    def _move_of_call(self, tool: Tool, values: dict[str, Any]) -> int:
        return DIRECTIONS.index(values["direction"]) * (self.side - 1) + values["steps"] - 1

    @override
    def call_of_move(self, move: int) -> ToolCall:
        heading, steps = divmod(int(move), self.side - 1)
        return ToolCall("move", {"direction": DIRECTIONS[heading], "steps": steps + 1})

    @override
    def _move_of_stroke(self, stroke: np.ndarray) -> int:
        return read_stroke(self.state, self._tiles, stroke)

    @override
    def _stroke_of_move(self, move: int) -> np.ndarray:
        heading, steps = divmod(move, self.side - 1)
        half = np.array([DX[heading], DY[heading]]) * (steps + 1) * self._tiles.shape[1] / self.shape[0] / 2
        stroke = np.zeros(STROKE_SIZE, np.float32)
        stroke[:6] = *(0.5 - half), 0.5, 0.5, *(0.5 + half)
        return stroke

    @override
    def instruction(self) -> str:
        return (
            "You are the blue disc on a map of white road and dark wall. Stop exactly on the red square with the "
            "star. Each move goes in a straight line; if it meets a wall or the edge, it is cancelled and you lose "
            "the turn. Positions are (x, y), from (0, 0) at the top left."
        )

    @override
    def describe(self) -> str:
        return f"You are at {self.position}."

    @override
    def expert(self, seed: int = 0, effort: float = 1.0) -> ToolCall:
        self.require_running()
        return self.call_of_move(self._best_moves()[0])

    @override
    def _best_moves(self) -> list[int]:
        distances, (x, y) = moves_to_goal(self.state.grid), self.state.status[:2]

        def moves_left(move: int) -> int:
            heading, steps = divmod(move, self.side - 1)
            return distances[y + DY[heading] * (steps + 1), x + DX[heading] * (steps + 1)]

        legal = np.flatnonzero(self.action_masks()).tolist()
        fewest = min(map(moves_left, legal))
        return [move for move in legal if moves_left(move) == fewest]


navigation_batch = batch_of(NavigationEnv, GridVectorEnv)


@functools.cache
def _move_tool(longest: int) -> Tool:
    direction = Argument.choice("direction", "which way to go", DIRECTIONS)
    steps = Argument.integer("steps", "how many cells", 1, longest)
    return Tool("move", "Move in a straight line.", (direction, steps))
