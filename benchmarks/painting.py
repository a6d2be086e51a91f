"""Speed, memory and start-up time of the painting envs: python benchmarks/painting.py"""

import resource
import subprocess
import sys
import time
from pathlib import Path

import gymnasium as gym
from timing import batch_stepping, microseconds, steady_allocator, stepping

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import oracles

ENV_ID = "Easel-Natural-v0"
FIRST_STEP = f"import gymnasium as g; e = g.make('sketchenv:{ENV_ID}'); e.reset(); e.step(e.action_space.sample())"


def baseline():
    env = gym.make(ENV_ID, split="test")
    env.reset(seed=0)
    for _ in range(64):
        observation = env.step(env.action_space.sample())[0]
    return lambda: len([oracles.similarity(observation["canvas"], observation["reference"]) for _ in range(100)])


def megabytes_per_env():
    """Growth of the peak resident set, from one warm env to 64. That counts the shared photos too."""
    batch_stepping(ENV_ID, 1, steps=1)()
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    batch_stepping(ENV_ID, 64, steps=768, num_threads=2)()
    return (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024 / 1e6 / 64


def seconds_to_first_step():
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", FIRST_STEP], check=True)
    return time.perf_counter() - start


if __name__ == "__main__":
    steady_allocator()
    memory = megabytes_per_env()
    jobs = {
        "baseline": baseline(),
        "one": stepping(ENV_ID),
        "batch": batch_stepping(ENV_ID, 64, num_threads=2),
    }
    cost = microseconds(jobs)
    print(f"scikit-image and SciPy, one score  {cost['baseline']:7.1f} us")
    print(f"one env, a step                    {cost['one']:7.1f} us  {cost['baseline'] / cost['one']:.1f}x")
    print(f"64 envs on two threads, a step     {cost['batch']:7.1f} us  {cost['one'] / cost['batch']:.2f}x one env")
    print(f"memory per env                     {memory:7.2f} MB")
    print(f"process start to first step        {min(seconds_to_first_step() for _ in range(3)):7.2f} s")
