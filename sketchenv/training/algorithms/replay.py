"""A replay buffer of tensors, which stay on the learner's device."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from sketchenv.vector.devices import upload


class Transitions(NamedTuple):
    """Steps of a batch, one row each."""

    observations: Tensor
    actions: Tensor
    rewards: Tensor
    ended: Tensor
    next_observations: Tensor


class ReplayBuffer:
    """Keeps the latest `rounds` steps of a batch."""

    def __init__(self, rounds: int, seed: int) -> None:
        self._rounds, self._added, self._rng = rounds, 0, np.random.RandomState(seed % 2**32)
        self._kept: list[Tensor] = []

    def add(self, transitions: Transitions) -> None:
        """Keep one step of every env, in place of the oldest once the buffer is full."""
        self._kept = self._kept or [field.new_empty(self._rounds, *field.shape) for field in transitions]
        for kept, field in zip(self._kept, transitions, strict=True):
            kept[self._added % self._rounds] = field
        self._added += 1

    def sample(self, count: int) -> Transitions:
        """`count` random transitions, drawn with replacement."""
        rounds = self._rng.randint(min(self._added, self._rounds), size=count)
        envs = self._rng.randint(self._kept[0].shape[1], size=count)
        places = upload(np.stack([rounds, envs]), self._kept[0].device).unbind()
        return Transitions(*(kept[places] for kept in self._kept))
