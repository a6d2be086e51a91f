"""The painter's network: a cascade, as in object detectors.

Random strokes go in. Each stage, with weights of its own, looks through a window along each stroke, moves the stroke
and rates it, and the better half go on to the next stage. The best at the end is played. Nothing is drawn or scored on
the way, so a stroke takes one forward pass.
"""

import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from typing_extensions import override

from sketchenv.training.networks.heads import small_output
from sketchenv.training.networks.player import Player, Positions, require_finite
from sketchenv.training.painter.colours import coloured, coloured_by_samples
from sketchenv.training.painter.gain_kernels import SHAPE_SIZE, TINT
from sketchenv.training.painter.windows import (
    CHANNELS,
    FACTS,
    POINTS,
    SECTIONS,
    SURROUNDINGS,
    Scene,
    Window,
    WindowCutter,
    seed_shapes,
    sideways,
    surroundings,
)

SECTION_FEATURES = 32
PLAYING_SEEDS = 128  # the random strokes that play begins each step from
PLAYED_AT_ONCE = 20  # canvases on a CPU. With 120, page faults double the time of each
SHIFT = 0.2  # of a colour's range, for each unit of output
LEAST_OPACITY = 0.3  # or a poor stroke would fade away, and learn no more


class Proposals(NamedTuple):
    """What one stage makes of n strokes on each of B canvases. With `Taste`, its three shifts follow the 11 values."""

    shapes: Tensor  # (B, n, 11)
    ratings: Tensor  # (B, n)
    moves: Tensor  # (B, n, 11): the outputs that led to the shapes
    window: Window  # that the stage looked through


def best_of(shapes: Tensor, ratings: Tensor, count: int = 1) -> Tensor:
    """The `count` best-rated of each canvas's `shapes`, (B, count, 11), without gradients."""
    places = ratings.topk(count).indices
    return shapes.detach().gather(1, places[..., None].expand(-1, -1, shapes.shape[2]))


class Taste(nn.Module):
    """What a stage needs to serve any reward: it sees a stroke's surroundings, and shifts its red, green and blue.

    Both layers begin at zero, so a stage that was trained without them paints as before.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.of_surroundings, self.shift = nn.Linear(SURROUNDINGS, width, bias=False), nn.Linear(width, 3)
        for weights in self.parameters():
            nn.init.zeros_(weights)


class Stage(nn.Module):
    """Moves and rates each stroke, from its window. `width` is the size of its hidden layers."""

    def __init__(self, width: int, for_any_reward: bool) -> None:
        super().__init__()
        self.of_section = nn.Linear(CHANNELS * POINTS, SECTION_FEATURES)
        self.of_window, self.of_facts = nn.Linear(SECTIONS * SECTION_FEATURES, width), nn.Linear(FACTS, width)
        self.norm, self.gated, self.merge = nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.Linear(width, width)
        self.head = small_output(width, SHAPE_SIZE + 1)  # a fresh stage leaves its strokes about as they were
        self.taste = Taste(width) if for_any_reward else None

    @override
    def forward(self, scene: Scene, window: Window) -> Proposals:
        sections = functional.silu(self.of_section(window.sections)).reshape(*window.polarity.shape, -1)
        hidden = self.of_window(sections) + self.of_facts(window.facts)
        if self.taste:
            hidden = hidden + self.taste.of_surroundings(surroundings(scene, window))
        gate, value = self.gated(self.norm(hidden)).chunk(2, 2)
        hidden = functional.silu(hidden + self.merge(functional.silu(gate) * value))
        outputs = self.head(hidden)

        # A rating is the logarithm of a gain, so one that counts from the stroke's size holds for sizes never seen.
        radius = window.frame.radii.mean(2)
        size = ((window.frame.length + 2 * radius) * (radius + 2)).sqrt()
        moves, ratings = outputs[..., :SHAPE_SIZE], outputs[..., SHAPE_SIZE] + size.log() - 2
        if self.taste:
            moves = torch.cat([moves, self.taste.shift(hidden)], 2)
        return Proposals(moved(scene, window, moves), ratings, moves, window)


def moved(scene: Scene, window: Window, moves: Tensor) -> Tensor:
    """The shapes that `moves`, (..., B, n, 11), stand for.

    Points move along and across the curve, in step with its size.
    """
    frame = window.frame
    end_along, end_across = 0.7 * frame.overhang, 0.4 * frame.half_width + 0.04 * frame.length
    along = moves[..., 0:6:2] * torch.stack([end_along, 0.1 * (frame.length + 2), end_along], -1)
    across = moves[..., 1:6:2] * torch.stack([end_across, 0.4 * frame.half_width, end_across], -1)
    points = frame.points + frame.directions * along[..., None] + sideways(frame.directions) * across[..., None]
    start, middle, end = (points / scene.size).unbind(-2)
    start, end = start.clamp(0, 1), end.clamp(0, 1)
    control = (2 * middle - (start + end) / 2).clamp(0, 1)

    above_hairline = functional.softplus(frame.radii - 0.5 + 0.4 * (frame.radii + 1) * moves[..., 6:8], beta=5)
    opacities = LEAST_OPACITY + 0.72 * torch.sigmoid(2 * moves[..., 8:10] + 2)  # a little past 1, to reach it
    brush = torch.stack([above_hairline / scene.radius_range, opacities], -1).flatten(-2).clamp(max=1)
    tint = 0.08 * moves[..., TINT] * window.polarity
    return torch.cat([start, control, end, brush, tint[..., None], SHIFT * moves[..., SHAPE_SIZE:]], -1)


class Cascade(Player):
    """Several `stages` in a row, each of this `width`. `for_any_reward` gives each a `Taste`."""

    is_recordable = True  # in a CUDA graph

    def __init__(self, width: int, stages: int, for_any_reward: bool = False) -> None:
        super().__init__()
        self.colour = coloured_by_samples if for_any_reward else coloured  # which completes shapes to strokes
        self.cut_windows = WindowCutter()
        self.stages = nn.ModuleList(Stage(width, for_any_reward) for _ in range(stages))

    @override
    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False) -> Any:
        """Weights fit with or without `Taste`, so that `vine` and `analytic` start from each other."""
        own_taste = {name: value for name, value in self.state_dict().items() if ".taste." in name}
        given = {name: value for name, value in state_dict.items() if own_taste or ".taste." not in name}
        return super().load_state_dict(own_taste | given, strict, assign)

    @override
    def forward(self, scene: Scene, seeds: Tensor, kept_share: float = 0.5, noise: float = 0) -> list[Proposals]:
        """Each stage's proposals. With `noise`, some go on that their ratings would have stopped."""
        shapes, found = seeds, []
        for stage in self.stages:
            found.append(stage(scene, self.cut_windows(scene, shapes)))
            ratings = found[-1].ratings
            if noise:
                gumbel = -torch.empty_like(ratings).exponential_().log()
                ratings = ratings + noise * gumbel
            shapes = best_of(found[-1].shapes, ratings, max(1, round(kept_share * shapes.shape[1])))
        return found

    def choose(self, scene: Scene, draws: Tensor) -> Tensor:
        """The shape to play on each canvas, (B, 1, 11), from the seeds that uniform `draws` place."""
        *_, last = self(scene, seed_shapes(scene, draws))
        return best_of(last.shapes, last.ratings)

    @override
    def move(self, positions: Positions) -> tuple[np.ndarray, np.ndarray]:
        seeds = itertools.zip_longest(positions.seeds, positions.steps, fillvalue=0)
        generators = (np.random.default_rng([seed % 2**64, step]) for seed, step in seeds)
        draws = np.stack([each.random((PLAYING_SEEDS, 4)) for each in generators])
        device = next(self.parameters()).device
        at_once, strokes = PLAYED_AT_ONCE if device.type == "cpu" else len(draws), []
        for first in range(0, len(draws), at_once):
            rows = slice(first, first + at_once)
            scene = Scene({key: value[rows] for key, value in positions.observations.items()}, device)
            shapes = self.choose(scene, scene.canvas.new_tensor(draws[rows]))
            require_finite(shapes)
            strokes.append(self.colour(scene, shapes)[:, 0].cpu().numpy())
        return np.concatenate(strokes), np.zeros(len(draws), bool)

    def paint(self, observations: Any) -> Tensor:
        """The strokes for a tensor batch's observations, by torch's own random numbers."""
        scene = Scene(observations, observations["canvas"].device)
        draws = torch.rand(len(scene.canvas), PLAYING_SEEDS, 4, device=scene.canvas.device)
        return self.colour(scene, self.choose(scene, draws))[:, 0]
