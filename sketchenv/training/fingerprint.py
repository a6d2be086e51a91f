"""Tells one reward function or policy from another, so that a run cannot be continued under a different one."""

import functools
import hashlib
import types
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from sketchenv.core.reward_functions import Batched
from sketchenv.core.rewards import weighted_parts

MAX_DEPTH = 8  # of functions that call functions, and objects that hold objects


def weights_fingerprint(weights: Mapping[str, torch.Tensor]) -> str:
    """A short digest of a network's `weights`."""
    return hashlib.sha256(b"".join(tensor.cpu().numpy().tobytes() for tensor in weights.values())).hexdigest()[:16]


def reward_fingerprints(options: Mapping[str, Any]) -> dict[str, str]:
    """For `reward` and `shaping`, where they use functions: a digest of each, with its weight."""
    found = {}
    for option in ("reward", "shaping"):
        parts = weighted_parts(option, options.get(option))
        if digests := [f"{weight} * {fingerprint(part)}" for part, weight in parts if callable(part)]:
            found[option] = " + ".join(digests)
    return found


def fingerprint(function: Any) -> str:
    """A digest of a callable's code, and of the constants, variables and weights that it uses."""
    function = function.function if isinstance(function, Batched) else function
    home = getattr(function.func if isinstance(function, functools.partial) else function, "__module__", "")
    return hashlib.sha256(repr(_describe(function, home, MAX_DEPTH)).encode()).hexdigest()[:16]


def _describe(value: Any, home: str, depth: int) -> Any:
    """Code is followed only within the module `home`: a library's functions count by name."""

    def inner(*items: Any) -> list[Any]:
        return [_describe(item, home, depth - 1) for item in items]

    if isinstance(value, str | bytes | int | float | None):
        return value
    if depth == 0 or isinstance(value, types.ModuleType | type):
        return getattr(value, "__name__", "")
    if isinstance(value, torch.Tensor | np.ndarray | np.generic):
        array = value.detach().cpu().double().numpy() if isinstance(value, torch.Tensor) else np.asarray(value)
        return hashlib.sha256(array.tobytes()).hexdigest()
    if isinstance(value, Mapping):
        return inner(*value.keys(), *value.values())
    if isinstance(value, set | frozenset):
        return sorted(map(repr, inner(*value)))
    if isinstance(value, list | tuple):
        return inner(*value)
    if isinstance(value, functools.partial):
        return inner(value.func, value.args, value.keywords)
    if isinstance(value, types.MethodType):
        return inner(value.__func__, value.__self__)
    if isinstance(value, types.CodeType):
        return [value.co_code, value.co_names, *inner(*value.co_consts)]
    if isinstance(value, types.FunctionType) and value.__module__ == home:
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        used = [value.__globals__[name] for name in _names(value.__code__) if name in value.__globals__]
        return inner(value.__code__, value.__defaults__, value.__kwdefaults__, *cells, *used)
    if isinstance(value, torch.nn.Module):
        return inner(type(value).forward, value.state_dict())
    if type(value).__module__ == home:
        return inner(*filter(callable, vars(type(value)).values()), getattr(value, "__dict__", None))
    return getattr(value, "__qualname__", type(value).__qualname__)


def _names(code: types.CodeType) -> list[str]:
    nested = [name for constant in code.co_consts if isinstance(constant, types.CodeType) for name in _names(constant)]
    return [*code.co_names, *nested]
