"""The figures of docs/levels.md: python benchmarks/levels.py [Maze Tiling ...]

For each level: the time of a reset, which generates a task and draws it, and mean scores on the test split. For a
picture env's lowest level, also how often a random policy earns a positive return.
"""

import sys
import time

import gymnasium as gym
import numpy as np

from sketchenv.core.baselines import play_expert
from sketchenv.envs import SUITES
from sketchenv.runs.tasks import episode_seed
from sketchenv.session import Session

RESETS, RANDOM_EPISODES = 100, 2000


def returns(env, agent, tasks):
    """Each episode's last score, and its gain over the first."""
    player = {"expert": play_expert, **env.baselines.controls}[agent]
    for task in tasks:
        first = env.reset(options={"task": task})[1]["score"]
        last = Session(env).play_out(player(env, episode_seed(0, env.spec.id, task))).metrics["score"]
        yield last, last - first


def reset_milliseconds(env):
    env.reset(seed=0)
    start = time.process_time()
    for _ in range(RESETS):
        env.reset()
    return 1000 * (time.process_time() - start) / RESETS


if __name__ == "__main__":
    for env_id in (env_id for suite in SUITES.values() for env_id in suite):
        if sys.argv[1:] and env_id.split("-")[1] not in sys.argv:
            continue
        for level in gym.make(env_id).levels:
            training, test = (gym.make(env_id, level=level, split=split) for split in ("train", "test"))
            figures = [f"budget {test.budget}", f"reset {reset_milliseconds(training):.1f} ms"]
            for agent in ("expert", "shortcut"):
                figures.append(f"{agent} {np.mean(list(returns(test, agent, range(test.num_tasks))), 0)[0]:.3f}")
            if level == test.levels[0] and env_id not in SUITES["sketchpad"]:
                gains = np.array(list(returns(training, "random", range(RANDOM_EPISODES))))[:, 1]
                figures.append(f"random gains in {np.mean(gains > 0):.0%}")
            print(f"{env_id} level {level}:", ", ".join(figures), flush=True)
