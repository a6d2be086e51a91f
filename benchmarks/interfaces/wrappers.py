"""The array wrappers and reward functions, each beside the plain step, for one env and for a batch on two threads."""

import functools
import itertools
import tempfile

import gymnasium as gym
import torch
from jobs import NATURAL, beside_first, repeated
from timing import Row, batch_stepping, microseconds, stepping

from sketchenv import batched, wrappers
from sketchenv.training.sb3 import SB3VecEnv

BUDGET = 128  # a job plays whole episodes, so that it pays for their resets and their files
LEVELS = [3, 3]  # a mixture, so that a curriculum stays at the default level


def brightness(observation, terms):
    return float(observation["canvas"][0, 0, 0])


def brightnesses(observations, terms):
    return observations["canvas"][:, 0, 0, 0]


REWARDS = {
    "a reward of two terms": {"score": 1, "l1": -2},
    "a reward function": brightness,
    "a batched reward function": batched(brightnesses),
}


def wrappings(size, folder):
    """Each feature's wrapper and its options."""
    for side, difference in itertools.product((size, 2 * size // 3, size // 4), (False, True)):
        feature = f"StackedObservation, {side} px" + ", difference" * difference
        yield feature, "StackedObservation", {"size": side, "difference": difference}
    yield "RecordEpisodes", "RecordEpisodes", {"folder": folder}
    yield "Curriculum", "Curriculum", {}
    yield "StrokeWindow", "StrokeWindow", {}
    yield "MultiStroke, for each of 4 strokes", "MultiStroke", {"count": 4}


def each_stroke(job, count):
    return lambda: job() * count


def single(size, folder):
    make, steps = functools.partial(gym.make, NATURAL, size=size, level=LEVELS), BUDGET * (4 if size <= 128 else 1)
    jobs = {"the plain step": stepping(make(), steps)}
    for feature, name, options in wrappings(size, folder):
        strokes = options.get("count", 1)
        jobs[feature] = each_stroke(stepping(getattr(wrappers, name)(make(), **options), steps // strokes), strokes)
    jobs |= {feature: stepping(make(reward=reward), steps) for feature, reward in REWARDS.items()}
    yield from beside_first(jobs, f"one env, {size} px", 5)


def wrapped_stepping(envs, steps, step=None):
    envs.reset(seed=0), envs.action_space.seed(0)
    actions = [envs.action_space.sample() for _ in range(steps)]
    return lambda: sum(len((step or envs.step)(action)[1]) for action in actions)


def batch(count, size, copy, folder):
    options = {"size": size, "level": LEVELS, "num_threads": 2, "autoreset_mode": "SameStep", "copy": copy}
    make = functools.partial(gym.make_vec, NATURAL, count, **options)
    jobs = {"the plain step": wrapped_stepping(make(), BUDGET)}
    for feature, name, options in wrappings(size, folder):
        envs, strokes = getattr(wrappers, f"Vector{name}")(make(), **options), options.get("count", 1)
        jobs[feature] = each_stroke(wrapped_stepping(envs, BUDGET // strokes), strokes)
    jobs |= {feature: wrapped_stepping(make(reward=reward), BUDGET) for feature, reward in REWARDS.items()}
    jobs["SB3VecEnv"] = wrapped_stepping(envs := make(), BUDGET, SB3VecEnv(envs).step)
    yield from beside_first(jobs, f"{count} envs, {size} px" + ", views" * (not copy), 3 if count <= 64 else 1)


def network():
    """Two convolutions as the reward, on one of torch's threads."""
    nn = torch.nn
    layers = nn.Conv2d(3, 8, 8, 8), nn.ReLU(), nn.Conv2d(8, 16, 4, 4), nn.ReLU(), nn.Flatten(), nn.Linear(256, 1)
    critic, threads = nn.Sequential(*layers).requires_grad_(False), torch.get_num_threads()

    def judge(observations, terms):
        return critic(observations["canvas"].permute(0, 3, 1, 2) / 255)

    canvases = {"canvas": torch.from_numpy(gym.make_vec(NATURAL, 64).reset(seed=0)[0]["reference"])}
    jobs = {
        "step": batch_stepping(NATURAL, 64, 32, num_threads=2),
        "network": each_stroke(repeated(lambda: judge(canvases, {}), 32), 64),
        "both": batch_stepping(NATURAL, 64, 32, num_threads=2, reward={batched(judge, device="cpu"): 1, "ssim": 1}),
    }
    torch.set_num_threads(1)
    step, alone, both = microseconds(jobs, 5).values()
    torch.set_num_threads(threads)
    yield Row("a network as reward", "64 envs, 128 px", both, "us", both / (step + alone), "the step and the network")


def rows():
    with tempfile.TemporaryDirectory() as folder:
        for size in (64, 128, 400):
            yield from single(size, folder)
        for count, size, copy in ((8, 128, True), (64, 128, True), (64, 128, False), (256, 64, True)):
            yield from batch(count, size, copy, folder)
    yield from network()
