"""Intervals and tests that hold at any number of tasks. docs/statistics.md shows that by simulation."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

ALPHA = 0.05
PERMUTATIONS = 9999  # all sign patterns are tried up to 13 unequal pairs, and this many beyond
DRAWS = 20_000  # for the interval of a weighted sum
Estimate = dict[str, float | None]  # "mean", "low", "high" and "stderr"


class Scale(NamedTuple):
    """Takes the score `bottom` to 0, and `top` to 1."""

    bottom: float = 0
    top: float = 1

    def place(self, scores: np.ndarray | float) -> np.ndarray:
        """Where `scores` lie on the scale, which may be beyond its ends."""
        return (np.asarray(scores) - self.bottom) / (self.top - self.bottom)

    def clip(self, scores: np.ndarray | float) -> np.ndarray:
        """As `place`, but never beyond its ends."""
        return np.clip(self.place(scores), 0, 1)


class _Bound(NamedTuple):
    """The mean of some points under flat Dirichlet weights, whose quantiles are Gaffke's bounds.

    It is taken as the beta distribution with the same range, mean and variance: exactly so for two distinct values.
    """

    least: float
    span: float
    a: float = 1
    b: float = 1

    @classmethod
    def of(cls, points: np.ndarray) -> "_Bound":
        least, span = points.min(), np.ptp(points)
        if span == 0:
            return cls(least, 0)
        mean, variance = (points - least).mean() / span, points.var() / (len(points) + 1) / span**2
        concentration = mean * (1 - mean) / variance - 1
        return cls(least, span, mean * concentration, (1 - mean) * concentration)

    def quantile(self, share: float) -> float:
        import scipy.special  # which other commands need not wait for

        return float(self.least + self.span * scipy.special.betaincinv(self.a, self.b, share))

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        return self.least + self.span * rng.beta(self.a, self.b, DRAWS)


def _bounds(values: Sequence[float], scale: tuple[float, float] = (0, 1)) -> tuple[_Bound, _Bound]:
    """With one more value at the bottom of the `scale`, and with one more at its top."""
    sample = np.asarray(values, float)
    worst, best = min(scale[0], sample.min()), max(scale[1], sample.max())
    return _Bound.of(np.append(sample, worst)), _Bound.of(np.append(sample, best))


def estimate(values: Sequence[float], scale: tuple[float, float] = (0, 1)) -> Estimate:
    """A mean, its standard error, and its 95% interval, for values that lie on `scale`.

    Each end of the interval allows for one more task, not yet seen, at that end of the scale. So a sample that
    happens to hold no failure claims no certainty. For passes and failures this is Clopper and Pearson's interval.
    """
    mean = float(np.mean(values))
    if len(values) < 2:
        return {"mean": mean, "low": None, "high": None, "stderr": None}
    lower, upper = _bounds(values, scale)
    stderr = float(np.std(values, ddof=1) / np.sqrt(len(values)))
    return {"mean": mean, "low": lower.quantile(ALPHA / 2), "high": upper.quantile(1 - ALPHA / 2), "stderr": stderr}


def weighted_estimate(
    samples: Sequence[Sequence[float]], weights: Sequence[float], scales: Sequence[Scale] = ()
) -> Estimate:
    """A weighted sum of the means of independent samples of scores, with its 95% interval.

    Each mean is first put on its own one of the `scales`, and clipped to its ends.
    """
    scales = scales or [Scale()] * len(samples)
    means = [scale.clip(float(np.mean(sample))) for sample, scale in zip(samples, scales, strict=True)]
    mean = float(np.dot(weights, means))
    if min(map(len, samples)) < 2:
        return {"mean": mean, "low": None, "high": None}
    rng, lows, highs = np.random.default_rng(0), [], []
    for sample, scale in zip(samples, scales, strict=True):
        lower, upper = _bounds(sample)
        low, high = lower.quantile(ALPHA / 2), upper.quantile(1 - ALPHA / 2)
        if len(samples) == 1:
            return {
                "mean": mean,
                "low": weights[0] * float(scale.clip(low)),
                "high": weights[0] * float(scale.clip(high)),
            }
        # Clipping keeps good luck at the bottom and drops bad luck, so many means near it add up to more than the
        # truth. The lower end must not share that gain: it clips a mean from below only if it is clearly there.
        lows.append(np.clip(scale.place(lower.draw(rng)), 0 if high < scale.bottom else None, 1))
        highs.append(np.clip(scale.place(upper.draw(rng)), 0, 1 if low > scale.top else None))
    low, high = np.quantile(np.dot(weights, lows), ALPHA / 2), np.quantile(np.dot(weights, highs), 1 - ALPHA / 2)
    return {"mean": mean, "low": float(np.clip(low, 0, mean)), "high": float(np.clip(high, mean, sum(weights)))}


def best_of(scores: Sequence[float], k: int) -> float:
    """The mean, over every choice of `k` of one task's scores, of the best among them.

    For passes and failures this is the unbiased estimate of pass@k.
    """
    ranked, choices = sorted(scores), math.comb(len(scores), k)
    # A score is the best of those choices whose other k - 1 are all among the `lower` ones.
    return sum(score * (math.comb(lower, k - 1) / choices) for lower, score in enumerate(ranked))


def over_seeds(values: Sequence[float], scale: tuple[float, float] = (0, 1)) -> Estimate:
    """The mean of training runs' figures, with Student's 95% interval, cut to their `scale`.

    It takes the seeds' figures to be roughly normal: for a handful of seeds, `estimate` would span most of the scale.
    """
    import scipy.stats

    mean = float(np.mean(values))
    if len(values) < 2:
        return {"mean": mean, "low": None, "high": None}
    half = float(scipy.stats.t.ppf(1 - ALPHA / 2, len(values) - 1) * np.std(values, ddof=1) / np.sqrt(len(values)))
    return {"mean": mean, "low": max(mean - half, scale[0]), "high": min(mean + half, scale[1])}


class TrainingDifference(NamedTuple):
    """By how much one way of training is ahead of another, with its 95% interval if it has one."""

    mean: float
    p_value: float
    covers_seeds: bool  # or else it speaks only for the policies at hand
    low: float | None = None
    high: float | None = None


def training_difference(first: np.ndarray, second: np.ndarray) -> TrainingDifference:
    """Compare two ways of training, each with a row of figures for each seed, on the same tasks.

    Seeds and tasks are crossed random effects, so their variances add up, in one t test. To test each apart and ask
    for both would raise twice the false alarms. With one seed on either side, this is `paired_p_value`.
    """
    import scipy.stats

    by_task = (first.mean(0) - second.mean(0)).round(12)  # so that a tie stays one
    mean, tasks = float(by_task.mean()), len(by_task)
    if min(len(first), len(second)) < 2:
        return TrainingDifference(mean, paired_p_value(by_task.tolist()), covers_seeds=False)
    least_p = min(1.0, 2.0 ** (1 - int(np.count_nonzero(by_task))))  # of any swap test: a t test trusts few too much
    if least_p == 1:
        return TrainingDifference(mean, 1.0, covers_seeds=True)
    of_seeds = [runs.mean(1).var(ddof=1) / len(runs) for runs in (first, second)]
    # The luck of one seed on one task is in both kinds of variance, and must count once.
    of_tasks = max(0, by_task.var(ddof=1) / tasks - _interaction_variance(first) - _interaction_variance(second))
    variances = np.array([*of_seeds, of_tasks]).round(24)
    if not variances.any():
        return TrainingDifference(mean, least_p if mean else 1.0, covers_seeds=True)
    shares = variances / variances.sum()
    freedom = 1 / np.sum(shares**2 / [len(first) - 1, len(second) - 1, tasks - 1])  # Satterthwaite's
    error = math.sqrt(variances.sum())
    p_value = max(least_p, float(2 * scipy.stats.t.sf(abs(mean) / error, freedom)))
    if least_p > ALPHA:
        return TrainingDifference(mean, p_value, covers_seeds=True)
    half = float(scipy.stats.t.ppf(1 - ALPHA / 2, freedom)) * error
    return TrainingDifference(mean, p_value, True, mean - half, mean + half)


def _interaction_variance(runs: np.ndarray) -> float:
    """What the mean of a table of seeds by tasks varies by, beyond the effects of its rows and of its columns."""
    residuals = runs - runs.mean(0) - runs.mean(1, keepdims=True) + runs.mean()
    seeds, tasks = runs.shape
    return float(np.square(residuals).sum() / ((seeds - 1) * (tasks - 1)) / runs.size)


def paired_p_value(differences: Sequence[float]) -> float:
    """The chance of so large a mean difference, either way, if on each task the two agents could swap scores."""
    unequal = [difference for difference in differences if difference]  # a tie is the same when swapped
    return _p_value_of_swaps(unequal, lambda swapped: swapped.sum(-1))


def weighted_p_value(
    firsts: Sequence[Sequence[float]],
    seconds: Sequence[Sequence[float]],
    weights: Sequence[float],
    scales: Sequence[Scale],
) -> float:
    """As `paired_p_value`, for the difference between two agents' `weighted_estimate` on the same tasks."""
    differences = [np.subtract(first, second) / len(first) for first, second in zip(firsts, seconds, strict=True)]
    middles = [float(np.mean([first, second])) for first, second in zip(firsts, seconds, strict=True)]
    unequal = [each[each != 0] for each in differences]
    starts = np.cumsum([len(each) for each in unequal])[:-1]

    def gap(swapped: np.ndarray) -> np.ndarray:
        halves = (each.sum(-1) / 2 for each in np.split(swapped, starts, axis=-1))
        terms = zip(weights, scales, middles, halves, strict=True)
        return np.sum(
            [w * (scale.clip(middle + half) - scale.clip(middle - half)) for w, scale, middle, half in terms], 0
        )

    return _p_value_of_swaps(np.concatenate(unequal).tolist(), gap)


def _p_value_of_swaps(differences: list[float], gap: Callable[[np.ndarray], np.ndarray]) -> float:
    """`gap` gets the `differences`, along its last axis, with some of their signs flipped."""
    import scipy.stats

    if len(differences) < 2:
        return 1.0

    def size(swapped: np.ndarray, axis: int) -> np.ndarray:
        return abs(gap(np.moveaxis(swapped, axis, -1))).round(12)  # or the order of a sum would break ties

    result = scipy.stats.permutation_test(
        (np.array(differences),),
        size,
        permutation_type="samples",
        alternative="greater",
        n_resamples=PERMUTATIONS,
        batch=1000,
        rng=0,
    )
    return float(result.pvalue)
