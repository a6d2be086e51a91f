"""Measures every level into benchmarks/levels.json: python benchmarks/levels.py [Maze Tiling ...]

For each level: the expert's and the controls' mean scores on the test split, which docs/gallery.md shows, and the CPU
time of a reset. For a picture env's lowest level, also how often a random policy earns a positive return.
"""

import json
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import gymnasium as gym
import numpy as np

from sketchenv.core.baselines import play_expert
from sketchenv.envs import SUITES
from sketchenv.runs.tasks import episode_seed
from sketchenv.session import Session

RESETS, RANDOM_EPISODES = 100, 2000
RESULTS = Path(__file__).with_suffix(".json")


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


def measure(env_id, level):
    training, test = (gym.make(env_id, level=level, split=split) for split in ("train", "test"))
    figures = {"tasks": test.num_tasks, "reset_ms": round(reset_milliseconds(training), 1), "scores": {}}
    for agent in dict.fromkeys(["expert", "shortcut", *test.baselines.controls]):
        scores = [score for score, _ in returns(test, agent, range(test.num_tasks))]
        figures["scores"][agent] = round(float(np.mean(scores)), 4)
    if level == test.levels[0] and env_id not in SUITES["sketchpad"]:
        gains = [gain for _, gain in returns(training, "random", range(RANDOM_EPISODES))]
        figures["random_gains"] = float(np.mean(np.array(gains) > 0))
    return figures


def save(results):
    """One line a level, so that a diff shows which has changed."""
    envs = []
    for env_id, levels in results.items():
        lines = ",\n".join(f'  "{level}": {json.dumps(figures)}' for level, figures in levels.items())
        envs.append(f' "{env_id}": {{\n{lines}\n }}')
    RESULTS.write_text("{\n" + ",\n".join(envs) + "\n}\n")


if __name__ == "__main__":
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    ids = [env_id for suite in SUITES.values() for env_id in suite]
    chosen = [env_id for env_id in ids if not sys.argv[1:] or env_id.split("-")[1] in sys.argv]
    jobs = [(env_id, level) for env_id in chosen for level in gym.make(env_id).levels]
    with ProcessPoolExecutor() as pool:
        for (env_id, level), figures in zip(jobs, pool.map(measure, *zip(*jobs, strict=True)), strict=True):
            print(env_id, level, figures, flush=True)
            results.setdefault(env_id, {})[str(level)] = figures
            save({env_id: results[env_id] for env_id in ids if env_id in results})
