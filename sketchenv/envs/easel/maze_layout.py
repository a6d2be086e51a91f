"""Perfect mazes with uneven corridors: making one, finding its route, and drawing it.

A maze is rows of text in which cells and the walls between them alternate: # wall, S start, G goal, . open. The
lines between columns and rows lie at `xs` and `ys`, from 0 to 1000. They are uneven so that an agent must look to
learn where a corridor runs. A problem may give the walls' width as `wall`, on the same scale.
"""

import collections
import itertools
from random import Random
from typing import NamedTuple

import numpy as np

from sketchenv.canvas.shapes import Drawing
from sketchenv.canvas.view import View
from sketchenv.core.tasks import Problem

Cell = tuple[int, int]  # (x, y) in the rows of text, so both are odd
STEPS = ((2, 0), (0, 2), (-2, 0), (0, -2))
WALL_COLOUR, START_COLOUR, GOAL_COLOUR = (35, 35, 40), (40, 180, 70), (225, 50, 45)
_FLOOR_AND_WALL = np.array([(255, 255, 255), WALL_COLOUR], np.uint8)
MARKER_RADIUS = 0.022
MOST_CELLS_AT_FULL_SCALE = 10  # with more, the pen, the markers and the walls shrink with the cells
NARROWEST_CELL = 0.68  # of the mean
NARROWEST_CORRIDOR = 0.054  # of the canvas: two pen widths


class Layout(NamedTuple):
    """A maze at one size, in pixels."""

    picture: np.ndarray
    walls: np.ndarray  # 1 where a wall is drawn
    start: np.ndarray  # the start's marker, as a mask
    stages: np.ndarray  # for each pixel, its cell's place along the route. Cells off the route count down from -1
    route: np.ndarray  # (cells, 2)
    edges: tuple[np.ndarray, np.ndarray]  # across and down: the pixel at which each wall and each corridor begins


def generate(cells: int, seed: int) -> Problem:
    """The maze of `cells` by `cells` that a `seed` gives, with its start and goal far apart."""
    rng, side = Random(seed), 2 * cells + 1
    grid = [["#"] * side for _ in range(side)]
    trail = [(2 * rng.randrange(cells) + 1, 2 * rng.randrange(cells) + 1)]
    grid[trail[0][1]][trail[0][0]] = "."
    while trail:
        index = -1 if rng.random() < 0.85 else rng.randrange(len(trail))  # going back early adds branches
        x, y = trail[index]
        fresh = [
            (dx, dy) for dx, dy in STEPS if 0 < x + dx < side and 0 < y + dy < side and grid[y + dy][x + dx] == "#"
        ]
        if not fresh:
            trail.pop(index)
            continue
        dx, dy = rng.choice(fresh)
        grid[y + dy][x + dx] = grid[y + dy // 2][x + dx // 2] = "."
        trail.append((x + dx, y + dy))

    start = 2 * rng.randrange(cells) + 1, 2 * rng.randrange(cells) + 1
    gap = 4 if cells == 2 else cells - 1  # in the smallest maze, the opposite corner is one turn away
    furthest_first = list(_explore(["".join(row) for row in grid], start))[::-1]
    goal = next(cell for cell in furthest_first if abs(cell[0] - start[0]) + abs(cell[1] - start[1]) >= gap)
    grid[start[1]][start[0]], grid[goal[1]][goal[0]] = "S", "G"
    return {"maze": ["".join(row) for row in grid], "xs": _lines(rng, cells), "ys": _lines(rng, cells)}


def _lines(rng: Random, cells: int) -> list[int]:
    widths = [NARROWEST_CELL + 0.7 * (index + rng.random()) / cells for index in rng.sample(range(cells), cells)]
    return [0, *(round(1000 * edge / sum(widths)) for edge in itertools.accumulate(widths))]


def locate(maze: list[str], mark: str) -> Cell:
    """The cell of the `maze` that holds a `mark`, "S" or "G"."""
    y, x = divmod("".join(maze).index(mark), len(maze[0]))
    return x, y


def is_open(maze: list[str], cell: Cell, step: Cell) -> bool:
    """Whether no wall of the `maze` stops one of the `STEPS` from a `cell`."""
    return maze[cell[1] + step[1] // 2][cell[0] + step[0] // 2] != "#"


def _explore(maze: list[str], start: Cell) -> dict[Cell, Cell]:
    """Each cell's predecessor, in breadth-first order."""
    came_from, frontier = {start: start}, collections.deque([start])
    while frontier:
        x, y = frontier.popleft()
        for dx, dy in STEPS:
            if maze[y + dy // 2][x + dx // 2] != "#" and (x + dx, y + dy) not in came_from:
                came_from[x + dx, y + dy] = x, y
                frontier.append((x + dx, y + dy))
    return came_from


def route(maze: list[str]) -> list[Cell]:
    """The cells from the start of a `maze` to its goal, both included."""
    return _follow(_explore(maze, locate(maze, "G")), locate(maze, "S"))


def _follow(towards_goal: dict[Cell, Cell], start: Cell) -> list[Cell]:
    cells = [start]
    while towards_goal[cells[-1]] != cells[-1]:
        cells.append(towards_goal[cells[-1]])
    return cells


def _on_shortest_routes(maze: list[str]) -> list[Cell]:
    """The cells of every shortest route, of which a maze with loops may have several."""
    from_start, from_goal = _distances(maze, locate(maze, "S")), _distances(maze, locate(maze, "G"))
    shortest = from_goal[locate(maze, "S")]
    return [cell for cell in from_start if from_start[cell] + from_goal[cell] == shortest]


def _distances(maze: list[str], start: Cell) -> dict[Cell, int]:
    distances = {start: -1}
    for cell, predecessor in _explore(maze, start).items():
        distances[cell] = distances[predecessor] + 1
    return distances


def cells_along(problem: Problem) -> int:
    """The cells along a maze's longer side."""
    return max(len(problem["xs"]), len(problem["ys"])) - 1


def centre(problem: Problem, cell: Cell) -> tuple[float, float]:
    """The middle of a `cell`, as (x, y) from 0 to 1."""
    (x, y), xs, ys = cell, problem["xs"], problem["ys"]
    return _middle(xs, x // 2, _wall_width(problem, xs)), _middle(ys, y // 2, _wall_width(problem, ys))


def _middle(lines: list[int], index: int, wall: float) -> float:
    return (lines[index] + lines[index + 1]) / 2000 * (1 - wall) + wall / 2


def scale_of(problem: Problem) -> float:
    """The factor on the pen, the markers and the walls."""
    return min(1.0, MOST_CELLS_AT_FULL_SCALE / cells_along(problem))


def _wall_width(problem: Problem, lines: list[int]) -> float:
    """Fewer cells get thicker walls. Otherwise an agent could feel its way through without looking."""
    if "wall" in problem:
        return problem["wall"] / 1000
    scale = scale_of(problem)
    return max(NARROWEST_CELL / (len(lines) - 1) - NARROWEST_CORRIDOR * scale, 0.01 * scale)


def lay_out(problem: Problem, size: int) -> Layout:
    """Draw a maze at `size` pixels a side.

    Walls are whole pixels, so the picture shows exactly what a stroke can hit.
    """
    maze = problem["maze"]
    towards_goal = _explore(maze, locate(maze, "G"))
    cells = _follow(towards_goal, locate(maze, "S"))
    columns, rows = (_band_widths(problem, problem[lines], size) for lines in ("xs", "ys"))

    def spread(values: np.ndarray) -> np.ndarray:
        return values.repeat(columns, 1).repeat(rows, 0)

    is_wall = np.frombuffer("".join(maze).encode(), np.uint8).reshape(len(maze), -1) == ord("#")
    doorways = np.count_nonzero(~is_wall[::2, 1::2]) + np.count_nonzero(~is_wall[1::2, ::2])
    is_tree = doorways == len(towards_goal) - 1  # as a generated maze is, which spares it a search
    stages = spread(_stages(is_wall.shape, cells, as_short=[] if is_tree else _on_shortest_routes(maze)))
    drawing = Drawing(size, size)
    drawing.paste(spread(_FLOOR_AND_WALL[is_wall.view(np.uint8)]))
    _draw_markers(drawing, problem)
    markers, radius = [], MARKER_RADIUS * scale_of(problem)
    pixel_centres = (np.arange(size, dtype=np.float32) + 0.5) / size
    for cell in (cells[0], cells[-1]):
        across, down = centre(problem, cell)
        markers.append((pixel_centres - across) ** 2 <= radius**2 - (pixel_centres[:, None] - down) ** 2)
    on_start, on_goal = markers
    stages[on_goal] = len(cells)
    walls = spread(is_wall.view(np.uint8))
    edges = np.cumsum([0, *columns]), np.cumsum([0, *rows])
    return Layout(drawing.pixels, walls, on_start.view(np.uint8), stages, np.array(cells), edges)


def draw_maze(view: View, problem: Problem, walls: np.ndarray) -> None:
    """Draw a maze in a `view`. Its `walls`, as `lay_out` gave them, keep the very edges that a stroke can hit."""
    view.enlarge(_FLOOR_AND_WALL.take(walls, axis=0), is_smooth=False)
    _draw_markers(view, problem)


def _draw_markers(drawing: Drawing, problem: Problem) -> None:
    for mark, colour in (("S", START_COLOUR), ("G", GOAL_COLOUR)):
        drawing.circle(*centre(problem, locate(problem["maze"], mark)), MARKER_RADIUS * scale_of(problem), colour)


def _stages(shape: tuple[int, ...], cells: list[Cell], as_short: list[Cell]) -> np.ndarray:
    """`Layout.stages` for each character of a maze whose route has these `cells`.

    Doorways, and the cells of other routes that are `as_short`, are 0: ink there neither gains nor costs.
    """
    stages = np.zeros(shape, np.int32)
    all_cells = stages[1::2, 1::2]
    all_cells[:] = -1 - np.arange(all_cells.size).reshape(all_cells.shape)
    for x, y in as_short:
        stages[y, x] = 0
    for index, (x, y) in enumerate(cells):
        stages[y, x] = index
    return stages


def _band_widths(problem: Problem, lines: list[int], size: int) -> list[int]:
    """Pixels across each wall and each corridor in turn."""
    wall = max(2, round(_wall_width(problem, lines) * size))
    starts = [round(line / 1000 * (size - wall)) for line in lines]
    return [width for a, b in itertools.pairwise(starts) for width in (wall, b - a - wall)] + [wall]
