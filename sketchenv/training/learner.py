"""What the training loop asks of an algorithm."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import load_env_creator
from gymnasium.vector import VectorEnv

from sketchenv.core import SketchEnv
from sketchenv.vector.native import NativeVectorEnv, single_env


class Round(NamedTuple):
    steps: int  # that the policy took
    episodes: list[tuple[int, float]]  # the level and the true score of each that it ended


class Learner(ABC):
    curve_spacing = 4096  # the steps between the curve's first points

    def __init__(self, envs: VectorEnv, hyper: dict[str, Any], seed: int, device: str) -> None:
        self.envs, self.hyper, self.device = envs, hyper, device

    @staticmethod
    @abstractmethod
    def defaults(env: SketchEnv) -> dict[str, Any]:
        """Every hyperparameter, for this env. Raises if the algorithm cannot train on it."""

    @abstractmethod
    def learn(self, learning_rate: float) -> Round:
        """Train for a moment. Every round takes as many steps."""

    @abstractmethod
    def act(self, envs: Sequence[SketchEnv]) -> list[Any]:
        """The policy's move in each env. They have all taken as many steps, and the same states give the same moves."""

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """Tensors and plain values. The weights that play are under "policy"."""

    @abstractmethod
    def load(self, state: dict[str, Any]) -> None: ...

    @abstractmethod
    def start_from(self, policy: dict[str, Any]) -> None:
        """Take another run's `state()["policy"]`, and nothing else of it."""


def make_batch(env_id: str, count: int, options: dict[str, Any], threads: int = 1) -> VectorEnv:
    """The id's own batch, or Gymnasium's for a user's env that has none."""
    entry_point = gym.spec(env_id.rpartition(":")[2]).vector_entry_point
    if entry_point:
        creator = load_env_creator(entry_point) if isinstance(entry_point, str) else entry_point
        if isinstance(creator, type) and issubclass(creator, NativeVectorEnv):
            options = {"num_threads": threads, **options}
        return gym.make_vec(env_id, count, autoreset_mode="SameStep", **options)
    return gym.make_vec(env_id, count, "sync", vector_kwargs={"autoreset_mode": "SameStep"}, **options)


def stagger(envs: VectorEnv, rng: np.random.Generator) -> None:
    """Cut each env's first episode short at random, or the whole batch would always be at one stage of its episodes."""
    for index in range(envs.num_envs):
        with single_env(envs, index) as env:
            env.unwrapped.steps = int(rng.integers(env.unwrapped.budget))
