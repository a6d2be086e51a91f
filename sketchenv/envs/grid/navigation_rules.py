"""The state of a walk, and the kernels that deal, play and draw it."""

import threading
from typing import NamedTuple

import cachetools
import numpy as np

from sketchenv.canvas.jit import for_fixed_types, inlined, kernel
from sketchenv.canvas.raster import unit
from sketchenv.canvas.shapes import Drawing, ring
from sketchenv.canvas.view import View
from sketchenv.envs.grid.base import CACHE_BYTES, blit, content_hash
from sketchenv.envs.grid.maps import DOWN, DX, DY, GOAL, LEFT, RIGHT, START, UP, WALL, deal_map, moves_to_goal, room
from sketchenv.vector.kernels import Work, next_env, row_of, show

X, Y, FIRST_DISTANCE = range(3)  # of Walk.status
SCORE, CLOSENESS = range(2)  # of Walk.terms
MOVED, ARRIVED, BLOCKED, NO_MOVE = range(4)
ROAD_TILE, WALL_TILE, GOAL_TILE, AGENT_TILE = range(4)
TILE_OF_SYMBOL = np.full(256, ROAD_TILE)
TILE_OF_SYMBOL[[WALL, GOAL]] = WALL_TILE, GOAL_TILE
TILE_COLOURS = (250, 250, 246), (52, 56, 68), (220, 55, 50), (250, 250, 246)
LINE_COLOUR = (150, 152, 160)
OFF_THE_MAP = 128  # grey


class Walk(NamedTuple):
    """The state of a navigation env. Kernels change its arrays in place."""

    grid: np.ndarray  # the map in the top left corner, and 0 beyond it
    distances: np.ndarray  # moves to the goal
    trodden: np.ndarray  # 1 on the cells that the walker has crossed
    refused: np.ndarray  # for each cell and heading, the length of the shortest move that was refused, or 0
    status: np.ndarray
    terms: np.ndarray
    canvas: np.ndarray

    @property
    def pictures(self) -> tuple[np.ndarray, ...]:
        """The pictures of an observation."""
        return (self.canvas,)


@cachetools.cached(cachetools.LRUCache(CACHE_BYTES, lambda tiles: tiles.nbytes), lock=threading.Lock())
def cell_tiles(cell: int) -> np.ndarray:
    """The pictures of a road, a wall, the goal and the walker, as uint8 (4, cell, cell, 3)."""
    tiles = [Drawing(cell, cell) for _ in TILE_COLOURS]
    for kind, tile in enumerate(tiles):
        tile.background(LINE_COLOUR)
        _draw_tile(tile, kind, gap=1 / cell if cell >= 8 else 0)
    return np.stack([tile.pixels for tile in tiles])


def _draw_tile(tile: Drawing, kind: int, gap: float) -> None:
    """The `gap` leaves lines between cells, for counting them."""
    tile.box(gap, gap, 1, 1, TILE_COLOURS[kind])
    if kind == GOAL_TILE:
        tile.polygon(ring(0.5, 0.53, [0.38, 0.16] * 5), (255, 230, 120))
    elif kind == AGENT_TILE:
        tile.circle(0.52, 0.52, 0.38, (30, 100, 230))


def draw_walk(view: View, walk: Walk, grid: np.ndarray, cell: int) -> None:
    """Draw a `walk` on the map `grid` in a `view` of its canvas, where a cell is so many pixels a side."""
    kinds, pitch = TILE_OF_SYMBOL[grid], cell / len(walk.canvas)
    kinds[walk.status[Y], walk.status[X]] = AGENT_TILE
    view.background((OFF_THE_MAP,) * 3)
    view.box(0, 0, grid.shape[1] * pitch, grid.shape[0] * pitch, LINE_COLOUR)
    left, top, right, bottom = (side / pitch for side in view.bounds)
    for (y, x), kind in np.ndenumerate(kinds):
        if left - 1 < x < right and top - 1 < y < bottom:
            _draw_tile(view.within(x * pitch, y * pitch, pitch), kind, gap=1 / max(cell, 16))


@inlined
def _draw_cell(walk: Walk, tiles: np.ndarray, x: int, y: int) -> None:
    kind = AGENT_TILE if x == walk.status[X] and y == walk.status[Y] else TILE_OF_SYMBOL[walk.grid[y, x]]
    blit(walk.canvas, row_of(tiles, kind), y * tiles.shape[1], x * tiles.shape[1])


@kernel
def begin_walk(walk: Walk, tiles: np.ndarray, grid: np.ndarray) -> None:
    """Start a `walk` on the map `grid`, and draw it with these `tiles`."""
    if grid.shape != walk.grid.shape:
        walk.canvas.ravel()[:] = OFF_THE_MAP
        walk.grid[:], walk.distances[:] = 0, 0
    walk.trodden.ravel()[:], walk.refused.ravel()[:] = 0, 0
    distances = moves_to_goal(grid)
    for y in range(grid.shape[0]):
        for x in range(grid.shape[1]):
            walk.grid[y, x], walk.distances[y, x] = grid[y, x], distances[y, x]
            if grid[y, x] == START:
                walk.status[X], walk.status[Y], walk.status[FIRST_DISTANCE] = x, y, distances[y, x]
    walk.trodden[walk.status[Y], walk.status[X]] = 1
    walk.terms[SCORE] = walk.terms[CLOSENESS] = 0
    for y in range(grid.shape[0]):
        for x in range(grid.shape[1]):
            _draw_cell(walk, tiles, x, y)


@kernel
def deal_walks(
    states: Walk, tiles: np.ndarray, rows: np.ndarray, seeds: np.ndarray, side: int, level: int
) -> np.ndarray:
    """Start a walk in each of these `rows` of `states`, on the map that its seed gives. Returns the maps' hashes."""
    hashes = np.empty(len(rows), np.int64)
    for index in range(len(rows)):
        grid = deal_map(side, level, np.uint64(seeds[index]))
        begin_walk(row_of(states, rows[index]), tiles, grid)
        hashes[index] = content_hash(grid, 0)
    return hashes


@kernel
def _walk(walk: Walk, tiles: np.ndarray, move: int) -> int:
    if move < 0:
        return NO_MOVE
    heading, steps = divmod(move, len(walk.grid) - 1)
    old_x, old_y = walk.status[X], walk.status[Y]
    if steps >= room(walk.grid, old_x, old_y, heading):
        if not 0 < walk.refused[old_y, old_x, heading] <= steps:
            walk.refused[old_y, old_x, heading] = steps + 1
        return BLOCKED
    for step in range(1, steps + 2):
        walk.trodden[old_y + DY[heading] * step, old_x + DX[heading] * step] = 1
    x, y = old_x + DX[heading] * (steps + 1), old_y + DY[heading] * (steps + 1)
    walk.status[X], walk.status[Y] = x, y
    _draw_cell(walk, tiles, old_x, old_y)
    _draw_cell(walk, tiles, x, y)
    has_arrived = walk.grid[y, x] == GOAL
    walk.terms[SCORE] = 1.0 if has_arrived else 0.0
    walk.terms[CLOSENESS] = 1 - walk.distances[y, x] / walk.status[FIRST_DISTANCE]
    return ARRIVED if has_arrived else MOVED


walk_one = for_fixed_types(_walk)


@kernel
def read_stroke(walk: Walk, tiles: np.ndarray, stroke: np.ndarray) -> int:
    """The move that a `stroke` stands for, or -1 if it is shorter than half a cell."""
    dx, dy = unit(stroke[4]) - unit(stroke[0]), unit(stroke[5]) - unit(stroke[1])
    across, upright = (RIGHT if dx > 0 else LEFT), (DOWN if dy > 0 else UP)
    heading = across if abs(dx) >= abs(dy) else upright
    longest = len(walk.grid) - 1
    steps = min(round(max(abs(dx), abs(dy)) * len(walk.canvas) / tiles.shape[1]), longest)
    return heading * longest + steps - 1 if steps else -1


@kernel
def legal_moves(states: Walk, rows: np.ndarray) -> np.ndarray:
    """Which moves each of these `rows` of `states` would accept, as bool (rows, moves)."""
    legal = np.zeros((len(rows), 4, states.grid.shape[1] - 1), np.bool_)
    for index, heading in np.ndindex(len(rows), 4):
        walk = row_of(states, rows[index])
        legal[index, heading, : room(walk.grid, walk.status[X], walk.status[Y], heading)] = True
    return legal.reshape(len(rows), -1)


@inlined
def _move_of_action(walk: Walk, tiles: np.ndarray, actions: np.ndarray, index: int) -> int:
    if actions.ndim == 1:  # decided at compile time
        return actions[index]
    return read_stroke(walk, tiles, actions[index])


@kernel
def walk_batch(states: Walk, tiles: np.ndarray, work: Work) -> None:
    """Play the actions of `work` in `states`, and write each env's outcome and picture."""
    index = next_env(work)
    while index >= 0:
        walk = row_of(states, work.rows[index])
        work.outcomes[index] = _walk(walk, tiles, _move_of_action(walk, tiles, work.actions, index))
        show(walk.canvas, work, 0, index)
        index = next_env(work)
