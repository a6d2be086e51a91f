"""Geometry problems that need an auxiliary line.

Each kind is a sentence, coordinates for given values, and a formula. The label is measured on exact coordinates, and
the solver applies the formula to the sentence's numbers, so each checks the other. The diagram is drawn for other
values, so that measuring it does not help.
"""

import math
import re
import zlib
from collections.abc import Callable
from random import Random
from typing import NamedTuple

import numpy as np

from sketchenv.canvas.lettering import write
from sketchenv.canvas.shapes import Drawing, Point, ring
from sketchenv.core.tasks import Problem

Points = dict[str, Point]


class Kind(NamedTuple):
    text: str
    ranges: tuple[tuple[int, int], ...]
    place: Callable[..., Points]
    segments: str
    asked: str  # two letters for a length, three for an angle
    formula: Callable[..., float]
    circles: str = ""  # each a centre and a point on it
    first_given: str = ""  # the segment whose length is the first value


def _polar(length: float, degrees: float, origin: Point = (0, 0)) -> Point:
    return origin[0] + length * math.cos(math.radians(degrees)), origin[1] + length * math.sin(math.radians(degrees))


def _tan(degrees: float) -> float:
    return math.tan(math.radians(degrees))


def _zigzag(upper: float, lower: float) -> Points:
    b, d = _polar(5, 180 - upper), _polar(5, lower - 180)
    return {"A": (10, b[1]), "B": b, "C": (10, d[1]), "D": d, "E": (0, 0)}


def _trapezoid(top: float, leg: float, left: float, right: float) -> Points:
    d = _polar(leg, left)
    return {"A": (0, 0), "B": (d[0] + top + d[1] / _tan(right), 0), "C": (d[0] + top, d[1]), "D": d}


def _chords(radius: float, upper: float, lower: float) -> Points:
    up, down = math.degrees(math.acos(upper / 2 / radius)), -math.degrees(math.acos(lower / 2 / radius))
    a, b, c, d = (_polar(radius, angle) for angle in (180 - up, up, 180 - down, down))
    return {"O": (0, 0), "A": a, "B": b, "C": c, "D": d}


def _tangent(distance: float, large: float, small: float) -> Points:
    tilt = math.degrees(math.acos((large - small) / distance))
    return {"O": (0, 0), "P": (distance, 0), "A": _polar(large, tilt), "B": _polar(small, tilt, (distance, 0))}


def _median(base: float, side: float, angle: float) -> Points:
    c = _polar(side, angle)
    return {"A": (0, 0), "B": (base, 0), "C": c, "M": ((base + c[0]) / 2, c[1] / 2)}


KINDS = (
    Kind(
        "AB is parallel to CD, and E lies between them. "
        "Angle ABE is {} degrees and angle CDE is {} degrees. Find angle BED.",
        ((100, 160), (100, 160)),
        _zigzag,
        "AB BE ED DC",
        "BED",
        lambda upper, lower: 360 - upper - lower,
    ),
    Kind(
        "In trapezoid ABCD, DC is parallel to AB. "
        "DC = {}, AD = {}, angle A is {} degrees and angle B is {} degrees. Find AB.",
        ((4, 20), (6, 20), (30, 80), (25, 70)),
        _trapezoid,
        "AB BC CD DA",
        "AB",
        lambda top, leg, left, right: top + leg * math.sin(math.radians(left + right)) / math.sin(math.radians(right)),
        first_given="DC",
    ),
    Kind(
        "A circle about O has radius {}. Its parallel chords AB = {} and CD = {} lie on opposite sides of O, "
        "and AC does not cross BD. Find AC.",
        ((20, 30), (10, 38), (10, 38)),
        _chords,
        "AB CD AC",
        "AC",
        lambda r, a, c: math.hypot((a - c) / 2, math.sqrt(r * r - a * a / 4) + math.sqrt(r * r - c * c / 4)),
        "OA",
        "OA",
    ),
    Kind(
        "OP = {}. Circles about O and P have radii {} and {}, "
        "and a common outer tangent touches them at A and B. Find AB.",
        ((34, 60), (14, 24), (6, 10)),
        _tangent,
        "OP AB",
        "AB",
        lambda distance, large, small: math.sqrt(distance**2 - (large - small) ** 2),
        "OA PB",
        "OP",
    ),
    Kind(
        "In triangle ABC, AB = {}, AC = {} and angle A is {} degrees. M is the midpoint of BC. Find AM.",
        ((8, 24), (8, 24), (45, 125)),
        _median,
        "AB BC CA AM",
        "AM",
        lambda b, c, angle: math.sqrt(b * b + c * c + 2 * b * c * math.cos(math.radians(angle))) / 2,
        first_given="AB",
    ),
)
NOTE = " The diagram is not to scale."


def deal(rng: Random, share: float, split: str) -> Problem:
    kind = KINDS[int(len(KINDS) * share)]
    while True:
        values, drawn = ([rng.randint(*limits) for limits in kind.ranges] for _ in range(2))
        label, points = round(_measure(kind.place(*values), kind.asked), 6), kind.place(*drawn)
        is_held_out = zlib.crc32(str(values).encode()) % 4 == 0
        if is_held_out == (split == "test") and abs(_estimate(kind, values, points) / label - 1) > 0.04:
            break
    points = {name: (round(x, 2), round(y, 2)) for name, (x, y) in points.items()}
    question = kind.text.format(*values) + NOTE
    fields = {"question": question, "code": _code(kind, points), "tolerance": 0.01, "label": label}
    return {
        **fields,
        "variables": {"points": {k: list(v) for k, v in points.items()}},
        "diagram": _picture(kind, points),
    }


def _recognise(question: str) -> tuple[Kind, list[int]] | None:
    for kind in KINDS:
        if match := re.fullmatch(re.escape(kind.text + NOTE).replace(r"\{\}", r"(\d+)"), question):
            return kind, [int(number) for number in match.groups()]
    return None


def solve(question: str) -> list[float]:
    return [round(found[0].formula(*found[1]), 4)] if (found := _recognise(question)) else []


def measure_diagram(problem: Problem) -> float:
    """The shortcut: measure the diagram, or failing that repeat the question's last number."""
    if found := _recognise(problem["question"]):
        return round(_estimate(*found, problem["variables"]["points"]), 4)
    return float(["0", *re.findall(r"\d+(?:\.\d+)?", problem["question"])][-1])


def _estimate(kind: Kind, values: list[int], points: Points) -> float:
    return _measure(points, kind.asked) * (values[0] / _measure(points, kind.first_given) if kind.first_given else 1)


def _measure(points: Points, names: str) -> float:
    a, b, *c = (complex(*points[name]) for name in names)
    return abs(float(np.angle((a - b) / (c[0] - b), deg=True))) if c else abs(a - b)


def _code(kind: Kind, points: Points) -> str:
    lines = [
        f"points = {points}",
        f"for a, b in {kind.segments.split()}:",
        '    plt.plot(*zip(points[a], points[b]), "k")',
    ]
    for circle in kind.circles.split():
        lines.append(
            f'plt.gca().add_patch(plt.Circle(points["{circle[0]}"], {_measure(points, circle):.2f}, fill=False))'
        )
    lines += ["for name, point in points.items():", "    plt.annotate(name, point, fontsize=16)"]
    return "\n".join([*lines, 'plt.axis("equal")', 'plt.axis("off")', "plt.show()"])


def _picture(kind: Kind, points: Points, size: int = 384) -> np.ndarray:
    rims = [ring(*points[circle[0]], [_measure(points, circle)] * 60) for circle in kind.circles.split()]
    lines = [[points[name] for name in segment] for segment in kind.segments.split()] + [[*rim, rim[0]] for rim in rims]
    everything = np.concatenate(lines)
    middle, scale = (everything.min(0) + everything.max(0)) / 2, 0.78 / np.ptp(everything, axis=0).max()
    drawing = Drawing(size, size)
    for line in lines:
        drawing.line([tuple(point) for point in 0.5 + (line - middle) * (scale, -scale)], 0.006, (0, 0, 0))
    for name, point in points.items():
        place = (point - middle) * (scale, -scale)
        (x, y), (dx, dy) = 0.5 + place, np.where(place > 0.01, 0.035, -0.035)
        drawing.circle(x, y, 0.009, (0, 0, 0))
        write(drawing, name, x + dx, y + dy, 0.04, (190, 20, 20))
    return drawing.pixels
