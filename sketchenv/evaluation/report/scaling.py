"""Scores on the scale from shortcut to expert, their means over envs and suites, and the differences between them."""

import functools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from sketchenv.evaluation.report.entries import EnvPart, task_means
from sketchenv.evaluation.statistics import (
    Estimate,
    Scale,
    estimate,
    paired_p_value,
    weighted_estimate,
    weighted_p_value,
)

# A pair is tested beside its cell, and again in the table of all pairs.
_paired_p_value = functools.lru_cache(256)(paired_p_value)
_weighted_p_value = functools.lru_cache(256)(weighted_p_value)


class Weighted(NamedTuple):
    """The parts that have a scale: a sample of each, with its share of their mean."""

    samples: tuple[tuple[float, ...], ...]
    weights: tuple[float, ...]
    scales: tuple[Scale, ...]

    @classmethod
    def of(cls, parts: Sequence[EnvPart], scores: Mapping[str, float]) -> "Weighted":
        """With these `scores` on the tasks of the `parts`. Suites count alike, and so do the envs within one."""
        scaled = [(part, part.scale) for part in parts if part.scale]
        envs = Counter(part.suite for part, _ in scaled)
        return cls(
            tuple(tuple(scores[task] for task in sorted(part.tasks)) for part, _ in scaled),
            tuple(1 / len(envs) / envs[part.suite] for part, _ in scaled),
            tuple(scale for _, scale in scaled),
        )


def _scores(parts: Iterable[EnvPart], figure: str) -> dict[str, float]:
    return task_means((played for part in parts for played in part.finished), figure)


def scaled_score(parts: Sequence[EnvPart], figure: str = "unaided") -> Estimate | None:
    """The weighted mean of the `parts`' scaled `figure`, with its interval, or None if none has a scale."""
    weighted = Weighted.of(parts, _scores(parts, figure))
    return weighted_estimate(*weighted) if weighted.samples else None


class Difference(NamedTuple):
    """One entry's score minus another's, with its p-value, and the tasks that both played, won and lost."""

    mean: float
    p_value: float
    tasks: int
    wins: int
    losses: int
    interval: tuple[float, float] | None = None  # which one task lacks, and so does a difference of scaled scores

    @classmethod
    def of(cls, mean: float, p_value: float, on_tasks: Sequence[float]) -> "Difference":
        """With the counts of the differences `on_tasks`."""
        wins, losses = sum(each > 0 for each in on_tasks), sum(each < 0 for each in on_tasks)
        return cls(mean, p_value, len(on_tasks), wins, losses)


def difference(first: Mapping[str, float], second: Mapping[str, float]) -> Difference | None:
    """The difference between two figures, each by task, over the tasks of both, or None if there are none."""
    on_tasks = _on_shared_tasks(first, second)
    if not on_tasks:
        return None
    found, mean = Difference.of(fmean(on_tasks), _paired_p_value(on_tasks), on_tasks), estimate(on_tasks, (-1, 1))
    low, high = mean["low"], mean["high"]
    return found if low is None or high is None else found._replace(interval=(low, high))


def scaled_difference(
    first: Sequence[EnvPart], second: Sequence[EnvPart], figure: str = "unaided"
) -> Difference | None:
    """The difference in `scaled_score`, or None unless some part has a scale, and `second` played all that do."""
    ours, theirs = _scores(first, figure), _scores(second, figure)
    own = Weighted.of(first, ours)
    if not own.samples or not all(part.tasks <= theirs.keys() for part in first if part.scale):
        return None
    other = Weighted.of(first, theirs)
    mean = sum(
        weight * float(scale.clip(fmean(one)) - scale.clip(fmean(two)))
        for one, two, weight, scale in zip(own.samples, *other, strict=True)
    )
    return Difference.of(mean, _weighted_p_value(own.samples, *other), _on_shared_tasks(ours, theirs))


def _on_shared_tasks(first: Mapping[str, float], second: Mapping[str, float]) -> tuple[float, ...]:
    return tuple(first[task] - second[task] for task in sorted(first.keys() & second.keys()))
