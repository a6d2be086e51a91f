"""The brush, as a tool and as an array."""

from typing import Any

import numpy as np
from gymnasium import spaces

from sketchenv.canvas.raster import STROKE_SIZE
from sketchenv.tools import Argument, InvalidCall, Tool

SCALE = 1000
PATH = (
    Argument.scaled("start", "[x, y] where the stroke begins", SCALE, (0, 1)),
    Argument.scaled("control", "[x, y] that the curve bends towards, without passing through it", SCALE, (2, 3)),
    Argument.scaled("end", "[x, y] where the stroke ends", SCALE, (4, 5)),
)
COORDINATES = f"[0, 0] is the top left corner and [{SCALE}, {SCALE}] the bottom right, whatever the size in pixels."


def stroke_space() -> spaces.Box:
    """The space of one stroke: 13 values from 0 to 1."""
    return spaces.Box(0, 1, (STROKE_SIZE,), np.float32)


def check_scale(values: dict[str, Any]) -> None:
    """Raise `InvalidCall` if a call's points seem to be on a scale of 0 to 1, and not of 0 to 1000."""
    if max(max(values[point.name]) for point in PATH) == 1:
        raise InvalidCall(f"Every coordinate is 0 or 1, which looks like a scale of 0 to 1. {COORDINATES}")


def check_points(values: dict[str, Any]) -> None:
    """As `check_scale`, for a call with a list of `points`."""
    if 0 < max(map(max, values["points"])) <= 1:
        raise InvalidCall(f"No coordinate is over 1, which looks like a scale of 0 to 1. {COORDINATES}")


BRUSH = Tool(
    "brush_stroke",
    f"Paint one quadratic Bezier stroke with round ends. {COORDINATES}",
    (
        *PATH,
        Argument.scaled(
            "radius",
            f"[at start, at end]; 0 is a hairline, {SCALE} a quarter of the shorter side",
            SCALE,
            (6, 8),
            control="radius",
        ),
        Argument.scaled("opacity", f"[at start, at end]; {SCALE} is opaque", SCALE, (7, 9), control="opacity"),
        Argument.scaled("color", "[red, green, blue]", 255, (10, 11, 12)),
    ),
    check_scale,
)
