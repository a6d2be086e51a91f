"""Previews beside the steps that they stand for, and snapshots beside a copy of the state's bytes."""

import gymnasium as gym
import numpy as np
from jobs import NATURAL, beside_first, repeated
from timing import batch_stepping, stepping

from sketchenv import batched
from sketchenv.vector.states import each_array

ENV_IDS = (NATURAL, "Easel-CircleOutline-v0", "Easel-Maze-v1", "VisuoThink-Navigation-v0", "VisuoThink-Tiling-v0")
REWARDS = {"": None, ", under a function": batched(lambda observations, terms: observations["canvas"][:, 0, 0, 0])}


def started(env):
    env.reset(seed=0), env.action_space.seed(0)
    return env


def previewing(env, count, axis=0):
    actions = np.stack([env.action_space.sample() for _ in range(count)], axis)
    calls = max(1, 128 // count)
    return lambda: sum(env.preview(actions)[0].size for _ in range(calls))


def previews(env_id, name):
    for count in (8, 128, 1280):
        jobs = {"a step": stepping(env_id, 256)}
        for words, reward in REWARDS.items():
            jobs[f"{name}: preview{words}"] = previewing(started(gym.make(env_id, reward=reward)), count)
        yield from beside_first(jobs, f"{count} actions")
    jobs = {"a step of the batch": batch_stepping(env_id, 16, 32, num_threads=2)}
    for words, reward in REWARDS.items():
        envs = started(gym.make_vec(env_id, 16, num_threads=2, reward=reward))
        jobs[f"{name}: preview{words}"] = previewing(envs, 64, axis=1)
    yield from beside_first(jobs, "16 envs, 64 actions")


def snapshots(env_id, name):
    for size in (128, 1280):
        env = started(gym.make(env_id, size=size))
        count = 100 if size == 128 else 5
        jobs = {
            "two copies of the state": repeated(
                lambda env=env: each_array(np.copy, each_array(np.copy, env.state)), count
            ),
            f"{name}: snapshot and restore": repeated(lambda env=env: env.restore(env.snapshot()), count),
        }
        yield from beside_first(jobs, f"{size} px")
    envs, env = started(gym.make_vec(env_id, 64, size=128)), started(gym.make(env_id, size=128))
    jobs = {
        "that of a single env": repeated(lambda: env.restore(env.snapshot()), 64),
        f"{name}: snapshot and restore": lambda: envs.restore(envs.snapshot()) or 64,
    }
    yield from beside_first(jobs, "64 envs, 128 px")


def rows():
    for section in (previews, snapshots):
        for env_id in ENV_IDS:
            yield from section(env_id, env_id.split("-")[1])
