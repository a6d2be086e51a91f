"""Stable-Baselines3's PPO, on the one network."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import VectorEnv
from gymnasium.wrappers.vector import TransformAction
from stable_baselines3 import PPO
from stable_baselines3.common.policies import BasePolicy
from torch import Tensor

from sketchenv.core import SketchEnv
from sketchenv.training.heads import Noise
from sketchenv.training.learner import Round
from sketchenv.training.muon import Muon
from sketchenv.training.network import Network, NetworkLearner
from sketchenv.training.reinforcement import Staggered, as_learners_see, network_defaults, run_sb3
from sketchenv.training.sb3 import SB3VecEnv

SB3_KEYS = ("n_steps", "batch_size", "n_epochs", "gamma", "gae_lambda", "clip_range", "ent_coef", "vf_coef")
NO_BOUND = 1e9  # PPO clips its actions to their space, which must be finite


class NetworkPolicy(BasePolicy):
    """`Network`, in the form that PPO asks for. Its actions are the head's choices."""

    def __init__(
        self, observation_space: spaces.Box, action_space: spaces.Box, _: Any, network: Network, use_sde: bool
    ) -> None:
        super().__init__(observation_space, action_space)
        self.network, self.optimizer = network, Muon(network)

    def _cells(self, observations: Tensor) -> Tensor:
        return self.network.features(observations.permute(0, 2, 3, 1))  # Stable-Baselines3 has put channels first

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        cells = self._cells(observations)
        decision = self.network.head.decide(cells, Noise())
        return decision.choices, self.network.value(cells), decision.log_prob

    def evaluate_actions(self, observations: Tensor, choices: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        cells = self._cells(observations)
        decision = self.network.head.decide(cells, Noise(), choices)
        return self.network.value(cells), decision.log_prob, decision.entropy

    def predict_values(self, observations: Tensor) -> Tensor:
        return self.network.value(self._cells(observations))

    def _predict(self, observation: Any, deterministic: bool = False) -> Tensor:
        return self(observation)[0]


class PPOLearner(NetworkLearner):
    @staticmethod
    def defaults(env: SketchEnv) -> dict[str, Any]:
        rollouts = {"num_envs": 128, "n_steps": 8, "batch_size": 128, "n_epochs": 1, "learning_rate": 2e-3}
        losses = {"gae_lambda": 0.8, "clip_range": 0.2, "ent_coef": 0.01, "vf_coef": 0.5}
        return {**rollouts, **losses, **network_defaults(env)}

    def __init__(self, envs: VectorEnv, hyper: dict[str, Any], seed: int, device: str) -> None:
        super().__init__(envs, hyper, seed, device)
        choices = spaces.Box(-NO_BOUND, NO_BOUND, (self.network.head.choice_size,))
        envs = TransformAction(as_learners_see(Staggered(envs), hyper), self._actions, single_action_space=choices)
        self._model = PPO(
            NetworkPolicy,  # type: ignore[arg-type]
            SB3VecEnv(envs),
            policy_kwargs={"network": self.network},
            seed=seed % 2**31,
            device=device,
            **{key: hyper[key] for key in SB3_KEYS},
        )
        self.optimiser = self._model.policy.optimizer

    def _actions(self, choices: np.ndarray) -> np.ndarray:
        return self.network.head.actions(torch.from_numpy(choices).to(self.device)).cpu().numpy()

    def learn(self, learning_rate: float) -> Round:
        return run_sb3(self._model, self.hyper["n_steps"] * self.envs.num_envs, learning_rate)
