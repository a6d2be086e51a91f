"""Trains the painter's network from rewards alone, by previewing many strokes in each state (Schulman et al., 2015).

Each proposal is tried as it is, and under mirrored perturbations of its moves. Their rewards' differences estimate its
gradient, and its own reward teaches the rating. Nothing is discounted: a stroke is worth what it earns at once.
"""

from typing import Any, ClassVar

import torch
from gymnasium.vector import VectorEnv
from pydantic import Field
from torch import Tensor
from typing_extensions import override

from sketchenv.core import SketchEnv
from sketchenv.envs.easel.device.plain import PaintingTensorEnv
from sketchenv.training.algorithms.analytic import SMALL_GAIN, CascadeLearner, emphasis, excess_loss
from sketchenv.training.algorithms.hyper import Amount, Count, Number, PainterHyper
from sketchenv.training.algorithms.learner import AveragingLearner, Round, descend
from sketchenv.training.batches import sample_env
from sketchenv.training.painter.cascade import Cascade, Proposals, best_of, moved
from sketchenv.training.painter.colours import coloured_by_samples
from sketchenv.training.painter.gain_kernels import SHAPE_SIZE
from sketchenv.training.painter.windows import Scene

USUAL_BEST_GAIN = 40  # a reward is scaled to this, which puts it in the units of `analytic`
SHIFT_COST = 0.05  # keeps colours true unless a reward clearly pays for others. The score alone would tinge them green


def require_paid_at_once(env: SketchEnv) -> None:
    """Raise ValueError if the `env` pays only at the end."""
    if env.reward_rule.is_at_end:
        raise ValueError("vine learns from what each stroke earns at once: leave out reward_at, or use ppo")


class VineHyper(PainterHyper):
    """The hyperparameters of `vine`, on a painting env."""

    on_gpu: ClassVar = {"num_envs": 64, "directions": 8}

    learning_rate: Amount = 3e-3
    proposals: Count = 48
    directions: Count = 4
    """The pairs of opposite changes that are previewed for each proposal."""
    spread: Number = Field(default=0.07, ge=0.001, le=10)
    """The size of those changes, in the network's own outputs."""

    @classmethod
    @override
    def suited_to(cls, env: SketchEnv) -> dict[str, Any]:
        require_paid_at_once(env)
        return super().suited_to(env)

    @override
    def network_for(self, env: SketchEnv) -> Cascade:
        return Cascade(self.width, self.stages, for_any_reward=True)


class Vine(AveragingLearner, CascadeLearner):
    """The algorithm `vine`."""

    Hyper = VineHyper
    hyper: VineHyper

    def __init__(self, envs: VectorEnv, hyper: VineHyper, seed: int, device: str) -> None:
        super().__init__(envs, hyper, seed, device, is_recordable=not sample_env(envs).reward_rule.functions)
        if type(envs) is PaintingTensorEnv and envs.device.type == "cuda":
            raise ValueError("in plain torch, vine's previews are far too slow: set SKETCHENV_FUSED=1")

    @override
    def learn(self, learning_rate: float) -> Round:
        played = super().learn(learning_rate)
        self.average()
        return played

    @override
    def _learn_from(self, scene: Scene, by_stage: list[Proposals], learning_rate: Any) -> Tensor:
        ratings = torch.cat([stage.ratings for stage in by_stage], 1)
        moves = torch.cat([stage.moves for stage in by_stage], 1)
        gains, gradients = self._estimate(scene, by_stage)

        # Ratings are only ever compared on one canvas, so their level there is free.
        errors = ratings - (gains.relu() / SMALL_GAIN).log1p()
        rating_loss = (errors - errors.mean(1, keepdim=True)).square().mean()
        move_loss = -((moves * gradients).sum(2) * emphasis(gains)).mean()
        excess, shift = excess_loss(moves), SHIFT_COST * moves[..., SHAPE_SIZE:].abs().sum(2).mean()
        descend(self.optimiser, move_loss + rating_loss + excess + shift, learning_rate)
        self.report(move=move_loss, rating=rating_loss, excess=excess, shift=shift)
        # The policy's own choice. The best that was previewed would lead to states that it never reaches in play.
        return best_of(by_stage[-1].shapes, by_stage[-1].ratings)

    @torch.no_grad()
    def _estimate(self, scene: Scene, by_stage: list[Proposals]) -> tuple[Tensor, Tensor]:
        """Each proposal's gain, (B, n), and its gradient by the moves, (B, n, 14), in units that suit any reward."""
        count, spread = self.hyper.directions, self.hyper.spread
        directions = [torch.randn(count, *stage.moves.shape, device=self.device) for stage in by_stage]
        tried = [
            moved(scene, stage.window, stage.moves + spread * torch.cat([own, -own, torch.zeros_like(own[:1])]))
            for stage, own in zip(by_stage, directions, strict=True)
        ]
        strokes = coloured_by_samples(scene, torch.cat(tried, 2).transpose(0, 1).flatten(1, 2))
        transparent = torch.zeros_like(strokes[:, :1])  # it earns what any step does, such as the cost of a turn
        rewards = self._collector.preview(torch.cat([transparent, strokes], 1))
        idle, earned = rewards[:, 0], rewards[:, 1:].unflatten(1, (2 * count + 1, -1)).transpose(0, 1)
        # A policy cannot pass. Where every stroke loses, as under a high cost, it must learn those that lose least.
        baseline = torch.where(earned[-1].amax(1) > idle, idle, earned[-1].median(1).values)
        gains = earned - baseline[:, None]

        slopes = (gains[:count] - gains[count:-1]) / (2 * spread)
        gradients = (slopes[..., None] * torch.cat(directions, 2)).mean(0)
        best = gains[-1].amax(1)
        # Under a reward that rises in steps, most canvases have no stroke that gains, and at times none has.
        usual = torch.where(best > 0, best, torch.nan).nanmedian(0).values
        unit = torch.where(usual.isnan(), gains.abs().amax(), usual) / USUAL_BEST_GAIN + 1e-9
        return gains[-1] / unit, gradients / unit
