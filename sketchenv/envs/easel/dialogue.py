"""What a reply can hold in an ink env beside its strokes: a path through many points, or a picture."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from typing_extensions import override

from sketchenv.chat.dialogue import Dialogue
from sketchenv.envs.easel.brush import BRUSH, SCALE, check_points
from sketchenv.envs.easel.drawn_answers.reader import PictureReader
from sketchenv.tools import Argument, Tool, ToolCall, rounded

MAX_POINTS = 1024
WRITTEN_POINTS = 64  # in one path of a demonstration


def line_tool(decimals: int = 0) -> Tool:
    """The tool `path`, for a pen whose points have so many `decimals`."""
    meaning = "the points in order; to close a loop, end with the first one again"
    return Tool(
        "path",
        "Draw a line through many points. It is one move, and spends a step for the straight stroke to each next "
        "point.",
        (Argument.points("points", meaning, SCALE, 2, MAX_POINTS, decimals),),
        check_points,
    )


LINE = line_tool()


@dataclasses.dataclass(frozen=True)
class InkDialogue(Dialogue):
    """A `path` stands for the straight strokes between its points, and a picture for those that are drawn on it."""

    history: int = 3
    shorthands: tuple[Tool, ...] = (LINE,)
    rewordings: tuple[tuple[str, str], ...] = (
        (". This costs a turn", ", which of a path is just the last. This costs a step"),
    )
    read_picture: Callable[[Any, np.ndarray], list[ToolCall]] | None = dataclasses.field(default_factory=PictureReader)

    @override
    def spell_out(self, tool: Tool, values: dict[str, Any]) -> list[ToolCall]:
        decimals = tool.arguments[0].decimals
        return [_straight_stroke(start, end, decimals) for start, end in itertools.pairwise(values["points"])]

    @override
    def abbreviate(self, moves: Sequence[ToolCall]) -> list[ToolCall]:
        lines: list[list[ToolCall]] = []
        for move in moves:
            if lines and len(lines[-1]) + 1 < WRITTEN_POINTS and _goes_straight_on(lines[-1][-1], move):
                lines[-1].append(move)
            else:
                lines.append([move])
        return [_path_of(line) if len(line) > 1 else line[0] for line in lines]


def _straight_stroke(start: list[float], end: list[float], decimals: int) -> ToolCall:
    middle = [rounded((first + last) / 2, decimals) for first, last in zip(start, end, strict=True)]
    return ToolCall(BRUSH.name, {"start": start, "control": middle, "end": end})


def _is_straight(move: ToolCall) -> bool:
    """To within the rounding of its points."""
    if move.tool != BRUSH.name:
        return False
    start, control, end = (np.array(move.arguments[name]) for name in ("start", "control", "end"))
    return bool(np.abs(control - (start + end) / 2).max() <= 1)


def _goes_straight_on(earlier: ToolCall, later: ToolCall) -> bool:
    return _is_straight(earlier) and _is_straight(later) and earlier.arguments["end"] == later.arguments["start"]


def _path_of(strokes: Sequence[ToolCall]) -> ToolCall:
    points = [strokes[0].arguments["start"], *(stroke.arguments["end"] for stroke in strokes)]
    return ToolCall(LINE.name, {"points": points})
