"""Rules that pass test tasks without the skill, beyond each env's `shortcut` agent: python benchmarks/shortcuts.py"""

import re
import zlib

import gymnasium as gym
import numpy as np

import sketchenv  # noqa: F401
from sketchenv.envs.easel.ink import pen_call
from sketchenv.envs.easel.outline import trace
from sketchenv.envs.easel.scenes.apples import find_apple
from sketchenv.envs.sketchpad.functions import curvatures, parities

TRAINING_TASKS, FEATURES, RIDGE = 2000, 4096, 10
BY_GROWTH = ("x**3", "x**2", "exp(0.5*x)", "x*log(x)", "log(x)", "1/x", "sqrt(x)", "exp(-x)")  # on the tasks' intervals


def problems(name, split):
    env = gym.make(f"Sketchpad-{name}-v0", split=split)
    for task in range(env.num_tasks or TRAINING_TASKS):
        env.reset(options={"task": task})
        yield env.problem


def ngram_counts(problem):
    text, counts = str(problem["variables"]), np.zeros(FEATURES)
    for length in (1, 2, 3, 4):
        for start in range(len(text) - length + 1):
            counts[zlib.crc32(text[start : start + length].encode()) % FEATURES] += 1
    return counts


def ngram_model(name):
    """Ridge regression on hashed character n-grams, fitted to training tasks."""
    training = list(problems(name, "train"))
    labels, indices = np.unique([problem["label"] for problem in training], return_inverse=True)
    counts, targets = np.array([ngram_counts(problem) for problem in training]), np.eye(len(labels))[indices]
    weights = counts.T @ np.linalg.solve(counts @ counts.T + RIDGE * np.eye(len(counts)), targets)
    return lambda problem: labels[(ngram_counts(problem) @ weights).argmax()]


def terms(problem):
    return re.split(r"(?<=[\w)]) (?=[+-] [\d.]+\*)(?![^(]*\))", problem["formula"])


def fastest_growing_term(problem):
    term = min(terms(problem), key=lambda term: BY_GROWTH.index(term.partition("*")[2]))
    return curvatures(term, problem["domain"])[0]


def last_term(problem):
    return parities(terms(problem)[-1])[0]


def triangles(problem):
    first, second = (np.trace(np.linalg.matrix_power(matrix, 3)) for matrix in problem["variables"].values())
    return "true" if first == second else "false"


def largest_apple_scores():
    env = gym.make("Easel-AppleOutline-v0", split="test")
    for task in range(env.num_tasks):
        picture = env.reset(options={"task": task})[0]["reference"]
        for path in trace(find_apple(picture, "largest")):
            env.step(pen_call(path))
        yield env.metrics["score"]


if __name__ == "__main__":
    rules = {"Chess": ngram_model("Chess"), "Convexity": fastest_growing_term, "Isomorphism": triangles}
    rules |= {"Parity": last_term, "MaxFlow": ngram_model("MaxFlow")}
    for name, rule in rules.items():
        print(f"{name}: {np.mean([rule(problem) == problem['label'] for problem in problems(name, 'test')]):.0%}")
    print(f"AppleOutline: {np.mean(list(largest_apple_scores())):.2f}")
