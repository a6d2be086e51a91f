"""What a worker of the tensor batch's supply runs. It imports no torch, which would take seconds and much memory."""

import signal
from typing import Any

import numpy as np

_worker: dict[str, Any] = {}


def generate(pictures: Any, level: int, numbers: list[int]) -> np.ndarray:
    """The references of these tasks, stacked."""
    distinct = {number: pictures.reference(level, number) for number in dict.fromkeys(numbers)}
    return np.stack([distinct[number] for number in numbers])


def set_up_worker(pictures: Any) -> None:
    """Keep the `pictures`, which may be large, for all of this process's jobs."""
    _worker["pictures"] = pictures
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the batch's process decides, and may want to save first


def in_worker(level: int, numbers: list[int]) -> np.ndarray:
    """`generate`, for this worker's pictures."""
    return generate(_worker["pictures"], level, numbers)
