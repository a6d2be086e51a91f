"""The leaderboard: one row an entry, one column a suite, and a headline over them."""

import dataclasses
import functools
import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sketchenv.core.ids import current_id
from sketchenv.envs import SUITES
from sketchenv.evaluation.glossary import COUNT_HEADINGS, Heading, heading_of
from sketchenv.evaluation.headlines import headline_in_words
from sketchenv.evaluation.report import tabs
from sketchenv.evaluation.report.entries import Entry, EnvPart, References, envs_played
from sketchenv.evaluation.report.levels import by_level
from sketchenv.evaluation.report.scaling import difference, scaled_difference, scaled_score
from sketchenv.evaluation.report.tables import Cell, Table
from sketchenv.evaluation.report.tabs import AGENT, COST, FINISHED, Tab
from sketchenv.evaluation.results import counts_worth_showing, total_dollars
from sketchenv.evaluation.statistics import estimate
from sketchenv.util.text import counted

NAME = "Leaderboard"
HEADLINE = Heading(
    "Headline",
    "The mean over the suites, or over a protocol's envs, where 0 is as good as a shortcut that lacks the skill, "
    "and 1 as good as the expert. An answer whose code called a forbidden solver counts as wrong.",
    "higher",
)
WITH_SOLVERS = Heading("With solvers", "The headline if answers whose code called a forbidden solver were allowed.")
SCALED = "Each env's mean is scaled, so that a shortcut or less is 0, and the expert or more is 1."
OF_A_SUITE = "The mean over the suite's envs, each scaled so that its strongest shortcut is 0 and its expert 1."
WHERE = Heading("In", "The headline, or one of its suites.")


class Column(NamedTuple):
    """An entry's parts of one suite, under one setting."""

    label: str
    parts: list[EnvPart]


class Ranking(NamedTuple):
    """Entries that have finished the same tasks under the same rules, best first."""

    columns: dict[Entry, list[Column]]  # with the same labels, and their parts in the same order

    def parts(self, entry: Entry) -> list[EnvPart]:
        """An `entry`'s parts, column after column."""
        return [part for column in self.columns[entry] for part in column.parts]

    @property
    def first_parts(self) -> list[EnvPart]:
        """The parts of the best entry. Every other entry's are of the same tasks."""
        return self.parts(next(iter(self.columns)))


def columns_of(entry: Entry) -> list[Column]:
    """An `entry`'s parts, grouped by suite and setting. A protocol is one suite."""
    if entry.parts[0].protocol:
        return [Column(entry.parts[0].setting, entry.parts)]
    groups = defaultdict(list)
    for part in entry.parts:
        groups[part.suite, part.setting].append(part)
    columns, order = [], [*SUITES, "other"]
    for (suite, setting), parts in sorted(groups.items(), key=lambda group: order.index(group[0][0])):
        if sorted(current_id(part.env_id) for part in parts) == sorted(SUITES.get(suite, ())):
            name = suite
        elif len(parts) == 1:
            name = parts[0].env_id
        else:
            name = f"{suite}, {len(parts)} envs"
        columns.append(Column(f"{name}, {setting}" if setting else name, parts))
    return columns


def find_rankings(entries: Sequence[Entry]) -> list[Ranking]:
    """A ranking for each set of tasks that is all that some entry has played and finished.

    It holds every entry that has finished that set.
    """
    finished = {entry: {part.tasks: part for part in entry.parts if part.is_complete} for entry in entries}
    found: dict[frozenset[frozenset[str]], Ranking] = {}
    for entry, own in finished.items():
        if len(own) < len(entry.parts) or frozenset(own) in found:
            continue
        members = {
            other: {tasks: _weighted_as(has[tasks], part) for tasks, part in own.items()}
            for other, has in finished.items()
            if own.keys() <= has.keys()
        }
        scores = {member: _rank_by(list(parts.values())) for member, parts in members.items()}
        columns = {
            member: [
                Column(label, [members[member][part.tasks] for part in parts]) for label, parts in columns_of(entry)
            ]
            for member in sorted(members, key=scores.__getitem__, reverse=True)
        }
        found[frozenset(own)] = Ranking(columns)
    return sorted(found.values(), key=lambda ranking: (-len(ranking.columns), -len(ranking.first_parts)))


def _weighted_as(part: EnvPart, model: EnvPart) -> EnvPart:
    """A protocol weighs its envs in its own way, and the rows of one ranking must all weigh them alike."""
    return part if part.protocol == model.protocol else dataclasses.replace(part, protocol=model.protocol)


def _rank_by(parts: Sequence[EnvPart]) -> tuple[float, float]:
    """The headline, and among equal ones the plain score."""
    headline = scaled_score(parts) or {"mean": 0}
    return headline["mean"] or 0, float(np.mean([score for part in parts for score in part.scores.values()]))


def leaderboard_tab(entries: Sequence[Entry], references: References) -> Tab:
    """The report's first tab, which ranks the `entries` over all their envs."""
    failures = tabs.failures_of((entry, part) for entry in entries for part in entry.parts)
    tab, found = Tab(NAME, [], [], [], failures, []), find_rankings(entries)
    for number, ranking in enumerate(found, 1):
        suffix = f", table {number}" if len(found) > 1 else ""
        tab.tables.append(_ranked_table(ranking, f"Leaderboard{suffix}"))
        headlines = [(entry, ranking.parts(entry), scaled_score(ranking.parts(entry))) for entry in ranking.columns]
        scored = [(entry, parts, headline) for entry, parts, headline in headlines if headline]
        ends = [(references.entry("expert", ranking.first_parts), 1.0), (references.entry("shortcut"), 0.0)]
        if chart := tabs.cost_chart(f"Headline against cost{suffix}", "Headline", scored, ends, entries):
            tab.charts.append(chart)
        differences = _differences_table(ranking, references, f"Paired differences{suffix}")
        tab.details.append(_envs_table(ranking, f"Score by env{suffix}"))
        if differences.rows:
            tab.details.append(differences)
    if incomplete := [entry for entry in entries if not all(part.is_complete for part in entry.parts)]:
        tab.tables.append(_incomplete_table(incomplete))
    if not tab.charts:
        tab.hints.append("A plot of the headline against cost needs a complete run of a model that has a price.")
    for env_id in envs_played(entries):
        if levels := by_level(env_id, entries, references):
            tab.charts.append(dataclasses.replace(levels.chart, title=f"{env_id}: score against level"))
    return tab


def _differences_table(ranking: Ranking, references: References, title: str) -> Table:
    """Every pair of entries, and each entry against the shortcut: in the headline, and then in each suite."""
    columns = next(iter(ranking.columns.values()))
    shortcuts = [
        [references.beside(part)[name] for part in column.parts if (name := references.shortcut(part))]
        for column in columns
    ]
    players = {entry: [column.parts for column in own] for entry, own in ranking.columns.items()}
    players[references.entry("shortcut")] = shortcuts
    places = [("the headline", slice(None))]
    if len(columns) > 1:
        places += [(column.label, slice(index, index + 1)) for index, column in enumerate(columns)]
    pairs = []
    for (label, chosen), pair in itertools.product(places, itertools.combinations(players, 2)):
        ours, theirs = ([part for parts in players[entry][chosen] for part in parts] for entry in pair)
        pairs.append(([*map(Cell.naming, pair), Cell(label, style="words")], scaled_difference(ours, theirs)))
    return tabs.differences_table(title, "scaled score", pairs, [WHERE])


def _scaled_cells(parts: dict[Entry, list[EnvPart]], figure: str = "unaided") -> list[Cell]:
    rivals = [(entry, Cell.of(scaled_score(own, figure)), own) for entry, own in parts.items()]
    return tabs.with_leads(rivals, functools.partial(scaled_difference, figure=figure))


def _invalid_cells(parts: dict[Entry, list[EnvPart]]) -> list[Cell]:
    """The mean over the envs, to which each task adds its share."""
    rivals = []
    for entry, own in parts.items():
        shares = {
            task: invalid / len(part.tasks) / len(own)
            for part in own
            for task, invalid in part.by_task("invalid").items()
        }
        mean = sum(shares.values())
        rivals.append((entry, Cell(f"{mean:.3f}", mean), shares))
    return tabs.with_leads(rivals, difference, "lower")


def _ranked_table(ranking: Ranking, title: str) -> Table:
    parts_of = {entry: ranking.parts(entry) for entry in ranking.columns}
    every_part = [part for parts in parts_of.values() for part in parts]
    has_costs = tabs.uses_a_model(every_part)
    has_solvers = any("by_solver" in part.summary["shown"] for part in every_part)
    counts = ["steps", "turns"] if "turns" in counts_worth_showing(*(part.summary for part in every_part)) else []
    scores = [_scaled_cells(parts_of)]
    for alike in zip(*ranking.columns.values(), strict=True):
        scores.append(_scaled_cells({entry: column.parts for entry, column in zip(parts_of, alike, strict=True)}))
    if has_solvers:
        scores.append(_scaled_cells(parts_of, "score"))
    scores.append(_invalid_cells(parts_of))
    rows, remarks = [], tabs.on_other_rules(every_part) + tabs.on_other_turns(parts_of)
    for (entry, parts), *cells in zip(parts_of.items(), *scores, strict=True):
        rows.append(
            [
                Cell.naming(entry),
                *cells,
                *tabs.count_cells(parts, counts),
                tabs.finished_cell(parts),
                *([tabs.cost_cell(parts)] if has_costs else []),
            ]
        )
        remarks += _citation(entry, parts) + tabs.remarks_on(entry, parts)
    suites = [Heading(column.label, OF_A_SUITE, "higher") for column in next(iter(ranking.columns.values()))]
    header = [AGENT, HEADLINE, *suites]
    if has_solvers:
        header.append(WITH_SOLVERS)
    header += [heading_of("invalid"), *(COUNT_HEADINGS[name] for name in counts), FINISHED]
    if has_costs:
        header.append(COST)
    tasks = counted(sum(len(part.tasks) for part in ranking.first_parts), "task")
    note = f"Every row played the same {tasks} under the same rules. {SCALED}"
    return Table(
        "ranked", title, header, rows, note, [*_left_out(ranking.first_parts), *remarks, *tabs.on_teachers(every_part)]
    )


def _citation(entry: Entry, parts: Sequence[EnvPart]) -> list[str]:
    """The headline with the name to cite, if the `parts` are all that an `entry` played of a protocol."""
    settings = entry.runs[0].settings
    if parts[0].protocol and settings.protocol and (headline := scaled_score(parts)):
        return [f"{entry.name}: {headline_in_words(settings.protocol, settings.is_pilot, headline)}"]
    return []


def _left_out(parts: Sequence[EnvPart]) -> list[str]:
    reasons = defaultdict(list)
    for part in parts:
        if reason := part.why_unscaled:
            reasons[reason].append(part.name)
    return [f"Left out of the scaled means, because {why}: {'; '.join(names)}." for why, names in reasons.items()]


def _envs_table(ranking: Ranking, title: str) -> Table:
    rows = []
    for alike in zip(*map(ranking.parts, ranking.columns), strict=True):
        rivals = [
            (entry, Cell.of(estimate(list(own.scores.values()))), own.scores)
            for entry, own in zip(ranking.columns, alike, strict=True)
        ]
        part = alike[0]
        ends = [Cell(f"{end:.3f}", end) for end in part.anchors] if part.anchors else [Cell(), Cell()]
        rows.append([Cell(part.name), *tabs.with_leads(rivals, difference), *ends])
    columns = [
        Heading("Env", "Its own tab has more."),
        *(Heading(entry.label, "Its score from 0 to 1, before scaling.", "higher") for entry in ranking.columns),
        Heading("Scaled to 0", "The score of the strongest shortcut on the level's whole test split."),
        Heading("Scaled to 1", "The score of the expert on the level's whole test split."),
    ]
    return Table("envs", title, columns, rows)


def _incomplete_table(entries: Sequence[Entry]) -> Table:
    columns = {entry: {column.label: column for column in columns_of(entry)} for entry in entries}
    labels = list(dict.fromkeys(label for own in columns.values() for label in own))
    rows = [
        [
            Cell.naming(entry),
            *(Cell.of(scaled_score(own[label].parts)) if label in own else Cell() for label in labels),
            tabs.finished_cell(entry.parts),
            Cell.dollars(total_dollars([part.summary["cost"] for part in entry.parts])),
        ]
        for entry, own in columns.items()
    ]
    header = [
        AGENT,
        *(Heading(label, OF_A_SUITE, "higher") for label in labels),
        FINISHED,
        Heading("Spent", "Dollars so far."),
    ]
    remarks = [remark for entry in entries for remark in tabs.remarks_on(entry, entry.parts)]
    return Table("incomplete", tabs.INCOMPLETE, header, rows, f"{tabs.INCOMPLETE_NOTE} {SCALED}", remarks)
