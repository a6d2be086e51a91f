"""Our PPO, held to Stable-Baselines3's."""

import copy

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.wrappers.vector import TransformAction, TransformReward
from helpers import id_of
from stable_baselines3 import PPO
from stable_baselines3.common.policies import BasePolicy

from sketchenv.training.algorithms import ppo
from sketchenv.training.algorithms.muon import Muon
from sketchenv.training.batches import sample_env, stagger
from sketchenv.training.networks.heads import Noise
from sketchenv.training.sb3 import SB3VecEnv
from sketchenv.wrappers import VectorStackedObservation

SHARED = ("n_steps", "batch_size", "n_epochs", "gamma", "gae_lambda", "clip_range", "ent_coef", "vf_coef")


class NetworkPolicy(BasePolicy):
    def __init__(self, observation_space, action_space, schedule, network, use_sde):
        super().__init__(observation_space, action_space)
        self.network, self.optimizer = network, Muon(network)

    def decide(self, observations, choices=None):
        cells = self.network.features(observations.permute(0, 2, 3, 1))
        return self.network.head.decide(cells, Noise(), choices), self.network.value(cells)

    def forward(self, observations):
        decision, values = self.decide(observations)
        return decision.choices, values, decision.log_prob

    def evaluate_actions(self, observations, choices):
        decision, values = self.decide(observations, choices)
        return values, decision.log_prob, decision.entropy

    def predict_values(self, observations):
        return self.network.value(self.network.features(observations.permute(0, 2, 3, 1)))

    def _predict(self, observation, deterministic=False):
        return self(observation)[0]


class Staggered(gym.vector.VectorWrapper):
    def reset(self, **options):
        observations, infos = self.env.reset(**options)
        stagger(self.env, np.random.default_rng(infos["task"]))
        return observations, infos


def walks():
    return gym.make_vec(id_of("Navigation"), 6, autoreset_mode="SameStep", level=1, size=36, budget=5)


def paintings_with_a_time_limit():
    limit = [lambda env: gym.wrappers.TimeLimit(env, 3)]
    return gym.make_vec(id_of("Programmatic"), 6, "sync", {"autoreset_mode": "SameStep"}, limit, size=16, budget=6)


@pytest.mark.parametrize("make", [walks, paintings_with_a_time_limit])
def test_it_reaches_the_same_weights(make):
    hyper = ppo.PPOHyper.defaults(sample_env(make())) | {"resolution": 16, "batch_size": 20, "n_epochs": 2}
    ours = ppo.PPO(make(), ppo.PPOHyper(**hyper), 7, "cpu")
    network, first = copy.deepcopy(ours.network), copy.deepcopy(ours.network.state_dict())
    steps = sum(ours.learn(1e-3).steps for _ in range(2))

    envs = TransformAction(
        TransformReward(VectorStackedObservation(Staggered(make()), 16), lambda paid: paid * hyper["reward_scale"]),
        lambda choices: network.head.actions(torch.from_numpy(choices)).numpy(),
        single_action_space=gym.spaces.Box(-1e9, 1e9, (network.head.choice_size,)),
    )
    options = {key: hyper[key] for key in SHARED} | {"seed": 7, "device": "cpu"}
    with pytest.warns(UserWarning, match="truncated mini-batch"):
        PPO(NetworkPolicy, SB3VecEnv(envs), 1e-3, policy_kwargs={"network": network}, **options).learn(steps)
    torch.testing.assert_close(ours.network.state_dict(), network.state_dict(), atol=1e-5, rtol=0)
    assert (network.features.layers.patches.weight - first["features.layers.patches.weight"]).abs().max() > 1e-3
