"""Which control the play page gives each argument of a tool."""

from typing import Any

from sketchenv.tools import Argument, Tool

DIRECTIONS = {"up", "right", "down", "left"}


def controls_of(tool: Tool) -> dict[str, Any]:
    """A tool, as the page needs it."""
    arguments = [
        {
            "name": argument.name,
            "help": f"{argument.description} ({argument.expected})",
            "control": argument.control or _usual_control(argument),
            "count": len(argument.slots),
            "span": argument.span or (0, argument.high),
            "choices": argument.choices,
            "holds_lists": argument.adapter.json_schema().get("items", {}).get("type") == "array",
        }
        for argument in tool.arguments
    ]
    return {"name": tool.name, "description": tool.description, "arguments": arguments}


def _usual_control(argument: Argument) -> str:
    if argument.choices:
        return "direction" if set(argument.choices) == DIRECTIONS else "choice"
    if len(argument.slots) == 3 and argument.high == 255:
        return "colour"
    if argument.slots:
        return {2: "point", 4: "box"}.get(len(argument.slots), "sliders")
    if argument.span:
        return "integer"
    if argument.is_text:
        return "text"
    return "list" if argument.adapter.json_schema().get("type") == "array" else "json"
