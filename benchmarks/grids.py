"""The grid and semantic envs beside their peers: python benchmarks/grids.py (needs minigrid and envpool)"""

import envpool
import gymnasium as gym
import numpy as np
from minigrid.wrappers import RGBImgObsWrapper
from timing import batch_stepping, microseconds, steady_allocator, stepping

from sketchenv.envs import SUITES

MINIGRID = "MiniGrid-Empty-8x8-v0"


def envpool_stepping(num_envs, steps=500):
    envs = envpool.make_gymnasium(MINIGRID, num_envs=num_envs, num_threads=2)
    envs.reset()
    actions = np.random.default_rng(0).integers(envs.action_space.n, size=(steps, num_envs))
    return lambda: len([envs.step(action)[1] for action in actions]) * num_envs


def compare(title, jobs):
    """Each job's cost, and its ratio to the first."""
    costs = microseconds(jobs)
    print(f"\n{title}")
    for name, cost in costs.items():
        print(f"  {name:45}{cost:8.1f} us  {next(iter(costs.values())) / cost:6.2f}x the speed of the first")


if __name__ == "__main__":
    steady_allocator()
    for size in (64, 256):
        minigrid = stepping(RGBImgObsWrapper(gym.make(MINIGRID), tile_size=size // 8), 500)
        ours = {env_id: stepping(gym.make(env_id, size=size)) for env_id in SUITES["visuothink"]}
        compare(f"One env, {size} px pictures", {"MiniGrid with RGBImgObsWrapper": minigrid, **ours})
    ours = {env_id: batch_stepping(env_id, 64, size=64, num_threads=2) for env_id in SUITES["visuothink"]}
    compare(
        "64 envs on two threads, 64 px", {"EnvPool's MiniGrid, which draws no picture": envpool_stepping(64), **ours}
    )
    env_ids = ["Easel-Natural-v0", *(env_id for env_id in SUITES["easel-semantic"] if "Handwriting" not in env_id)]
    compare("One env, 128 px", {env_id: stepping(gym.make(env_id, size=128), 2048) for env_id in env_ids})
