"""Stable-Baselines3 on the native batch."""

import sys

import gymnasium as gym
from gymnasium.wrappers.vector import RescaleAction
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecMonitor

from sketchenv.training.features import SmallCNN
from sketchenv.training.sb3 import SB3VecEnv
from sketchenv.wrappers import VectorStackedObservation

STEPS = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000

envs = gym.make_vec("Easel-Programmatic-v0", 64, reward={"score": 20}, autoreset_mode="SameStep")
envs = RescaleAction(VectorStackedObservation(envs, size=16, difference=True), -1, 1)
policy = {"features_extractor_class": SmallCNN, "log_std_init": -1}
model = PPO("CnnPolicy", VecMonitor(SB3VecEnv(envs)), 1e-3, 32, 512, 3, gamma=0.7, policy_kwargs=policy, verbose=1)
model.learn(STEPS)
