"""Checks array actions before any state changes, and puts them in the one form that kernels are compiled for."""

import math
import reprlib
from typing import Any

import numpy as np
from gymnasium import spaces

_FLOAT32 = np.dtype(np.float32)


def read_action(space: spaces.Space[Any], action: Any) -> Any:
    """One action, as a C-contiguous float32 vector or an int."""
    if (
        type(action) is np.ndarray
        and action.dtype == space.dtype == _FLOAT32
        and action.shape == space.shape
        and action.flags.carray
        and math.isfinite(sum(action.tolist()))
    ):
        return action  # the usual case, worth a microsecond of a step
    if isinstance(space, spaces.Discrete) and isinstance(action, int | np.integer) and 0 <= action < space.n:
        return int(action)
    checked = read_actions(space, action, ())
    return int(checked) if isinstance(space, spaces.Discrete) else checked


def read_actions(
    space: spaces.Space[Any], actions: Any, batch: tuple[int, ...], used: np.ndarray | None = None
) -> np.ndarray:
    """A batch of actions. Values count only in the rows that are `used`, as with `SyncVectorEnv`."""
    values, shape = np.asarray(actions), (*batch, *(space.shape or ()))
    if values.dtype.kind not in "buif":
        raise TypeError(f"an action holds numbers, but got {reprlib.repr(actions)}")
    if values.shape != shape:
        raise ValueError(f"the action must have shape {shape}, not {values.shape}")
    checked = values if used is None else values[used]
    if not np.isfinite(checked).all():
        raise ValueError("the action holds NaN or infinity")
    if isinstance(space, spaces.Box):
        return np.array(values.clip(space.low, space.high), np.float32, order="C")
    assert isinstance(space, spaces.Discrete)
    if values.dtype.kind not in "iu" or ((checked < 0) | (checked >= space.n)).any():
        raise ValueError(f"an action is an integer from 0 to {space.n - 1}, but got {reprlib.repr(actions)}")
    return np.array(values, np.int64, order="C")
