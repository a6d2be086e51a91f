"""A plain policy-gradient loop learns to paint through a window: python train_loop.py [UPDATES]"""

import sys

import gymnasium as gym
import numpy as np
import torch
from PIL import Image
from torch import nn

from sketchenv.wrappers import VectorStrokeWindow

UPDATES = int(sys.argv[1]) if len(sys.argv) > 1 else 3000
ENV_ID, SPREAD = "Easel-Natural-v0", 0.15

torch.manual_seed(0)
torch.set_num_threads(1)
envs = VectorStrokeWindow(gym.make_vec(ENV_ID, 128, autoreset_mode="SameStep"))
inputs, outputs = envs.single_observation_space.shape[0], envs.single_action_space.shape[0]
# The last output is the reward that the network expects, which is the baseline.
network = nn.Sequential(nn.Linear(inputs, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, outputs + 1))
optimiser = torch.optim.Adam(network.parameters(), 5e-4)


@torch.no_grad()
def test():
    """The mean score on the 40 test photographs, and a picture of the first eight paintings."""
    tests = VectorStrokeWindow(gym.make_vec(ENV_ID, 40, split="test", render_mode="rgb_array"))
    views, infos = tests.reset(options={"task": range(40)})
    ended = [False]
    while not all(ended):
        views, _, ended, _, infos = tests.step(network(torch.from_numpy(views))[:, :-1].numpy())
    return infos["score"].mean(), np.hstack(np.split(np.vstack(tests.render()[:8]), 4))


print(f"untrained: score {test()[0]:.3f}")
views, _ = envs.reset(seed=0)
for _ in range(UPDATES):
    means, expected = network(torch.from_numpy(views)).split([outputs, 1], dim=1)
    policy = torch.distributions.Normal(means, SPREAD)
    actions = policy.sample()
    views, rewards, *_ = envs.step(actions.numpy())
    advantages = torch.from_numpy(rewards).float() - expected[:, 0]
    loss = advantages.square().mean() - (advantages.detach() * policy.log_prob(actions).sum(1)).mean()
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()

score, picture = test()
Image.fromarray(picture).save("train_loop.png")
print(f"trained: score {score:.3f}; wrote train_loop.png")
