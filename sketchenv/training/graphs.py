"""CUDA graphs. Our networks are so small that launching their kernels from Python takes longer than running them."""

import collections
import functools
import gc
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

PLAIN_CALLS = 2  # before one is recorded: optimisers make their state in them, and libraries their workspaces
SIDE_STREAMS = 8
Function = TypeVar("Function", bound=Callable[..., Any])


def graphed(function: Function, device: torch.device | str, is_recordable: bool = True) -> Function:
    """`function`, replayed as one launch if the `device` is a GPU.

    It takes and returns nested tensors, and gets any float as a tensor. To be recordable, it must read no tensor's
    value on the host, and change nothing but tensors, in place. A user's code may do either.
    """
    if not (is_recordable and torch.device(device).type == "cuda"):
        return function
    recordings: dict[Any, _Recording] = collections.defaultdict(lambda: _Recording(function, device))

    def call(*arguments: Any) -> Any:
        leaves, layout = pytree.tree_flatten(arguments)
        return recordings[tuple(getattr(leaf, "shape", ()) for leaf in leaves)].play(leaves, layout)

    return call  # type: ignore[return-value]


class _Recording:
    """A function's graph, for arguments of one shape."""

    def __init__(self, function: Callable[..., Any], device: torch.device | str) -> None:
        self._function, self._device, self._calls = function, device, 0
        self._inputs: list[Tensor] = []
        self._outputs: Any = None
        self._graph = torch.cuda.CUDAGraph()

    def play(self, leaves: list[Any], layout: Any) -> Any:
        if not self._inputs:
            self._inputs = [
                torch.empty_like(leaf) if torch.is_tensor(leaf) else torch.empty((), device=self._device)
                for leaf in leaves
            ]
        for kept, leaf in zip(self._inputs, leaves, strict=True):
            kept.copy_(leaf) if torch.is_tensor(leaf) else kept.fill_(leaf)
        if self._calls <= PLAIN_CALLS:
            self._call(pytree.tree_unflatten(self._inputs, layout))
        if self._calls > PLAIN_CALLS:
            self._graph.replay()
        return pytree.tree_map_only(Tensor, Tensor.clone, self._outputs)

    def _call(self, arguments: Any) -> None:
        """Graphs cannot be recorded on the default stream, and the calls before must use the same one."""
        main = torch.cuda.current_stream(self._device)
        own = _streams(main.device)[-1]
        own.wait_stream(main)
        if self._calls == PLAIN_CALLS:
            gc.collect()  # to free an old graph in the middle of a recording would spoil it
        with torch.cuda.graph(self._graph, stream=own) if self._calls == PLAIN_CALLS else torch.cuda.stream(own):
            self._outputs = self._function(*arguments)
        main.wait_stream(own)
        self._calls += 1


def side_by_side(tensors: Sequence[Tensor]) -> Iterator[Tensor]:
    """Yield the `tensors`. On a GPU, the work on each runs beside that on the others, and is all done at the end."""
    if not (tensors and tensors[0].is_cuda):
        yield from tensors
        return
    main = torch.cuda.current_stream(tensors[0].device)
    streams = _streams(main.device)[: min(SIDE_STREAMS, len(tensors))]
    for stream in streams:
        stream.wait_stream(main)
    for index, tensor in enumerate(tensors):
        with torch.cuda.stream(streams[index % len(streams)]):
            yield tensor
    for stream in streams:
        main.wait_stream(stream)


@functools.cache
def _streams(device: torch.device) -> list[torch.cuda.Stream]:
    """The side streams, and then the one that records."""
    return [torch.cuda.Stream(device) for _ in range(SIDE_STREAMS + 1)]
