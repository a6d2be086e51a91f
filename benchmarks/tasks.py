"""Scores on the paper's grid tasks, and whether training tasks can be solved: python benchmarks/tasks.py [COUNT]"""

import sys

import gymnasium as gym
import numpy as np
from levels import returns

from sketchenv.envs import SUITES

NAVIGATION, TILING = SUITES["visuothink"]
PAPER_LEVELS = [(NAVIGATION, 3), (NAVIGATION, 4), (NAVIGATION, 5), (TILING, 2)]

if __name__ == "__main__":
    for env_id, level in PAPER_LEVELS:
        env = gym.make(env_id, split="test", preset="paper", level=level)
        for agent in ("expert", "shortcut"):
            mean = np.mean(list(returns(env, agent, range(env.num_tasks))), 0)[0]
            print(f"{env_id}, the paper's level {level}: {agent} {mean:.3f}", flush=True)
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 10_000
    for env_id in ("Easel-SimpleMaze-v1", "Easel-Maze-v1", NAVIGATION, TILING):
        solved = sum(score == 1 for score, _ in returns(gym.make(env_id, size=128), "expert", range(count)))
        print(f"{env_id}: the expert solves {solved:,} of {count:,} training tasks within the budget", flush=True)
