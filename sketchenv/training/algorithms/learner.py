"""What the training loop asks of an algorithm."""

import copy
import functools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import torch
from gymnasium.vector import VectorEnv
from torch import nn
from typing_extensions import override

from sketchenv.core import SketchEnv
from sketchenv.vector.devices import is_being_recorded

AVERAGED_UPDATES = 100


class Round(NamedTuple):
    """What one call of `Learner.learn` played."""

    steps: int  # that the policy took
    episodes: list[tuple[int, float]]  # the level and the true score of each that it ended


def require_finite(*tensors: torch.Tensor) -> None:
    """Raise ValueError if any of the `tensors` holds NaN or infinity, which must reach neither a checkpoint nor a
    kernel.
    """
    if not all(tensor.isfinite().all() for tensor in tensors):
        raise ValueError("training has diverged: the policy holds NaN or infinity. Try a lower --hyper learning_rate")


def descend(optimiser: torch.optim.Optimizer, loss: torch.Tensor, learning_rate: Any) -> None:
    """Take one step down the gradient of `loss`, which is first cut to a length of 1."""
    optimiser.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_([each for group in optimiser.param_groups for each in group["params"]], 1)
    take_step(optimiser, learning_rate)


def take_step(optimiser: torch.optim.Optimizer, learning_rate: Any) -> None:
    """Step at this `learning_rate`: a float, or in a CUDA graph a tensor."""
    is_recorded = torch.is_tensor(learning_rate) and is_being_recorded(learning_rate.device)
    for group in optimiser.param_groups:
        group["lr"], group["capturable"] = learning_rate, is_recorded
    optimiser.step()


class Learner(ABC):
    """An algorithm that trains in `envs`, with the hyperparameters `hyper`, one round at a time."""

    curve_spacing = 4096  # the steps between the curve's first points
    takes_tensors = False  # whether it can play in a batch that lives on its device
    gpu_defaults: ClassVar[dict[str, Any]] = {}  # for a run that begins on a GPU, in place of `defaults`
    paints = False  # whether it has `paint`
    is_recordable = True  # whether its network can go into a CUDA graph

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

    def paint(self, observations: Any) -> torch.Tensor:
        """If it `paints`: the policy's strokes for a tensor batch's observations, by torch's own random numbers."""
        raise NotImplementedError

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """Tensors and plain values. The weights that play are under "policy"."""

    @abstractmethod
    def load(self, state: dict[str, Any]) -> None:
        """Go on from what `state` returned."""

    @abstractmethod
    def start_from(self, policy: dict[str, Any]) -> None:
        """Take another run's `state()["policy"]`, and nothing else of it."""


class TorchLearner(Learner):
    """An algorithm with one network and its optimiser."""

    network: nn.Module
    optimiser: torch.optim.Optimizer

    @property
    def player(self) -> Any:
        """The network that plays outside training."""
        return self.network

    @override
    def state(self) -> dict[str, Any]:
        return {"policy": self.network.state_dict(), "optimiser": self.optimiser.state_dict()}

    @override
    def load(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["policy"])
        self.optimiser.load_state_dict(state["optimiser"])

    @override
    def start_from(self, policy: dict[str, Any]) -> None:
        self.network.load_state_dict(policy)


class AveragingLearner(TorchLearner):
    """One whose policy is a running mean of its network's weights, which is steadier than the latest."""

    updates = 0

    @functools.cached_property
    @override
    def player(self) -> Any:
        return copy.deepcopy(self.network)

    @torch.no_grad()
    def average(self) -> None:
        """Call this after each update."""
        self.updates += 1
        share = max(1 / AVERAGED_UPDATES, 10 / (self.updates + 9))  # at first, older weights are only worse
        torch._foreach_lerp_(list(self.player.parameters()), list(self.network.parameters()), share)
        for kept, buffer in zip(self.player.buffers(), self.network.buffers(), strict=True):
            kept.copy_(buffer)

    @override
    def state(self) -> dict[str, Any]:
        latest = {"latest": self.network.state_dict(), "updates": self.updates}
        return super().state() | latest | {"policy": self.player.state_dict()}

    @override
    def load(self, state: dict[str, Any]) -> None:
        super().load(state | {"policy": state["latest"]})
        self.player.load_state_dict(state["policy"])
        self.updates = state["updates"]

    @override
    def start_from(self, policy: dict[str, Any]) -> None:
        self.network.load_state_dict(policy)
        self.player.load_state_dict(policy)
