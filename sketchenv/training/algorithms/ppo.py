"""PPO (Schulman et al., 2017) on the one network.

It is Stable-Baselines3's algorithm, and a test holds it to that. Here the rollouts are tensors, so they can stay on a
GPU. An action is the head's choice.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium.vector import VectorEnv
from torch import Tensor
from torch.nn import functional
from typing_extensions import override

from sketchenv.core import SketchEnv
from sketchenv.training.algorithms.learner import Round, take_step
from sketchenv.training.algorithms.muon import Muon
from sketchenv.training.algorithms.reinforcement import as_learners_see, network_defaults
from sketchenv.training.batches import Collector
from sketchenv.training.graphs import graphed
from sketchenv.training.networks.heads import Noise
from sketchenv.training.networks.network import NetworkLearner
from sketchenv.vector.devices import upload

LONGEST_GRADIENT = 0.5


class Experience(NamedTuple):
    """The steps of a round, one row each."""

    observations: Tensor
    choices: Tensor
    log_probs: Tensor
    advantages: Tensor
    returns: Tensor


class PPOLearner(NetworkLearner):
    """The algorithm `ppo`."""

    takes_tensors = True

    @staticmethod
    @override
    def defaults(env: SketchEnv) -> dict[str, Any]:
        rollouts = {"num_envs": 128, "n_steps": 8, "batch_size": 128, "n_epochs": 1, "learning_rate": 2e-3}
        losses = {"gae_lambda": 0.8, "clip_range": 0.2, "ent_coef": 0.01, "vf_coef": 0.5}
        return {**rollouts, **losses, **network_defaults(env)}

    def __init__(self, envs: VectorEnv, hyper: dict[str, Any], seed: int, device: str) -> None:
        super().__init__(envs, hyper, seed, device)
        self.optimiser = Muon(self.network)
        self._collector = Collector(as_learners_see(envs, hyper), seed % 2**31, device)
        self._rng = np.random.RandomState(seed % 2**31)
        torch.manual_seed(seed % 2**31)
        self._decide = graphed(self._decision, device, self.is_recordable)
        self._finish = graphed(self._advantages, device, self.is_recordable)
        self._update = graphed(self._descend, device, self.is_recordable)

    @override
    def learn(self, learning_rate: float) -> Round:
        experience, size = self._collect(), self.hyper["batch_size"]
        self.network.train()
        for _ in range(self.hyper["n_epochs"]):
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
        for _ in range(self.hyper["n_steps"]):
            observations = collector.observations
            actions, choices, log_probs, values = self._decide(observations)
            rewards, ended, cut_off = collector.step(actions)
            for index, last in cut_off.items():  # a time limit ends the episode, but not what it was worth
                rewards[index] += self.hyper["gamma"] * self._values(last[None])[0]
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
        gamma, decay = self.hyper["gamma"], self.hyper["gamma"] * self.hyper["gae_lambda"]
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
        ratios, reach = (decision.log_prob - batch.log_probs).exp(), self.hyper["clip_range"]
        policy_loss = -torch.min(advantages * ratios, advantages * ratios.clamp(1 - reach, 1 + reach)).mean()
        value_loss = functional.mse_loss(batch.returns, values)
        entropy_loss = -decision.entropy.mean()
        return policy_loss + self.hyper["ent_coef"] * entropy_loss + self.hyper["vf_coef"] * value_loss
