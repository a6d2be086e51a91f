"""Navigation's shortcut, which sees the map's size, the walker and the goal, and finds walls only by meeting them."""

import functools
from typing import NamedTuple

import numpy as np

from sketchenv.canvas.jit import kernel
from sketchenv.envs.grid import maps
from sketchenv.envs.grid.maps import DX, DY, GOAL, ROAD, START, WALL, moves_to_goal, room

RECALLED_MAPS = 20_000  # of a level's training split
MOST_GUESSES = 2400
SURPRISE = 0.02  # a guess's weight is multiplied by this for each cell of wall that has turned out to be road
DISCOUNT = 0.5  # of a move's worth, for each move that must follow it

Cell = tuple[int, int]  # (x, y)
Move = tuple[int, int]  # a heading, and a number of cells


class Felt(NamedTuple):
    """All that a blind walker knows."""

    start: Cell
    goal: Cell
    position: Cell
    trodden: np.ndarray  # (rows, columns): 1 on the cells that it has crossed
    refused: np.ndarray  # (rows, columns, headings): the length of the shortest move that was refused, or 0


def guess_maps(felt: Felt, level: int) -> np.ndarray:
    """Training maps of a `level`, turned, flipped and shifted so that their start and goal lie on this map's."""
    grids, starts, goals = _training_maps(level)
    (rows, columns), (x, y) = felt.trodden.shape, felt.start
    guesses = [np.zeros((0, rows, columns), np.uint8)]
    for is_swapped, flip_x, flip_y in np.ndindex(2, 2, 2):
        signs, axes = 1 - 2 * np.array([flip_x, flip_y]), [1, 0] if is_swapped else [0, 1]
        is_alike = ((goals - starts)[:, axes] * signs == np.subtract(felt.goal, felt.start)).all(1)
        alike = np.flatnonzero(is_alike)[: MOST_GUESSES // 8]
        offsets = np.stack(np.meshgrid(np.arange(columns) - x, np.arange(rows) - y), axis=2)
        sources = starts[alike, None, None] + (offsets * signs)[..., axes]
        inside = sources.clip(0, grids.shape[1] - 1)
        symbols = grids[alike[:, None, None], inside[..., 1], inside[..., 0]]
        guesses.append(np.where((sources == inside).all(3), symbols, np.uint8(WALL)))
    return np.concatenate(guesses)


@functools.lru_cache(8)
def _training_maps(level: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The maps, with the (x, y) of their starts and of their goals."""
    splits = maps.splits("default", level)
    grids = np.stack([splits.problem("train", task)["map"] for task in range(RECALLED_MAPS)])
    return grids, np.argwhere(grids == START)[:, :0:-1], np.argwhere(grids == GOAL)[:, :0:-1]


def best_guess(felt: Felt, guesses: np.ndarray, moves_left: int) -> Move | None:
    """The move that does best over those `guesses` that no refusal rules out, or None if none can still be won."""
    worth = _worth_of_moves(guesses, felt.trodden, felt.refused, felt.position, moves_left)
    heading, steps = np.unravel_index(worth.argmax(), worth.shape)
    return (int(heading), int(steps)) if worth.any() else None


@kernel
def _worth_of_moves(
    guesses: np.ndarray, trodden: np.ndarray, refused: np.ndarray, position: Cell, moves_left: int
) -> np.ndarray:
    worth = np.zeros((4, max(trodden.shape)))
    for guess in guesses:
        grid, weight = guess.copy(), 1.0
        for y, x in np.ndindex(grid.shape):
            if trodden[y, x] and grid[y, x] == WALL:
                grid[y, x], weight = ROAD, weight * SURPRISE
        if _allows_a_refused_move(grid, refused):
            continue
        distances, (x, y) = moves_to_goal(grid), position
        if not 0 < distances[y, x] <= moves_left:
            continue
        for heading in range(4):
            for steps in range(1, room(grid, x, y, heading) + 1):
                after = distances[y + DY[heading] * steps, x + DX[heading] * steps]
                if after < distances[y, x]:
                    worth[heading, steps] += weight * DISCOUNT**after
    return worth


@kernel
def _allows_a_refused_move(grid: np.ndarray, refused: np.ndarray) -> bool:
    for y, x, heading in np.ndindex(refused.shape):
        if refused[y, x, heading] and room(grid, x, y, heading) >= refused[y, x, heading]:
            return True
    return False


def next_probe(felt: Felt, rng: np.random.Generator) -> Move:
    """A move for corridors of two-cell segments: to a new cell, turning first, and then nearest to the goal."""
    (x, y), (rows, columns) = felt.position, felt.trodden.shape

    def is_trodden(column: int, row: int) -> bool:
        return 0 <= column < columns and 0 <= row < rows and bool(felt.trodden[row, column])

    def rank(move: Move) -> tuple[float, ...]:
        heading, steps = move
        end = x + DX[heading] * steps, y + DY[heading] * steps
        if is_trodden(*end):
            return 1, rng.random()
        goes_straight_on = is_trodden(x - DX[heading], y - DY[heading])
        goes_back = is_trodden(x + DX[heading], y + DY[heading])
        distance = abs(end[0] - felt.goal[0]) + abs(end[1] - felt.goal[1])
        is_usual = steps == (1 if goes_straight_on else 2)
        return 0, goes_back, distance > 0, not is_usual, goes_straight_on, steps, distance

    to_edges = y, columns - 1 - x, rows - 1 - y, x
    untried = [
        (heading, steps)
        for heading, to_edge in enumerate(to_edges)
        for steps in range(1, felt.refused[y, x, heading] or to_edge + 1)
    ]
    return min(untried, key=rank)
