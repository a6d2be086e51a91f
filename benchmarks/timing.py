"""What the benchmarks share. Figures to be compared are measured in turns, so that a noisy moment hits all."""

import os
import platform
import statistics
import sys
import time
from typing import NamedTuple

import gymnasium as gym
import numpy as np

import sketchenv  # noqa: F401

ALLOCATOR = {"MALLOC_TRIM_THRESHOLD_": "1000000000", "MALLOC_MMAP_THRESHOLD_": "1000000000"}


class Row(NamedTuple):
    """What a feature costs at one size, and its ratio to what it should cost, which is named by `beside`."""

    feature: str
    size: str
    cost: float
    unit: str
    ratio: float
    beside: str


def steady_allocator():
    """Restart with glibc keeping freed memory. Page faults would double the baseline and flatter us."""
    if not ALLOCATOR.keys() <= os.environ.keys():
        os.execve(sys.executable, [sys.executable, *sys.argv], {**ALLOCATOR, **os.environ})
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")


def microseconds(jobs, rounds=7):
    """The median cost of one unit of each job. A job does some work and returns how many units that was."""
    costs = {name: [] for name in jobs}
    for _ in range(rounds + 1):
        for name, job in jobs.items():
            start = time.perf_counter()
            units = job()
            costs[name].append((time.perf_counter() - start) / units * 1e6)
    return {name: statistics.median(values[1:]) for name, values in costs.items()}  # the first round warms up


def timed_row(feature, size, job, beside, its_job, rounds=5):
    """The `Row` of a `job`, timed in turns with that of what it stands `beside`."""
    cost, other = microseconds({"ours": job, "other": its_job}, rounds).values()
    return Row(feature, size, cost, "us", cost / other, beside)


def stepping(env, steps=4096, actions=None):
    """A job that steps one env with uniform random actions, resets included."""
    env = gym.make(env) if isinstance(env, str) else env
    env.reset(seed=0)
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(steps)] if actions is None else actions

    def job():
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        return len(actions)

    return job


def started_batch(env_id, num_envs, steps, sync=False, autoreset_mode="SameStep", **options):
    """A vector env and actions for it. Resetting in the same step means that every counted step is a real one."""
    mode = {"autoreset_mode": autoreset_mode}
    if sync:
        envs = gym.make_vec(env_id, num_envs, "sync", mode, **options)
    else:
        envs = gym.make_vec(env_id, num_envs, **mode, **options)
    envs.reset(seed=0)
    envs.action_space.seed(0)
    return envs, np.stack([envs.action_space.sample() for _ in range(steps)])


def batch_stepping(env_id, num_envs, steps=256, **options):
    """As `stepping`, for a vector env."""
    envs, actions = started_batch(env_id, num_envs, steps, **options)

    def job():
        for action in actions:
            envs.step(action)
        return steps * num_envs

    return job


def envpool_stepping(env_id, num_envs, steps):
    import envpool

    envs = envpool.make_gymnasium(env_id, num_envs=num_envs, num_threads=2)
    envs.reset()
    actions = np.random.default_rng(0).integers(envs.action_space.n, size=(steps, num_envs))
    return lambda: len([envs.step(action)[1] for action in actions]) * num_envs


def compare(title, jobs, rounds=7):
    """Each job's cost, and its ratio to the first."""
    costs = microseconds(jobs, rounds)
    print(f"\n{title}")
    for name, cost in costs.items():
        print(f"  {name:45}{cost:8.1f} us  {next(iter(costs.values())) / cost:6.2f}x the speed of the first")
