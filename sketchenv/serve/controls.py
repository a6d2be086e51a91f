"""Which control the play page gives each argument of a tool."""

from collections.abc import Callable
from typing import Any

from sketchenv.tools import Argument, Tool

DIRECTIONS = {"up", "right", "down", "left"}


def _is_list(argument: Argument) -> bool:
    return argument.adapter.json_schema().get("type") == "array"


def _holds_lists(argument: Argument) -> bool:
    return argument.adapter.json_schema().get("items", {}).get("type") == "array"


def _line_of(argument: Argument) -> dict[str, Any]:
    """For a list of [x, y] points: the `fewest` and the `most` of them, and the `span` of a coordinate."""
    schema = argument.adapter.json_schema()
    point = schema.get("items", {})
    high = point.get("items", {}).get("maximum")
    if not high or point.get("maxItems") != 2 or "maxItems" not in schema:
        return {}
    return {"fewest": schema.get("minItems", 1), "most": schema["maxItems"], "span": (0, high)}


def _is_line(argument: Argument) -> bool:
    return argument.name == "points" and bool(_line_of(argument))


def _is_fractional(argument: Argument) -> bool:
    schema = argument.adapter.json_schema()
    while "items" in schema:
        schema = schema["items"]
    return schema.get("type") == "number"


def _is_integer(argument: Argument) -> bool:
    return bool(argument.span) and not argument.choices


_SCALED = "an Argument.scaled", lambda argument: bool(argument.slots)
_CELLS = "a list of [row, column] pairs, such as list_of(list_of(int, 2, 2), 1, 9)", _holds_lists
# What each control needs of an argument. One that names no control gets the first that suits it.
CONTROLS: dict[str, tuple[str, Callable[[Argument], bool]]] = {
    "direction": ("a choice of up, right, down and left", lambda argument: set(argument.choices) == DIRECTIONS),
    "choice": ("an Argument.choice", lambda argument: bool(argument.choices)),
    "colour": ("3 scaled values up to 255", lambda argument: (len(argument.slots), argument.high) == (3, 255)),
    "point": ("2 scaled values", lambda argument: len(argument.slots) == 2),
    "box": ("4 scaled values", lambda argument: len(argument.slots) == 4),
    "sliders": _SCALED,
    "picture": ("an Argument.integer named image", lambda argument: _is_integer(argument) and argument.name == "image"),
    "integer": ("an Argument.integer", _is_integer),
    "text": ("text", lambda argument: argument.is_text),
    "line": ("a list named points, such as list_of(list_of(whole_number(0, 1000), 2, 2), 2, 64)", _is_line),
    "list": ("a list", _is_list),
    "json": ("any value", lambda argument: True),
    "radius": _SCALED,
    "opacity": _SCALED,
    "cells": _CELLS,
    "placed": _CELLS,
}


def controls_of(tool: Tool) -> dict[str, Any]:
    """A tool, as the page needs it. Raises ValueError if an argument names a control that cannot set it."""
    arguments = [
        {
            "name": argument.name,
            "help": f"{argument.description} ({argument.expected})",
            "control": control_of(argument),
            "count": len(argument.slots),
            "span": argument.span or (0, argument.high),
            "divisions": 10 if _is_fractional(argument) else 1,  # of a unit, to which the pointer sets a value
            "choices": argument.choices,
            "holds_lists": _holds_lists(argument),
            **(_line_of(argument) if control_of(argument) == "line" else {}),
        }
        for argument in tool.arguments
    ]
    return {"name": tool.name, "description": tool.description, "arguments": arguments}


def control_of(argument: Argument) -> str:
    """The control that an `argument` names, or else the one that its type suggests."""
    if not argument.control:
        return next(name for name, (_, suits) in CONTROLS.items() if suits(argument))
    named = f"the argument {argument.name} has control={argument.control!r}"
    if argument.control not in CONTROLS:
        raise ValueError(f"{named}, which is none of {', '.join(CONTROLS)}")
    needed, suits = CONTROLS[argument.control]
    if not suits(argument):
        raise ValueError(f"{named}, which needs {needed}, but it is {argument.expected}")
    return argument.control
