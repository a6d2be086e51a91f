"""The one policy network: features for each cell of a grid, and a head that suits the action space."""

import functools
import itertools
import math
import zlib
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn
from typing_extensions import override

from sketchenv.canvas.raster import STROKE_SIZE
from sketchenv.core import SketchEnv
from sketchenv.envs.easel.brush import stroke_space
from sketchenv.training.networks import own_features
from sketchenv.training.networks.heads import HIDDEN, BoxHead, DiscreteHead, Head, MaxOverCells, Noise, small_output
from sketchenv.training.networks.player import Player, Positions
from sketchenv.training.networks.stroke_head import StrokeHead
from sketchenv.training.networks.unet import UNet
from sketchenv.util.options import check_count
from sketchenv.wrappers.stacked import Stacker

CNN = "sketchenv.training.features:SmallCNN"
STOP_ABOVE = 0.9  # stopping too early costs far more than a needless stroke
USUAL_MEAN, USUAL_SPREAD, LEAST_SPREAD = 0.75, 0.2, 0.005  # the first is where the U-Net centres its input
STOP_MARKING_ABOVE = 0.5  # a needless mark costs as much as a missing one


def is_picture(space: spaces.Space[Any]) -> bool:
    """Whether observations of this `space` are one image, uint8 (H, W, C)."""
    return isinstance(space, spaces.Box) and space.dtype == np.uint8 and len(space.shape) == 3


class Unstacked(NamedTuple):
    """Stands in for a `Stacker`, where wrappers have already made one array of the observation."""

    space: spaces.Box

    def __call__(self, observations: Any) -> Any:
        """The `observations`, as they are."""
        return observations


class CellFeatures(nn.Module):
    """Maps a batch of `space`, such as stacked observations, to (batch, grid * grid, width) features.

    If it `stretches`, the first picture of each stack is brought to one brightness and contrast.
    """

    def __init__(self, space: spaces.Box, features: str, unet_sizes: dict[str, int], stretches: bool = False) -> None:
        super().__init__()
        self._stretches = stretches
        self._is_picture = is_picture(space)
        if self._is_picture:
            space = spaces.Box(0, 255, (space.shape[2], *space.shape[:2]), np.uint8)
        elif features in ("unet", "cnn"):
            raise ValueError(f"features={features} needs a uint8 (H, W, C) picture, and the wrappers give {space}")
        if features == "unet":
            check_count("patch", unet_sizes["patch"], 1, space.shape[1])
            self.layers: nn.Module = UNet(space, **unet_sizes).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        elif features == "mlp":
            self.layers = _mlp([math.prod(space.shape), *[unet_sizes["width"]] * unet_sizes["depth"]])
        else:
            self.layers = own_features.build(CNN if features == "cnn" else features, space)
        with torch.no_grad():
            found = self.layers(torch.zeros(2, *space.shape)).shape
        if not (len(found) == 2 or (len(found) == 4 and found[2] == found[3])):
            raise ValueError(f"features must be (batch, width, grid, grid) or (batch, width), not {tuple(found)}")
        self.width, self.grid = found[1], found[2] if len(found) == 4 else 1

    @override
    def forward(self, stacked: Tensor) -> Tensor:
        inputs = (stacked.permute(0, 3, 1, 2) if self._is_picture else stacked).float()
        inputs = inputs.div_(255) if stacked.dtype == torch.uint8 else inputs
        if self._stretches:
            spread, mean = torch.std_mean(inputs[:, :3, ::2, ::2], (1, 2, 3), keepdim=True)
            inputs[:, :3] = USUAL_MEAN + USUAL_SPREAD * (inputs[:, :3] - mean) / (spread + LEAST_SPREAD)
        features = self.layers(inputs)
        return features.reshape(len(stacked), self.width, self.grid**2).transpose(1, 2)


def _mlp(sizes: list[int]) -> nn.Module:
    layers = [layer for pair in itertools.pairwise(sizes) for layer in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(nn.Flatten(), *layers)


class Network(Player):
    """The policy for `env`, with a head for its actions, one for the value of a state, and one for when to stop."""

    def __init__(
        self, env: SketchEnv, resolution: int, features: str, unet_sizes: dict[str, int], log_std: float
    ) -> None:
        super().__init__()
        self.is_recordable = features in ("unet", "mlp")  # in a CUDA graph. Other features may hold any code
        space = env.observation_space
        self.stack = Unstacked(space) if isinstance(space, spaces.Box) else Stacker(space, resolution)
        # A microscope's pictures can be so dim that the objects differ from the background by a few levels.
        stretches = env.family == "annotation" and features == "unet" and isinstance(self.stack, Stacker)
        self.new_features = functools.partial(CellFeatures, self.stack.space, features, unet_sizes, stretches)
        self.features = self.new_features()
        self.head = _head_for(env, self.features.grid, self.features.width, log_std)
        self.value = nn.Sequential(MaxOverCells(self.features.width, 32), small_output(HIDDEN, 1))
        # Whether to submit. No array action does that, so rewards cannot teach it; untaught, it stays near a half.
        self._stop_above = STOP_MARKING_ABOVE if env.family == "annotation" else STOP_ABOVE
        self.stop = nn.Sequential(MaxOverCells(self.features.width, 32), small_output(HIDDEN, 1))
        if env.family == "annotation":  # so that, untaught, it stays far under the lower bar too
            nn.init.constant_(self.stop[1].bias, -2)  # type: ignore[arg-type]

    def look_at(self, stacked: np.ndarray | Tensor) -> Tensor:
        """The features of a batch of stacked observations."""
        return self.features(torch.as_tensor(stacked).to(self.stop[1].bias.device))  # type: ignore[arg-type]

    def _look_in_play(self, stacked: np.ndarray | Tensor) -> Tensor:
        """A user's features may have a mode for training. To switch it costs as much as to look at one picture."""
        if self.is_recordable or not self.training:
            return self.look_at(stacked)
        cells = self.eval().look_at(stacked)
        self.train()
        return cells

    @override
    def move(self, positions: Positions) -> tuple[np.ndarray, np.ndarray]:
        cells = self._look_in_play(self.stack(positions.observations))
        seeds = [
            zlib.crc32(f"{task} {step}".encode()) for task, step in zip(positions.tasks, positions.steps, strict=True)
        ]
        noise = self.head.playing_noise._replace(generators=[torch.Generator().manual_seed(seed) for seed in seeds])
        actions = self.head.actions(self.head.decide(cells, noise).choices).cpu().numpy()
        return actions, (self.stop(cells)[:, 0].sigmoid() > self._stop_above).cpu().numpy()

    def paint(self, observations: Any) -> Tensor:
        """The strokes for a tensor batch's observations, by torch's own random numbers. A painter never stops early."""
        cells = self._look_in_play(self.stack(observations))
        return self.head.actions(self.head.decide(cells, self.head.playing_noise).choices)


def _head_for(env: SketchEnv, grid: int, width: int, log_std: float) -> Head:
    space = env.action_space
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return DiscreteHead(space, grid, width)
    if space == stroke_space():
        head = StrokeHead(env.used_values or STROKE_SIZE, grid, width, log_std, env.family == "annotation")
        if env.family in ("tracing", "annotation"):  # where one unlikely stroke can cost more than all others gain
            head.playing_noise = Noise(temperature=0, spread=0)
        return head
    return BoxHead(space, width, log_std)  # type: ignore[arg-type]
