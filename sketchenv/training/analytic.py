"""Trains the painter's network on the gradient of each stroke's gain, through the renderer.

Every proposal of every stage learns to gain more, and to rate itself. The one that really gains most is played, which
lets a few proposals lead to canvases as good as those that many lead to in play.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from gymnasium.vector import VectorEnv
from torch import Tensor
from torch.nn import functional
from typing_extensions import override

from sketchenv.core import SketchEnv
from sketchenv.training.batches import Rollouts
from sketchenv.training.cascade import Cascade, best_of, coloured
from sketchenv.training.gains import gains_by_autograd, gains_by_kernel
from sketchenv.training.learner import Round, TorchLearner, require_finite
from sketchenv.training.muon import Muon, descend
from sketchenv.training.windows import Scene, seed_shapes

KEPT_SHARE, NOISE = 0.7, 0.2  # of the proposals that go on from a stage: later stages need examples too
LONGEST_MOVE = 2
SMALL_GAIN = 8  # in pixels of score. Ratings tell smaller gains apart less and less


def require_painting(env: SketchEnv) -> None:
    """Raise ValueError unless `env` is a painting env."""
    if env.family != "painting":
        raise ValueError("analytic trains on the painting envs only: use ppo, sac or imitate")


class Analytic(TorchLearner):
    """The algorithm `analytic`, which trains a `Cascade`."""

    curve_spacing = 16384  # a point costs as much as 4,000 steps
    takes_tensors = True
    network: Cascade

    @staticmethod
    @override
    def defaults(env: SketchEnv) -> dict[str, Any]:
        require_painting(env)
        return {
            "features": "windows",
            "width": 176,
            "stages": 4,
            "num_envs": 16,
            "proposals": 32,
            "learning_rate": 6e-3,
        }

    def __init__(self, envs: VectorEnv, hyper: dict[str, Any], seed: int, device: str) -> None:
        super().__init__(envs, hyper, seed, device)
        self.network = Cascade(hyper["width"], hyper["stages"]).to(device)
        self.optimiser, self._rollouts = Muon(self.network), Rollouts(envs, seed, device)

    @override
    def learn(self, learning_rate: float) -> Round:
        scene = Scene(self._rollouts.observations, self.device)
        draws = torch.rand(self.envs.num_envs, self.hyper["proposals"], 4, device=self.device)
        by_stage = self.network(scene, seed_shapes(scene, draws), KEPT_SHARE, NOISE)
        shapes, ratings, moves = (torch.cat(parts, 1) for parts in zip(*by_stage, strict=True))
        require_finite(shapes)
        find_gains = gains_by_autograd if self._rollouts.is_on_device else gains_by_kernel
        gains, gradients = find_gains(scene, shapes)

        rating_loss = functional.mse_loss(ratings, (gains.relu() / SMALL_GAIN).log1p())
        shape_loss = -((shapes * gradients).sum(2) * _emphasis(gains)).mean()
        # A fresh stage's strokes mostly lose. It must not learn to throw them off the canvas, where no gradient is.
        excess = (moves.abs() - LONGEST_MOVE).relu().square().sum(2).mean()
        descend(self.optimiser, shape_loss + rating_loss + excess, learning_rate)
        self._rollouts.step(coloured(scene, best_of(shapes, gains)[:, 0]))
        return Round(self.envs.num_envs, self._rollouts.take_episodes())

    @override
    def act(self, envs: Sequence[SketchEnv]) -> list[np.ndarray]:
        return self.network.play(envs)


def _emphasis(gains: Tensor) -> Tensor:
    """Only a canvas's best stroke is played, so those near it matter most. Gains are measured against that best, or
    the first strokes, which gain most, would drown out the rest.
    """
    best = gains.amax(1, keepdim=True).relu() + 2
    return (1.5 * gains / best - 0.5).exp() / best
