"""A state is a named tuple of arrays, or of further such tuples. Stacked, each array gains a first axis of rows."""

from collections.abc import Callable
from typing import Any

import numpy as np


def stacked(state: Any, count: int) -> Any:
    """`count` copies of a state."""
    return each_array(lambda array: np.repeat(array[None], count, 0), state)


def as_one_row(state: Any) -> Any:
    """A state as a stack of one, without a copy."""
    return each_array(lambda array: array[None], state)


def rows_of(states: Any, rows: Any) -> Any:
    """Views of one row, or copies of several."""
    return each_array(lambda array: array[rows], states)


def set_rows(states: Any, rows: Any, values: Any) -> None:
    """Copy `values`, which is one state or a stack of them, into those `rows` of `states`."""
    for field, value in zip(states, values, strict=True):
        if isinstance(field, tuple):
            set_rows(field, rows, value)
        else:
            field[rows] = value


def each_array(function: Callable[..., Any], state: Any, *others: Any) -> Any:
    """The state that `function` makes of each array or tensor, which it gets with its like in the `others`."""
    if not isinstance(state, tuple):
        return function(state, *others)
    return type(state)(*(each_array(function, *fields) for fields in zip(state, *others, strict=True)))
