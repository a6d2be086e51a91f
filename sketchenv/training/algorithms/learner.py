"""What the training loop asks of an algorithm."""

import copy
import functools
from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import torch
from gymnasium import spaces
from gymnasium.vector import VectorEnv
from torch import nn
from typing_extensions import override

from sketchenv.training.algorithms.hyper import Hyper, RewardHyper
from sketchenv.training.algorithms.muon import Muon
from sketchenv.training.batches import Collector, sample_env
from sketchenv.training.means import Means
from sketchenv.training.networks.network import Network
from sketchenv.training.painter.cascade import Cascade
from sketchenv.vector.devices import is_being_recorded
from sketchenv.wrappers import VectorStackedObservation

AVERAGED_UPDATES = 100


class Round(NamedTuple):
    """What one call of `Learner.learn` played."""

    steps: int  # that the policy took
    episodes: list[tuple[int, float]]  # the level and the true score of each that it ended


class Pace(NamedTuple):
    """About the seconds that an algorithm takes on one core. The curve is sized by these, and never by the clock."""

    step: float  # of training
    move: float  # in each task of the curve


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
    """An algorithm that trains a network in `envs`, with the hyperparameters `hyper`, one round at a time."""

    Hyper: ClassVar[type[Hyper]]
    pace = Pace(step=3e-3, move=0.7e-3)  # of those that train the U-Net at 128 px
    curve_spacing = 4096  # the fewest steps between the curve's points
    takes_tensors = True  # whether it can play in a batch that lives on its device

    def __init__(self, envs: VectorEnv, hyper: Any, seed: int, device: str) -> None:
        self.envs, self.hyper, self.device = envs, hyper, device
        self.network = hyper.network_for(sample_env(envs)).to(device)
        self.optimiser, self.means = Muon(self.network), Means(device)

    @abstractmethod
    def learn(self, learning_rate: float) -> Round:
        """Train for a moment. Every round takes as many steps."""

    def report(self, **losses: torch.Tensor) -> None:
        """Count one update's `losses`, each a single number, for TensorBoard. It can be called in a CUDA graph."""
        self.means.add({f"losses/{name}": loss for name, loss in losses.items()})

    @property
    def player(self) -> Network | Cascade:
        """The network that plays outside training."""
        return self.network

    def state(self) -> dict[str, Any]:
        """Tensors and plain values. The weights that play are under "policy"."""
        return {"policy": self.network.state_dict(), "optimiser": self.optimiser.state_dict()}

    def load(self, state: dict[str, Any]) -> None:
        """Go on from what `state` returned."""
        self.network.load_state_dict(state["policy"])
        self.optimiser.load_state_dict(state["optimiser"])

    def start_from(self, policy: dict[str, Any]) -> None:
        """Take another run's `state()["policy"]`, and nothing else of it."""
        self.network.load_state_dict(policy)


class RewardLearner(Learner):
    """One that trains `Network` from rewards. It gets stacked observations, and its rewards are scaled."""

    network: Network

    def __init__(self, envs: VectorEnv, hyper: RewardHyper, seed: int, device: str) -> None:
        super().__init__(envs, hyper, seed, device)
        is_one_array = isinstance(envs.single_observation_space, spaces.Box)  # which wrappers have made
        stacked = envs if is_one_array else VectorStackedObservation(envs, hyper.resolution)
        self._collector = Collector(stacked, seed, self.means, hyper.reward_scale)

    @override
    def start_from(self, policy: dict[str, Any]) -> None:
        own_noise = {name: value for name, value in self.network.state_dict().items() if name == "head.log_std"}
        super().start_from(policy | own_noise)  # `log_std_init` says how widely to explore


class AveragingLearner(Learner):
    """One whose policy is a running mean of its network's weights, which is steadier than the latest."""

    updates = 0

    @functools.cached_property
    @override
    def player(self) -> Network | Cascade:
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
