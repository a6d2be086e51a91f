"""An env's score against its level, from runs at one level each or on a mixture."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from sketchenv.evaluation.glossary import Heading
from sketchenv.evaluation.report.charts import Axis, Chart, ChartSeries
from sketchenv.evaluation.report.entries import Entry, Played, References, in_words, task_means
from sketchenv.evaluation.report.scaling import difference
from sketchenv.evaluation.report.tables import Cell, Table
from sketchenv.evaluation.report.tabs import AGENT, point_of, with_leads
from sketchenv.evaluation.statistics import estimate
from sketchenv.runs.settings import without_level
from sketchenv.util.text import counted

Line = tuple[Entry, str]  # and its options other than the level


class ByLevel(NamedTuple):
    """An env's scores by level, in two forms."""

    table: Table
    chart: Chart


def by_level(env_id: str, entries: Sequence[Entry], references: References) -> ByLevel | None:
    """The table and the chart of an env's score by level, or None unless complete runs cover two levels."""
    lines = _episodes_by_level(env_id, entries, references)
    levels = sorted({level for own in lines.values() for level in own})
    if len(levels) < 2:
        return None
    has_other_options = len({options for _, options in lines}) > 1
    names, series = [], []
    rivals: dict[int, list[tuple[Entry, Cell, dict[str, float]]]] = {level: [] for level in levels}
    for (entry, options), episodes in sorted(lines.items(), key=lambda line: line[0][0].is_reference):
        scores = {level: task_means(episodes.get(level, ()), "unaided") for level in levels}
        figures = {level: estimate(list(own.values())) for level, own in scores.items() if own}
        for level, own in scores.items():
            cell = Cell.of(figures[level])._replace(notes=[counted(len(own), "task")]) if own else Cell()
            rivals[level].append((entry, cell, own))
        remark = options if has_other_options else ""
        names.append(Cell.naming(entry, remark))
        series.append(ChartSeries.of(entry, entries, [point_of(*each) for each in figures.items()], remark))

    rows = list(zip(names, *(with_leads(rivals[level], difference) for level in levels), strict=True))
    columns = [AGENT, *(Heading(f"Level {level}", "The score on that level's tasks.", "higher") for level in levels)]
    axis = Axis.linear("Level (further right is harder)", levels, least_step=1)
    chart = Chart("level", "Score against level", "Higher is better. Bars are 95% intervals.", axis, "Score", series)
    return ByLevel(Table("levels", "Score by level", columns, rows), chart)


def _episodes_by_level(
    env_id: str, entries: Sequence[Entry], references: References
) -> dict[Line, dict[int, list[Played]]]:
    lines: dict[Line, dict[int, list[Played]]] = defaultdict(lambda: defaultdict(list))
    for entry in entries:
        for part in (part for part in entry.parts if part.env_id == env_id and part.is_complete):
            options = in_words(without_level(part.options))
            beside = references.beside(part)
            players = {entry: part} | {
                references.entry(n, [part]): beside[n] for n in ("expert", "shortcut") if n in beside
            }
            for player, own in players.items():
                for played in own.episodes:
                    if played.result.level is not None:
                        lines[player, options][played.result.level].append(played)
    return lines
