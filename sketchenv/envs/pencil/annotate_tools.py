"""The tools with which objects are marked."""

import dataclasses
from typing import Any

import numpy as np

from sketchenv.envs.easel.brush import BRUSH, COORDINATES, PATH, SCALE, check_points, check_scale
from sketchenv.envs.pencil.sheet import MAX_CORNERS
from sketchenv.tools import Argument, Tool, ToolCall

CORNERS = Argument.points("points", "its corners, in order around it", SCALE, 3, MAX_CORNERS, decimals=1)
POINT = Argument.scaled("point", "[x, y] inside a mark", SCALE, (0, 1), decimals=1)
POLYGON = Tool("polygon", f"Mark one object, with a polygon along its edge. {COORDINATES}", (CORNERS,), check_points)
EXTEND = Tool(
    "extend", "Add a polygon to the mark at a point, as for an object that shows in two parts.", (POINT, CORNERS)
)
REMOVE = Tool("remove", "Take away the whole mark at a point.", (POINT,))
PAINT = dataclasses.replace(
    BRUSH,
    description="Mark the body of a quadratic Bezier stroke with round ends. If it starts on a mark, it extends that "
    "one. Otherwise it marks a new object.",
    arguments=(*PATH, BRUSH.arguments[len(PATH)]),
    check=check_scale,
)


def as_written(points: np.ndarray) -> Any:
    """Points from 0 to 1, as a call has them."""
    return np.round(np.clip(points, 0, 1) * SCALE, 1).tolist()


def polygon_call(corners: np.ndarray, on_mark: np.ndarray | None = None) -> ToolCall:
    """The call for a polygon with these `corners` from 0 to 1. It extends the mark at `on_mark`, if that is given."""
    if on_mark is None:
        return ToolCall(POLYGON.name, {"points": as_written(corners)})
    return ToolCall(EXTEND.name, {"point": as_written(on_mark), "points": as_written(corners)})
