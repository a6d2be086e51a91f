"""Intervals and tests that hold at any number of tasks. docs/statistics.md shows that by simulation."""

import math
from collections.abc import Sequence

import numpy as np

ALPHA = 0.05
PERMUTATIONS = 9999  # all sign patterns are tried up to 13 unequal pairs, and this many beyond


def estimate(values: Sequence[float], scale: tuple[float, float] = (0, 1)) -> dict[str, float | None]:
    """A mean, its standard error, and its 95% interval, for values that lie on `scale`.

    Each end of the interval allows for one more task, not yet seen, at that end of the scale. So a sample that
    happens to hold no failure claims no certainty. For passes and failures this is Clopper and Pearson's interval.
    """
    sample = np.asarray(values, float)
    if len(sample) < 2:
        return {"mean": float(sample.mean()), "low": None, "high": None, "stderr": None}
    return {
        "mean": float(sample.mean()),
        "low": _weighted_mean_quantile(np.append(sample, min(scale[0], sample.min())), ALPHA / 2),
        "high": _weighted_mean_quantile(np.append(sample, max(scale[1], sample.max())), 1 - ALPHA / 2),
        "stderr": float(sample.std(ddof=1) / np.sqrt(len(sample))),
    }


def best_of(scores: Sequence[float], k: int) -> float:
    """The mean, over every choice of `k` of one task's scores, of the best among them.

    For passes and failures this is the unbiased estimate of pass@k.
    """
    ranked, choices = sorted(scores), math.comb(len(scores), k)
    return sum(score * (math.comb(lower, k - 1) / choices) for lower, score in enumerate(ranked))


def over_seeds(scores: Sequence[float]) -> dict[str, float | None]:
    """The mean of training runs' scores, with Student's 95% interval, cut to the scale of 0 to 1.

    It takes the seeds' scores to be roughly normal: for a handful of seeds, `estimate` would span most of the scale.
    """
    import scipy.stats

    mean = float(np.mean(scores))
    if len(scores) < 2:
        return {"mean": mean, "low": None, "high": None}
    half = float(scipy.stats.t.ppf(1 - ALPHA / 2, len(scores) - 1) * np.std(scores, ddof=1) / np.sqrt(len(scores)))
    return {"mean": mean, "low": max(mean - half, 0), "high": min(mean + half, 1)}


def _weighted_mean_quantile(points: np.ndarray, share: float) -> float:
    """A quantile of the points' mean under flat Dirichlet weights, which is Gaffke's bound.

    It is read off the beta distribution with the same range, mean and variance: exactly so for two distinct values.
    """
    import scipy.stats  # half a second that other commands need not pay

    least, span = points.min(), np.ptp(points)
    if span == 0:
        return float(least)
    scaled = (points - least) / span
    mean, variance = scaled.mean(), scaled.var() / (len(points) + 1)
    concentration = mean * (1 - mean) / variance - 1
    return float(least + span * scipy.stats.beta.ppf(share, mean * concentration, (1 - mean) * concentration))


def paired_p_value(differences: Sequence[float]) -> float:
    """The chance of so large a mean difference, either way, if on each task the two agents could swap scores."""
    import scipy.stats

    unequal = np.array([difference for difference in differences if difference])  # a tie is the same when swapped
    if len(unequal) < 2:
        return 1.0

    def size_of_mean(sample: np.ndarray, axis: int) -> np.ndarray:
        return abs(sample.mean(axis))

    result = scipy.stats.permutation_test(
        (unequal,),
        size_of_mean,
        permutation_type="samples",
        alternative="greater",
        n_resamples=PERMUTATIONS,
        batch=1000,
        rng=0,
    )
    return float(result.pvalue)
