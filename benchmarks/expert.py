"""Blank, mean-fill and expert scores on each test split: python benchmarks/expert.py [EFFORT [ID ...]]"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np

import sketchenv


def measure(env_id, task, effort):
    env = gym.make(env_id, split="test")
    observation, info = env.reset(options={"task": task})
    reference = observation["reference"]
    mean_fill = np.full_like(reference, np.rint(reference.mean((0, 1))))
    start = time.thread_time()
    while env.running:
        env.step(env.expert(effort=effort))
    seconds = time.thread_time() - start
    filled = sketchenv.similarity(mean_fill, reference).score
    return info["score"], filled, env.metrics["score"], env.metrics["edge_iou"], seconds


def report(name, results):
    print(f"{name:24}" + "".join(f"{value:11.3f}" for value in np.mean(results, axis=0)), flush=True)


if __name__ == "__main__":
    effort = float(sys.argv[1]) if len(sys.argv) > 1 else 1.0
    measure("Easel-Programmatic-v0", 0, 0.01)  # loads the kernels
    print(" " * 24 + "".join(f"{name:>11}" for name in ("blank", "mean fill", "expert", "edge IoU", "core-s")))
    everything = []
    for env_id in sys.argv[2:] or sketchenv.envs.SUITES["easel"]:
        tasks = gym.make(env_id, split="test").num_tasks
        with ThreadPoolExecutor(2) as pool:
            results = list(pool.map(measure, [env_id] * tasks, range(tasks), [effort] * tasks))
        report(env_id, results)
        everything += results
    report("all", everything)
