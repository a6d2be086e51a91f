"""`vine` on the envs that are drawn on with a pen: the policy imitates the best of its own strokes.

In each state it previews many of its samples, and learns those that earn most (reward-weighted regression; Peters and
Schaal, 2007). Nothing is discounted.
"""

import math
import warnings
from typing import Any

import torch
from gymnasium.vector import VectorEnv
from pydantic import Field
from torch import Tensor
from torch.nn import functional
from typing_extensions import override

from sketchenv.core import SketchEnv
from sketchenv.envs.easel.brush import stroke_space
from sketchenv.training.algorithms.hyper import Amount, Count, NetworkHyper, Number, Size
from sketchenv.training.algorithms.learner import AveragingLearner, Round, descend
from sketchenv.training.algorithms.vine import require_paid_at_once
from sketchenv.training.batches import Collector
from sketchenv.training.networks.network import STOP_ABOVE, Network
from sketchenv.training.networks.player import require_finite
from sketchenv.training.networks.stroke_head import StrokeHead
from sketchenv.util.options import Whole
from sketchenv.wrappers import VectorStackedObservation

LABELS = 8  # drawn from a state's previews, by their weights
EXACT_SHARE = 0.25  # of the samples, which get no noise and so are the policy's strokes in play
ABANDONED_SHARE = 0.6  # of the episodes whose stroke earns nothing. The rest teach what to do after a mistake
WHOLE_EVERY = 8  # one env in so many plays as at a test, for the log and the curriculum
PATIENT_ROUNDS = 16
NOTHING_TO_LEARN = (
    "vine learns from what strokes earn at once, and so far all have earned the same. A preview asks no judge, and one "
    "stroke seldom closes an outline: try a dense reward, such as reward=traced"
)


class InkVineHyper(NetworkHyper):
    """The hyperparameters of `vine`, on an env that is not one of painting."""

    num_envs: Count = 32
    learning_rate: Amount = 5e-3
    patch: Count = 4
    width: Size = 24
    samples: Whole = Field(default=32, ge=4)
    """The strokes that are previewed in each state."""
    greed: Amount = 4
    """The logarithm of how much more the best of them weighs than the median one."""
    spread: Number = Field(default=0.5, ge=0.001, le=10)
    """The noise on their points, in cells of the network's grid."""

    @classmethod
    @override
    def suited_to(cls, env: SketchEnv) -> dict[str, Any]:
        if env.action_space != stroke_space() or not hasattr(env, "preview"):
            raise ValueError("vine trains on envs that preview, and whose action is a stroke: use ppo or imitate")
        require_paid_at_once(env)
        return {"resolution": min(128, *env.shape)}


class InkVine(AveragingLearner):
    """The algorithm `vine`, with the network of `imitate`."""

    Hyper = InkVineHyper
    hyper: InkVineHyper
    network: Network
    curve_spacing = 8192
    takes_tensors = False

    def __init__(self, envs: VectorEnv, hyper: InkVineHyper, seed: int, device: str) -> None:
        super().__init__(envs, hyper, seed, device)
        self._collector = Collector(VectorStackedObservation(envs, hyper.resolution), seed, self.means)
        self._has_seen_a_difference = False

    @override
    def learn(self, learning_rate: float) -> Round:
        cells, exact = self.network.look_at(self._collector.observations), int(EXACT_SHARE * self.hyper.samples)
        require_finite(cells)
        spreads = cells.new_tensor([0] * exact + [self.hyper.spread] * (self.hyper.samples - exact))
        head = self.network.head
        assert isinstance(head, StrokeHead)
        strokes, entropy = head.sample(cells, spreads)
        rewards = self._collector.preview(strokes)
        self._warn_if_all_alike(rewards)
        should_stop = rewards[:, :exact].mean(1) <= 0

        stop_logits = self.network.stop(cells)[:, 0]
        move_loss, stop_loss = self._move_loss(cells, strokes, rewards), _stop_loss(stop_logits, should_stop)
        descend(self.optimiser, move_loss + stop_loss, learning_rate)
        self.average()
        self.report(move=move_loss, stop=stop_loss, entropy=entropy.mean())

        self._play(strokes[:, 0], stop_logits.detach().sigmoid() > STOP_ABOVE, should_stop | (rewards[:, 0] <= 0))
        return Round(self.envs.num_envs, self._collector.take_episodes())

    def _play(self, strokes: Tensor, would_stop: Tensor, is_fruitless: Tensor) -> None:
        """Most envs leave a fruitless episode, or a weak policy would train on pages that it has scribbled over."""
        plays_whole = torch.arange(len(strokes), device=self.device) % WHOLE_EVERY == 0
        is_drawn = torch.rand(len(strokes), device=self.device) < ABANDONED_SHARE
        self._collector.end_with_next_step(plays_whole & would_stop)
        _, ended, _ = self._collector.step(strokes)
        self._collector.abandon(is_fruitless & is_drawn & ~plays_whole & ~ended)

    def _warn_if_all_alike(self, rewards: Tensor) -> None:
        self._has_seen_a_difference |= bool((rewards != rewards[:, :1]).any())
        if self.updates == PATIENT_ROUNDS and not self._has_seen_a_difference:
            warnings.warn(NOTHING_TO_LEARN, stacklevel=1)

    def _move_loss(self, cells: Tensor, strokes: Tensor, rewards: Tensor) -> Tensor:
        """Weights are relative within a state, so they suit a reward of any scale."""
        best = rewards.amax(1, keepdim=True)
        lead = best - rewards.median(1, keepdim=True).values
        weights = (self.hyper.greed * (rewards - best) / lead.clamp(min=1e-30)).exp()
        chosen = torch.multinomial(weights, LABELS, replacement=True)
        labels = strokes.take_along_dim(chosen[..., None], 1)
        return (self.network.head.imitation_loss(cells, labels) * (lead[:, 0] > 0)).mean()


def _stop_loss(logits: Tensor, should_stop: Tensor) -> Tensor:
    """The head is shifted, so that it passes `STOP_ABOVE` where stopping is more likely right than not."""
    shift = math.log(STOP_ABOVE / (1 - STOP_ABOVE))
    return functional.binary_cross_entropy_with_logits(logits - shift, should_stop.float())
