"""Single grid and semantic envs beside their peers: python benchmarks/grids.py (needs minigrid)"""

import gymnasium as gym
from minigrid.wrappers import RGBImgObsWrapper
from timing import compare, steady_allocator, stepping

from sketchenv.envs import SUITES

MINIGRID = "MiniGrid-Empty-8x8-v0"


if __name__ == "__main__":
    steady_allocator()
    for size in (64, 256):
        minigrid = stepping(RGBImgObsWrapper(gym.make(MINIGRID), tile_size=size // 8), 500)
        ours = {env_id: stepping(gym.make(env_id, size=size)) for env_id in SUITES["visuothink"]}
        compare(f"One env, {size} px pictures", {"MiniGrid with RGBImgObsWrapper": minigrid, **ours})
    rewards = {"the score": {}, "closeness": {"reward": "closeness"}}
    walks = {name: gym.make("VisuoThink-Navigation-v0", size=64, **options) for name, options in rewards.items()}
    compare("One navigation env at 64 px, by reward", {name: stepping(env) for name, env in walks.items()})
    env_ids = ["Easel-Natural-v0", *(env_id for env_id in SUITES["easel-semantic"] if "Handwriting" not in env_id)]
    compare("One env, 128 px", {env_id: stepping(gym.make(env_id, size=128), 2048) for env_id in env_ids})
