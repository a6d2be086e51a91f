"""The options that every env has, and the guard that keeps them from being assigned."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from sketchenv.util.options import Options, Served, Whole

MAX_SERVED_BUDGET, MAX_SERVED_WEIGHT = 4096, 1_000_000


def _of_terms(reward: Any) -> Any:
    weights = {reward: 1} if isinstance(reward, str) else reward
    if not all(re.fullmatch(r"\w+", name) for name in weights):  # gym.make would import a "module:function"
        raise ValueError("a client can name only the env's own terms")
    if any(abs(weight) > MAX_SERVED_WEIGHT for weight in weights.values()):  # JSON has no infinity
        raise ValueError(f"a weight lies within {MAX_SERVED_WEIGHT:,} of 0")
    return reward


Reward = Annotated[Any, Served(Annotated[str | dict[str, float], AfterValidator(_of_terms)])]
Budget = Annotated[Whole | None, Served(Annotated[int, Field(le=MAX_SERVED_BUDGET)])]


class EnvOptions(Options):
    """What `gym.make` takes for any env."""

    split: Annotated[Literal["train", "test"], Served()] = "train"
    """Either "train" for endless tasks, or "test" for the fixed ones of the benchmark."""
    budget: Budget = Field(default=None, ge=1)
    """The most steps of an episode, at every level. By default each level has its own."""
    render_mode: Literal[None, "rgb_array", "human"] = None
    """None, "rgb_array" or "human", as in Gymnasium."""
    reward: Reward = None
    """The value of a state, whose change each step pays: a term's name, weights by term, or a function of the
    observation and the terms. By default it is the score."""
    reward_at: Annotated[Literal["step", "end"], Served()] = "step"
    """With "step", each change of that value is paid at once. With "end", the value is paid at the last step."""
    shaping: Reward = None
    """A potential for reward shaping, in the same forms as `reward`."""
    gamma: Annotated[float | None, Served()] = Field(default=None, ge=0, le=1)
    """The discount of the shaping, from 0 to 1. By default it is 0.99."""
    settings: dict[str, Any] = Field(default={}, exclude=True)
    """For a subclass, and so not listed: those of its own options that change the rules."""


def require_unmade(env: Any, name: str) -> None:
    """Raise for an assignment to `name`, if the `env` has been made or reset."""
    if env.spec or vars(env).get("metrics"):
        raise AttributeError(f"{name} is fixed when an env is made: make another env to change it")


class Fixed:
    """An attribute that only an env's constructor may assign.

    Its arrays, spaces and records are sized by such values. So `env.size = 512`, as `set_attr` does it, would be
    ignored in silence or would send a kernel out of bounds. Without a `__get__`, reading costs nothing.
    """

    def __init__(self, name: str) -> None:
        self._name = name

    def __set__(self, env: Any, value: Any) -> None:
        require_unmade(env, self._name)
        vars(env)[self._name] = value


class FixedOption(Fixed):
    """An option, which its env may or may not keep as an attribute."""

    def __get__(self, env: Any, owner: Any = None) -> Any:
        if env is not None and self._name not in vars(env):
            raise AttributeError(
                f"the option {self._name} is not an attribute: those that change the rules are in `settings`"
            )
        return self if env is None else vars(env)[self._name]
