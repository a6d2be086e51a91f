"""What the training loop asks of an algorithm."""

from abc import ABC, abstractmethod
from typing import Any

import gymnasium as gym
from gymnasium.vector import VectorEnv

from sketchenv.core import SketchEnv
from sketchenv.core.env import Observation


class Learner(ABC):
    def __init__(self, envs: VectorEnv, hyper: dict[str, Any], seed: int, device: str) -> None:
        self.hyper, self.device = hyper, device

    @staticmethod
    @abstractmethod
    def defaults(env: SketchEnv) -> dict[str, Any]:
        """Every hyperparameter, for this env. Raises if the algorithm cannot train on it."""

    @abstractmethod
    def learn(self, progress: float) -> tuple[int, list[float]]:
        """Train for a moment, with this share of the budget spent. Returns the env steps taken, and the true
        scores of the episodes that ended.
        """

    @abstractmethod
    def act(self, observation: Observation, env: SketchEnv) -> Any:
        """The policy's action for one of the env's own observations. The same state gives the same action."""

    @abstractmethod
    def state(self) -> dict[str, Any]: ...

    @abstractmethod
    def load(self, state: dict[str, Any]) -> None: ...


def make_batch(env_id: str, count: int, options: dict[str, Any]) -> VectorEnv:
    """The id's own batch, or Gymnasium's for a user's env that has none."""
    if gym.spec(env_id.rpartition(":")[2]).vector_entry_point:
        return gym.make_vec(env_id, count, autoreset_mode="SameStep", **options)
    return gym.make_vec(env_id, count, "sync", vector_kwargs={"autoreset_mode": "SameStep"}, **options)


def decayed(rate: float, progress: float) -> float:
    """Constant at first, then down to a twentieth by the end of the budget."""
    return rate * min(1, max(0.05, 2 * (1 - progress)))
