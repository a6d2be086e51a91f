"""A state is a named tuple of arrays, or of further such tuples. Stacked, each array gains a first axis of rows."""

import operator
from collections.abc import Callable, Container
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
    return each_array(operator.itemgetter(rows), states)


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
    fields = zip(state, *others, strict=True)
    return type(state)(*[each_array(function, *f) if isinstance(f[0], tuple) else function(*f) for f in fields])


def arrays_in(state: Any, skipped: Container[str]) -> list[Any]:
    """A state's arrays, but for those in any field whose name is `skipped`."""
    arrays = []
    for name, field in state._asdict().items():
        if name not in skipped:
            arrays += arrays_in(field, skipped) if isinstance(field, tuple) else [field]
    return arrays
