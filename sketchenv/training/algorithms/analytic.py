"""Trains the painter's network on the gradient of each stroke's gain, through the renderer.

Every proposal of every stage learns to gain more, and to rate itself. The one that really gains most is played, which
lets a few proposals lead to canvases as good as those that many lead to in play.
"""

from abc import abstractmethod
from typing import Any

import torch
from gymnasium.vector import VectorEnv
from torch import Tensor
from torch.nn import functional
from typing_extensions import override

from sketchenv.training.algorithms.hyper import Amount, Count, PainterHyper
from sketchenv.training.algorithms.learner import Learner, Pace, Round, descend
from sketchenv.training.batches import Collector
from sketchenv.training.graphs import graphed
from sketchenv.training.networks.player import require_finite
from sketchenv.training.painter.cascade import Cascade, Proposals, best_of
from sketchenv.training.painter.gains import gains_by_autograd, gains_by_kernel
from sketchenv.training.painter.windows import Scene, seed_shapes

KEPT_SHARE, NOISE = 0.7, 0.2  # of the proposals that go on from a stage: later stages need examples too
LONGEST_MOVE = 2
SMALL_GAIN = 8  # in pixels of score. Ratings tell smaller gains apart less and less


class AnalyticHyper(PainterHyper):
    """The hyperparameters of `analytic`."""

    learning_rate: Amount = 6e-3
    proposals: Count = 32


class CascadeLearner(Learner):
    """An algorithm that trains a `Cascade`, on one step of every env in each round."""

    pace = Pace(step=12e-3, move=3.5e-3)
    curve_spacing = 16384
    hyper: PainterHyper
    network: Cascade

    def __init__(
        self, envs: VectorEnv, hyper: PainterHyper, seed: int, device: str, is_recordable: bool = True
    ) -> None:
        super().__init__(envs, hyper, seed, device)
        self._collector = Collector(envs, seed, self.means)
        self._update = graphed(self._propose_and_learn, device, is_recordable and self._collector.is_on_device)

    @override
    def learn(self, learning_rate: float) -> Round:
        self._collector.step(self._update(self._collector.observations, learning_rate))
        return Round(self.envs.num_envs, self._collector.take_episodes())

    def _propose_and_learn(self, observations: Any, learning_rate: Any) -> Tensor:
        scene = Scene(observations, self.device)
        draws = torch.rand(self.envs.num_envs, self.hyper.proposals, 4, device=self.device)
        by_stage = self.network(scene, seed_shapes(scene, draws), KEPT_SHARE, NOISE)
        if scene.canvas.is_cpu:  # a GPU's strokes are checked a round later
            require_finite(*(stage.shapes for stage in by_stage))
        return self.network.colour(scene, self._learn_from(scene, by_stage, learning_rate))[:, 0]

    @abstractmethod
    def _learn_from(self, scene: Scene, by_stage: list[Proposals], learning_rate: Any) -> Tensor:
        """Update the network on its proposals. Returns the shapes to play, (B, 1, 11)."""


class Analytic(CascadeLearner):
    """The algorithm `analytic`."""

    Hyper = AnalyticHyper

    @override
    def _learn_from(self, scene: Scene, by_stage: list[Proposals], learning_rate: Any) -> Tensor:
        shapes = torch.cat([stage.shapes for stage in by_stage], 1)
        ratings = torch.cat([stage.ratings for stage in by_stage], 1)
        moves = torch.cat([stage.moves for stage in by_stage], 1)
        find_gains = gains_by_autograd if self._collector.is_on_device else gains_by_kernel
        gains, gradients = find_gains(scene, shapes)

        rating_loss = functional.mse_loss(ratings, (gains.relu() / SMALL_GAIN).log1p())
        shape_loss = -((shapes * gradients).sum(2) * emphasis(gains)).mean()
        excess = excess_loss(moves)
        descend(self.optimiser, shape_loss + rating_loss + excess, learning_rate)
        self.report(shape=shape_loss, rating=rating_loss, excess=excess)
        return best_of(shapes, gains)


def excess_loss(moves: Tensor) -> Tensor:
    """A fresh stage's strokes mostly lose. It must not learn to throw them off the canvas, where no gradient is."""
    return (moves.abs() - LONGEST_MOVE).relu().square().sum(2).mean()


def emphasis(gains: Tensor) -> Tensor:
    """Only a canvas's best stroke is played, so those near it matter most. Gains are measured against that best, or
    the first strokes, which gain most, would drown out the rest.
    """
    best = gains.amax(1, keepdim=True).relu() + 2
    return (1.5 * gains / best - 0.5).exp() / best
