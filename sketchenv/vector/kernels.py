"""What a family's batch kernel is made of.

Each takes envs with `next_env` until none is left, runs its single env's rules on that env's `row_of` the states,
and calls `show` for its pictures.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from sketchenv.canvas.jit import inlined, kernel
from sketchenv.canvas.padded import copy_visible
from sketchenv.canvas.simd import take_ticket


class Work(NamedTuple):
    """One step of a batch. Threads take envs from the queue one at a time, so a large stroke holds up no other."""

    queue: np.ndarray  # the envs that play
    ticket: np.ndarray  # how many of those have been taken
    rows: np.ndarray  # each env's row in the stacked states
    actions: np.ndarray
    images: np.ndarray  # out: (image key, env, H, W, 3), or empty if no pictures are wanted
    outcomes: np.ndarray  # out: indices into the env's `outcomes`


@inlined
def next_env(work: Work) -> int:
    """The index of an env that no thread has taken yet, or -1."""
    ticket = take_ticket(work.ticket)
    return work.queue[ticket] if ticket < len(work.queue) else -1


@inlined
def show(picture: np.ndarray, work: Work, key: int, index: int) -> None:
    """Copy an env's picture into the observation, while it is still in this core's cache."""
    if work.images.size:
        copy_visible(picture, row_of(row_of(work.images, key), index))


@kernel
def copy_pictures(pictures: np.ndarray, rows: np.ndarray, images: np.ndarray, places: np.ndarray) -> None:
    """Copy the picture of each of `rows` to its place in `images`."""
    for index in range(len(rows)):
        copy_visible(row_of(pictures, rows[index]), row_of(images, places[index]))


def _row_type(stacked: Any) -> Any:
    if isinstance(stacked, types.Array):
        return stacked.copy(ndim=stacked.ndim - 1)
    return types.BaseTuple.from_types([_row_type(field) for field in stacked], stacked.instance_class)


def _emit_row(context: Any, builder: Any, kind: Any, value: Any, row: Any) -> Any:
    if not isinstance(kind, types.Array):
        fields = zip(kind, cgutils.unpack_tuple(builder, value), strict=True)
        return context.make_tuple(builder, _row_type(kind), [_emit_row(context, builder, *f, row) for f in fields])
    whole = context.make_array(kind)(context, builder, value)
    shape, strides = cgutils.unpack_tuple(builder, whole.shape), cgutils.unpack_tuple(builder, whole.strides)
    data = cgutils.pointer_add(builder, whole.data, builder.mul(row, strides[0]))
    view = context.make_array(_row_type(kind))(context, builder)
    populate_array(view, data=data, shape=shape[1:], strides=strides[1:], itemsize=whole.itemsize, meminfo=None)
    return view._getvalue()


@intrinsic
def row_of(typing: Any, stacked: Any, row: Any) -> Any:
    """One row of an array, or of every array in a named tuple.

    The views are borrowed. Ordinary ones would count references, and threads would fight over those counts.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _emit_row(context, builder, stacked, *args)

    return _row_type(stacked)(stacked, types.intp), emit
