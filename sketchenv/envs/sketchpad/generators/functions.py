"""Functions that are even, odd or neither, and functions that are convex, concave or neither."""

import functools
import itertools
from random import Random
from typing import NamedTuple

import numpy as np

from sketchenv.chat.answers.formulas import MAX_LENGTH, calculate
from sketchenv.envs.sketchpad.generators.formulas import (
    DAMPING,
    FUNCTIONS,
    ODD,
    TAME,
    Call,
    Line,
    Product,
    Signed,
    Sum,
    joined,
    number,
    written,
)

PARITY_WINDOW, CONVEXITY_WINDOW = (-3, 3), (0, 10)  # the x at which the answers are plain to see


class ParityLevel(NamedTuple):
    """What the formulas of a level of parity are like."""

    pairs: int  # of terms that mirror each other
    depth: int  # of each term's nested calls
    asymmetry: tuple[float, float]  # by which "neither" misses a symmetry, as a share of the function's height
    faintest: tuple[float, float] = (0.6, 2.5)  # the weight of the pair that breaks it, and of some others


PARITY_LEVELS = {
    3: ParityLevel(2, 1, (0.3, 2)),
    4: ParityLevel(3, 2, (0.15, 2)),
    5: ParityLevel(5, 2, (0.06, 0.5)),
    6: ParityLevel(7, 2, (0.02, 0.06), faintest=(0.1, 0.3)),
}


def parity_window(rng: Random, formula: str) -> list[float]:
    """The least and greatest x and y of the standard sketch. The origin is off centre and the margins vary, or
    comparing a few fixed pixels would give the answer.
    """
    shift = number(rng, -1.2, 1.2)
    left, right = (round(bound + shift, 1) for bound in PARITY_WINDOW)
    height = abs(calculate(formula, x=np.linspace(left, right, 901))).max()
    return [left, right, *(float(f"{side * height * rng.uniform(1.1, 1.7):.2g}") for side in (-1, 1))]


def parity_formula(rng: Random, level: int, label: str) -> str:
    """A random formula of a `level`, which is "even", "odd" or "neither" as `label` says."""
    if level not in PARITY_LEVELS:
        return _plain_parity_formula(rng, level, label)
    pairs, depth, (least, most), faintest = PARITY_LEVELS[level]
    while True:
        terms = [_lopsided_term(rng, depth, frequency) for frequency in rng.sample(range(14, 25), pairs)]
        for index in range(0, pairs, 2):  # the first breaks the symmetry, and must not be the only faint one
            terms[index] = terms[index]._replace(weight=number(rng, *faintest))
        originals, mirrored = ([written(term, rng, x_sign) for term in terms] for x_sign in (1, -1))
        order, majority = rng.sample(range(2 * pairs), 2 * pairs), rng.choice((1, -1))
        # g(x) + g(-x) is even and g(x) - g(-x) odd. One pair of the other kind makes the sum neither.
        signs = {"even": [1] * pairs, "odd": [-1] * pairs, "neither": [-majority] + [majority] * (pairs - 1)}
        formulas = {}
        for answer, pair_signs in signs.items():
            every = originals + [(sign * own, text) for sign, (own, text) in zip(pair_signs, mirrored, strict=True)]
            formulas[answer] = joined([every[index] for index in order])
        if max(map(len, formulas.values())) < MAX_LENGTH and least < _asymmetry(formulas["neither"]) < most:
            return formulas[label]


def _lopsided_term(rng: Random, depth: int, frequency: int) -> Product:
    """A term that is neither even nor odd. It is flat at 0, so nothing there tells, and it oscillates too fast for the
    rough shape of a plot to tell. Its odd factor lets it be written with either sign.
    """
    carrier = Call(rng.choice(("sin({})", "cos({})")), Line(frequency))
    damping = Call(DAMPING, Line(number(rng, 0.7, 1.2)))
    return Product((carrier, damping, _nested(rng, depth)), number(rng, 0.6, 2.5))


def _nested(rng: Random, depth: int) -> Call:
    function = rng.choice(TAME)
    if depth == 1:
        return Call(function, Line(number(rng, 0.4, 1.6), number(rng, 0.4, 1.6)))
    return Call(function, Sum((Product((_nested(rng, depth - 1),), number(rng, 1.1, 2)), _nested(rng, 1))))


def _asymmetry(formula: str) -> float:
    y = calculate(formula, x=np.linspace(*PARITY_WINDOW, 901))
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
    """What the formulas of a level of convexity are like."""

    waves: int
    frequency: tuple[float, float]
    width: tuple[float, float]  # of the interval
    reversal: tuple[float, float]  # for "neither": the strongest bend the other way, as a share of the strongest
    least_bend: tuple[float, float] = (0.04, 1)  # of a convex function, on the same scale
    is_disguised: bool = True  # the waves are nested, ride on larger terms, and bend both ways in equal numbers


CONVEXITY_LEVELS = {
    1: ConvexityLevel(1, (0.7, 1.9), (1.5, 2.5), (0.5, 1), is_disguised=False),
    2: ConvexityLevel(2, (0.7, 1.9), (1.2, 2), (0.4, 1), is_disguised=False),
    3: ConvexityLevel(3, (2.5, 4), (0.4, 0.7), (0.3, 1)),
    4: ConvexityLevel(5, (2.5, 4), (0.4, 0.6), (0.15, 0.5)),
    5: ConvexityLevel(8, (2.5, 4), (0.4, 0.6), (0.05, 0.2)),
    6: ConvexityLevel(9, (2.5, 4), (0.5, 0.7), (0.01, 0.06), least_bend=(0.01, 0.06)),
}
TRENDS = ("0.1*x**2", "0.01*x**3", "1.5*exp(0.2*x)", "0.4*x*log(1 + x)", "4*sqrt(1 + x)")
STEP, EDGE_STEPS = 0.01, 5


def convexity_formula(rng: Random, level_number: int, label: str) -> tuple[str, str]:
    """A formula and an interval. The answers of one draw share both, but for the signs of the waves."""
    level, x = CONVEXITY_LEVELS[level_number], np.arange(round(CONVEXITY_WINDOW[1] / STEP) + 1) * STEP
    while True:
        waves = [
            written(_wave(rng, level.frequency, (0.6, 1.6), level.is_disguised), rng)[1] for _ in range(level.waves)
        ]
        slow: list[Signed] = []
        if level.is_disguised:  # these set the plot's rough shape, and hardly bend
            swell = written(_wave(rng, (0.3, 0.45), (8, 16), is_nested=False), rng)[1]
            slow = [(rng.choice((1, -1)), term) for term in (rng.choice(TRENDS), swell)]
        bends = np.array([np.diff(calculate(term, x=x), 2) for term in waves])
        slow_bend = np.diff(calculate(joined(slow), x=x), 2) if slow else np.zeros_like(bends[0])
        for _ in range(40):
            low = number(rng, 0.3, 9.7 - level.width[1])
            high = round(low + number(rng, *level.width), 1)
            within = slice(round(low / STEP) - 1, round(high / STEP))
            if signs := _signs_for(rng, level, label, bends[:, within], slow_bend[within]):
                terms = [*zip(signs, waves, strict=True), *slow]
                return joined(rng.sample(terms, len(terms))), f"{low} < x < {high}"


def _wave(rng: Random, frequency: tuple[float, float], weight: tuple[float, float], is_nested: bool) -> Product:
    """Its phases are random and its functions odd, so no sign or name tells which way it bends on an interval."""

    def sinusoid(low: float, high: float) -> Call:
        return Call(rng.choice(("sin({})", "cos({})")), Line(number(rng, low, high), number(rng, 0.1, 6.2)))

    wave = sinusoid(*frequency)
    if is_nested:
        inner = Product((wave,), number(rng, 1.1, 1.6))
        argument = inner if rng.random() < 0.5 else Sum((inner, sinusoid(0.5, 1.5)))
        wave = Call(rng.choice([function for function in TAME if FUNCTIONS[function] == ODD]), argument)
    return Product((wave,), number(rng, *weight))


def _signs_for(
    rng: Random, level: ConvexityLevel, label: str, bends: np.ndarray, slow_bend: np.ndarray
) -> list[int] | None:
    """A sign for each wave, given the second differences, or None if no one change of sign turns a convex sum into one
    that is neither. A single wave has no such pair. The answer holds whichever way the slow terms bend.
    """
    every = _sign_choices(len(bends))
    sums = every @ bends + np.array([slow_bend, -slow_bend])[:, None]
    least, most = sums.min(2), sums.max(2)
    is_convex = (least > level.least_bend[0] * most).all(0) & (least <= level.least_bend[1] * most).any(0)
    inner_least = sums[..., EDGE_STEPS:-EDGE_STEPS].min(2)  # a reversal at the interval's very end could not be seen
    is_neither = (-inner_least > level.reversal[0] * most).all(0) & (-least <= level.reversal[1] * most).any(0)
    is_neither &= (most >= -least).all(0)
    if level.is_disguised:
        own_bends = (bends.min(1) > 0).astype(int) - (bends.max(1) < 0)
        is_convex &= every @ own_bends == 0
    if len(bends) == 1:
        chosen = np.flatnonzero(is_neither if label == "neither" else is_convex).tolist()
    else:
        convex_rows = np.flatnonzero(is_convex).tolist()
        neighbours = [(row, row ^ (1 << term)) for row in convex_rows for term in range(len(bends))]
        chosen = [other if label == "neither" else row for row, other in neighbours if is_neither[other]]
    if not chosen:
        return None
    overall = {"convex": 1, "concave": -1, "neither": rng.choice((1, -1))}[label]
    return (overall * every[rng.choice(chosen)]).astype(int).tolist()


@functools.cache
def _sign_choices(count: int) -> np.ndarray:
    """Rows whose indices differ in one bit differ in one sign."""
    return np.array(list(itertools.product((1.0, -1.0), repeat=count)))
