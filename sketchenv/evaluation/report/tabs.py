"""What the leaderboard's tab and an env's tab have in common."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from typing import NamedTuple, TypeVar

from sketchenv.agents.scripted import TEACHER
from sketchenv.evaluation.glossary import Heading
from sketchenv.evaluation.report.anchors import OTHER_RULES, has_stored_anchors
from sketchenv.evaluation.report.charts import Axis, Chart, ChartSeries, Point, level_line
from sketchenv.evaluation.report.entries import Entry, EnvPart
from sketchenv.evaluation.report.scaling import Difference
from sketchenv.evaluation.report.tables import Cell, Lead, Table
from sketchenv.evaluation.results import remarks, total_dollars
from sketchenv.evaluation.statistics import ALPHA, Estimate
from sketchenv.runs.prices import RunPrices

AGENT = Heading("Agent", "A model or another player. Its tags are explained at the foot of the page.")
FINISHED = Heading(
    "Finished",
    "Episodes that count, and how they ended: done by the task's rules, budget spent, out of turns, stopped by the "
    "agent, context overflowed, or declined by the model. Failed and unfinished ones do not count.",
)
COST = Heading(
    "Cost", "Dollars for one episode of every task. Under it are the tokens of all of its episodes.", "lower"
)
INCOMPLETE = "Incomplete, and not ranked"
INCOMPLETE_NOTE = "These means leave out failed and unfinished episodes, and the rest need not be a fair sample."
LISTED_FAILURES = 20
ENDING_NOTES = {"turns": "out of turns"}  # "3 turns" would read as a count of those
Figures = TypeVar("Figures")


class Tab(NamedTuple):
    """One tab of the page."""

    name: str
    tables: list[Table]
    charts: list[Chart]
    details: list[Table]  # that come after the charts
    failures: list[str]
    hints: list[str]  # why a chart is missing


def finished_cell(parts: Sequence[EnvPart]) -> Cell:
    """The cell that counts the finished episodes of some `parts`, by their endings."""
    endings: dict[str, int] = defaultdict(int)
    for part in parts:
        for ending, count in part.summary["endings"].items():
            endings[ending] += count
    finished, episodes = (sum(part.summary[name] for part in parts) for name in ("finished", "episodes"))
    notes = [f"{count:,} {ENDING_NOTES.get(ending, ending)}" for ending, count in endings.items() if count]
    return Cell(f"{finished:,} of {episodes:,}", notes=notes, style="bad" if finished < episodes else "")


def count_cells(parts: Sequence[EnvPart], names: Sequence[str]) -> list[Cell]:
    """The means of some counts, such as "turns", over the finished episodes of the `parts`. A reference has steps
    alone."""
    episodes = [played.result.costs for part in parts for played in part.finished]
    columns = ([costs[name] for costs in episodes if name in costs] for name in names)
    return [Cell(f"{fmean(column):.1f}", fmean(column)) if column else Cell() for column in columns]


def cost_of_a_pass(parts: Sequence[EnvPart]) -> float | None:
    """The dollars for one episode of every task of the `parts`, so that runs with more repeats do not look dearer."""
    return total_dollars([part.summary["cost"] and part.summary["cost"] / part.repeats for part in parts])


def cost_cell(parts: Sequence[EnvPart]) -> Cell:
    """The cell with the cost of a pass, over the tokens of all episodes."""
    sent, written = (sum(part.summary[name] for part in parts) for name in ("input_tokens", "output_tokens"))
    return Cell.dollars(cost_of_a_pass(parts))._replace(notes=[f"{sent:,} in", f"{written:,} out"] if sent else [])


def uses_a_model(parts: Iterable[EnvPart]) -> bool:
    """Whether any of the `parts` has tokens or a cost."""
    return any(part.summary["cost"] != 0 or part.summary["input_tokens"] for part in parts)


def remarks_on(entry: Entry, parts: Sequence[EnvPart]) -> list[str]:
    """What a reader must know about an `entry`'s figures on these `parts`, as sentences."""
    notes = sorted({note for part in parts for played in part.episodes for note in played.result.notes})
    if uses_a_model(parts):
        given = {RunPrices(run.settings).source() for run in entry.runs if run.settings.price}
        notes += [f"Its cost is at {source}." for source in sorted(given)]
    return [f"{entry.name}: {remark}" for remark in [*remarks(*(part.summary for part in parts)), *notes]]


def on_teachers(parts: Iterable[EnvPart]) -> list[str]:
    """A sentence, if the expert that tops the scale of any of these `parts` follows their labels."""
    names = sorted({part.env_id for part in parts if part.has_teacher})
    return [f"{', '.join(names)}: {TEACHER}"] if names else []


def failures_of(rows: Iterable[tuple[Entry, EnvPart]]) -> list[str]:
    """One line for each cause that an entry met."""
    places = defaultdict(list)
    for entry, part in rows:
        for result in (played.result for played in part.episodes if played.result.error):
            places[entry.name, result.ending, result.error].append(result.key)
    lines = []
    for (name, ending, error), (first, *others) in places.items():
        episodes = f"{first} and {len(others)} more" if others else str(first)
        lines.append(f"{name}, {episodes}, {ending}: {error}")
    rest = len(lines) - LISTED_FAILURES
    return lines if rest <= 0 else [*lines[:LISTED_FAILURES], f"{rest} more are in the runs' episodes.csv."]


def on_other_rules(parts: Iterable[EnvPart]) -> list[str]:
    """A remark, if some of the `parts` were played under other rules than their scale was measured under."""
    scaled = (part for part in parts if part.scale and has_stored_anchors(part))
    if not (changed := sorted({name for part in scaled for name in part.options.keys() & OTHER_RULES})):
        return []
    return [
        f"A level keeps the scale of its default {' and '.join(changed)}, so here the shortcut need not be at 0, nor "
        "the expert at 1."
    ]


def on_other_turns(entries: Iterable[Entry]) -> list[str]:
    """A remark, if the `entries` of one ranking were not all allowed the same in a turn."""
    if len({tuple(entry.turn_tags) for entry in entries}) < 2:
        return []
    return [
        "These rows are not like for like: as their tags say, they differ in moves a turn, zoom or number of turns."
    ]


def with_leads(
    rivals: Sequence[tuple[Entry, Cell, Figures]],
    compare: Callable[[Figures, Figures], Difference | None],
    better: str = "higher",
) -> list[Cell]:
    """The cells of some `rivals`, in which each run's figure is tested against the next best that shares its tasks."""
    cells = [cell for _, cell, _ in rivals]
    sign = 1 if better == "higher" else -1
    values = {place: sign * cell.value for place, cell in enumerate(cells) if cell.value is not None}
    ranked = sorted(values, key=values.__getitem__, reverse=True)
    best = next((place for place in ranked if not _is_the_expert(rivals[place][0])), None)
    for rank, place in enumerate(ranked):
        entry, cell, figures = rivals[place]
        for other in () if entry.is_reference else ranked[rank + 1 :]:
            rival, _, theirs = rivals[other]
            if values[other] == values[place]:  # a tie is no lead
                break
            found = compare(figures, theirs)
            if found and sign * found.mean > 0:  # on just the tasks that two share, their order may turn
                is_bold = place == best and found.p_value <= ALPHA
                cells[place] = cell._replace(lead=Lead(rival.name, found.p_value), style="main" if is_bold else "")
                break
    return cells


def _is_the_expert(entry: Entry) -> bool:
    return entry.is_reference and entry.name == "expert"


def differences_table(
    title: str, what: str, pairs: Iterable[tuple[Sequence[Cell], Difference | None]], place: Sequence[Heading] = ()
) -> Table:
    """A table with a row for each of the `pairs` that has a difference in `what`, such as "score".

    A pair's cells name its two agents, and then fill the columns of `place`.
    """
    columns = [
        Heading("Agent", "The first of a pair, which played the same tasks under the same rules."),
        Heading("Against", "The second of the pair."),
        *place,
        Heading(
            "Difference", f"The first's {what} minus the second's. It is bold where p is at most {ALPHA}.", "higher"
        ),
        Heading("p", "The chance of so large a difference between two agents that are alike, by a paired test."),
        Heading("Tasks", "All that both played, whether or not their env has a scale."),
        Heading("Won", "Tasks on which the first scored more."),
        Heading("Lost", "Tasks on which it scored less."),
    ]
    rows = [
        [
            *names,
            Cell(f"{found.mean:+z.3f}", found.mean, found.interval, style="main" if found.p_value <= ALPHA else ""),
            Cell(f"{found.p_value:.2g}", found.p_value),
            *(Cell(str(count), count) for count in (found.tasks, found.wins, found.losses)),
        ]
        for names, found in pairs
        if found
    ]
    note = f"A p of {ALPHA} takes at least six unequal pairs. It is not corrected for the number of rows."
    return Table("differences", title, columns, rows, note)


def point_of(x: float, figure: Estimate) -> Point:
    """A `figure`'s mean and interval, as a chart's point at `x`."""
    return Point(x, figure["mean"] or 0, figure["low"], figure["high"])


def cost_chart(
    title: str,
    y_title: str,
    scored: Sequence[tuple[Entry, Sequence[EnvPart], Estimate]],
    levels: Sequence[tuple[Entry, float]],
    entries: Sequence[Entry],
) -> Chart | None:
    """The chart of score against cost, or None unless some entry has a cost.

    `levels` are the references, which cost nothing.
    """
    points = {}
    for entry, parts, figure in scored:
        if cost := cost_of_a_pass(parts):
            points[entry] = point_of(cost, figure)
    if not points:
        return None
    series = [ChartSeries.of(entry, entries, [point]) for entry, point in points.items()]
    series += [ChartSeries.of(entry, entries, level_line(height)) for entry, height in levels]
    axis = Axis.of_dollars("Dollars for one episode of every task", [point.x for point in points.values()])
    note = "Higher and further left is better. Bars are 95% intervals. An agent without a cost is left out."
    return Chart("cost", title, note, axis, y_title, series)
