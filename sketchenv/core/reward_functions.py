"""Users' own reward functions, which take one state at a time or a whole batch."""

import functools
import inspect
import math
import pkgutil
import sys
import types
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from typing_extensions import override

from sketchenv.util.extras import require

RewardFunction = Callable[[dict[str, Any], dict[str, Any]], Any]  # of the observation and the terms


class Batched:
    """A reward function that takes many states in one call. See `batched`."""

    def __init__(self, function: RewardFunction, device: Any) -> None:
        functools.update_wrapper(self, function, updated=())
        self.function, self.device = function, device

    def __call__(self, observations: dict[str, np.ndarray], terms: dict[str, np.ndarray]) -> Any:
        """The observations may be the very ones that the agent will get, so the function must not change them."""
        if self.device is None:
            return self.function({key: _read_only(array) for key, array in observations.items()}, terms)
        import torch

        with torch.inference_mode(False):  # or they would not count their changes
            pictures = {key: torch.as_tensor(array, device=self.device) for key, array in observations.items()}
            numbers = {name: torch.as_tensor(array, device=self.device) for name, array in terms.items()}
        with torch.no_grad():
            values = self.function(dict(pictures), numbers)
        if any(tensor._version for tensor in pictures.values()):
            raise ValueError(f"the reward function {self.function!r} changed its read-only observation: clone it first")
        return torch.as_tensor(values).detach().cpu().double().numpy()

    def __get__(self, instance: Any, owner: Any = None) -> "Batched":
        """A decorated method is bound like any other."""
        if instance is None or not inspect.isfunction(self.function):
            return self
        return Batched(types.MethodType(self.function, instance), self.device)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # Gymnasium copies an env's options, and a copy of a network would stop learning

    @override
    def __reduce__(self) -> Any:
        """A decorated function is pickled by its name, which now stands for this object."""
        name = getattr(self, "__qualname__", "")
        is_decorated = getattr(sys.modules.get(self.__module__), name, None) is self
        return name if is_decorated else (Batched, (self.function, self.device))


def _read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view


def batched(function: RewardFunction | None = None, *, device: Any = None) -> Any:
    """Mark a reward function as one that values `n` states in one call.

    Use it as `batched(function)`, `@batched` or `@batched(device=...)`.

    Args:
        function: Takes the observations, with pictures as uint8 (n, H, W, 3), and the terms, each (n,). It returns `n`
            values, and must not change the observations.
        device: A torch device. The function then gets tensors on it in place of NumPy arrays, and no gradients are
            kept.

    Returns:
        What the options `reward` and `shaping` take.
    """
    if device is not None:
        require("train", "torch")
    return functools.partial(batched, device=device) if function is None else Batched(function, device)


def load_if_named(option: str, part: Any) -> Any:
    """The object that `part` names, if it has the form "module:function", or else `part`.

    An error names the `option`.
    """
    if not (isinstance(part, str) and ":" in part):
        return part
    try:
        return pkgutil.resolve_name(part)
    except (ImportError, AttributeError, ValueError) as error:
        usage = f'{option} is JSON such as {{"score": 1}}, a term, or module:function'
        raise ValueError(f"cannot load {part}: {error}. {usage}") from error


def value_of_one(function: RewardFunction, observation: dict[str, np.ndarray], terms: dict[str, float]) -> float:
    """What a reward `function` makes of one state, given its `observation` and `terms`."""
    if isinstance(function, Batched):
        observations = {key: array[None] for key, array in observation.items()}
        return values_of_many(function, observations, {name: np.array([term]) for name, term in terms.items()}).item()
    value = float(function(observation, terms))
    if not math.isfinite(value):
        raise ValueError(f"the reward function {function!r} returned {value}")
    return value


def values_of_many(
    function: RewardFunction, observations: dict[str, np.ndarray], terms: Mapping[str, np.ndarray]
) -> np.ndarray:
    """A float64 value for each of the states, which lie along the arrays' first axis."""
    count = len(observations["progress"])
    if not isinstance(function, Batched):
        values = np.empty(count)
        for index in range(count):
            observation = {key: array[index] for key, array in observations.items()}
            own_terms = {name: term.item(index) for name, term in terms.items()}
            values[index] = value_of_one(function, observation, own_terms)
        return values
    values = np.asarray(function(observations, dict(terms)), np.float64)
    check_one_value_each(function, values.shape, count)
    if not np.isfinite(values).all():
        raise ValueError(f"the reward function {function.function!r} returned {values[~np.isfinite(values)][0]}")
    return values.reshape(count)


def check_one_value_each(function: Batched, shape: tuple[int, ...], count: int) -> None:
    """Raise a ValueError unless a result of this `shape` holds one value for each of `count` states."""
    if shape not in ((count,), (count, 1)):
        raise ValueError(f"the reward function {function.function!r} must return shape ({count},), not {shape}")
