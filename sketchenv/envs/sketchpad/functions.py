"""Is a function even or odd? Is it convex or concave?"""

import re
from pathlib import Path
from random import Random
from typing import Any

import numpy as np

from sketchenv.chat.answers.formulas import evaluate
from sketchenv.chat.answers.readers import AnswerReader, Choice, said_of
from sketchenv.core.tasks import Problem
from sketchenv.envs.sketchpad.question import QuestionEnv, field, guessing, label_among
from sketchenv.vector.sync import sync_batch

_NUMBER = r"(-?\d+(?:\.\d+)?)"
_F = r"f(?:\(x\))?"
_FUNCTION = rf"it|{_F}|(?:the|this) (?:given )?function(?: {_F})?"
_RANGE = r"[-\d.<>=x ]+|[(\[][-\d. ]+[)\]]?"
_DOMAIN = rf"(?: (?:on|over|for|in) (?:(?:the|its|this) (?:given |whole |entire )?(?:domain|interval)|{_RANGE}))?"
PARITY = Choice(
    {
        "even": said_of(_FUNCTION, "(?:an )?even(?: function)?"),
        "odd": said_of(_FUNCTION, "(?:an )?odd(?: function)?"),
        "neither": said_of(_FUNCTION, "neither(?: even nor odd| odd nor even)?|not even (?:and not|nor|or) odd"),
    }
)
CONVEXITY = Choice(
    {
        "convex": said_of(_FUNCTION, "(?:a )?(?:strictly )?(?:convex|concave[ -]up(?:wards?)?)(?: function)?")
        + _DOMAIN,
        "concave": said_of(_FUNCTION, "(?:a )?(?:strictly )?concave(?:[ -]down(?:wards?)?)?(?: function)?") + _DOMAIN,
    }
)


class FunctionEnv(QuestionEnv):
    def _read_task(self, fields: dict[str, Any], folder: Path) -> Problem:
        formula = re.sub(r"^\s*f\(x\)\s*=", "", field(fields, "code", str)).strip()
        domain = field(fields, "domain", str | None) or ""
        try:
            evaluate(formula, x=np.zeros(1))
        except ValueError as error:
            raise ValueError(f"code: {error}") from error
        _interval(domain)
        return {"formula": formula, "domain": domain, "label": label_among(fields, self.answers)}

    def _function(self) -> str:
        domain = self.problem["domain"]
        return f"f(x) = {self.problem['formula']}" + (f", for {domain}" if domain else "")


def _guess_parity(problem: Problem) -> str:
    """Looks at the powers of x alone."""
    powers = {int(power or 1) % 2 for power in re.findall(r"\bx\b(?:\*\*(\d+))?", problem["formula"].split("/")[0])}
    return "neither" if len(powers) > 1 else "odd" if powers == {1} else "even"


class ParityEnv(FunctionEnv):
    __doc__ = f"Is the function even (action 0), odd (1) or neither (2)?\n\n    {QuestionEnv.__doc__}"
    answers = ("even", "odd", "neither")
    baselines = guessing(_guess_parity)
    banned_solvers = r"\b(?:simplify|is_even|is_odd|equals)\b"

    def _deal(self, rng: Random, share: float) -> Problem:
        """(g(x) ± g(-x)) h(x), written so that neither its powers nor its signs give it away."""
        label = self.answers[int(3 * share)]
        while True:
            bump = rng.choice(
                ("exp(-({})**2)", "sin({})", "cos({})", "atan({})", "1/(1 + ({})**2)", "Abs({})", "tanh({})")
            )
            slope, shift, scale = (round(rng.uniform(0.5, 2.5), 1) for _ in range(3))
            mirrored = rng.choice((f"{shift} - {slope}*x", f"{slope}*x - {shift}", f"-{slope}*x - {shift}"))
            pair = f"{bump.format(f'{slope}*x + {shift}')} {rng.choice('+-')} {bump.format(mirrored)}"
            factor = rng.choice(("x", "x**2", "x**3", "cos(x)", "sin(x)", "tanh(x)"))
            extra = rng.choice(("x", "x**2", "x**3", "cos(2*x)", "sin(2*x)", "Abs(x)"))
            formula = f"{scale}*{factor}*({pair}) {rng.choice('+-')} {round(rng.uniform(0.2, 1.5), 2)}*{extra}"
            if parities(formula) == parities(formula, tolerance=0.15) == [label]:  # so, plain to see in a plot
                return {"formula": formula, "domain": "", "label": label}

    def _question(self) -> str:
        return f"Is this function even, odd or neither?\n{self._function()}"

    def _solve(self) -> list[str]:
        return parities(self.problem["formula"])

    def _reader(self) -> AnswerReader:
        return PARITY


def parities(formula: str, tolerance: float = 1e-9) -> list[str]:
    x = np.linspace(0.013, 3.1, 200)
    right, left = (evaluate(formula, x=side) + 0 * x for side in (x, -x))
    slack = tolerance * np.nan_to_num(np.maximum(abs(right), abs(left)), posinf=0).max()
    signs = {"even": 1, "odd": -1}
    return [name for name in signs if np.allclose(left, signs[name] * right, 0, slack, equal_nan=True)] or ["neither"]


def _guess_convexity(problem: Problem) -> str:
    """Looks at the first term alone."""
    first_term = re.split(r"(?<=[\w)]) [+-] (?![^(]*\))", problem["formula"])[0]
    return (curvatures(first_term, problem["domain"]) or ["convex"])[0]


class ConvexityEnv(FunctionEnv):
    __doc__ = f"Is the function convex (action 0) or concave (1) on its domain?\n\n    {QuestionEnv.__doc__}"
    answers = ("convex", "concave")
    baselines = guessing(_guess_convexity)
    banned_solvers = r"\b(?:is_convex|diff|Derivative|hessian)\s*\("

    def _deal(self, rng: Random, share: float) -> Problem:
        """Terms that bend both ways, on an interval where the first one wins just half of the time."""
        label, first_term_wins = self.answers[int(2 * share)], int(4 * share) % 2 == 0
        while True:
            terms = rng.sample(("x**2", "x**3", "exp(0.5*x)", "exp(-x)", "1/x", "x*log(x)", "log(x)", "sqrt(x)"), 3)
            weighted = [f"{rng.choice('+-')} {round(rng.uniform(0.2, 3), 2)}*{term}" for term in terms]
            low = round(rng.uniform(0.3, 3), 1)
            domain, formula = f"{low} < x < {round(low + rng.uniform(1, 3), 1)}", " ".join(weighted).removeprefix("+ ")
            bends = [curvatures(term, domain)[0] for term in weighted]
            if (
                len(set(bends)) == 2
                and (bends[0] == label) == first_term_wins
                and curvatures(formula, domain) == [label]
            ):
                return {"formula": formula, "domain": domain, "label": label}

    def _question(self) -> str:
        return f"Is this function convex or concave?\n{self._function()}"

    def _solve(self) -> list[str]:
        return curvatures(self.problem["formula"], self.problem["domain"])

    def _reader(self) -> AnswerReader:
        return CONVEXITY


def curvatures(formula: str, domain: str) -> list[str]:
    """Both for a straight line, and none for a curve that bends both ways."""
    x = np.linspace(*_interval(domain), 402)[1:-1]
    y = evaluate(formula, x=x) + 0 * x
    y = y[np.isfinite(y)]
    bends, rounding = np.diff(y, 2), 1e-12 * (1 + abs(y[1:-1]))
    return [name for name, sign in (("convex", 1), ("concave", -1)) if len(bends) and (sign * bends > -rounding).all()]


def _interval(domain: str) -> tuple[float, float]:
    """Where to sample a domain such as x > 0 or 1 < x < 3."""
    text = re.sub(r"[\s=]", "", domain.replace("≥", ">").replace("≤", "<"))
    if not (match := re.fullmatch(rf"(?:{_NUMBER}<)?x?(?:<{_NUMBER}|>{_NUMBER})?", text)):
        raise ValueError(f"domain must be like x > 0 or 1 < x < 3, not {domain!r:.40}")
    low, high = match[1] or match[3], match[2]
    start = float(low) if low else float(high) - 10 if high else -5
    return start, float(high) if high else start + 10


ParityVectorEnv = sync_batch(ParityEnv)
ConvexityVectorEnv = sync_batch(ConvexityEnv)
