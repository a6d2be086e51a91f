"""Geometry's drawing tools, and the code that draws a figure for `pad="code"`."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import StringConstraints

from sketchenv.envs.sketchpad.generators.constructions import Figure, foot
from sketchenv.envs.sketchpad.sketches.figures import Line, draw_figure
from sketchenv.tools import Argument, InvalidCall, Tool


def _letters(name: str, description: str, count: int) -> Argument:
    annotation = Annotated[
        str, StringConstraints(strip_whitespace=True, to_upper=True, pattern=f"^[A-Za-z]{{{count}}}$")
    ]
    expected = 'one letter, such as "P"' if count == 1 else 'two letters, such as "AB"'
    return Argument(name, description, expected, annotation)


_POINT, _LINE = _letters("point", "a point of the figure", 1), _letters("line", "two points of the figure", 2)
_NAME = _letters("new_name", "for the new point", 1)
FIGURE_TOOLS = (
    Tool("add_line", "Join two points of the figure.", (_LINE,)),
    Tool("add_foot", "Drop a perpendicular from a point to a line, and name its foot.", (_POINT, _LINE, _NAME)),
    Tool("add_parallel", "Draw the parallel to a line through a point.", (_POINT, _LINE)),
    Tool("add_midpoint", "Name the midpoint between two points.", (_LINE, _NAME)),
)


def draw_with(figure: Figure, additions: Sequence[tuple[str, dict[str, Any]]]) -> np.ndarray:
    """The figure after these calls, each a tool's name and its arguments. Raises `InvalidCall` for a wrong one."""
    points = {name: complex(*place) for name, place in figure.points.items()}
    lines: list[Line] = []
    for tool, values in additions:
        if unknown := set(values["line"] + values.get("point", "")) - set(points):
            raise InvalidCall(f"The figure has no point {min(unknown)}. It has {', '.join(points)}.")
        if values.get("new_name") in points:
            raise InvalidCall(f"The figure already has a point {values['new_name']}.")
        a, b = (points[name] for name in values["line"])
        if abs(a - b) < 1e-6:
            raise InvalidCall("A line needs two points that are apart.")
        if tool == "add_line":
            lines.append((a, b))
        elif tool == "add_midpoint":
            points[values["new_name"]] = (a + b) / 2
        elif tool == "add_foot":
            points[values["new_name"]] = new = foot(points[values["point"]], a, b)
            lines += [(points[values["point"]], new), (min(a, b, key=lambda end: abs(end - new)), new)]
        else:
            reach = 100 * (b - a) / abs(b - a)  # further than any figure is wide
            lines.append((points[values["point"]] - reach, points[values["point"]] + reach))
    return draw_figure(figure._replace(points={name: [p.real, p.imag] for name, p in points.items()}), lines)


def matplotlib_code(figure: Figure) -> str:
    """The Python that draws a `figure`, for a model to add its own lines to."""
    points = {name: tuple(place) for name, place in figure.points.items()}
    lines = [
        f"points = {points}",
        f"for a, b in {figure.segments}:",
        '    plt.plot(*zip(points[a], points[b]), "k")',
    ]
    for centre, through in map(tuple, figure.circles):
        radius = abs(complex(*figure.points[centre]) - complex(*figure.points[through]))
        lines.append(f'plt.gca().add_patch(plt.Circle(points["{centre}"], {radius:.2f}, fill=False))')
    lines += ["for name, point in points.items():", "    plt.annotate(name, point, fontsize=16)"]
    return "\n".join([*lines, 'plt.axis("equal")', 'plt.axis("off")', "plt.show()"])
