"""What a step pays. The task's score is never affected.

A reward is built from a *value* of the state, and pays that value's change at each step, or the value itself once at
the end. Over an episode the two differ only by a constant, so going back and forth earns nothing.

The arithmetic here serves one env and a batch alike: each number is a float, or an array with one for each env.
"""

import math
import numbers
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from sketchenv.core.options import EnvOptions
from sketchenv.core.reward_functions import RewardFunction, load_if_named, value_of_one

REWARD_OPTIONS = frozenset({"reward", "reward_at", "shaping", "gamma"})
DEFAULT_GAMMA = 0.99
Definition = Mapping[str | RewardFunction, float] | RewardFunction | str
Evaluate = Callable[[RewardFunction, Any], Any]  # a function's values where they are wanted, and 0 elsewhere


@dataclass(slots=True)
class Valuation:
    """All that a reward needs to know of a state."""

    value: Any
    potential: Any


class WeightedSum:
    """The sum of terms and of users' functions that a `definition` gives.

    Errors name the `option` that it came from.
    """

    def __init__(self, option: str, definition: Definition | None, term_names: tuple[str, ...]) -> None:
        self.terms: list[tuple[str, float]] = []
        self.functions: list[tuple[RewardFunction, float]] = []
        for part, weight in weighted_parts(option, definition):
            if not (isinstance(weight, numbers.Real) and math.isfinite(weight)):
                raise ValueError(f"the weight of {part} must be a finite number, not {weight!r}")
            if callable(part):
                self.functions.append((part, float(weight)))
            elif part in term_names:
                self.terms.append((part, float(weight)))
            else:
                raise ValueError(f"{option} has no term {part!r}; this env's terms are {', '.join(term_names)}")

    def total(self, terms: Mapping[str, Any], evaluate: Evaluate, wanted: Any) -> Any:
        """The sum where it is `wanted`, and 0 elsewhere."""
        total = 0.0
        for name, weight in self.terms:
            total = total + weight * terms[name]
        for function, weight in self.functions:
            total = total + weight * evaluate(function, wanted)
        return total * wanted  # a flag, or an array or tensor of flags


class RewardRule:
    """The options `reward`, `reward_at`, `shaping` and `gamma`, over these terms."""

    def __init__(self, term_names: tuple[str, ...], options: EnvOptions) -> None:
        reward, reward_at, shaping, gamma = options.reward, options.reward_at, options.shaping, options.gamma
        if gamma is not None and shaping is None:
            warnings.warn("gamma has no effect without shaping", stacklevel=3)
        gamma = DEFAULT_GAMMA if gamma is None else gamma
        self._value = WeightedSum("reward", "score" if reward is None else reward, term_names)
        self._potential, self._is_shaped = WeightedSum("shaping", shaping, term_names), shaping is not None
        self.is_at_end, self._gamma = reward_at == "end", gamma
        self.is_default = reward is None and shaping is None and not self.is_at_end
        self.functions = [function for function, _ in self._value.functions + self._potential.functions]
        used = term_names if self.functions else dict(self._value.terms + self._potential.terms)
        self.extra_terms = [name for name in used if name != "score"]  # which `info` then shows as well

    def valuation(self, terms: Mapping[str, Any], evaluate: Evaluate, running: Any, ended: Any) -> Valuation:
        """The valuation of states in which the episode is `running` or has `ended`.

        An env that is neither gets zeros.
        """
        value = self._value.total(terms, evaluate, ended if self.is_at_end else running | ended)
        # A potential is zero once the episode is over: that is what leaves the best policy unchanged.
        return Valuation(value, self._potential.total(terms, evaluate, running) if self._is_shaped else 0.0)

    def valuation_of(self, env: Any) -> Valuation:
        """The valuation of a single env's present state."""

        def evaluate(function: RewardFunction, wanted: bool) -> float:
            return value_of_one(function, env.observe(), env.terms()) if wanted else 0.0

        return self.valuation(env.terms(), evaluate, env.running, not env.running)

    def pay(self, before: Valuation, after: Valuation) -> Any:
        """The reward for a step from the state valued `before` to the one valued `after`."""
        return after.value - before.value + self._gamma * after.potential - before.potential


def weighted_parts(option: str, definition: Any) -> list[tuple[Any, Any]]:
    """Each term or function of a definition, with its weight. Whatever a "module:name" stands for is loaded."""
    if definition is None:
        return []
    definition = load_if_named(option, definition)
    if isinstance(definition, str) or callable(definition):
        return [(definition, 1.0)]
    if not isinstance(definition, Mapping) or not definition:
        raise ValueError(f"{option} must be weights over terms, one term or a function, not {definition!r}")
    return [(load_if_named(option, part), weight) for part, weight in definition.items()]


def inert_options(stored: Mapping[str, Any]) -> dict[str, Any]:
    """The `stored` options of a file, without any that could name code to import."""
    return {name: value for name, value in stored.items() if name not in REWARD_OPTIONS}
