"""What a network must do to play, whatever has trained it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from sketchenv.tools import ToolCall


class Positions(NamedTuple):
    """A batch of states to move in. The numbers seed a player's draws, so the same state gives the same move."""

    observations: Any  # as a vector env gives them
    tasks: Sequence[int]
    steps: Sequence[int]
    seeds: Sequence[int] = ()  # of an evaluation's episodes. Without them, each is 0
    action_masks: np.ndarray | None = None


class Player(nn.Module, ABC):
    """A policy's network, outside training."""

    uses_masks = False

    @abstractmethod
    def move(self, positions: Positions) -> tuple[np.ndarray, np.ndarray]:
        """An array action for each of the `positions`, and whether it would rather stop there."""

    @torch.no_grad()
    def play(self, envs: Sequence[Any], seeds: Sequence[int] = ()) -> list[Any]:
        """A move for each env, or each `Rehearsal` of one: an array action, or the call that stops."""
        masks = np.stack([env.get_wrapper_attr("action_masks")() for env in envs]) if self.uses_masks else None
        observations = as_batch([env.observe() for env in envs])
        positions = Positions(observations, [env.task for env in envs], [env.steps for env in envs], seeds, masks)
        return [ToolCall(stop=True) if stop else action for action, stop in zip(*self.move(positions), strict=True)]


def as_batch(observations: Sequence[Any]) -> Any:
    """Single `observations`, dicts or arrays, as a vector env gives them."""
    if isinstance(observations[0], np.ndarray):
        return np.stack(observations)
    return {key: np.stack([each[key] for each in observations]) for key in observations[0]}


def require_finite(*tensors: Tensor) -> None:
    """Raise ValueError if any of the `tensors` holds NaN or infinity, which must reach neither a checkpoint nor a
    kernel.
    """
    if not all(tensor.isfinite().all() for tensor in tensors):
        raise ValueError("training has diverged: the policy holds NaN or infinity. Try a lower --hyper learning_rate")
