"""Native batches beside SyncVectorEnv and EnvPool, and the cost of resets and of a reward network:
python benchmarks/batches.py [grids] [ink] [resets] [network]   (needs envpool and torch)
"""

import itertools
import sys
import time

import gymnasium as gym
import numpy as np
from timing import batch_stepping, compare, envpool_stepping, microseconds, started_batch, steady_allocator

from sketchenv import batched
from sketchenv.envs import SUITES

PAINTING = "Easel-Natural-v0"


def against_sync(env_id, size, steps, **options):
    return {
        "SyncVectorEnv": batch_stepping(env_id, 128, steps, sync=True, size=size, **options),
        "native, on two threads": batch_stepping(env_id, 128, steps, size=size, num_threads=2, **options),
    }


def grids():
    """EnvPool resets in the next step, which then counts as a step. So does the default mode here."""
    envpool = {"EnvPool's MiniGrid, which draws no picture": envpool_stepping("MiniGrid-Empty-8x8-v0", 128, 110)}
    for env_id, mode in itertools.product(SUITES["visuothink"], ("NextStep", "SameStep")):
        compare(f"128 of {env_id}, 64 px, {mode}", against_sync(env_id, 64, 110, autoreset_mode=mode) | envpool, 21)


def ink():
    for env_id in SUITES["easel-semantic"]:
        compare(f"128 of {env_id}, 128 px", against_sync(env_id, 128, steps=gym.make(env_id).budget), rounds=5)


def resets():
    print("\nThe step in which all 64 envs reset, over the median step")
    for env_id in (PAINTING, "Easel-Abstract-v0", "Easel-AppleOutline-v0", "Easel-Maze-v1"):
        budget, seconds = gym.make(env_id).budget, []
        envs, actions = started_batch(env_id, 64, 16 * budget, size=128, num_threads=2)
        for action in actions:
            start = time.perf_counter()
            envs.step(action)
            seconds.append(time.perf_counter() - start)
        seconds = seconds[8 * budget :]  # by now the heap has grown and the photos are decoded
        print(f"  {env_id:45}{np.median(seconds[budget - 1 :: budget]) / np.median(seconds):8.2f}")


def network():
    import torch
    from torch import nn

    layers = nn.Conv2d(3, 8, 8, 8), nn.ReLU(), nn.Conv2d(8, 16, 4, 4), nn.ReLU(), nn.Flatten(), nn.Linear(256, 1)
    critic = nn.Sequential(*layers)

    def judge(observations, terms):
        return critic(observations["canvas"].permute(0, 3, 1, 2) / 255)

    canvases = torch.from_numpy(gym.make_vec(PAINTING, 64).reset(seed=0)[0]["reference"])

    def network_alone():
        with torch.no_grad():
            return sum(len(judge({"canvas": canvases}, {})) for _ in range(128))

    def one_at_a_time(observation, terms):
        with torch.no_grad():
            return judge({"canvas": torch.from_numpy(observation["canvas"][None])}, {}).item()

    def stepping_with(steps=128, **options):
        return batch_stepping(PAINTING, 64, steps, num_threads=2, **options)

    mixed = {batched(judge, device="cpu"): 1, "ssim": 1}
    jobs = {
        "the step alone": stepping_with(),
        "the network alone": network_alone,
        "the network as a batched reward, with a term": stepping_with(reward=mixed),
        "the same with reward_at='end'": stepping_with(reward=mixed, reward_at="end"),
        "the network called for each env": stepping_with(16, reward=one_at_a_time),
    }
    for threads in (1, 2):
        torch.set_num_threads(threads)
        print(f"\n64 of {PAINTING} on two threads, and a small network on {threads}")
        costs = microseconds(jobs, rounds=15)
        both = costs["the step alone"] + costs["the network alone"]
        for name, cost in costs.items():
            print(f"  {name:45}{cost:8.1f} us  {cost / both:6.2f}x the sum of the first two")


if __name__ == "__main__":
    steady_allocator()
    parts = {part.__name__: part for part in (grids, ink, resets, network)}
    for name in sys.argv[1:] or parts:
        parts[name]()
