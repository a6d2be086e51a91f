"""Is a function even or odd? Is it convex or concave?"""

import itertools
import math
import re
from collections.abc import Callable
from pathlib import Path
from random import Random
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field
from typing_extensions import override

from sketchenv.chat.answers.formulas import calculate
from sketchenv.chat.answers.readers import AnswerReader, Choice
from sketchenv.core.tasks import Problem
from sketchenv.envs.sketchpad.generators.functions import (
    CONVEXITY_LEVELS,
    CONVEXITY_WINDOW,
    PARITY_LEVELS,
    PARITY_WINDOW,
    convexity_formula,
    parity_formula,
    parity_window,
)
from sketchenv.envs.sketchpad.question import QuestionEnv
from sketchenv.envs.sketchpad.question_files import field, label_among
from sketchenv.envs.sketchpad.shortcuts import Rule
from sketchenv.envs.sketchpad.sketches.plots import SAMPLES, plot
from sketchenv.envs.zoom import ZOOM
from sketchenv.tools import Argument, InvalidCall, Tool, list_of
from sketchenv.vector.making import batch_of

_NUMBER = r"(-?\d+(?:\.\d+)?)"
PARITY = Choice("even", "odd", "neither")
CONVEXITY, PUBLIC_CONVEXITY = Choice("convex", "concave", "neither"), Choice("convex", "concave")
_BOUND = Annotated[float, Field(ge=-1e6, le=1e6)]
PLOT = Tool(
    "plot",
    "Plot a formula.",
    (
        Argument.text(
            "formula",
            'in x, such as "2*sin(x)". "f" is the question\'s function at x, as in "f - 3*x", and takes no argument',
            2000,
        ),
        Argument("range", "[least x, greatest x]", "a list of 2 numbers within a million of 0", list_of(_BOUND, 2, 2)),
    ),
)


class FunctionEnv(QuestionEnv):
    """The base of the questions about a formula in x."""

    drawing_tools = (PLOT, ZOOM)
    public_answers: ClassVar[tuple[str, ...]]

    @classmethod
    @override
    def _read_task(cls, fields: dict[str, Any], folder: Path) -> Problem:
        formula = re.sub(r"^\s*f\(x\)\s*=", "", field(fields, "code", str)).strip()
        domain = field(fields, "domain", str | None) or ""
        try:
            calculate(formula, x=np.zeros(1))
        except ValueError as error:
            raise ValueError(f"code: {error}") from error
        _interval(domain)
        return {"formula": formula, "domain": domain, "label": label_among(fields, cls.public_answers)}

    @override
    def _draw(self, tool: Tool, values: dict[str, Any]) -> np.ndarray:
        low, high = values["range"]
        if round(high - low, 9) < 1e-3:
            raise InvalidCall("The range's second number must be at least 0.001 above its first.")
        x, formula = np.linspace(low, high, SAMPLES), re.sub(r"\bf\(x\)", "f", values["formula"])
        try:
            return plot(x, _values(formula, x, f=_values(self.problem["formula"], x)))
        except ValueError as error:
            raise InvalidCall(f"That cannot be plotted: {error}.") from None

    def _function(self) -> str:
        domain = self.problem["domain"]
        return f"f(x) = {self.problem['formula']}" + (f", for {domain}" if domain else "")


def _values(formula: str, x: np.ndarray, **others: np.ndarray) -> np.ndarray:
    """One for each x, even if the formula is a constant."""
    return calculate(formula, x=x, **others) + np.zeros_like(x)


def _terms(formula: str) -> list[str]:
    """The terms of the outermost sum, with their signs."""
    depths = itertools.accumulate({"(": 1, ")": -1}.get(character, 0) for character in formula)
    starts = [index for index, depth in enumerate(depths) if not depth and formula[index : index + 3] in (" + ", " - ")]
    return [formula[start:end] for start, end in itertools.pairwise([0, *starts, len(formula)])]


def _by_powers(given: Problem) -> str:
    powers = {int(power or 1) % 2 for power in re.findall(r"\bx\b(?:\*\*(\d+))?", given["formula"].split("/")[0])}
    if len(powers) > 1:
        return "neither"
    return "odd" if powers == {1} else "even"


def _by_one_pair(given: Problem) -> str:
    """The parity of the first term together with its mirror image, which has the same frequency."""
    terms = _terms(given["formula"])
    frequencies = [re.findall(r"\b(\d\d)\*x", term) for term in terms]
    return parities("".join(term for term, own in zip(terms, frequencies, strict=True) if own == frequencies[0]))[0]


class ParityEnv(FunctionEnv):
    """Is the function even (action 0), odd (1) or neither (2)?"""

    answers = public_answers = ("even", "odd", "neither")
    rules: ClassVar = {
        "the powers of x": _by_powers,
        "the last term": lambda given: parities(_terms(given["formula"])[-1])[0],
        "the value at 0": lambda given: "even" if abs(_values(given["formula"], np.zeros(1))) > 1e-9 else "odd",
        "one pair of terms": _by_one_pair,
    }
    banned_solvers = r"\b(?:simplify|is_even|is_odd|equals)\b"

    @classmethod
    @override
    def _deal(cls, rng: Random, level: int, share: float, split: str) -> Problem:
        label = cls.answers[int(3 * share)]
        formula = parity_formula(rng, level, label)
        window = parity_window(rng, formula)
        return {"formula": formula, "domain": "", "window": window, "generated": True, "label": label}

    @override
    def describe_level(self, level: int) -> str:
        if level not in PARITY_LEVELS:
            return "One textbook term" if level == 1 else f"{level} textbook terms"
        pairs, (least, _) = PARITY_LEVELS[level].pairs, PARITY_LEVELS[level].asymmetry
        return f'{2 * pairs} terms; "neither" misses a symmetry by at least {least:.0%} of the height'

    @override
    def _first_picture(self, given: Problem) -> np.ndarray:
        left, right, *limits = given.get("window", PARITY_WINDOW)
        x = np.linspace(left, right, SAMPLES)
        return plot(x, _values(given["formula"], x), limits=limits)

    @override
    def question(self, has_code: bool) -> str:
        return f"Is this function even, odd or neither?\n{self._function()}"

    @override
    def _solve(self) -> list[str]:
        return parities(self.problem["formula"])

    @override
    def _reader(self) -> AnswerReader:
        return PARITY


def parities(formula: str) -> list[str]:
    """Which of "even" and "odd" a `formula` is, by sampling it, or else "neither"."""
    x = np.linspace(0.013, 3.1, 200)
    right, left = (_values(formula, side) for side in (x, -x))
    slack = 1e-9 * np.nan_to_num(np.maximum(abs(right), abs(left)), posinf=0).max()
    signs = {"even": 1, "odd": -1}
    return [name for name in signs if np.allclose(left, signs[name] * right, 0, slack, equal_nan=True)] or ["neither"]


def _bend_of_a_term(pick: Callable[[list[str], np.ndarray], str]) -> Rule:
    """A rule that goes by the one term that `pick` takes, given the terms and some x of the domain."""

    def rule(given: Problem) -> str:
        term = pick(_terms(given["formula"]), np.linspace(*_interval(given["domain"]), 50)[1:-1])
        return (curvatures(term, given["domain"]) or ["neither" if "generated" in given else "convex"])[0]

    return rule


def _sharpest_wave(terms: list[str]) -> str:
    """The term whose weights times its frequency squared are the greatest."""

    def sharpness(term: str) -> float:
        weights = re.findall(r"([\d.]+)\*(?:sin|cos|tanh|atan)", term)
        frequencies = re.findall(r"([\d.]+)\*x", term)
        return math.prod(map(float, weights)) * max(map(float, frequencies), default=0) ** 2

    return max(terms, key=sharpness)


def bend_at_points(count: int) -> Rule:
    """The rule that goes by the function's values at `count` points, evenly spread from end to end."""

    def rule(given: Problem) -> str:
        bends = np.diff(_values(given["formula"], np.linspace(*_interval(given["domain"]), count)), 2)
        if (bends > 0).all():
            return "convex"
        return "concave" if (bends < 0).all() else "neither"

    return rule


_by_chord = bend_at_points(3)  # is the middle under the chord, or over it?


def _by_chord_of_the_sharpest_wave(given: Problem) -> str:
    return _by_chord({**given, "formula": _sharpest_wave(_terms(given["formula"])).strip()})


def _by_both_chords(given: Problem) -> str:
    answer = _by_chord(given)
    return answer if answer == _by_chord_of_the_sharpest_wave(given) else "neither"


class ConvexityEnv(FunctionEnv):
    """Is the function convex (action 0), concave (1) or neither (2) on an interval?"""

    answers, public_answers = ("convex", "concave", "neither"), ("convex", "concave")
    rules: ClassVar = {
        "the fastest-growing term": _bend_of_a_term(
            lambda terms, x: max(terms, key=lambda t: abs(_values(t, 100 * x[-1:])))
        ),
        "the first term": _bend_of_a_term(lambda terms, x: terms[0]),
        "the largest term": _bend_of_a_term(lambda terms, x: max(terms, key=lambda t: abs(_values(t, x)).max())),
        "the sharpest wave": _bend_of_a_term(lambda terms, x: _sharpest_wave(terms)),
        "the sharpest wave's chord": _by_chord_of_the_sharpest_wave,
        "the chord": _by_chord,
        "the chord, if the sharpest wave's agrees": _by_both_chords,
    }
    banned_solvers = r"\b(?:is_convex|diff|Derivative|hessian)\s*\("

    @classmethod
    @override
    def _deal(cls, rng: Random, level: int, share: float, split: str) -> Problem:
        label = cls.answers[int(3 * share)]
        formula, domain = convexity_formula(rng, level, label)
        return {"formula": formula, "domain": domain, "generated": True, "label": label}

    @override
    def describe_level(self, level: int) -> str:
        waves, is_disguised = CONVEXITY_LEVELS[level].waves, CONVEXITY_LEVELS[level].is_disguised
        if is_disguised:
            return f"{waves} nested waves, on two larger terms"
        return "One wave" if waves == 1 else f"{waves} waves"

    @override
    def _first_picture(self, given: Problem) -> np.ndarray:
        """A generated function is shown around its interval, so that the rough shape of the plot does not tell."""
        interval, is_generated = _interval(given["domain"]), "generated" in given
        low, high = CONVEXITY_WINDOW if is_generated else interval
        x = np.linspace(low, high, SAMPLES)
        return plot(x, _values(given["formula"], x), shaded=interval if is_generated else None)

    @override
    def question(self, has_code: bool) -> str:
        choices = "convex, concave or neither on its interval" if self.is_generated else "convex or concave"
        return f"Is this function {choices}?\n{self._function()}"

    @override
    def _solve(self) -> list[str]:
        found = curvatures(self.problem["formula"], self.problem["domain"])
        return ["neither"] if self.is_generated and not found else found

    @override
    def _reader(self) -> AnswerReader:
        return CONVEXITY if self.is_generated else PUBLIC_CONVEXITY


def curvatures(formula: str, domain: str) -> list[str]:
    """Which of "convex" and "concave" a `formula` is on a `domain`: both for a straight line, and none if it bends both
    ways.
    """
    x = np.linspace(*_interval(domain), 402)[1:-1]
    y = _values(formula, x)
    y = y[np.isfinite(y)]
    bends, rounding = np.diff(y, 2), 1e-12 * (1 + abs(y[1:-1]))
    return [name for name, sign in (("convex", 1), ("concave", -1)) if len(bends) and (sign * bends > -rounding).all()]


def _interval(domain: str) -> tuple[float, float]:
    """Where to sample a domain such as x > 0 or 1 < x < 3."""
    text = re.sub(r"[\s=]", "", domain.replace("≥", ">").replace("≤", "<"))
    match = re.fullmatch(rf"(?:{_NUMBER}<)?x?(?:<{_NUMBER}|>{_NUMBER})?", text)
    if not match:
        raise ValueError(f"domain must be like x > 0 or 1 < x < 3, not {domain!r:.40}")
    low, high = match[1] or match[3], match[2]
    if low:
        start = float(low)
    elif high:
        start = float(high) - 10
    else:
        start = -5
    end = float(high) if high else start + 10
    if not 1e-6 < end - start < 1e9:
        raise ValueError(f"domain must be an interval, from a lower bound to a higher one, not {domain!r:.40}")
    return start, end


parity_batch = batch_of(ParityEnv)
convexity_batch = batch_of(ConvexityEnv)
