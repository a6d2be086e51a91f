"""Stock Stable-Baselines3 PPO learns to paint through a window: python sb3_ppo.py [STEPS] [SEED]"""

import sys

import gymnasium as gym
import numpy as np
import torch
from PIL import Image
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecMonitor

from sketchenv.training.sb3 import SB3VecEnv
from sketchenv.wrappers import VectorStrokeWindow

STEPS = int(sys.argv[1]) if len(sys.argv) > 1 else 2_000_000
SEED = int(sys.argv[2]) if len(sys.argv) > 2 else 0
ENV_ID = "Easel-Natural-v0"


def test(model):
    """The mean score on the 40 test photographs, and a picture of the first eight paintings."""
    envs = VectorStrokeWindow(gym.make_vec(ENV_ID, 40, split="test", render_mode="rgb_array"))
    views, infos = envs.reset(options={"task": range(40)})
    ended = [False]
    while not all(ended):
        views, _, ended, _, infos = envs.step(model.predict(views, deterministic=True)[0])
    return infos["score"].mean(), np.hstack(np.split(np.vstack(envs.render()[:8]), 4))


torch.set_num_threads(1)
envs = VectorStrokeWindow(gym.make_vec(ENV_ID, 128, autoreset_mode="SameStep", num_threads=1))
policy = {"net_arch": [128, 128], "activation_fn": torch.nn.ReLU, "log_std_init": -1.5}
# A stroke's worth shows at once, so nothing is discounted.
model = PPO("MlpPolicy", VecMonitor(SB3VecEnv(envs)), 1e-3, 32, 512, 3, gamma=0, policy_kwargs=policy, seed=SEED)
print(f"untrained: score {test(model)[0]:.3f}")
score, picture = test(model.learn(STEPS))
Image.fromarray(picture).save("sb3_ppo.png")
print(f"trained: score {score:.3f}; wrote sb3_ppo.png")
