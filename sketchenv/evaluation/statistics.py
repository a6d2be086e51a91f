"""Intervals and tests that hold at any number of tasks. docs/statistics.md shows that by simulation."""

import math
from collections.abc import Sequence

import numpy as np

ALPHA = 0.05
PERMUTATIONS = 9999  # all sign patterns are tried up to 13 unequal pairs, and this many beyond
Estimate = dict[str, float | None]  # "mean", "low", "high" and "stderr"


def estimate(values: Sequence[float], scale: tuple[float, float] = (0, 1)) -> Estimate:
    """A mean, its standard error, and its 95% interval, for values that lie on `scale`.

    Each end of the interval allows for one more task, not yet seen, at that end of the scale. So a sample that
    happens to hold no failure claims no certainty. For passes and failures this is Clopper and Pearson's interval.
    """
    return weighted_estimate([values], [1], scale=scale)


def weighted_estimate(
    samples: Sequence[Sequence[float]], weights: Sequence[float], offset: float = 0, scale: tuple[float, float] = (0, 1)
) -> Estimate:
    """As `estimate`, for `offset` plus a sum of independent samples' means with positive weights."""
    arrays = [np.asarray(sample, float) for sample in samples]
    mean = offset + float(np.dot(weights, [sample.mean() for sample in arrays]))
    if min(map(len, arrays)) < 2:
        return {"mean": mean, "low": None, "high": None, "stderr": None}
    with_worst = [np.append(sample, min(scale[0], sample.min())) for sample in arrays]
    with_best = [np.append(sample, max(scale[1], sample.max())) for sample in arrays]
    errors = [sample.std(ddof=1) / np.sqrt(len(sample)) for sample in arrays]
    return {
        "mean": mean,
        "low": offset + _quantile_of_means(with_worst, weights, ALPHA / 2),
        "high": offset + _quantile_of_means(with_best, weights, 1 - ALPHA / 2),
        "stderr": math.hypot(*np.multiply(weights, errors)),
    }


def best_of(scores: Sequence[float], k: int) -> float:
    """The mean, over every choice of `k` of one task's scores, of the best among them.

    For passes and failures this is the unbiased estimate of pass@k.
    """
    ranked, choices = sorted(scores), math.comb(len(scores), k)
    # A score is the best of those choices whose other k - 1 are all among the `lower` ones.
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


def _quantile_of_means(samples: Sequence[np.ndarray], weights: Sequence[float], share: float) -> float:
    """A quantile of the weighted sum of the samples' means, each taken under flat Dirichlet weights. For one sample,
    that is Gaffke's bound.

    It is read off the beta distribution with the same range, mean and variance: exactly so for two distinct values.
    """
    import scipy.special  # which other commands need not wait for

    least = np.dot(weights, [points.min() for points in samples])
    span = np.dot(weights, [np.ptp(points) for points in samples])
    if span == 0:
        return float(least)
    mean = np.dot(weights, [(points - points.min()).mean() for points in samples]) / span
    variance = np.dot(np.square(weights), [points.var() / (len(points) + 1) for points in samples]) / span**2
    concentration = mean * (1 - mean) / variance - 1
    return float(least + span * scipy.special.betaincinv(mean * concentration, (1 - mean) * concentration, share))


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
