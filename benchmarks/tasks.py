"""Expert and shortcut scores, and whether generated tasks can be solved: python benchmarks/tasks.py [COUNT]"""

import sys

import gymnasium as gym
import numpy as np

from sketchenv.core.baselines import play_expert
from sketchenv.envs import SUITES
from sketchenv.runs.tasks import episode_seed
from sketchenv.session import Session

NAVIGATION, TILING = SUITES["visuothink"]
VARIANTS = [(env_id, {}) for env_id in SUITES["easel-semantic"] + SUITES["visuothink"]]
VARIANTS += [(NAVIGATION, {"preset": "paper", "level": level}) for level in (3, 4, 5)] + [(TILING, {"preset": "paper"})]


def scores(env, agent, tasks):
    for task in tasks:
        env.reset(options={"task": task})
        player = {"expert": play_expert, **env.baselines.controls}[agent]
        yield Session(env).play_out(player(env, episode_seed(0, env.spec.id, task))).metrics["score"]


if __name__ == "__main__":
    for env_id, options in VARIANTS:
        env = gym.make(env_id, split="test", **options)
        means = {
            agent: np.mean(list(scores(env, agent, range(env.num_tasks)))) for agent in ("expert", "shortcut", "random")
        }
        print(env_id, options, *(f"{agent} {mean:.3f}" for agent, mean in means.items()), flush=True)
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 10_000
    for env_id in ("Easel-SimpleMaze-v0", "Easel-Maze-v0", NAVIGATION, TILING):
        solved = sum(score == 1 for score in scores(gym.make(env_id, size=128), "expert", range(count)))
        print(f"{env_id}: the expert solves {solved:,} of {count:,} training tasks within the budget", flush=True)
