"""The one policy network: features for each cell of a grid, and a head that suits the action space."""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn
from typing_extensions import override

from sketchenv.canvas.raster import STROKE_SIZE
from sketchenv.core import SketchEnv
from sketchenv.envs.easel.brush import stroke_space
from sketchenv.tools import ToolCall
from sketchenv.training.algorithms.learner import TorchLearner
from sketchenv.training.batches import sample_env
from sketchenv.training.networks import own_features
from sketchenv.training.networks.heads import HIDDEN, BoxHead, DiscreteHead, Head, MaxOverCells, small_output
from sketchenv.training.networks.stroke_head import StrokeHead
from sketchenv.training.networks.unet import UNet
from sketchenv.util.options import check_count
from sketchenv.wrappers.stacked import Stacker

UNET_SIZES = ("patch", "width", "depth")
ARCHITECTURE = ("features", "resolution", *UNET_SIZES)  # the hyperparameters that weights depend on
STOP_ABOVE = 0.9  # stopping too early costs far more than a needless stroke


class CellFeatures(nn.Module):
    """Maps uint8 (batch, side, side, channels) stacked observations to (batch, grid * grid, width) features."""

    def __init__(self, shape: tuple[int, ...], hyper: dict[str, Any]) -> None:
        super().__init__()
        side, _, channels = shape
        space = spaces.Box(0, 255, (channels, side, side), np.uint8)
        if hyper["features"] == "unet":
            sizes = [check_count(name, hyper[name], 1, side if name == "patch" else 1024) for name in UNET_SIZES]
            self.layers: nn.Module = UNet(space, *sizes).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        else:
            self.layers = own_features.build(hyper["features"], space)
        with torch.no_grad():
            found = self.layers(torch.zeros(2, *space.shape)).shape
        if not (len(found) == 2 or (len(found) == 4 and found[2] == found[3])):
            raise ValueError(f"features must be (batch, width, grid, grid) or (batch, width), not {tuple(found)}")
        self.width, self.grid = found[1], found[2] if len(found) == 4 else 1

    @override
    def forward(self, stacked: Tensor) -> Tensor:
        features = self.layers(stacked.permute(0, 3, 1, 2).float().div_(255))
        return features.reshape(len(stacked), self.width, self.grid**2).transpose(1, 2)


class Network(nn.Module):
    """The policy for `env`, with a head for its actions, one for the value of a state, and one for when to stop."""

    def __init__(self, env: SketchEnv, hyper: dict[str, Any]) -> None:
        super().__init__()
        self.stack = Stacker(env.observation_space, hyper["resolution"])
        self.features = CellFeatures(self.stack.space.shape, hyper)
        self.head = _head_for(env, self.features.grid, self.features.width, hyper.get("log_std_init", -3))
        self.value = nn.Sequential(MaxOverCells(self.features.width, 32), small_output(HIDDEN, 1))
        # Whether to submit. No array action does that, so only imitation teaches it; untaught, it stays near a half.
        self.stop = nn.Sequential(MaxOverCells(self.features.width, 32), small_output(HIDDEN, 1))

    def look_at(self, stacked: np.ndarray | Tensor) -> Tensor:
        """The features of a batch of stacked observations."""
        return self.features(torch.as_tensor(stacked).to(self.stop[1].bias.device))  # type: ignore[arg-type]

    def _look_in_play(self, stacked: np.ndarray | Tensor) -> Tensor:
        was_training = self.training
        cells = self.eval().look_at(stacked)
        self.train(was_training)
        return cells

    @torch.no_grad()
    def play(self, envs: Sequence[SketchEnv]) -> list[Any]:
        """A move for each env. Its task and its step seed the draws, so the same state gives the same move."""
        cells = self._look_in_play(np.stack([self.stack(env.observe()) for env in envs]))
        seeds = [zlib.crc32(f"{env.task} {env.steps}".encode()) for env in envs]
        noise = self.head.playing_noise._replace(generators=[torch.Generator().manual_seed(seed) for seed in seeds])
        actions = self.head.actions(self.head.decide(cells, noise).choices).cpu().numpy()
        stops = self.stop(cells)[:, 0].sigmoid() > STOP_ABOVE
        return [ToolCall(stop=True) if stop else action for action, stop in zip(actions, stops, strict=True)]

    def paint(self, observations: Any) -> Tensor:
        """As `play`, for a tensor batch's observations. A painter never stops early."""
        cells = self._look_in_play(self.stack(observations))
        return self.head.actions(self.head.decide(cells, self.head.playing_noise).choices)


class NetworkLearner(TorchLearner):
    """An algorithm that trains `Network`. Any of them can start from another's weights."""

    paints = True
    network: Network

    def __init__(self, envs: Any, hyper: dict[str, Any], seed: int, device: str) -> None:
        super().__init__(envs, hyper, seed, device)
        self.network = Network(sample_env(envs), hyper).to(device)
        self.is_recordable = hyper["features"] == "unet"

    @override
    def act(self, envs: Sequence[SketchEnv]) -> list[Any]:
        return self.player.play(envs)

    @override
    def paint(self, observations: Any) -> Tensor:
        return self.player.paint(observations)

    @override
    def start_from(self, policy: dict[str, Any]) -> None:
        own_noise = {name: value for name, value in self.network.state_dict().items() if name == "head.log_std"}
        self.network.load_state_dict(policy | own_noise)  # `log_std_init` says how widely to explore


def _head_for(env: SketchEnv, grid: int, width: int, log_std: float) -> Head:
    space = env.action_space
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return DiscreteHead(space, grid, width)
    if space == stroke_space():
        return StrokeHead(env.used_values or STROKE_SIZE, grid, width, log_std)
    return BoxHead(space, width, log_std)  # type: ignore[arg-type]
