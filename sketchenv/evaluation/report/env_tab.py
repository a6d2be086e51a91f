"""An env's tab: a table for each set of tasks and rules, and the plots."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sketchenv.evaluation.glossary import COUNT_HEADINGS, INVALID_BY_CAUSE, Heading, heading_of
from sketchenv.evaluation.report import tabs
from sketchenv.evaluation.report.charts import Axis, Chart, ChartSeries, Point
from sketchenv.evaluation.report.entries import Entry, EnvPart, References, in_words
from sketchenv.evaluation.report.levels import by_level
from sketchenv.evaluation.report.scaling import difference, scaled_difference, scaled_score
from sketchenv.evaluation.report.tables import Cell, Table
from sketchenv.evaluation.report.tabs import AGENT, COST, FINISHED, Tab
from sketchenv.evaluation.results import counts_worth_showing
from sketchenv.evaluation.statistics import estimate
from sketchenv.runs.settings import without_level
from sketchenv.util.text import counted

SCALED = Heading(
    "Scaled",
    "The score from 0 to 1, where 0 is the strongest shortcut's on the level's whole test split, or less, and 1 the "
    "expert's, or more.",
    "higher",
)
DECIMALS = {"regret": 4, "submit_step": 1, "undos": 1, "stray_cells": 1, "wall_hits": 1}
FIRST_FIGURES = ("score", "unaided", "by_solver", "regret", "invalid", "invalid_turns")


class EntryRow(NamedTuple):
    """One entry's part, as a row of a table."""

    entry: Entry
    part: EnvPart

    @property
    def score(self) -> float:
        """The mean over its tasks, by which rows are ranked."""
        return float(np.mean(list(self.part.scores.values())))


def env_tab(env_id: str, entries: Sequence[Entry], references: References) -> Tab:
    """The tab of one env, for those of the `entries` that played it."""
    rows = [EntryRow(entry, part) for entry in entries for part in entry.parts if part.env_id == env_id]
    alike = defaultdict(list)
    for row in (row for row in rows if row.part.is_complete):
        alike[row.part.tasks].append(row)

    tab = Tab(env_id, [], [], [], tabs.failures_of(rows), [])
    for runs in alike.values():
        _add_ranking(tab, runs, entries, references, title_suffix=f": {_title(runs[0].part)}" if len(alike) > 1 else "")
    if incomplete := [row for row in rows if not row.part.is_complete]:
        table = _scores_table(incomplete, is_ranked=False)
        tab.tables.append(
            table._replace(kind="incomplete", title=f"{env_id}: {tabs.INCOMPLETE}", note=tabs.INCOMPLETE_NOTE)
        )
    if found := by_level(env_id, entries, references):
        tab.details.append(found.table)
        tab.charts.insert(0, found.chart)
    else:
        tab.hints.append("A plot of score against level needs complete runs at two levels or more.")
    if not any(chart.kind == "cost" for chart in tab.charts):
        tab.hints.append("A plot of score against cost needs a complete run of a model that has a price.")
    if refused := [row for row in rows if _mean(row.part, "invalid")]:
        tab.details.append(_refusals_table(refused))
    if repeated := [row for row in rows if "spread" in row.part.summary["figures"]]:
        tab.details.append(_repeats_table(repeated))
    differences = _differences_table(rows, references)
    if differences.rows:
        tab.details.append(differences)
    return tab


def _add_ranking(
    tab: Tab, runs: list[EntryRow], entries: Sequence[Entry], references: References, title_suffix: str
) -> None:
    """For complete runs on the same tasks, under the same rules."""
    first, shortcut = runs[0].part, references.shortcut(runs[0].part)
    beside = [EntryRow(references.entry(name, [first]), part) for name, part in references.beside(first).items()]
    ranked = sorted(runs + beside, key=lambda row: -row.score)
    table = _scores_table(ranked, is_ranked=True)
    if reason := first.why_unscaled:
        table = table._replace(note=f"These scores are not scaled: {reason}.")
    tab.tables.append(table._replace(title=f"{tab.name}: {_title(first)}"))

    ends = [row for row in beside if row.entry.name in ("expert", shortcut)]
    scored = [(row.entry, [row.part], estimate(list(row.part.scores.values()))) for row in runs]
    levels = [(row.entry, row.score) for row in ends]
    if chart := tabs.cost_chart(f"Score against cost{title_suffix}", "Score", scored, levels, entries):
        tab.charts.append(chart)
    if "best" in first.summary["shown"]:
        tab.charts.append(_curves_chart(f"Score over the episode{title_suffix}", runs + ends, entries))


def _title(part: EnvPart) -> str:
    levels = sorted({played.result.level for played in part.episodes if played.result.level is not None})
    options = in_words(without_level(part.options))
    words = [f"Level {', '.join(map(str, levels))}" if levels else "", counted(part.summary["tasks"], "task"), options]
    return ", ".join(filter(None, words))


def _mean(part: EnvPart, figure: str) -> float | None:
    return part.summary["figures"].get(figure, {}).get("mean")


def _is_of_repeats(figure: str) -> bool:
    return figure == "spread" or figure.startswith("pass@")


def _scores_table(rows: Sequence[EntryRow], is_ranked: bool) -> Table:
    """Only rows that are ranked, on the same tasks, are scaled and tested."""
    runs = [row for row in rows if not row.entry.is_reference]
    shown = dict.fromkeys(["score", *(name for row in runs for name in row.part.summary["shown"])])
    elsewhere = (*INVALID_BY_CAUSE, "truncated")
    figures = [name for name in shown if name not in elsewhere and not _is_of_repeats(name)]
    figures.sort(key=lambda name: FIRST_FIGURES.index(name) if name in FIRST_FIGURES else len(FIRST_FIGURES))
    has_costs = tabs.uses_a_model(row.part for row in runs)
    counts = counts_worth_showing(*(row.part.summary for row in runs))
    is_scaled = is_ranked and all(row.part.scale for row in runs)
    by_column = [_figure_cells(rows, name, is_ranked) for name in figures]
    if is_scaled:
        scaled = [(entry, Cell.of(scaled_score([part])), [part]) for entry, part in rows]
        by_column.insert(0, tabs.with_leads(scaled, scaled_difference))

    def cells(row: EntryRow, *figure_cells: Cell) -> list[Cell]:
        return [
            _named(row, rows),
            *figure_cells,
            *tabs.count_cells([row.part], counts),
            tabs.finished_cell([row.part]),
            *([tabs.cost_cell([row.part])] if has_costs else []),
        ]

    columns = [AGENT, SCALED] if is_scaled else [AGENT]
    columns += [*map(heading_of, figures), *(COUNT_HEADINGS[name] for name in counts), FINISHED]
    if has_costs:
        columns.append(COST)
    remarks = [remark for row in runs for remark in tabs.remarks_on(row.entry, [row.part])]
    if is_scaled:
        remarks += tabs.on_other_rules(row.part for row in runs)
    if is_ranked:
        remarks += tabs.on_other_turns(row.entry for row in runs)
        remarks += tabs.on_teachers(row.part for row in runs)
    return Table("ranked", "", columns, list(map(cells, rows, *by_column)), remarks=remarks)


def _figure_cells(rows: Sequence[EntryRow], name: str, is_tested: bool = True) -> list[Cell]:
    """A column. Where one way is better, each complete run is tested against the next best."""
    cells = [Cell.of(row.part.summary["figures"].get(name), DECIMALS.get(name, 3)) for row in rows]
    if not (is_tested and heading_of(name).better):
        return cells
    rivals = [
        (entry, cell, part.by_task(name) if part.is_complete else {})
        for (entry, part), cell in zip(rows, cells, strict=True)
    ]
    return tabs.with_leads(rivals, difference, heading_of(name).better)


def _named(row: EntryRow, rows: Sequence[EntryRow]) -> Cell:
    """With its options, if the table has the same entry again."""
    if sum(other.entry is row.entry for other in rows) <= 1:
        return Cell.naming(row.entry)
    return Cell.naming(row.entry, in_words(row.part.options) or "default options")


def _figures_table(kind: str, title: str, rows: Sequence[EntryRow], figures: Sequence[str], note: str) -> Table:
    by_column = [[_named(row, rows) for row in rows], *(_figure_cells(rows, name) for name in figures)]
    cells = list(zip(*by_column, strict=True))
    return Table(kind, title, [AGENT, *map(heading_of, figures)], cells, note)


def _refusals_table(rows: Sequence[EntryRow]) -> Table:
    note = "Shares of an episode's steps. The four causes add up to Invalid."
    return _figures_table("refusals", "Invalid steps, by cause", rows, ["invalid", *INVALID_BY_CAUSE], note)


def _repeats_table(rows: Sequence[EntryRow]) -> Table:
    names = {name for row in rows for name in row.part.summary["figures"] if name.startswith("pass@")}
    figures = [*sorted(names, key=lambda name: int(name.removeprefix("pass@"))), "spread"]
    return _figures_table("repeats", "Repeats", rows, figures, "A task counts once, however often it was played.")


def _differences_table(rows: Sequence[EntryRow], references: References) -> Table:
    runs = sorted((row for row in rows if row.part.is_complete), key=lambda row: -row.score)
    pairs = list(itertools.combinations(runs, 2))
    for row in runs:
        if shortcut := references.shortcut(row.part):
            pairs.append((row, EntryRow(references.entry(shortcut), references.beside(row.part)[shortcut])))
    found = [
        ([_named(first, runs), _named(second, runs)], difference(first.part.scores, second.part.scores))
        for first, second in pairs
    ]
    return tabs.differences_table("Paired differences", "score", found)


def _curves_chart(title: str, rows: Sequence[EntryRow], entries: Sequence[Entry]) -> Chart:
    series = []
    for entry, part in rows:
        curve = np.mean([played.curve for played in part.finished if played.curve is not None], axis=0)
        series.append(ChartSeries.of(entry, entries, list(map(Point, np.linspace(0, 100, len(curve)), curve))))
    axis = Axis.linear("Share of the budget of steps", [0, 100], "{:g}%")
    note = "The mean score after each step. An episode that ends early keeps its last. Higher and sooner is better."
    return Chart("curve", title, note, axis, "Score", series, has_markers=False)
