"""The intervals' coverage and the paired test's false alarms, by simulation: python benchmarks/intervals.py"""

import copy

import gymnasium as gym
import numpy as np
import scipy.stats

from sketchenv.envs import SUITES
from sketchenv.evaluation.statistics import ALPHA, estimate, paired_p_value, weighted_estimate

SIZES = (2, 3, 4, 6, 10, 30, 120)
TRIALS = 2000


def blank_painting_scores():
    envs = [gym.make(env_id, split="test") for env_id in SUITES["easel"]]
    return np.array([env.reset(options={"task": task})[1]["score"] for env in envs for task in range(env.num_tasks)])


def populations(rng):
    return {
        "half pass": np.repeat([0.0, 1.0], [50, 50]),
        "nine in ten pass": np.repeat([0.0, 1.0], [10, 90]),
        "near 1, but one in ten is 0": np.append(rng.uniform(0.95, 1, 90), np.zeros(10)),
        "mostly near 0": rng.beta(0.3, 3, 1000),
        "blank paintings": blank_painting_scores(),
    }


def student(samples):
    reach = scipy.stats.t.ppf(1 - ALPHA / 2, samples.shape[1] - 1) * scipy.stats.sem(samples, axis=1)
    return samples.mean(1) - reach, samples.mean(1) + reach


def ours(samples):
    return np.array([[found["low"], found["high"]] for found in map(estimate, samples)]).T


def headline_coverage(kinds, size, rng):
    """Of a sum over all the populations, the first of which has much more weight, as under a strong shortcut."""
    weights = [1.0, *[0.2] * (len(kinds) - 1)]
    truth = np.dot(weights, [scores.mean() for scores in kinds.values()])
    found = [weighted_estimate([rng.choice(each, size) for each in kinds.values()], weights) for _ in range(TRIALS)]
    return np.mean([each["low"] <= truth <= each["high"] for each in found])


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    kinds = populations(rng)
    own_rng = copy.deepcopy(rng)  # so that the table below draws as it would alone
    print("coverage of a headline:", *(f"{size}: {headline_coverage(kinds, size, own_rng):.1%}" for size in SIZES))
    print("tasks | least coverage: ours, Student's t | width on paintings: ours, t | false alarms: mean, most")
    for size in SIZES:
        coverage, widths, alarms = {ours: [], student: []}, {}, []
        for scores in kinds.values():
            first, second = rng.choice(scores, (2, TRIALS, size))
            for method, found in coverage.items():
                low, high = method(first)
                found.append(np.mean((low <= scores.mean()) & (scores.mean() <= high)))
                widths[method] = np.mean(high - low)  # the paintings come last
            alarms.append(np.mean([paired_p_value(gaps) <= ALPHA for gaps in first - second]))
        cells = [f"{min(found):.1%}" for found in coverage.values()] + [f"{width:.2f}" for width in widths.values()]
        print(size, *cells, f"{np.mean(alarms):.1%}", f"{max(alarms):.1%}", sep=" | ", flush=True)
