"""Constructions and the equation solver. A point is (x, y), and a line is any two of its points."""

from collections.abc import Sequence

import numpy as np

__all__ = ["intersection", "midpoint", "parallel_through", "perpendicular_foot", "solve_equations"]
Point = Sequence[float]


def _plain(point: np.ndarray) -> tuple[float, float]:
    return float(point[0]), float(point[1])


def midpoint(a: Point, b: Point) -> tuple[float, float]:
    """The point halfway from `a` to `b`."""
    return _plain(np.add(a, b) / 2)


def parallel_through(point: Point, line: Sequence[Point]) -> tuple[Point, Point]:
    """The line through a `point` that is parallel to a `line`."""
    return point, _plain(np.add(point, np.subtract(line[1], line[0])))


def perpendicular_foot(point: Point, line: Sequence[Point]) -> tuple[float, float]:
    """The point of a `line` that is nearest to a `point`."""
    dx, dy = np.subtract(line[1], line[0])
    return intersection(line, (point, (point[0] - dy, point[1] + dx)))


def intersection(first: Sequence[Point], second: Sequence[Point]) -> tuple[float, float]:
    """The point where two lines meet. Raises ValueError if they are parallel."""
    (a, b), (c, d) = np.asarray(first, float), np.asarray(second, float)
    directions = np.column_stack([b - a, c - d])
    if abs(np.linalg.det(directions)) <= 1e-12 * np.linalg.norm(b - a) * np.linalg.norm(c - d):
        raise ValueError("the lines are parallel, or one has no length")
    return _plain(a + (b - a) * np.linalg.solve(directions, c - a)[0])


def solve_equations(equations: Sequence[str]) -> list[dict[str, object]]:
    """Every real solution. Angles are in degrees, and any name that is no function is an unknown, even E or S."""
    import re

    import sympy
    from sympy.parsing import sympy_parser as parser

    known = {"pi": sympy.pi, "sqrt": sympy.sqrt, "abs": sympy.Abs}
    for name in ("sin", "cos", "tan"):
        known[name] = lambda angle, name=name: getattr(sympy, name)(sympy.rad(angle))
        known[f"a{name}"] = lambda ratio, name=name: sympy.deg(getattr(sympy, f"a{name}")(ratio))
    names = set(re.findall(r"(?<![\d.])[^\W\d]\w*|(?<=\d)[^\W\de]\w*", " ".join(equations))) - set(known)
    known |= {name: sympy.Symbol(name, real=True) for name in names}
    rules = (*parser.standard_transformations, parser.convert_xor, parser.implicit_multiplication)
    system = []
    for equation in equations:
        sides = re.split("==?", equation.replace("°", ""))
        if len(sides) != 2:
            raise ValueError(f"an equation has one equals sign, unlike {equation!r}")
        left, right = (parser.parse_expr(side, known, rules) for side in sides)
        system.append((left - right).evalf())  # exact sines of odd angles would take minutes
    return [
        {str(name): round(float(value), 6) if value.is_number else value for name, value in solution.items()}
        for solution in sympy.solve(system, dict=True)
    ]
