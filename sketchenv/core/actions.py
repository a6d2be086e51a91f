"""Checks array actions before any state changes, and puts them in the one form that kernels are compiled for."""

import math
import reprlib
from typing import Any

import numpy as np
from gymnasium import spaces

from sketchenv.canvas.jit import kernel
from sketchenv.tools import InvalidCall, Tool

_FLOAT32, _INTEGERS = np.dtype(np.float32), (int, np.integer)


class ActionReader:
    """Reads single actions of one space. The usual cases take a short way, worth microseconds of each step."""

    def __init__(self, space: spaces.Space[Any]) -> None:
        if not isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete):
            raise TypeError(f"an action space is a Box, Discrete or MultiDiscrete, not {space}")
        self._space, self._shape = space, space.shape
        self._is_vector = isinstance(space, spaces.Box) and space.dtype == _FLOAT32 and len(space.shape) == 1
        self._is_discrete = isinstance(space, spaces.Discrete)
        low, high = _bounds(space)
        self._low, self._high = float(np.max(low)), float(np.min(high))  # within these, no value needs clipping

    def __call__(self, action: Any) -> Any:
        """An int, or a C-contiguous array within the space's bounds."""
        if self._is_discrete and isinstance(action, _INTEGERS) and self._low <= (number := int(action)) <= self._high:
            return number
        is_usual = self._is_vector and type(action) is np.ndarray and action.dtype == _FLOAT32
        if is_usual and action.shape == self._shape and action.flags.carray and _within(action, self._low, self._high):
            return action
        if isinstance(action, dict):
            raise TypeError("an action holds numbers, or is a ToolCall(tool, arguments), but got a dict")
        checked = read_actions(self._space, action, ())
        return int(checked) if self._is_discrete else checked


def read_actions(
    space: spaces.Space[Any], actions: Any, batch: tuple[int, ...], used: np.ndarray | None = None
) -> np.ndarray:
    """Check `actions`, whose shape is `batch` and then the space's. Returns float32 clipped to a Box, or else int64.

    Values are checked only in the rows that are `used`, as with `SyncVectorEnv`.
    """
    values, shape = np.asarray(actions), (*batch, *(space.shape or ()))
    if values.dtype.kind not in "buif":
        raise TypeError(f"an action holds numbers, but got {reprlib.repr(actions)}")
    if values.shape != shape:
        raise ValueError(f"the action must have shape {shape}, not {values.shape}")
    checked = values if used is None else values[used]
    if values.dtype.kind == "f" and not np.isfinite(checked).all():
        raise ValueError("the action holds NaN or infinity")
    low, high = _bounds(space)
    if isinstance(space, spaces.Box):
        return np.array(values.clip(low, high), np.float32, order="C")
    if values.dtype.kind not in "iu" or np.count_nonzero((checked < low) | (checked > high)):
        raise ValueError(f"an action is an integer from {low} to {high}, but got {reprlib.repr(actions)}")
    return np.array(values, np.int64, order="C")


def count_previews(space: spaces.Space[Any], shape: tuple[int, ...], batch: tuple[int, ...]) -> int:
    """K, for actions to preview. Raises ValueError unless their `shape` is the `batch`, K, and then the space's."""
    leading, one = shape[: len(batch)], space.shape or ()
    if len(shape) == len(batch) or leading != batch or shape[len(batch) + 1 :] != one:
        wanted = ", ".join(map(str, (*batch, "K", *one)))
        raise ValueError(f"preview takes K actions for each env, with shape ({wanted}), not {shape}")
    return shape[len(batch)]


def action_of_call(space: spaces.Space[Any], tool: Tool, values: dict[str, Any]) -> Any:
    """The member of `space` that equals a tool's checked arguments."""
    if not tool.arguments:
        raise InvalidCall(f"{tool.name} has no array form.")
    if isinstance(space, spaces.Discrete):
        return int(tool.to_array(values, 1)[0])
    array = tool.to_array(values, math.prod(space.shape or ())).reshape(space.shape)
    return array if isinstance(space, spaces.Box) else array.astype(np.int64)


def _bounds(space: Any) -> tuple[Any, Any]:
    if isinstance(space, spaces.Box):
        return space.low, space.high
    return space.start, space.start + (space.n if isinstance(space, spaces.Discrete) else space.nvec) - 1


@kernel
def _within(values: np.ndarray, low: float, high: float) -> bool:
    for value in values:  # noqa: SIM110
        if not (low <= value <= high and math.isfinite(value)):
            return False
    return True
