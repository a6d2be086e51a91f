"""Scores on the scale from shortcut to expert, and their means over envs and suites."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from sketchenv.evaluation.report.entries import Part, task_means
from sketchenv.evaluation.report.references import References, Scale
from sketchenv.evaluation.statistics import Estimate, paired_p_value, weighted_estimate


class Weighted(NamedTuple):
    """A part with its scale, and its share of a mean."""

    part: Part
    scale: Scale
    weight: float


def weigh(parts: Sequence[Part], references: References) -> list[Weighted]:
    """The `parts` that have a scale, with their weights. Suites count alike, and so do the envs within one."""
    suites = defaultdict(list)
    for part in parts:
        if scale := references.scale(part):
            suites[part.suite].append((part, scale))
    return [Weighted(part, scale, 1 / len(suites) / len(own)) for own in suites.values() for part, scale in own]


def scaled_score(parts: Sequence[Part], references: References, figure: str = "unaided") -> Estimate | None:
    """The weighted mean of the `parts`' scaled `figure`, with its interval, or None if none has a scale."""
    if not (weighted := weigh(parts, references)):
        return None
    samples = [list(task_means(each.part.finished, figure).values()) for each in weighted]
    offset = -sum(each.weight * each.scale.bottom / each.scale.span for each in weighted)
    return weighted_estimate(samples, [each.weight / each.scale.span for each in weighted], offset)


class Difference(NamedTuple):
    """One entry's score minus another's, with its p-value and the tasks won and lost."""

    mean: float
    p_value: float
    tasks: int
    wins: int
    losses: int

    @classmethod
    def of(cls, shares: Sequence[float]) -> "Difference":
        """The difference to which each task adds one of the `shares`."""
        wins, losses = sum(share > 0 for share in shares), sum(share < 0 for share in shares)
        return cls(sum(shares), paired_p_value(shares), len(shares), wins, losses)


def difference(first: Part, second: Part) -> Difference | None:
    """The difference in score over the tasks that both parts played, or None if there are none."""
    shared = sorted(first.tasks & second.tasks)
    shares = [(first.scores[task] - second.scores[task]) / len(shared) for task in shared]
    return Difference.of(shares) if shared else None


def scaled_difference(first: Sequence[Part], second: Sequence[Part], references: References) -> Difference | None:
    """The difference in `scaled_score` between parts of the same tasks, or None if none has a scale."""
    theirs = {task: score for part in second for task, score in part.scores.items()}
    shares = [
        weight * (score - theirs[task]) / scale.span / len(part.tasks)
        for part, scale, weight in weigh(first, references)
        for task, score in part.scores.items()
    ]
    return Difference.of(shares) if shares else None
