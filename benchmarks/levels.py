"""Measures every level into benchmarks/levels.json: python benchmarks/levels.py [Maze Tiling ...]

For each level: the expert's and the controls' mean scores on the test split, which docs/gallery.md shows, and the CPU
time of a reset. For a picture env's lowest level, also how often a random policy earns a positive return.

It also writes the anchors of the report's scales into the package. Run it for an env whose tasks, rules, expert or
controls have changed: until then, tests/evaluation/test_scales.py fails and names that env.
"""

import hashlib
import json
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import gymnasium as gym
import numpy as np

from sketchenv.core.baselines import play_expert
from sketchenv.envs import SUITES
from sketchenv.evaluation.headlines import STORED
from sketchenv.evaluation.report.anchors import anchors_of
from sketchenv.runs.tasks import episode_seed
from sketchenv.session import Session

RESETS, RANDOM_EPISODES, PROBED_TASKS = 100, 2000, 2
RESULTS = Path(__file__).with_suffix(".json")


def returns(env, agent, tasks):
    """Each episode's last score, and its gain over the first."""
    player = {"expert": play_expert, **env.baselines.controls}[agent]
    for task in tasks:
        first = env.reset(options={"task": task})[1]["score"]
        last = Session(env).play_out(player(env, episode_seed(0, env.spec.id, task))).metrics["score"]
        yield last, last - first


def probe(env):
    """A digest of a level's first test tasks: the expert's first move, and the shortcut's moves and scores."""
    seen = [env.num_tasks, env.settings["budget"], sorted(env.baselines.controls)]
    for task in range(PROBED_TASKS):
        env.reset(options={"task": task})
        seed = episode_seed(0, env.spec.id, task)
        seen.append(str(env.expert(seed)))
        for step in Session(env).play_out(env.baselines.controls["shortcut"](env, seed)).steps:
            seen.append([step.action, step.invalid, step.metrics["score"]])
    # The last digits of a float may differ between machines.
    rounded = json.loads(json.dumps(seen), parse_float=lambda text: f"{float(text):z.2f}")
    return hashlib.sha256(json.dumps(rounded).encode()).hexdigest()[:8]


def anchors(results):
    return {
        env_id: {level: list(anchors_of(figures["scores"])) for level, figures in levels.items()}
        for env_id, levels in results.items()
    }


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
    return figures | {"probe": probe(test)}


def save(file, results):
    """One line a level, so that a diff shows which has changed."""
    envs = []
    for env_id, levels in results.items():
        lines = ",\n".join(f'  "{level}": {json.dumps(figures)}' for level, figures in levels.items())
        envs.append(f' "{env_id}": {{\n{lines}\n }}')
    file.write_text("{\n" + ",\n".join(envs) + "\n}\n")


if __name__ == "__main__":
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    ids = [env_id for suite in SUITES.values() for env_id in suite]
    chosen = [env_id for env_id in ids if not sys.argv[1:] or env_id.split("-")[1] in sys.argv]
    jobs = [(env_id, level) for env_id in chosen for level in gym.make(env_id).levels]
    with ProcessPoolExecutor() as pool:
        for (env_id, level), figures in zip(jobs, pool.map(measure, *zip(*jobs, strict=True)), strict=True):
            print(env_id, level, figures, flush=True)
            results.setdefault(env_id, {})[str(level)] = figures
            results = {each: results[each] for each in ids if each in results}
            save(RESULTS, results)
            save(STORED, anchors(results))
