"""Functions that are even, odd or neither, and functions that are convex, concave or neither."""

import itertools
from random import Random
from typing import NamedTuple

import numpy as np

from sketchenv.chat.answers.formulas import evaluate
from sketchenv.envs.sketchpad.generators.formulas import (
    FUNCTIONS,
    Call,
    Line,
    Product,
    Signed,
    Sum,
    joined,
    number,
    written,
)

PARITY_WINDOW, CONVEXITY_WINDOW = (-3, 3), (0, 10)  # the x that a standard sketch shows


class ParityLevel(NamedTuple):
    pairs: int  # of terms that mirror each other
    depth: int  # of each term's nested calls
    asymmetry: float  # the least by which "neither" misses a symmetry, as a share of the function's height


PARITY_LEVELS = {3: ParityLevel(2, 1, 0.3), 4: ParityLevel(3, 2, 0.15), 5: ParityLevel(5, 2, 0.06)}


def parity_formula(rng: Random, level: int, label: str) -> str:
    if level not in PARITY_LEVELS:
        return _plain_parity_formula(rng, level, label)
    pairs, depth, asymmetry = PARITY_LEVELS[level]
    while True:
        terms = [_lopsided_term(rng, depth, frequency) for frequency in rng.sample(range(9, 18), pairs)]
        originals, mirrored = ([written(term, rng, x_sign) for term in terms] for x_sign in (1, -1))
        order, majority = rng.sample(range(2 * pairs), 2 * pairs), rng.choice((1, -1))
        # g(x) + g(-x) is even and g(x) - g(-x) odd. One pair of the other kind makes the sum neither.
        signs = {"even": [1] * pairs, "odd": [-1] * pairs, "neither": [-majority] + [majority] * (pairs - 1)}
        formulas = {}
        for answer, pair_signs in signs.items():
            every = originals + [(sign * own, text) for sign, (own, text) in zip(pair_signs, mirrored, strict=True)]
            formulas[answer] = joined([every[index] for index in order])
        if _asymmetry(formulas["neither"]) > asymmetry:
            return formulas[label]


def _lopsided_term(rng: Random, depth: int, frequency: int) -> Product:
    """A term that is neither even nor odd. It is 0 at 0, so f(0) tells nothing, and it oscillates too fast for the
    rough shape of a plot to tell.
    """
    if rng.random() < 0.5:
        carrier = [Call("sin({})", Line(frequency))]
    else:
        carrier = [
            Call("cos({})", Line(frequency)),
            Call(rng.choice(("tanh({})", "atan({})")), Line(number(rng, 1, 3))),
        ]
    return Product((*carrier, _nested(rng, depth)), number(rng, 0.6, 2.5))


def _nested(rng: Random, depth: int) -> Call:
    function = rng.choice(list(FUNCTIONS))
    if depth == 1:
        return Call(function, Line(number(rng, 0.4, 1.6), number(rng, 0.4, 1.6)))
    return Call(function, Sum((Product((_nested(rng, depth - 1),), number(rng, 1.1, 2)), _nested(rng, 1))))


def _asymmetry(formula: str) -> float:
    y = evaluate(formula, x=np.linspace(*PARITY_WINDOW, 601))
    return min(abs(y - y[::-1]).max(), abs(y + y[::-1]).max()) / abs(y).max()


def _plain_parity_formula(rng: Random, count: int, label: str) -> str:
    """One or two textbook terms, each even, odd or shifted."""
    even = ("x**2", "x**4", "cos({a}*x)", "Abs(x)", "exp(-{a}*x**2)", "x*sin({a}*x)")
    odd = ("x", "x**3", "sin({a}*x)", "tanh({a}*x)", "atan({a}*x)", "x*cos({a}*x)")
    shifted = ("(x + {a})**2", "(x - {a})**3", "exp({a}*x)", "sin(x + 1)", "Abs(x - {a})", "tanh(x + {a})")
    lopsided = [shifted] if count == 1 else rng.sample((even, odd), 2)
    while True:
        kinds = {"even": [even] * count, "odd": [odd] * count, "neither": lopsided}[label]
        shapes = [rng.choice(kind) for kind in kinds]
        terms = [
            (rng.choice((1, -1)), f"{number(rng, 0.5, 3)}*{shape.format(a=number(rng, 0.6, 2))}") for shape in shapes
        ]
        if len(set(shapes)) == count:
            return joined(terms)


class ConvexityLevel(NamedTuple):
    waves: int
    depth: int
    width: tuple[float, float]  # of the interval
    reversal: tuple[float, float]  # for "neither": the strongest bend the other way, as a share of the strongest


CONVEXITY_LEVELS = {
    1: ConvexityLevel(1, 1, (1.5, 2.5), (0.5, 1)),
    2: ConvexityLevel(2, 1, (1.2, 2), (0.4, 1)),
    3: ConvexityLevel(3, 2, (0.9, 1.4), (0.3, 1)),
    4: ConvexityLevel(5, 2, (0.8, 1.2), (0.15, 0.5)),
    5: ConvexityLevel(8, 2, (0.8, 1.2), (0.05, 0.2)),
}
TRENDS = ("0.04*x**2", "0.004*x**3", "0.5*exp(0.2*x)", "0.2*x*log(1 + x)", "1.2*sqrt(1 + x)")
LEAST_BEND = 0.04  # of a convex function, as a share of its strongest
STEP = 0.01


def convexity_formula(rng: Random, level: int, label: str) -> tuple[str, str]:
    """A formula and an interval. The answers of one draw share both, but for the signs of the terms."""
    waves, depth, widths, reversal = CONVEXITY_LEVELS[level]
    x = np.arange(round(CONVEXITY_WINDOW[1] / STEP) + 1) * STEP
    while True:
        terms = [written(_wave(rng, depth), rng)[1] for _ in range(waves)] + [rng.choice(TRENDS)] * (depth > 1)
        rng.shuffle(terms)
        bends = np.array([np.diff(evaluate(term, x=x), 2) for term in terms])
        for _ in range(20):
            low = number(rng, 0.3, 7.2)
            high = round(low + number(rng, *widths), 1)
            within = bends[:, round(low / STEP) - 1 : round(high / STEP)]
            if signs := _signs_for(rng, within, label, reversal):
                signed: list[Signed] = list(zip(signs, terms, strict=True))
                return joined(signed), f"{low} < x < {high}"


def _wave(rng: Random, depth: int) -> Product:
    """Its phase is random, so its look does not tell which way it bends on an interval."""
    wave = Call(rng.choice(("sin({})", "cos({})")), Line(number(rng, 0.7, 1.9), number(rng, 0.1, 6.2)))
    if depth > 1:
        wave = Call(rng.choice(list(FUNCTIONS)), Product((wave,), number(rng, 1.1, 1.6)))
    return Product((wave,), number(rng, 0.6, 2.5))


def _signs_for(rng: Random, bends: np.ndarray, label: str, reversal: tuple[float, float]) -> list[int] | None:
    """A sign for each term, given the terms' second differences, or None if no one change of sign turns a convex sum
    into one that is neither. A single term has no such pair.
    """
    every = np.array(list(itertools.product((1, -1), repeat=len(bends))))
    sums = (every[:, :, None] * bends).sum(1)
    least, most = sums.min(1), sums.max(1)
    is_convex = least > LEAST_BEND * most
    is_neither = (reversal[0] * most < -least) & (-least <= reversal[1] * most)
    if len(bends) == 1:
        chosen = np.flatnonzero(is_neither if label == "neither" else is_convex).tolist()
    else:
        neighbours = [
            (row, row ^ 1 << term) for row in np.flatnonzero(is_convex).tolist() for term in range(len(bends))
        ]
        chosen = [other if label == "neither" else row for row, other in neighbours if is_neither[other]]
    if not chosen:
        return None
    overall = {"convex": 1, "concave": -1, "neither": rng.choice((1, -1))}[label]
    return (overall * every[rng.choice(chosen)]).tolist()
