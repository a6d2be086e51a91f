"""A state is a named tuple of arrays, or of further such tuples. Stacked, each array gains a first axis of rows."""

from collections.abc import Callable
from typing import Any

import numpy as np


def stacked(state: Any, count: int) -> Any:
    """`count` copies of a state."""
    return _each_array(lambda array: np.repeat(array[None], count, 0), state)


def as_one_row(state: Any) -> Any:
    """A state as a stack of one, without a copy."""
    return _each_array(lambda array: array[None], state)


def rows_of(states: Any, rows: int | np.ndarray) -> Any:
    """Views of one row, or copies of several."""
    return _each_array(lambda array: array[rows], states)


def set_rows(states: Any, rows: int | np.ndarray, values: Any) -> None:
    """Copy `values`, which is one state or a stack of them, into those `rows` of `states`."""
    _each_array(lambda array, value: array.__setitem__(rows, value), states, values)


def _each_array(function: Callable[..., Any], state: Any, *others: Any) -> Any:
    if isinstance(state, np.ndarray):
        return function(state, *others)
    return type(state)(*(_each_array(function, *fields) for fields in zip(state, *others, strict=True)))
