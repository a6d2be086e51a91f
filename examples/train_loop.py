"""A plain training loop: a small network learns to paint through the differentiable renderer."""

import sys

import gymnasium as gym
import torch
from torch import nn

from sketchenv.training.differentiable import draw_stroke
from sketchenv.wrappers import VectorStackedObservation

UPDATES = int(sys.argv[1]) if len(sys.argv) > 1 else 1600
SIZE, BUDGET = 16, 8

envs = VectorStackedObservation(
    gym.make_vec("Easel-Programmatic-v0", 32, budget=BUDGET, autoreset_mode="SameStep"), SIZE
)
layers = nn.Conv2d(7, 32, 4, 4), nn.SiLU(), nn.Flatten(), nn.Linear(512, 128), nn.SiLU(), nn.Linear(128, 13)
policy = nn.Sequential(*layers, nn.Sigmoid())
optimiser = torch.optim.Adam(policy.parameters(), 1e-3)

observations, _ = envs.reset(seed=0)
for update in range(1, UPDATES + 1):
    images = torch.from_numpy(observations).float()
    strokes = policy(images.permute(0, 3, 1, 2) / 128 - 1)
    loss = (draw_stroke(images[..., :3], strokes) - images[..., 3:6]).square().mean()
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()

    observations, _, _, _, infos = envs.step(strokes.detach().numpy())
    if update % (25 * BUDGET) in (0, BUDGET):
        print(f"update {update}: score {infos['final_info']['score'].mean():.3f}")
