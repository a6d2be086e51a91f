"""PPO (Schulman et al., 2017) on the one network.

It is Stable-Baselines3's algorithm, and a test holds it to that. Here the rollouts are tensors, so they can stay on a
GPU. An action is the head's choice.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium.vector import VectorEnv
from pydantic import Field
from torch import Tensor
from torch.nn import functional
from typing_extensions import override

from sketchenv.core import SketchEnv
from sketchenv.training.algorithms.hyper import Amount, Count, RewardHyper, Share
from sketchenv.training.algorithms.learner import Pace, RewardLearner, Round, take_step
from sketchenv.training.graphs import graphed
from sketchenv.training.networks.heads import Noise
from sketchenv.util.options import Whole
from sketchenv.vector.devices import upload

LONGEST_GRADIENT = 0.5


class PPOHyper(RewardHyper):
    """The hyperparameters of `ppo`."""

    num_envs: Count = 128
    learning_rate: Amount = 2e-3
    batch_size: Whole = Field(default=128, ge=2)
    """The states in an update."""
    n_steps: Count = 8
    """The steps of each env between two rounds of updates."""
    n_epochs: Count = 1
    """The passes over those steps."""
    gae_lambda: Share = 0.8
    """That of generalised advantage estimation."""
    clip_range: Amount = 0.2
    """How far the probability ratio may move from 1."""
    vf_coef: Amount = 0.5
    """The weight of the value loss."""

    @classmethod
    @override
    def suited_to(cls, env: SketchEnv) -> dict[str, Any]:
        defaults = super().suited_to(env)
        if env.family == "painting":  # where rewards teach it only broad strokes, for which 8 by 8 cells are enough
            defaults["patch"] = max(2, defaults["resolution"] // 8)
        return defaults


class Experience(NamedTuple):
    """The steps of a round, one row each."""

    observations: Tensor
    choices: Tensor
    log_probs: Tensor
    advantages: Tensor
    returns: Tensor


class PPO(RewardLearner):
    """The algorithm `ppo`."""

    Hyper = PPOHyper
    hyper: PPOHyper
    pace = Pace(step=0.25e-3, move=0.17e-3)

    def __init__(self, envs: VectorEnv, hyper: PPOHyper, seed: int, device: str) -> None:
        seed %= 2**31  # as Stable-Baselines3 takes it
        super().__init__(envs, hyper, seed, device)
        self._rng = np.random.RandomState(seed)
        torch.manual_seed(seed)
        self._decide = graphed(self._decision, device, self.network.is_recordable)
        self._finish = graphed(self._advantages, device, self.network.is_recordable)
        self._update = graphed(self._descend, device, self.network.is_recordable)

    @override
    def learn(self, learning_rate: float) -> Round:
        experience, size = self._collect(), self.hyper.batch_size
        self.network.train()
        for _ in range(self.hyper.n_epochs):
            order = upload(self._rng.permutation(len(experience.returns)), self.device)
            for rows in order.split(size):
                self._update(Experience(*(field[rows] for field in experience)), learning_rate)
        return Round(len(experience.returns), self._collector.take_episodes())

    def _descend(self, batch: Experience, learning_rate: Any) -> None:
        self.optimiser.zero_grad()
        self._loss(batch).backward()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), LONGEST_GRADIENT)
        take_step(self.optimiser, learning_rate)

    @torch.no_grad()
    def _collect(self) -> Experience:
        """Play `n_steps` in every env. The result lists one env's steps after another's."""
        self.network.eval()
        collector, steps = self._collector, []
        for _ in range(self.hyper.n_steps):
            observations = collector.observations
            actions, choices, log_probs, values = self._decide(observations)
            rewards, ended, cut_off = collector.step(actions)
            for index, last in cut_off.items():  # a time limit ends the episode, but not what it was worth
                rewards[index] += self.hyper.gamma * self._values(last[None])[0]
            steps.append((observations, choices, log_probs, values, rewards, ended))
        observations, choices, log_probs, values, rewards, ended = (
            torch.stack(each, 1) for each in zip(*steps, strict=True)
        )
        advantages = self._finish(values, rewards, ended, collector.observations)
        fields = observations, choices, log_probs, advantages, advantages + values
        return Experience(*(field.flatten(0, 1) for field in fields))

    def _decision(self, observations: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The actions, the choices that they stand for, their log probabilities, and the states' values."""
        cells = self.network.features(observations)
        choices, log_probs, _ = self.network.head.decide(cells, Noise())
        return self.network.head.actions(choices.float()), choices.float(), log_probs, self.network.value(cells)[:, 0]

    def _values(self, observations: Tensor) -> Tensor:
        return self.network.value(self.network.features(observations))[:, 0]

    def _advantages(self, values: Tensor, rewards: Tensor, ended: Tensor, next_observations: Tensor) -> Tensor:
        """Generalised advantage estimation. The first three are (env, step)."""
        gamma, decay = self.hyper.gamma, self.hyper.gamma * self.hyper.gae_lambda
        next_values = self._values(next_observations)
        advantages, later = torch.empty_like(values), torch.zeros_like(next_values)
        for step in reversed(range(values.shape[1])):
            goes_on = ~ended[:, step]
            surprise = rewards[:, step] + gamma * next_values * goes_on - values[:, step]
            later = advantages[:, step] = surprise + decay * goes_on * later
            next_values = values[:, step]
        return advantages

    def _loss(self, batch: Experience) -> Tensor:
        cells = self.network.features(batch.observations)
        decision = self.network.head.decide(cells, Noise(), batch.choices)
        values, advantages = self.network.value(cells).flatten(), batch.advantages
        if len(advantages) > 1:
            advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        ratios, reach = (decision.log_prob - batch.log_probs).exp(), self.hyper.clip_range
        policy_loss = -torch.min(advantages * ratios, advantages * ratios.clamp(1 - reach, 1 + reach)).mean()
        value_loss = functional.mse_loss(batch.returns, values)
        entropy, approx_kl = decision.entropy.mean(), (ratios - 1 - decision.log_prob + batch.log_probs).mean()
        clipped = ((ratios - 1).abs() > reach).float().mean()
        self.report(policy=policy_loss, value=value_loss, entropy=entropy, approx_kl=approx_kl, clip_fraction=clipped)
        return policy_loss - self.hyper.ent_coef * entropy + self.hyper.vf_coef * value_loss
