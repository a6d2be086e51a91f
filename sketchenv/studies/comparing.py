"""Compares the series of one task, in score, in the env's other terms, and under each other's rewards."""

from collections.abc import Mapping, Sequence
from typing import Any

from sketchenv.evaluation.statistics import ALPHA, training_difference
from sketchenv.studies.results import PLAYERS, SCORE, Series, WeightedTerms
from sketchenv.training.settings import IGNORES_REWARDS

Figures = Mapping[str, WeightedTerms]


class Comparison:
    """The `series` of one task.

    Attributes:
        terms: The env's terms, by name.
        rewards: Each different reward, by the name of the first series that trained on it.
        rows: Each series' part of `training.json`.
    """

    def __init__(self, series: Sequence[Series]) -> None:
        self.series, self.task = series, series[0].task
        self.terms = {name: WeightedTerms.term(name) for each in series for name in each.term_names}
        self.rewards: dict[str, WeightedTerms] = {}
        for each in series:
            if each.settings["algo"] not in IGNORES_REWARDS and each.reward not in self.rewards.values():
                self.rewards[each.name] = each.reward
        self.rows = [self._row(each) for each in series]

    def _row(self, series: Series) -> dict[str, Any]:
        return {
            "name": series.name,
            "task": series.task,
            "seeds": [run.seed for run in series.runs],
            "steps": [run.steps for run in series.runs],
            "seconds": [round(run.seconds, 1) for run in series.runs],
            **{player: series.at_test(player) for player in PLAYERS},
            "terms": _at_test(series, self.terms),
            "rewards": _at_test(series, self.rewards),
            "trained_on": [run.scores.trained_on for run in series.runs],
            "comparisons": self._tests(series),
            "help": series.help(),
            "remarks": series.remarks(),
            "curve": series.curve(),
            "curve_tasks": series.curve_tasks,
            "settings": series.settings,
        }

    def _tests(self, series: Series) -> list[dict[str, Any]]:
        """Against its untrained networks, the shortcut, and the other series that score less."""
        tests = [{"against": player, **test} for player in PLAYERS[1:] if (test := _test(series, series, player))]
        for other in (other for other in self.series if other is not series and series.has_the_tasks_of(other)):
            test = _test(series, other)
            if test and (test["difference"], other.name) > (0, series.name):  # the names settle a tie
                for kind, figures in (("terms", self.terms), ("rewards", self.rewards)):
                    test[kind] = {name: _test(series, other, figure=figure) for name, figure in figures.items()}
                tests.append({"against": other.name, **test})
        return tests


def _at_test(series: Series, figures: Figures) -> dict[str, dict[str, Any]]:
    return {player: {name: series.at_test(player, figure) for name, figure in figures.items()} for player in PLAYERS}


def _test(
    series: Series, other: Series, player: str = "trained", figure: WeightedTerms = SCORE
) -> dict[str, Any] | None:
    """The trained policies of a `series` against a `player` of the `other`."""
    ours, theirs = series.values("trained", figure), other.values(player, figure)
    if ours is None or theirs is None or ours.shape[1] != theirs.shape[1]:
        return None
    found = training_difference(ours, theirs)
    return {
        "difference": found.mean,
        "low": found.low,
        "high": found.high,
        "p": found.p_value,
        "covers_seeds": found.covers_seeds,
        "is_significant": found.p_value <= ALPHA,
    }
