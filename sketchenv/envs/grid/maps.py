"""Navigation maps: generating them, reading VisuoThink's, and solving them.

A map is a grid of character codes: . road, # wall, S start, G goal.
"""

import functools
import itertools
from pathlib import Path
from random import Random

import numpy as np
from typing_extensions import override

from sketchenv.canvas.jit import inlined, kernel
from sketchenv.canvas.rng import below
from sketchenv.core.own_tasks import OwnTasks, lot_of
from sketchenv.core.splits import Splits
from sketchenv.core.task_files import TaskError, read_fields
from sketchenv.core.tasks import Problem, Shape
from sketchenv.envs.grid.base import as_grid

ROAD, WALL, START, GOAL = b".#SG"
DIRECTIONS = ("up", "right", "down", "left")
UP, RIGHT, DOWN, LEFT = range(4)  # a *heading* is a direction's index
DX, DY = (0, 1, 0, -1), (-1, 0, 1, 0)
MAX_SIDE = 64
SIDES = {5: 9, 8: 13, 12: 17, 16: 21, 20: 25, 30: 35, 40: 45, 50: 63}  # of the maps up to each level
FIRST_LEVEL_WITH_LOOPS = 9
EMOJI = {"⬜": ".", "🚧": "#", "🏠": "S", "🏢": "G"}


def side_for(level: int) -> int:
    """How many cells a side the maps of a `level` have."""
    return next(side for highest, side in SIDES.items() if level <= highest)


@functools.cache
def splits(preset: str, level: int) -> Splits:
    """The training and test maps of a `preset` and a `level`."""
    if preset == "default":
        is_plentiful = level >= FIRST_LEVEL_WITH_LOOPS
        return Splits(
            lambda seed: {"map": deal_map(side_for(level), level, np.uint64(seed))}, is_plentiful=is_plentiful
        )
    # Every route: a first heading, and then a turn to the right or the left for each further segment.
    routes = itertools.product(range(4), *[(1, -1)] * (level - 1))
    test = [_corridor(list(itertools.accumulate(turns)), Random(index), 0) for index, turns in enumerate(routes)]
    return Splits(functools.partial(_paper_training_map, level), test=test)


def _paper_training_map(level: int, seed: int) -> Problem:
    rng = Random(seed)
    turns = [rng.randrange(4), *(rng.choice((1, -1)) for _ in range(level - 1))]
    return _corridor(list(itertools.accumulate(turns)), rng, 0.25)


def _corridor(headings: list[int], rng: Random, uneven: float) -> Problem:
    """One corridor of 2-cell segments. Some are longer: by chance, or so that it does not meet itself."""
    for attempt in itertools.count():
        cells = [(0, 0)]
        longer_share = uneven or (0.25 if attempt else 0)
        for heading in headings:
            length = rng.choice((3, 4)) if rng.random() < longer_share else 2
            x, y = cells[-1]
            cells += [(x + DX[heading % 4] * step, y + DY[heading % 4] * step) for step in range(1, length + 1)]
        xs, ys = (np.array(cells) - np.min(cells, axis=0)).T
        touches = any(abs(a[0] - b[0]) + abs(a[1] - b[1]) < 2 for i, a in enumerate(cells) for b in cells[i + 2 :])
        if not touches and max(xs.max(), ys.max()) < side_for(len(headings)):
            break
    grid = np.full((ys.max() + 1, xs.max() + 1), WALL, np.uint8)
    grid[ys, xs] = [START, *[ROAD] * (len(cells) - 2), GOAL]
    return {"map": grid}


@kernel
def deal_map(side: int, level: int, seed: np.uint64) -> np.ndarray:
    """A map whose best route has `level` segments."""
    return _branching_map(side, level, seed) if level < FIRST_LEVEL_WITH_LOOPS else _looping_map(side, level, seed)


@kernel
def _looping_map(side: int, level: int, seed: np.uint64) -> np.ndarray:
    """Winding roads all over the map, some joined into loops: several routes lead to the goal, and few are short."""
    rng, grid = np.full(1, seed), np.empty((side, side), np.uint8)
    while True:
        grid[:] = WALL
        x, y = below(rng, side), below(rng, side)
        grid[y, x] = GOAL
        for _ in range(max(40, 3 * side // 2) * side * side):
            if grid[y, x] != WALL:
                _dig(grid, x, y, below(rng, 4), 1 + below(rng, 3))
            x, y = below(rng, side), below(rng, side)
        loops, most_loops = 0, side // 2 if side <= 25 else side
        for _ in range(10 * side * side):
            x, y = below(rng, side), below(rng, side)
            if loops < most_loops and grid[y, x] == WALL and _parts_two_roads(grid, x, y):
                grid[y, x], loops = ROAD, loops + 1
        remotest = moves_to_goal(grid).argmax()  # from there, routes are longest
        grid.ravel()[(grid == GOAL).argmax()] = ROAD
        grid.ravel()[remotest] = GOAL
        starts = np.flatnonzero(moves_to_goal(grid) == level)
        if len(starts):
            grid.ravel()[starts[below(rng, len(starts))]] = START
            return grid


@inlined
def _parts_two_roads(grid: np.ndarray, x: int, y: int) -> bool:
    """Whether a cell has road on two opposite sides, and on no other."""
    left, right = is_open(grid, x - 1, y), is_open(grid, x + 1, y)
    above, under = is_open(grid, x, y - 1), is_open(grid, x, y + 1)
    return left == right and above == under and left != above


@kernel
def _branching_map(side: int, level: int, seed: np.uint64) -> np.ndarray:
    """A route of `level` uneven segments, with dead ends. Roads form a tree, so the route is the only one."""
    rng, grid = np.full(1, seed), np.empty((side, side), np.uint8)
    segments = 0
    while segments < level:
        grid[:] = WALL
        x, y, heading, segments = below(rng, side), below(rng, side), below(rng, 4), 0
        grid[y, x] = START
        while segments < level:
            length = 1 + below(rng, 5)
            if _dig(grid, x, y, heading, length) < length:
                break
            x, y = x + DX[heading] * length, y + DY[heading] * length
            heading, segments = (heading + 1 + 2 * below(rng, 2)) % 4, segments + 1
    grid[y, x] = GOAL

    branches = 0
    for _ in range(40 * side):
        x, y = below(rng, side), below(rng, side)
        if grid[y, x] != WALL:
            if _dig(grid, x, y, below(rng, 4), 1 + below(rng, 4)) > 0:
                branches += 1
            if branches == side + 3:
                break
    return grid


@inlined
def _dig(grid: np.ndarray, x: int, y: int, heading: int, length: int) -> int:
    """Lay road until it would touch other road, and return how much was laid."""
    for laid in range(length):
        x, y = x + DX[heading], y + DY[heading]
        if not (0 <= x < len(grid) and 0 <= y < len(grid)) or grid[y, x] != WALL:
            return laid
        neighbours = 0
        for other in range(4):
            neighbours += is_open(grid, x + DX[other], y + DY[other])
        if neighbours > 1:
            return laid
        grid[y, x] = ROAD
    return length


@inlined
def is_open(grid: np.ndarray, x: int, y: int) -> bool:
    """Whether (x, y) is on the map, and no wall."""
    return 0 <= y < grid.shape[0] and 0 <= x < grid.shape[1] and grid[y, x] >= ROAD  # WALL and 0 are below it


@inlined
def room(grid: np.ndarray, x: int, y: int, heading: int) -> int:
    """How many cells a walker at (x, y) can go this way."""
    cells = 0
    while is_open(grid, x + DX[heading] * (cells + 1), y + DY[heading] * (cells + 1)):
        cells += 1
    return cells


@kernel
def moves_to_goal(grid: np.ndarray) -> np.ndarray:
    """For each cell, the fewest straight moves to the goal, or -1."""
    moves, queue, count = np.full(grid.shape, -1, np.int64), np.empty((grid.size, 2), np.int64), 0
    for y, x in np.ndindex(grid.shape):
        if grid[y, x] == GOAL:
            moves[y, x] = 0
            queue[0, 0], queue[0, 1], count = x, y, 1
    for index in range(grid.size):
        if index == count:
            break
        for heading in range(4):
            x, y = queue[index, 0] + DX[heading], queue[index, 1] + DY[heading]
            while is_open(grid, x, y):
                if moves[y, x] < 0:
                    moves[y, x] = moves[queue[index, 1], queue[index, 0]] + 1
                    queue[count, 0], queue[count, 1], count = x, y, count + 1
                x, y = x + DX[heading], y + DY[heading]
    return moves


def checked_map(rows: object, name: str = "the map") -> np.ndarray:
    """A user's `rows` as a map. Raises a ValueError about `name` unless a road joins its one start to its one goal."""
    grid = as_grid(rows, ".#SG", name)
    if max(grid.shape) > MAX_SIDE:
        raise ValueError(f"{name} is over {MAX_SIDE} cells a side")
    if (grid == START).sum() != 1 or (grid == GOAL).sum() != 1:
        raise ValueError(f"{name} must have exactly one start and one goal")
    if moves_to_goal(grid)[grid == START] < 0:
        raise ValueError(f"{name} has no road from the start to the goal")
    return grid


class OwnMaps(OwnTasks[np.ndarray]):
    """A user's maps. They are not augmented: a turned one has another route, and may well be a test map."""

    noun = "maps"

    @staticmethod
    @override
    def read(item: np.ndarray, shape: Shape) -> Problem:
        return {"map": item}

    @override
    def lot(self, item: np.ndarray) -> float:
        return lot_of(b"\n".join(map(bytes, item)))


def read_map(path: Path) -> np.ndarray:
    """The map in a solution.json of VisuoThink, or `TaskError`. The file's routes are never read."""
    fields = read_fields(path, "initial_map")
    rows = fields["initial_map"]
    try:
        text = ["".join(row).replace("\ufe0f", "") for row in (rows.split() if isinstance(rows, str) else rows)]
        if strangers := set("".join(text)) - set(EMOJI):
            raise ValueError(f"initial_map holds {min(strangers)!r}, which is none of {' '.join(EMOJI)}")
        grid = checked_map([row.translate(str.maketrans(EMOJI)) for row in text], "initial_map")
    except TypeError as error:
        raise TaskError(f"{path}: initial_map must be a list of rows of symbols") from error
    except ValueError as error:
        raise TaskError(f"{path}: {error}") from error
    for name, mark in (("start_pos", START), ("dest_pos", GOAL)):
        marked = np.argwhere(grid == mark)[0, ::-1].tolist()
        if fields.get(name, marked) != marked:
            raise TaskError(f"{path}: {name} is {fields[name]!r}, but initial_map marks {marked}")
    return grid
