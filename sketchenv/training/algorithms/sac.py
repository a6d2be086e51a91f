"""Soft actor-critic, on the one network.

Stable-Baselines3's needs a policy whose every random draw has a gradient, and picking a cell has none. Here the
picks learn as in REINFORCE: of two actions drawn in one state, the one that the critic prefers becomes more likely.
"""

import copy
import math
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import VectorEnv
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional
from typing_extensions import override

from sketchenv.core import SketchEnv
from sketchenv.training.algorithms.hyper import Amount, Count, RewardHyper, Share
from sketchenv.training.algorithms.learner import Pace, RewardLearner, Round, descend
from sketchenv.training.algorithms.muon import Muon
from sketchenv.training.graphs import graphed
from sketchenv.training.networks.heads import HIDDEN, MaxOverCells, Noise, small_output
from sketchenv.training.networks.network import Network
from sketchenv.training.networks.stroke_head import StrokeHead
from sketchenv.util.options import Whole
from sketchenv.vector.devices import upload

SOFT_BOUND = 0.9


class SACHyper(RewardHyper):
    """The hyperparameters of `sac`."""

    num_envs: Count = 64
    learning_rate: Amount = 1e-3
    batch_size: Count = 64
    """The states in an update."""
    tau: Share = 0.02
    """The share by which the target critic follows the critic in an update."""
    learning_starts: Whole = Field(default=2000, ge=0)
    """The steps before the first update."""
    buffer_megabytes: Amount = 500
    """The most memory that the replay buffer takes."""

    @classmethod
    @override
    def suited_to(cls, env: SketchEnv) -> dict[str, Any]:
        if not isinstance(env.action_space, spaces.Box):
            raise ValueError("sac needs continuous actions: use ppo, or --set actions=stroke")
        return super().suited_to(env)


class Transitions(NamedTuple):
    """Steps of a batch, one row each."""

    observations: Tensor
    actions: Tensor
    rewards: Tensor
    ended: Tensor
    next_observations: Tensor


class ReplayBuffer:
    """Keeps the latest `rounds` steps of a batch."""

    def __init__(self, rounds: int, seed: int) -> None:
        self._rounds, self._added, self._rng = rounds, 0, np.random.RandomState(seed % 2**32)
        self._kept: list[Tensor] = []

    def add(self, transitions: Transitions) -> None:
        """Keep one step of every env, in place of the oldest once the buffer is full."""
        self._kept = self._kept or [field.new_empty(self._rounds, *field.shape) for field in transitions]
        for kept, field in zip(self._kept, transitions, strict=True):
            kept[self._added % self._rounds] = field
        self._added += 1

    def sample(self, count: int) -> Transitions:
        """`count` random transitions, drawn with replacement."""
        rounds = self._rng.randint(min(self._added, self._rounds), size=count)
        envs = self._rng.randint(self._kept[0].shape[1], size=count)
        places = upload(np.stack([rounds, envs]), self._kept[0].device).unbind()
        return Transitions(*(kept[places] for kept in self._kept))


class Critic(nn.Module):
    """Two estimates of an action's value, from the whole picture and from the features under a stroke's points."""

    def __init__(self, policy: Network, action_size: int) -> None:
        super().__init__()
        self.features = policy.new_features()
        self._points = 3 if isinstance(policy.head, StrokeHead) else 0
        self.pool = MaxOverCells(self.features.width)
        inputs = HIDDEN + self._points * self.features.width + action_size
        self.twins = nn.ModuleList(
            nn.Sequential(
                nn.Linear(inputs, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, HIDDEN), nn.ReLU(), small_output(HIDDEN, 1)
            )
            for _ in range(2)
        )

    @override
    def forward(self, cells: Tensor, actions: Tensor) -> Tensor:
        """Both estimates of the value of `actions` in the states whose features are `cells`, (batch, 2)."""
        values = 2 * actions.flatten(1) - 1
        inputs = [self.pool(cells), values]
        if self._points:
            grid = cells.transpose(1, 2).unflatten(2, (self.features.grid, -1))
            points = values[:, : 2 * self._points].reshape(-1, 1, self._points, 2)
            points = points.nan_to_num()  # on a CPU, the gradient at a NaN ends the process
            inputs.append(functional.grid_sample(grid, points, padding_mode="border", align_corners=False).flatten(1))
        return torch.cat([twin(torch.cat(inputs, 1)) for twin in self.twins], 1)


class SAC(RewardLearner):
    """The algorithm `sac`."""

    Hyper = SACHyper
    hyper: SACHyper
    pace = Pace(step=1.2e-3, move=0.27e-3)

    def __init__(self, envs: VectorEnv, hyper: SACHyper, seed: int, device: str) -> None:
        super().__init__(envs, hyper, seed, device)
        self.critic = Critic(self.network, math.prod(envs.single_action_space.shape or ())).to(device)
        self.target, self.critic_optimiser = copy.deepcopy(self.critic), Muon(self.critic)
        transition_bytes = 2 * self.network.stack.space.low.nbytes + 100
        capacity = int(hyper.buffer_megabytes * 1e6 / transition_bytes)
        self._buffer, self._steps = ReplayBuffer(max(1, capacity // envs.num_envs), seed), 0
        self._explore = graphed(self._random_actions, device, self.network.is_recordable)
        self._update = graphed(self._descend, device, self.network.is_recordable)

    @override
    def learn(self, learning_rate: float) -> Round:
        observations = self._collector.observations
        actions = self._explore(observations)
        rewards, ended, _ = self._collector.step(actions)
        episodes = self._collector.take_episodes()
        # Nothing is bootstrapped after an end, so the next observation may be a new task's.
        self._buffer.add(Transitions(observations, actions, rewards, ended, self._collector.observations))
        self._steps += len(actions)
        if self._steps >= self.hyper.learning_starts:
            self._update(self._buffer.sample(self.hyper.batch_size), learning_rate)
        return Round(len(actions), episodes)

    @torch.no_grad()
    def _random_actions(self, observations: Tensor) -> Tensor:
        head = self.network.head
        return head.actions(head.decide(self.network.features(observations), Noise()).choices)

    def _descend(self, batch: Transitions, learning_rate: Any) -> None:
        head, temperature = self.network.head, self.hyper.ent_coef
        with torch.no_grad():
            then = head.decide(self.network.features(batch.next_observations), Noise())
            later = self.target(self.target.features(batch.next_observations), head.actions(then.choices)).amin(1)
            soft_value = later + temperature * then.entropy
            targets = (batch.rewards + self.hyper.gamma * ~batch.ended * soft_value)[:, None]
        seen = self.critic.features(batch.observations)
        critic_loss = (self.critic(seen, batch.actions) - targets).square().mean()
        descend(self.critic_optimiser, critic_loss, learning_rate)
        for latest, target in zip(self.critic.parameters(), self.target.parameters(), strict=True):
            target.data.mul_(1 - self.hyper.tau).add_(latest.data, alpha=self.hyper.tau)

        pairs = head.decide(self.network.features(batch.observations).repeat(2, 1, 1), Noise())
        values = self.critic(seen.detach().repeat(2, 1, 1), head.actions(pairs.choices)).amin(1)
        values_of_the_other = values.roll(len(seen))  # of each pair
        advantages = (values - values_of_the_other).detach()
        gain = values + advantages * pairs.log_prob + temperature * pairs.entropy
        # The env clips a value beyond its bounds, so the critic's gradient cannot bring it back.
        overshoot = (pairs.choices[:, head.bounded].abs() - SOFT_BOUND).relu().square().sum(1)
        policy_loss = (overshoot - gain).mean()
        descend(self.optimiser, policy_loss, learning_rate)
        self.report(policy=policy_loss, critic=critic_loss, entropy=pairs.entropy.mean())

    def _critic_parts(self) -> dict[str, Any]:
        return {"critic": self.critic, "target": self.target, "critic_optimiser": self.critic_optimiser}

    @override
    def state(self) -> dict[str, Any]:
        return super().state() | {name: part.state_dict() for name, part in self._critic_parts().items()}

    @override
    def load(self, state: dict[str, Any]) -> None:
        super().load(state)
        for name, part in self._critic_parts().items():
            part.load_state_dict(state[name])

    @override
    def start_from(self, policy: dict[str, Any]) -> None:
        super().start_from(policy)
        for critic in (self.critic, self.target):
            critic.features.load_state_dict(self.network.features.state_dict())
