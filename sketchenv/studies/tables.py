"""The tables of one task in a report on training runs."""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sketchenv.evaluation.glossary import Heading, term_heading
from sketchenv.evaluation.report.tables import Cell, Table
from sketchenv.evaluation.statistics import ALPHA
from sketchenv.studies.comparing import Comparison
from sketchenv.studies.results import PLAYERS, WeightedTerms

RUN = Heading("Run", "Training runs that differ only in their seed.")
AGAINST = Heading("Against", "What played the same test tasks.")
OVER_SEEDS = "An interval is over the seeds (Student's t), on these tasks. One seed gives none."
TESTED = (
    "A p is the chance of so large a difference by luck in the seeds and in the choice of tasks, which are paired. It "
    f"is not corrected for the number of tests. A difference is bold where p is at most {ALPHA}."
)
ONE_SEED = (
    "With one seed on either side, a test allows for the choice of tasks alone. It then speaks for those policies, and "
    "not for their way of training."
)


def scores_table(comparison: Comparison) -> Table:
    """Each series' test score, beside its untrained network's, the shortcut's and its help."""
    columns = [
        RUN,
        Heading("Test score", "The env's own score on its test split, from 0 to 1, whatever the reward.", "higher"),
        Heading("Untrained", "The same network with fresh weights."),
        Heading("Shortcut", "The env's way to play without the skill."),
        Heading("Seeds", "How many runs the row has."),
        Heading("Steps", "The env steps that a run trained for, on average."),
        Heading("Minutes", "The time that a run trained for, on average."),
        Heading("Help", "What the learner got besides pixels and the score."),
    ]
    rows = []
    for row in comparison.rows:
        seeds = len(row["seeds"])
        steps, minutes = sum(row["steps"]) / seeds, sum(row["seconds"]) / seeds / 60
        rows.append(
            [
                Cell(row["name"]),
                *(_mean_cell(row[player]) for player in PLAYERS),
                Cell(str(seeds), seeds),
                Cell(f"{steps:,.0f}", steps),
                Cell(f"{minutes:.1f}", minutes),
                Cell("; ".join(row["help"]) or "none", style="words", is_aside=True),
            ]
        )
    remarks = [f"{row['name']}: {remark}" for row in comparison.rows for remark in row["remarks"]]
    return Table("scores", "Test scores", columns, rows, f"On {comparison.task}. {OVER_SEEDS}", remarks)


def terms_table(comparison: Comparison) -> Table | None:
    """Every term of the env, whether or not a reward weighs it."""
    if not comparison.terms:
        return None
    note = f"Means at the end of the test episodes of {comparison.task}, whatever the reward. {OVER_SEEDS}"
    return Table("term-means", "Terms at test", *_means(comparison, "terms", _term_columns(comparison)), note)


def rewards_table(comparison: Comparison) -> Table | None:
    """What each policy earns under each reward, or None if every reward is a plain term."""
    columns = _reward_columns(comparison)
    if not (columns and comparison.terms):
        return None
    note = (
        f"A reward's value at the end of the test episodes of {comparison.task}, without shaping or wrappers. An "
        f"episode's rewards add up to that, less a constant of the task. {OVER_SEEDS} {_formulas(columns)}"
    )
    columns_and_rows, remarks = _means(comparison, "rewards", columns), []
    if any(row["trained"] and None in row["rewards"]["trained"].values() for row in comparison.rows):
        remarks.append(
            "A dash stands for a reward that could not be valued. A function is run only by a study that names it, "
            "on that study's runs, and must give a number on every task."
        )
    return Table("reward-means", "Earned under each reward", *columns_and_rows, note, remarks)


def score_differences_table(comparison: Comparison) -> Table | None:
    """Each series against its untrained networks, the shortcut, and the series that score less."""
    pairs = [(row["name"], test) for row in comparison.rows for test in row["comparisons"]]
    difference = Heading("Difference", "The run's test score minus that of the other.", "higher")
    columns = [RUN, AGAINST, difference, Heading("p", "The chance of so large a difference by luck.")]
    rows = [
        [*_names(name, test), _difference_cell(test, 3)._replace(p_value=None), Cell(f"{test['p']:.2g}", test["p"])]
        for name, test in pairs
    ]
    note = f"On {comparison.task}. {TESTED}"
    return Table("differences", "Differences in score", columns, rows, note, _on_seeds(pairs)) if pairs else None


def term_differences_table(comparison: Comparison) -> Table | None:
    """Each pair of series, in the terms and rewards other than the score in which some pair differs."""
    pairs = [(row["name"], test) for row in comparison.rows for test in row["comparisons"] if "terms" in test]
    columns, cells = [], []
    for kind, headings in (("terms", _term_columns(comparison)), ("rewards", _reward_columns(comparison))):
        for name, heading in headings.items():
            tests = [test[kind][name] for _, test in pairs]
            is_term = kind == "rewards" and _is_plain_term(comparison.rewards[name])
            if is_term or (kind, name) == ("terms", "score") or not any(test and test["difference"] for test in tests):
                continue
            decimals = _decimals(row[kind]["trained"][name] for row in comparison.rows)
            columns.append(heading)
            cells.append([_difference_cell(test, decimals) for test in tests])
    if not columns:
        return None
    rows = [[*_names(*pair), *others] for pair, *others in zip(pairs, *cells, strict=True)]
    note = (
        f"The run's figure minus that of the other, on {comparison.task}, for each in which some runs differ. "
        f"{TESTED} {_formulas(_reward_columns(comparison))}"
    )
    title = "Differences in the other terms"
    return Table("term-differences", title, [RUN, AGAINST, *columns], rows, note, _on_seeds(pairs))


def _term_columns(comparison: Comparison) -> dict[str, Heading]:
    return {name: term_heading(name) for name in comparison.terms}


def _reward_columns(comparison: Comparison) -> dict[str, Heading]:
    if all(_is_plain_term(reward) and reward in comparison.terms.values() for reward in comparison.rewards.values()):
        return {}
    return {
        name: Heading(f"Reward of {name}", f"{_formula(reward)}.", "higher")
        for name, reward in comparison.rewards.items()
    }


def _is_plain_term(reward: WeightedTerms) -> bool:
    return not reward.functions and list(reward.weights.values()) == [1]


def _formula(reward: WeightedTerms) -> str:
    """As "score - 0.05 ink"."""
    words = []
    for name, weight in reward.weights.items():
        words += ["-" if weight < 0 else "+", *([] if abs(weight) == 1 else [f"{abs(weight):g}"]), name]
    return " ".join(words).removeprefix("+ ")


def _formulas(columns: Mapping[str, Heading]) -> str:
    return " ".join(f"{heading.label}: {heading.meaning}" for heading in columns.values())


def _means(comparison: Comparison, kind: str, columns: Mapping[str, Heading]) -> tuple[list[Heading], list[list[Cell]]]:
    """The columns, and a row for each series and each different untrained network or shortcut."""
    named = [(row["name"], row[kind]["trained"]) for row in comparison.rows]
    for player in PLAYERS[1:]:
        found = [(row["name"], row[kind][player]) for row in comparison.rows if any(row[kind][player].values())]
        named += each_different(player, found)
    decimals = {name: _decimals(figures[name] for _, figures in named) for name in columns}
    rows = [[Cell(label), *(_mean_cell(figures[name], decimals[name]) for name in columns)] for label, figures in named]
    return [RUN, *columns.values()], rows


def each_different(player: str, found: Sequence[tuple[str, Any]]) -> list[tuple[str, Any]]:
    """A label for each different result of a `player` that several series share. `found` has them by series."""
    results = [result for _, result in found]
    different = [(name, result) for place, (name, result) in enumerate(found) if results.index(result) == place]
    return [(player if len(different) == 1 else f"{player}, as for {name}", result) for name, result in different]


def _decimals(figures: Iterable[dict[str, Any] | None]) -> int:
    """Three for figures of the score's size, and otherwise what gives the median one three digits."""
    usual = statistics.median_low([abs(figure["mean"]) for figure in figures if figure and figure["mean"]] or [1])
    return 3 if 0.1 <= usual < 10 else min(8, max(1, 2 - math.floor(math.log10(usual))))


def _mean_cell(figure: dict[str, Any] | None, decimals: int = 3) -> Cell:
    """The seeds may not differ at all, as the shortcut's never do."""
    cell = Cell.of(figure, decimals)
    return cell._replace(interval=None) if figure and len(set(figure["seeds"])) == 1 else cell


def _difference_cell(test: dict[str, Any] | None, decimals: int) -> Cell:
    if not test:
        return Cell()
    cell = Cell.of(test | {"mean": test["difference"]}, decimals)
    style = "main" if test["is_significant"] else ""
    return cell._replace(text=f"{test['difference']:+z.{decimals}f}", style=style, p_value=test["p"])


def _names(name: str, test: dict[str, Any]) -> list[Cell]:
    return [Cell(name), Cell(test["against"], style="words")]


def _on_seeds(pairs: Iterable[tuple[str, dict[str, Any]]]) -> list[str]:
    return [] if all(test["covers_seeds"] for _, test in pairs) else [ONE_SEED]
