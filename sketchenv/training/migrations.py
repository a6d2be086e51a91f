"""What the checkpoints of earlier releases need in order to load, and to play as they did.

Some hold a *retired* network, which nothing trains any more: Stable-Baselines3's stock policy on `cnn` or `centred`
features, or the `grid` painter.
"""

import threading
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn
from typing_extensions import override

from sketchenv.canvas.tensors import stroke_weights
from sketchenv.core import SketchEnv
from sketchenv.training.networks.player import Player, Positions
from sketchenv.wrappers.stacked import Stacker

GRID_BRUSHES = ((0.05, -1.8), (0.15, 0.5))  # each cell's fine and broad stroke: half length, and the radius as a logit
GRID_SHARPNESS = 3  # how much more often than its merit says a good stroke is drawn


def upgrade(contents: dict[str, Any]) -> None:
    """Bring a checkpoint's `contents` to the present version's form."""
    if contents["version"] == 1:
        contents["settings"] |= {"curriculum": False, "init": None}
    if contents["settings"]["algo"] == "analytic":  # which had one network, and no name for it
        contents["settings"]["hyper"].setdefault("features", "grid")


def is_stock(settings: dict[str, Any]) -> bool:
    """Whether a run with these `settings` trained Stable-Baselines3's stock policy."""
    return "layers" in settings["hyper"]


def is_retired(settings: dict[str, Any]) -> bool:
    """Whether a run with these `settings` trained a retired network."""
    return is_stock(settings) or settings["hyper"]["features"] == "grid"


def require_trainable(run: Path | str, settings: dict[str, Any]) -> None:
    """Raise ValueError if a `run` can be neither continued nor started from."""
    if is_retired(settings):
        raise ValueError(
            f"{run} holds the network that {settings['algo']} with features={settings['hyper']['features']} had in "
            "an earlier release, which is no longer trained. `sketchenv eval` and `sketchenv report` still take it. "
            "To train, begin a new run: use another --out, and do not start from this one"
        )


def refuse_retired_features(features: Any) -> None:
    """Raise a ValueError with the upgrade step, if a new run asks for these `features`."""
    if features in ("grid", "centred"):
        raise ValueError(
            f"features={features} is no longer trained: leave it out, for the default network. "
            "Its stored runs still play, in `sketchenv eval` and `sketchenv report`"
        )


def retired_player(env: SketchEnv, settings: dict[str, Any], seed: int) -> Player:
    """The network of a retired run's `settings`, with the weights that it began with under this `seed`."""
    torch.default_generator.manual_seed(seed % 2**31 if is_stock(settings) else seed)
    return StockPlayer(env, settings) if is_stock(settings) else GridPainter(env, settings["hyper"])


class StockPlayer(Player):
    """Stable-Baselines3's policy for PPO or SAC, which always plays its favourite action."""

    def __init__(self, env: SketchEnv, settings: dict[str, Any]) -> None:
        from sb3_contrib.ppo_mask import CnnPolicy as MaskedPolicy  # all slow to import
        from stable_baselines3 import ppo, sac
        from stable_baselines3.common.preprocessing import is_image_space_channels_first
        from stable_baselines3.common.vec_env import VecTransposeImage

        from sketchenv.training.features import SmallCNN

        super().__init__()
        hyper, actions = settings["hyper"], env.action_space
        self._stack = Stacker(env.observation_space, hyper["resolution"], "reference" in env.image_keys)
        self._is_signed = isinstance(actions, spaces.Box)
        self.uses_masks = not self._is_signed and env.has_wrapper_attr("action_masks")
        pictures = self._stack.space  # it takes the shortest axis for the channels, even where that is wrong
        kind: Any = sac.CnnPolicy if settings["algo"] == "sac" else MaskedPolicy if self.uses_masks else ppo.CnnPolicy
        self.policy = kind(
            pictures if is_image_space_channels_first(pictures) else VecTransposeImage.transpose_space(pictures),
            spaces.Box(-1, 1, actions.shape) if self._is_signed else actions,
            lambda progress: 0.0,
            net_arch=hyper["layers"],
            activation_fn=nn.ReLU,
            features_extractor_class=SmallCNN if hyper["features"] == "cnn" else CentredMap,
        )
        self._lock = threading.Lock()  # it keeps its latest distribution

    @override
    def load_state_dict(self, state_dict: Any, *arguments: Any, **options: Any) -> Any:
        return self.policy.load_state_dict(state_dict, *arguments, **options)

    @override
    def move(self, positions: Positions) -> tuple[np.ndarray, np.ndarray]:
        masks = {"action_masks": positions.action_masks} if self.uses_masks else {}
        with self._lock:
            actions, _ = self.policy.predict(self._stack(positions.observations), deterministic=True, **masks)
        return (actions + 1) / 2 if self._is_signed else actions, np.zeros(len(actions), bool)


class CentredMap(nn.Module):
    """A navigation map at one pixel a cell, shifted so that the walker, the bluest pixel, is in the middle.

    A move then always means the same thing to the layers that follow, wherever the walker stands.
    """

    def __init__(self, space: spaces.Box) -> None:
        super().__init__()
        self.side = space.shape[1]
        view = 2 * self.side - 1
        self.features_dim = view * view + 2 * view + 1

    @override
    def forward(self, images: Tensor) -> Tensor:
        red, _, blue, progress = images.unbind(1)
        walker, goal = (blue - red).flatten(1).argmax(1), (red - blue).flatten(1).argmax(1)
        is_open = (torch.maximum(red, blue) > 0.6).float()
        reach = self.side - 1
        window = torch.arange(2 * reach + 1, device=images.device)
        rows, columns = walker[:, None] // self.side + window, walker[:, None] % self.side + window
        batch = torch.arange(len(images), device=images.device)[:, None, None]
        view = nn.functional.pad(is_open, (reach,) * 4)[batch, rows[:, :, None], columns[:, None]]
        goal_row = rows == goal[:, None] // self.side + reach
        goal_column = columns == goal[:, None] % self.side + reach
        return torch.cat([view.flatten(1), 3 * goal_row, 3 * goal_column, progress[:, 0, :1]], 1)


class GridPainter(Player):
    """Each cell of a grid proposes two strokes and rates them. One is drawn by its merit, and given the best colour."""

    def __init__(self, env: SketchEnv, hyper: dict[str, Any]) -> None:
        super().__init__()
        self._stack, width = Stacker(env.observation_space, hyper["resolution"]), hyper["width"]
        self.local = nn.Sequential(nn.Conv2d(12, width // 2, 4, 2, 1), nn.SiLU(), nn.Conv2d(width // 2, width, 4, 2, 1))
        self.context = nn.ModuleList(nn.Conv2d(width, width, 3, padding=reach, dilation=reach) for reach in (1, 2, 1))
        self.head = nn.Conv2d(width, 11 * len(GRID_BRUSHES), 1)

    @override
    def forward(self, canvas: Tensor, reference: Tensor) -> tuple[Tensor, Tensor]:
        """Strokes without their colour, (B, proposals, 10), and their merits, (B, proposals)."""
        gap = (reference - canvas) / 64
        hidden = self.local(torch.cat([canvas / 128 - 1, reference / 128 - 1, gap, gap.abs()], 3).permute(0, 3, 1, 2))
        for layer in self.context:
            hidden = hidden + layer(nn.functional.silu(hidden))
        raw = self.head(nn.functional.silu(hidden)).permute(0, 2, 3, 1).reshape(len(canvas), -1, len(GRID_BRUSHES), 11)

        side = hidden.shape[2]
        cells = torch.cartesian_prod(*[(torch.arange(side).to(raw) + 0.5) / side] * 2)[:, None]
        reach, radius = raw.new_tensor(GRID_BRUSHES).T[..., None]
        centre = cells.flip(2) + 0.1 * raw[..., :2]
        is_odd = (cells.sum(2, keepdim=True) * side).round() % 2
        half = reach * (torch.cat([is_odd, 1 - is_odd], 2) + 2 * raw[..., 2:4])
        path = torch.cat([centre - half, centre + 2 * reach * raw[..., 4:6], centre + half], 3)
        path = path + (path.clamp(0, 1) - path) * 0.999
        opacity = torch.full_like(radius, 2)  # as a logit too
        brush = torch.sigmoid(raw[..., 6:10] + torch.cat([radius, opacity, radius, opacity], 1))
        return torch.cat([path, brush], 3).flatten(1, 2), raw[..., 10].flatten(1)

    @override
    def move(self, positions: Positions) -> tuple[np.ndarray, np.ndarray]:
        stacked = torch.from_numpy(self._stack(positions.observations)).float()
        canvas, reference = stacked[..., :3], stacked[..., 3:6]
        shapes, merits = self(canvas, reference)
        generators = (torch.Generator().manual_seed(step) for step in positions.steps)
        noise = torch.stack([torch.empty(merits.shape[1]).exponential_(generator=each).log() for each in generators])
        shapes = shapes[torch.arange(len(shapes)), (GRID_SHARPNESS * merits - noise).argmax(1)]
        weights = stroke_weights(shapes.clamp(0, 1), *canvas.shape[1:3])[..., None]
        wanted = (weights * (reference - (1 - weights) * canvas)).sum((1, 2))
        colours = (wanted / ((weights * weights).sum((1, 2)) + 1e-4)).clamp(0, 255)
        return torch.cat([shapes, colours / 255], 1).numpy(), np.zeros(len(shapes), bool)
