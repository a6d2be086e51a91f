"""Geometry problems: a triangle with given sides, and a chain of constructions that each use the last one's point.

A point is a complex number. The statement fixes the figure, so `solve` can rebuild it from the words alone. The diagram
is built on another triangle, so that measuring it as it is does not help. Stretching it to the stated sides
first often does.
"""

import cmath
import math
import re
from collections.abc import Callable, Sequence
from random import Random
from typing import NamedTuple

Points = dict[str, complex]
NEW_NAMES = "DEFGHJKLMNPQRSTUVWXY"
OPENING = "In triangle ABC, AB = {}, BC = {} and CA = {}."
NOTE = "The diagram is not to scale."
LONG_CHAIN = 10  # of this many steps or more leaves out the two constructions that are easy to compute
LEAST_SINE = 0.3  # of the angles on which a construction relies: at smaller ones, a rounding error would grow
LEAST_GAP = 0.11  # between points, as a share of the triangle's longest side


class Degenerate(ArithmeticError):
    """A construction has no clear result on these points."""


def _sine(first: complex, second: complex) -> float:
    """Of the angle from one direction to another. It must be well away from 0."""
    sine = math.sin(cmath.phase(second / first))
    if abs(sine) < LEAST_SINE:
        raise Degenerate
    return sine


def foot(point: complex, a: complex, b: complex) -> complex:
    """The foot of the perpendicular from a `point` to the line through `a` and `b`."""
    return a + (b - a) * ((point - a) / (b - a)).real


def _meeting(a: complex, b: complex, c: complex, d: complex) -> complex:
    _sine(b - a, d - c)
    return a + (b - a) * ((c - a) / (d - c)).imag / ((b - a) / (d - c)).imag


def _touching(point: complex, centre: complex, through: complex) -> complex:
    ratio = abs(through - centre) / abs(point - centre)
    if ratio > 0.8:
        raise Degenerate
    turn = math.copysign(math.acos(ratio), _sine(point - centre, through - centre))
    return centre + (point - centre) * cmath.rect(ratio, turn)


def _bisected(a: complex, apex: complex, b: complex) -> complex:
    _sine(a - apex, b - apex)
    return a + (b - a) * abs(a - apex) / (abs(a - apex) + abs(b - apex))


class Construction(NamedTuple):
    """One way to make a new point: how it is stated, computed and drawn."""

    sentence: str  # {0} is the new point, and the others are what `build` takes
    build: Callable[..., complex]
    segments: str  # to draw, as pairs of those numbers
    circle: str = ""  # its centre and a point on it

    @property
    def points_used(self) -> int:
        """How many points `build` takes."""
        return int(max(re.findall(r"{(\d)}", self.sentence)))


PARALLEL = Construction(
    "The line through {1} parallel to {2}{3} meets the line {4}{5} at {0}.",
    lambda p, a, b, c, d: _meeting(p, p + (b - a), c, d),
    "10 23 45 40",
)
ALONG = "The line {2}{3} meets the line {4}{5} at {0}."  # the same, where {1} lies on {2}{3}
CONSTRUCTIONS = (
    Construction("{0} is the midpoint of {1}{2}.", lambda a, b: (a + b) / 2, "12"),
    Construction("{0} lies on the segment {1}{2}, a third of the way from {1}.", lambda a, b: (2 * a + b) / 3, "12"),
    Construction("{0} is the foot of the perpendicular from {1} to the line {2}{3}.", foot, "10 23 20"),
    Construction("{0} is the reflection of {1} in the line {2}{3}.", lambda p, a, b: 2 * foot(p, a, b) - p, "10 23"),
    Construction("The lines {1}{2} and {3}{4} meet at {0}.", _meeting, "12 10 34 30"),
    Construction("The bisector of angle {1}{2}{3} meets {1}{3} at {0}.", _bisected, "12 23 13 20"),
    PARALLEL,
    Construction(
        "A tangent from {1} touches the circle with centre {2} through {3} at {0}, on the same side of the line {1}{2} "
        "as {3}.",
        _touching,
        "10",
        circle="23",
    ),
)


class Figure(NamedTuple):
    """What a diagram shows. Segments are two names, and so are circles: the centre, and a point on it."""

    points: dict[str, list[float]]
    segments: list[str]
    circles: list[str]


def triangle(ab: float, bc: float, ca: float) -> Points:
    """The points A, B and C of the triangle that has these sides."""
    return {"A": 0j, "B": complex(ab), "C": cmath.rect(ca, math.acos((ab**2 + ca**2 - bc**2) / (2 * ab * ca)))}


def measure(points: Points, names: str) -> float:
    """A length for two names, and an angle in degrees for three."""
    a, b, *c = (points[name] for name in names)
    return abs(math.degrees(cmath.phase((a - b) / (c[0] - b)))) if c else abs(a - b)


def deal(rng: Random, steps: int) -> tuple[str, float, Figure]:
    """A question, its answer, and its diagram."""
    while True:
        sides = [rng.randint(10, 30) for _ in range(3)]
        drawn_sides = [side * rng.uniform(0.8, 1.25) for side in sides]
        if len(set(sides)) < 3 or any(sum(each) < 2.4 * max(each) for each in (sides, drawn_sides)):
            continue
        true, drawn = triangle(*sides), triangle(*drawn_sides)
        allowed = CONSTRUCTIONS if steps < LONG_CHAIN else CONSTRUCTIONS[2:]
        chain = [_extend(rng, true, drawn, allowed) for _ in range(steps)]
        *earlier, last = true
        asked = last + "".join(rng.sample(earlier, rng.choice((1, 1, 2))))
        answer = measure(true, asked)
        if None not in chain and _needs_working_out(answer, asked, true, drawn):
            break
    figure = Figure({name: [round(p.real, 2), round(p.imag, 2)] for name, p in drawn.items()}, ["AB", "BC", "CA"], [])
    sentences = [OPENING.format(*sides)]
    for construction, names in filter(None, chain):
        sentences.append(construction.sentence.format(*names))
        figure.segments.extend(_named(construction.segments, names))
        figure.circles.extend(_named(construction.circle, names))
    sentences += [f"Find {asked}." if len(asked) == 2 else f"Find angle {asked} in degrees.", NOTE]
    return " ".join(sentences), round(answer, 6), figure


def _named(pairs: str, names: str) -> list[str]:
    return ["".join(names[int(slot)] for slot in pair) for pair in pairs.split()]


def _extend(
    rng: Random, true: Points, drawn: Points, allowed: Sequence[Construction]
) -> tuple[Construction, str] | None:
    """Add one point to both figures. Returns its construction, and the names that its sentence takes."""
    known, new = list(true), NEW_NAMES[len(true) - 3]
    for _ in range(12):
        construction = rng.choice(allowed)
        for _ in range(12):
            used = rng.choices(known, k=construction.points_used)
            if len(known) > 3:
                used[rng.randrange(len(used))] = known[-1]
            try:
                true[new], drawn[new] = [_clear_point(construction, used, points) for points in (true, drawn)]
            except ArithmeticError:
                continue
            return construction, new + "".join(used)
    return None


def _clear_point(construction: Construction, used: Sequence[str], points: Points) -> complex:
    """A construction's result, if it is near the triangle and apart from the other points."""
    given = [points[name] for name in used]
    point, span = construction.build(*given), max(measure(points, side) for side in ("AB", "BC", "CA"))
    is_far = abs(point - (points["A"] + points["B"] + points["C"]) / 3) > 0.7 * span
    has_large_circle = construction.circle and abs(given[1] - given[2]) > 0.4 * span
    if is_far or has_large_circle or min(abs(point - other) for other in points.values()) < LEAST_GAP * span:
        raise Degenerate
    return point


def _needs_working_out(answer: float, asked: str, true: Points, drawn: Points) -> bool:
    """False if the diagram, a plain angle, or a side or a simple part of one gives the answer."""
    if len(asked) == 3:
        guesses = [measure(drawn, asked), 90, 180]
    else:
        sides = [measure(true, side) for side in ("AB", "BC", "CA")]
        guesses = [side * share for side in sides for share in (1, 1 / 2, 1 / 3, 2 / 3)]
        guesses.append(measure(drawn, asked) * sides[0] / measure(drawn, "AB"))
    is_tiny_angle = len(asked) == 3 and answer < 15
    return not is_tiny_angle and all(abs(guess - answer) > 0.02 * answer for guess in guesses)


def _pattern(sentence: str) -> re.Pattern[str]:
    """It matches a construction's sentence, with a group for each point."""
    seen: set[str] = set()

    def group(slot: re.Match[str]) -> str:
        is_new = slot[1] not in seen
        seen.add(slot[1])
        return f"(?P<p{slot[1]}>[A-Z])" if is_new else f"(?P=p{slot[1]})"

    return re.compile(re.sub(r"{(\d)}", group, sentence))


def read_ends(question: str) -> tuple[list[int], str] | None:
    """The triangle's sides and the names of what is asked, or None for a question of another kind."""
    found = re.fullmatch(
        OPENING.format(*[r"(\d+)"] * 3) + rf".* Find (?:angle )?([A-Z]{{2,3}})(?: in degrees)?\. {NOTE}", question
    )
    return ([int(side) for side in found.groups()[:3]], found[4]) if found else None


def _rebuild(question: str) -> tuple[Points, list[tuple[Construction, str]]] | None:
    """The true figure, and each construction with the names in its sentence. None for a question of another kind."""
    ends = read_ends(question)
    if not ends:
        return None
    points, chain = triangle(*ends[0]), []
    for sentence in re.split(r"(?<=\.) ", question)[1:-2]:
        matches = [(each, found) for each in CONSTRUCTIONS if (found := _pattern(each.sentence).fullmatch(sentence))]
        if not matches:
            return None
        [(construction, groups)] = matches
        names = "".join(groups[f"p{slot}"] for slot in range(construction.points_used + 1))
        points[names[0]] = construction.build(*(points[name] for name in names[1:]))
        chain.append((construction, names))
    return points, chain


def solve(question: str) -> list[float]:
    """The answer, by rebuilding the figure from the statement. Empty for a question of another kind."""
    ends, rebuilt = read_ends(question), _rebuild(question)
    return [round(measure(rebuilt[0], ends[1]), 4)] if ends and rebuilt else []


def plainly(question: str) -> str:
    """The question as it is put to an agent: no line is called parallel to itself.

    A problem keeps the statement as it was dealt, because records and splits know a task by that.
    """
    points, chain = _rebuild(question) or ({}, [])
    for construction, names in chain:
        if construction is PARALLEL:
            point, *line = (points[name] for name in names[1:4])
            if abs(point - foot(point, *line)) < 1e-9:
                question = question.replace(PARALLEL.sentence.format(*names), ALONG.format(*names))
    return question
