"""A grammar of formulas in x. One formula can be written in many ways, which differ in their signs and order."""

import math
from random import Random
from typing import NamedTuple

EVEN, ODD, NEITHER = 1, -1, 0  # what negating a function's argument does to its sign
FUNCTIONS = {
    "sin({})": ODD,
    "tanh({})": ODD,
    "atan({})": ODD,
    "cos({})": EVEN,
    "exp(-({})**2)": EVEN,
    "(1 + ({})**2)**-1": EVEN,
    "log(1 + ({})**2)": EVEN,
    "exp(sin({}))": NEITHER,
    "tanh({})**3": ODD,
}
*TAME, DAMPING = FUNCTIONS  # none of the first has a pole or grows fast


class Line(NamedTuple):
    """`slope * x + shift`."""

    slope: float
    shift: float = 0


class Call(NamedTuple):
    """A function of an argument."""

    function: str  # one of FUNCTIONS
    argument: "Formula"


class Sum(NamedTuple):
    """Some terms, added up."""

    terms: tuple["Call | Product", ...]  # which need no brackets


class Product(NamedTuple):
    """Some factors and a weight, multiplied."""

    factors: tuple[Call, ...]
    weight: float = 1


Formula = Line | Call | Sum | Product
Signed = tuple[int, str]  # a value, as 1 or -1 and the text that this multiplies


def number(rng: Random, low: float, high: float) -> float:
    """A random number from `low` to `high`, with one decimal."""
    return round(rng.uniform(low, high), 1)


def written(formula: Formula, rng: Random, x_sign: int = 1) -> Signed:
    """The formula at `x_sign` times x. Signs are pulled out of its parts at random, so no one sign tells anything."""
    sign = rng.choice((1, -1))
    match formula:
        case Line(slope, shift):
            parts = [(sign * x_sign, f"{slope}*x")]
            if shift:
                parts.append((sign, str(shift)))
            return sign, joined(rng.sample(parts, len(parts)))
        case Call(function, argument):
            inner_sign, text = written(argument, rng, x_sign)
            if FUNCTIONS[function] == NEITHER:
                return 1, function.format(text if inner_sign > 0 else f"-({text})")
            return inner_sign if FUNCTIONS[function] == ODD else 1, function.format(text)
        case Sum(terms):
            parts = [written(term, rng, x_sign) for term in rng.sample(terms, len(terms))]
            return sign, joined([(sign * own, text) for own, text in parts])
        case Product(factors, weight):
            parts = [written(factor, rng, x_sign) for factor in rng.sample(factors, len(factors))]
            texts = [text for _, text in parts]
            if weight != 1:
                texts.insert(0, str(weight))
            return math.prod(own for own, _ in parts), "*".join(texts)


def joined(terms: list[Signed]) -> str:
    """The terms as one sum."""
    text = " ".join(f"{'+' if sign > 0 else '-'} {term}" for sign, term in terms)
    return text[2:] if text[0] == "+" else f"-{text[2:]}"
