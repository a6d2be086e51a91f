"""What difference between two models `mini` can detect, by simulation: python benchmarks/power.py

The two lie equally far above and below the middle of every env's scale, and their luck on a task is independent.
"""

import numpy as np

from sketchenv.evaluation import statistics
from sketchenv.evaluation.headlines import stored_anchors
from sketchenv.runs.protocols import PROTOCOLS, protocol_of

TABLE = PROTOCOLS[protocol_of("mini")]
# The assumed standard deviation of one model's scores over an env's tasks. In the other envs a task is won or lost.
SPREADS = {
    "Easel-Natural-v0": 0.1,
    "Easel-AppleOutline-v0": 0.15,
    "Easel-Maze-v1": 0.35,
    "Pencil-Trace-v0": 0.35,
    "Pencil-Annotate-v0": 0.2,
}
SCALES = [statistics.Scale(*stored_anchors()[env_id][str(row.level)]) for env_id, row in TABLE.items()]
TRIALS = {0: 1000, 0.1: 400, 0.12: 400, 0.14: 400, 0.16: 400, 0.2: 400}  # by the true difference in the headline
statistics.PERMUTATIONS = 499  # a report takes more, which changes neither share by much


def scores_of(headline, rng):
    samples = []
    for (env_id, row), scale in zip(TABLE.items(), SCALES, strict=True):
        mean = scale.bottom + headline * (scale.top - scale.bottom)
        if env_id in SPREADS:
            concentration = mean * (1 - mean) / SPREADS[env_id] ** 2 - 1
            samples.append(rng.beta(mean * concentration, (1 - mean) * concentration, row.tasks))
        else:
            samples.append(rng.binomial(1, mean, row.tasks).astype(float))
    return samples


def is_detected(difference, rng):
    better, worse = scores_of(0.5 + difference / 2, rng), scores_of(0.5 - difference / 2, rng)
    return statistics.weighted_p_value(better, worse, [1 / len(TABLE)] * len(TABLE), SCALES) <= statistics.ALPHA


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    print("true difference | trials | found significant")
    for difference, trials in TRIALS.items():
        share = np.mean([is_detected(difference, rng) for _ in range(trials)])
        print(difference, trials, f"{share:.1%}", sep=" | ", flush=True)
