"""What a step pays. The task's score is never affected.

A reward is built from a *value* of the state, and pays that value's change at each step, or the value itself once at
the end. Over an episode the two differ only by a constant, so going back and forth earns nothing.
"""

import math
import numbers
import pkgutil
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

REWARD_OPTIONS = frozenset({"reward", "reward_at", "shaping", "gamma"})
DEFAULT_GAMMA = 0.99
StateFunction = Callable[[dict[str, Any], dict[str, float]], float]  # of the observation and the terms


class Measurable(Protocol):
    running: bool

    def terms(self) -> dict[str, float]: ...

    def observe(self) -> dict[str, Any]: ...


class Standing(NamedTuple):
    """What the next step's reward is measured from."""

    value: float
    potential: float
    terms: dict[str, float]  # for `info`


class Reward:
    def __init__(
        self,
        terms: tuple[str, ...],
        reward: Mapping[str, float] | StateFunction | str | None,
        reward_at: str,
        shaping: Mapping[str, float] | StateFunction | str | None,
        gamma: float | None,
    ) -> None:
        gamma = DEFAULT_GAMMA if gamma is None else gamma
        if reward_at not in ("step", "end"):
            raise ValueError(f"reward_at must be 'step' or 'end', not {reward_at!r}")
        if not (isinstance(gamma, int | float) and 0 <= gamma <= 1):
            raise ValueError(f"gamma must be from 0 to 1, not {gamma!r}")
        self._value = _read("reward", "score" if reward is None else reward, terms)
        self._potential = {} if shaping is None else _read("shaping", shaping, terms)
        self._at_end, self._gamma = reward_at == "end", gamma
        parts = (self._value, self._potential)
        self._shown = terms if any(map(callable, parts)) else [n for p in parts if isinstance(p, dict) for n in p]

    def standing(self, env: Measurable) -> Standing:
        terms = env.terms()
        shown = {name: terms[name] for name in self._shown}
        # A potential is zero once the episode is over: that is what leaves the best policy unchanged.
        potential = _evaluate(self._potential, env, terms) if env.running else 0.0
        return Standing(_evaluate(self._value, env, terms), potential, shown)

    def pay(self, before: Standing, after: Standing, ended: bool) -> float:
        earned = after.value * ended if self._at_end else after.value - before.value
        return earned + self._gamma * after.potential - before.potential


def inert_options(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Options from a file, without any that could name code to import."""
    return {name: value for name, value in stored.items() if name not in REWARD_OPTIONS}


def _evaluate(definition: dict[str, float] | StateFunction, env: Measurable, terms: dict[str, float]) -> float:
    if isinstance(definition, dict):
        return sum((weight * terms[name] for name, weight in definition.items()), 0.0)
    value = float(definition(env.observe(), terms))
    if not math.isfinite(value):
        raise ValueError(f"the reward function {definition!r} returned {value}")
    return value


def _read(option: str, definition: Any, terms: tuple[str, ...]) -> dict[str, float] | StateFunction:
    if isinstance(definition, str) and ":" in definition:
        try:
            definition = pkgutil.resolve_name(definition)
        except (ImportError, AttributeError, ValueError) as error:
            usage = f'{option} is JSON such as {{"score": 1}}, a term, or module:function'
            raise ValueError(f"cannot load {definition}: {error}. {usage}") from error
    if callable(definition):
        return definition
    weights = {definition: 1.0} if isinstance(definition, str) else definition
    if not isinstance(weights, Mapping) or not weights:
        raise ValueError(f"{option} must be weights over terms, one term or a function, not {definition!r}")
    for name, weight in weights.items():
        if name not in terms:
            raise ValueError(f"{option} has no term {name!r}; this env's terms are {', '.join(terms)}")
        if not (isinstance(weight, numbers.Real) and math.isfinite(weight)):
            raise ValueError(f"the weight of {name} must be a finite number, not {weight!r}")
    return {name: float(weight) for name, weight in weights.items()}
