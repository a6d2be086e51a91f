"""Why a walk or a tiling was won or lost."""

import itertools
from collections.abc import Iterator
from typing import Any

from typing_extensions import override

from sketchenv.core.review import Explanation, Mark, Review
from sketchenv.envs.grid.maps import DIRECTIONS, DX, DY, WALL
from sketchenv.envs.grid.polyominoes import cells_of
from sketchenv.tools import ToolCall

Cell = tuple[int, int]


class NavigationReview(Review):
    """Marks where a move met a wall, and the way that was left."""

    figures = ("regret",)  # the score is 0 until it is 1, and a right move may well repeat an earlier one
    progress_name = "the term closeness, the share of the moves that are behind"

    @override
    def progress(self, env: Any) -> float:
        return env.terms()["closeness"]

    @override
    def refusal_marks(self, env: Any, call: ToolCall) -> list[Mark]:
        (x, y), heading = env.position, DIRECTIONS.index(call.arguments["direction"])
        room = len(list(_ahead(env, (x, y), heading)))
        start, hit, aim = (
            env.centre_of(x + DX[heading] * cells, y + DY[heading] * cells)
            for cells in (0, room + 0.5, call.arguments["steps"])
        )
        return [Mark("line", [start, aim]), Mark("cross", [hit])]

    @override
    def explain(self, env: Any, feedback: str) -> Explanation:
        if env.metrics["score"]:
            return Explanation("The walker stopped on the goal.")
        stops, distances = [env.position], env.state.distances
        for _ in range(distances[env.position[::-1]]):
            reachable = (cell for heading in range(4) for cell in _ahead(env, stops[-1], heading))
            stops.append(min(reachable, key=lambda cell: distances[cell[::-1]]))
        moves = "one move" if len(stops) == 2 else f"{len(stops) - 1} moves"
        way_left = Mark("line", [env.centre_of(*cell) for cell in stops], is_fault=False)
        return Explanation(f"The walker ended {moves} from the goal. The last step shows the way.", marks=[way_left])


def _ahead(env: Any, start: Cell, heading: int) -> Iterator[Cell]:
    """The cells that one move can reach this way."""
    grid = env.problem["map"]
    for cells in itertools.count(1):
        x, y = start[0] + DX[heading] * cells, start[1] + DY[heading] * cells
        if not (0 <= y < grid.shape[0] and 0 <= x < grid.shape[1]) or grid[y, x] == WALL:
            return
        yield int(x), int(y)


class TilingReview(Review):
    """Marks the cells of a refused piece, and the pieces that blocked a solution."""

    figures = ("repeated", "regret")
    progress_name = "the share of the pieces that are placed, where one that must come off again counts against"

    @override
    def progress(self, env: Any) -> float:
        placed = int((env.state.placed != 0).sum())
        return (placed - 2 * len(env.misplaced())) / len(env.problem["hand"])

    @override
    def refusal_marks(self, env: Any, call: ToolCall) -> list[Mark]:
        marks, empty = [], cells_of(env.empty_cells, env.columns)
        for row, column in call.arguments["cells"]:
            (left, top), (right, bottom) = corners = env.corners_of(row, column)
            marks.append(Mark("box", corners))
            if call.tool == "fit" and [row, column] not in empty:
                marks.append(Mark("cross", [((left + right) / 2, (top + bottom) / 2)]))
        return marks

    @override
    def explain(self, env: Any, feedback: str) -> Explanation:
        if env.metrics["score"]:
            return Explanation("Every piece is placed.")
        if misplaced := [env.call_of_move(placement).arguments for placement in env.misplaced()]:
            marks = [Mark("box", env.corners_of(*cell)) for piece in misplaced for cell in piece["cells"]]
            names = ", ".join(piece["piece"] for piece in misplaced)
            reason = f"The pieces in hand cannot fill what is left. The expert would take back {names}."
            return Explanation(reason, marks=marks)
        return Explanation(f"The board could still have been finished. {env.describe()}")
