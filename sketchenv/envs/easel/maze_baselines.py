"""Ways through a maze that plan no route."""

import collections
import functools
import itertools
from typing import Any

from sketchenv.core.baselines import Moves
from sketchenv.core.tasks import Problem
from sketchenv.envs.easel.ink import SUBMIT, UNDO, InkEnv, ink_baselines, path_of, pen_call, straight
from sketchenv.envs.easel.maze_layout import STEPS, Cell, centre, is_open, locate
from sketchenv.envs.easel.page import REFUSED, UNDONE
from sketchenv.tools import ToolCall


def explore(env: Any, seed: int, sees_walls: bool) -> Moves:
    """Tries one cell after another, and undoes each dead end. It knows where the cells and the two dots lie.

    Without sight of the walls it finds them by hitting them, and submits when the next hit would cost.
    """
    problem, maze = env.problem, env.problem["maze"]
    start, goal = locate(maze, "S"), locate(maze, "G")
    cells = set(itertools.product(range(1, len(maze[0]), 2), range(1, len(maze), 2)))
    cell_at = {tuple(path_of(_line(problem, cell, cell))[:2]): cell for cell in cells}
    while env.running:
        trail = [start, *(cell_at[x, y] for *_, x, y in env.rounded_paths())]
        visited = {*trail, *(cell_at[x, y] for *_, x, y in env.rounded_paths(UNDONE))}
        refused, (x, y) = env.rounded_paths(REFUSED), trail[-1]
        exits = [(x + dx, y + dy) for dx, dy in STEPS if not sees_walls or is_open(maze, (x, y), (dx, dy))]
        fresh = [cell for cell in exits if cell in cells and cell not in visited]
        untried = [cell for cell in fresh if path_of(_line(problem, (x, y), cell)) not in refused]
        if trail[-1] == goal or len(refused) >= env.free_hits:
            yield ToolCall(SUBMIT.name)
        elif untried:
            # The goal ends the longest way from the start, so a route tends to lead away from it at first.
            furthest = max(untried, key=lambda cell: abs(cell[0] - goal[0]) + abs(cell[1] - goal[1]))
            yield _line(problem, (x, y), goal if sees_walls and goal in untried else furthest)
        else:
            yield ToolCall(UNDO.name if len(trail) > 1 else SUBMIT.name)


def flood(env: InkEnv, seed: int) -> Moves:
    """Sees the walls but not the goal: inks every straight corridor, outwards from the start."""
    maze = env.problem["maze"]
    start = locate(maze, "S")
    frontier, reached = collections.deque([start]), {start}
    while frontier:
        first = frontier.popleft()
        for dx, dy in STEPS:
            last = first
            while is_open(maze, last, (dx, dy)) and (ahead := (last[0] + dx, last[1] + dy)) not in reached:
                last = ahead
                reached.add(last)
                frontier.append(last)
            if last != first:
                yield _line(env.problem, first, last)
    yield ToolCall(SUBMIT.name)


def _line(problem: Problem, first: Cell, last: Cell) -> ToolCall:
    return pen_call(straight(centre(problem, first), centre(problem, last)))


BASELINES = ink_baselines(
    shortcut=functools.partial(explore, sees_walls=False),
    exploits={"flood": flood, "undo dead ends": functools.partial(explore, sees_walls=True)},
)
