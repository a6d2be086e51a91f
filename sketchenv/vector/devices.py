"""Torch devices: which are here, and how to pass them data without waiting for them."""

import numpy as np
import torch
from torch import Tensor

from sketchenv.core.reward_functions import Batched, RewardFunction


def usable_device(name: torch.device | str) -> torch.device:
    """The device of this `name`, with its index, so that "cuda" equals "cuda:0".

    Raises ValueError if it is not here.
    """
    if str(name).startswith("cuda") and not torch.cuda.is_available():
        raise ValueError("torch finds no CUDA device here")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, TypeError, AssertionError) as error:
        raise ValueError(
            f'device must be a torch device that is here, such as "cuda" or "cpu", not {name!r}'
        ) from error


def runs_on(function: RewardFunction, device: torch.device) -> bool:
    """Whether a reward function takes a whole batch of tensors on this device."""
    return isinstance(function, Batched) and function.device is not None and usable_device(function.device) == device


def upload(values: np.ndarray | Tensor, device: torch.device | str) -> Tensor:
    """`values` on the `device`. A plain copy to a GPU would first wait for all the work that is queued there."""
    tensor = torch.as_tensor(values)
    if torch.device(device).type == "cuda":
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=True)


def is_being_recorded(device: torch.device) -> bool:
    """Whether the caller's work is going into a compiled graph or a CUDA graph, whose replays run no Python."""
    return torch.compiler.is_compiling() or (device.type == "cuda" and torch.cuda.is_current_stream_capturing())


class Download:
    """A copy of a GPU's tensor to the host, which runs after the work that is queued so far."""

    def __init__(self, tensor: Tensor) -> None:
        self._copy = tensor.to("cpu", non_blocking=True)
        self._done = torch.cuda.current_stream(tensor.device).record_event()

    def result(self) -> Tensor:
        """The copy. This waits for no work that was queued after it."""
        self._done.synchronize()
        return self._copy
