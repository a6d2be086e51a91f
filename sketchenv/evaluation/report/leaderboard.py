"""The leaderboard: one row an entry, one column a suite, and a headline over them."""

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sketchenv.envs import SUITES
from sketchenv.evaluation.glossary import Term, term
from sketchenv.evaluation.report import boards
from sketchenv.evaluation.report.boards import AGENT, COST, FINISHED, Tab
from sketchenv.evaluation.report.entries import Entry, Part, envs_of
from sketchenv.evaluation.report.levels import by_level
from sketchenv.evaluation.report.references import References
from sketchenv.evaluation.report.scaling import scaled_difference, scaled_score
from sketchenv.evaluation.report.tables import Cell, Table
from sketchenv.evaluation.results import total_dollars
from sketchenv.evaluation.statistics import estimate
from sketchenv.util.text import counted

NAME = "Leaderboard"
HEADLINE = Term(
    "Headline",
    "The mean over the suites, where 0 is as good as a shortcut that lacks the skill, and 1 as good as the expert. "
    "It can be negative. An answer whose code called a forbidden solver counts as wrong.",
    "higher",
)
WITH_SOLVERS = Term("With solvers", "The headline if answers whose code called a forbidden solver were allowed.")
SCALED = "Scores are scaled, so that a shortcut is 0 and the expert 1."
OF_A_SUITE = "The mean over the suite's envs, each scaled so that its strongest shortcut is 0 and its expert 1."


class Column(NamedTuple):
    """An entry's parts of one suite, under one setting."""

    label: str
    parts: list[Part]


class Board(NamedTuple):
    """Entries that have finished the same tasks under the same rules, best first."""

    columns: dict[Entry, list[Column]]  # with the same labels, and their parts in the same order

    def parts(self, entry: Entry) -> list[Part]:
        """An `entry`'s parts, column after column."""
        return [part for column in self.columns[entry] for part in column.parts]

    @property
    def first_parts(self) -> list[Part]:
        """The parts of the best entry. Every other entry's are of the same tasks."""
        return self.parts(next(iter(self.columns)))


def columns_of(entry: Entry) -> list[Column]:
    """An `entry`'s parts, grouped by suite and setting."""
    groups = defaultdict(list)
    for part in entry.parts:
        groups[part.suite, part.setting].append(part)
    columns, order = [], [*SUITES, "other"]
    for (suite, setting), parts in sorted(groups.items(), key=lambda group: order.index(group[0][0])):
        if len(parts) == len(SUITES.get(suite, ())):
            name = suite
        elif len(parts) == 1:
            name = parts[0].env_id
        else:
            name = f"{suite}, {len(parts)} envs"
        columns.append(Column(f"{name}, {setting}" if setting else name, parts))
    return columns


def find_boards(entries: Sequence[Entry], references: References) -> list[Board]:
    """A board for each set of tasks that is all that some entry has played and finished.

    It holds every entry that has finished that set.
    """
    finished = {entry: {part.tasks: part for part in entry.parts if part.is_complete} for entry in entries}
    found: dict[frozenset[frozenset[str]], Board] = {}
    for entry, own in finished.items():
        if len(own) < len(entry.parts) or frozenset(own) in found:
            continue
        members = [other for other, has in finished.items() if own.keys() <= has.keys()]
        scores = {member: _rank_by([finished[member][tasks] for tasks in own], references) for member in members}
        columns = {
            member: [
                Column(label, [finished[member][part.tasks] for part in parts]) for label, parts in columns_of(entry)
            ]
            for member in sorted(members, key=scores.__getitem__, reverse=True)
        }
        found[frozenset(own)] = Board(columns)
    return sorted(found.values(), key=lambda board: (-len(board.columns), -len(board.first_parts)))


def _rank_by(parts: Sequence[Part], references: References) -> float:
    """The headline, or where no env has a scale the plain score."""
    if headline := scaled_score(parts, references):
        return headline["mean"] or 0
    return float(np.mean([score for part in parts for score in part.scores.values()]))


def leaderboard_tab(entries: Sequence[Entry], references: References) -> Tab:
    """The report's first tab, which ranks the `entries` over all their envs."""
    failures = boards.failures_of((entry, part) for entry in entries for part in entry.parts)
    tab, found = Tab(NAME, [], [], [], failures, []), find_boards(entries, references)
    for number, board in enumerate(found, 1):
        suffix = f", table {number}" if len(found) > 1 else ""
        tab.tables.append(_ranked_table(board, references, f"Leaderboard{suffix}"))
        headlines = [
            (entry, board.parts(entry), scaled_score(board.parts(entry), references)) for entry in board.columns
        ]
        scored = [(entry, parts, headline) for entry, parts, headline in headlines if headline]
        ends = [(references.entry("expert"), 1.0), (references.entry("shortcut"), 0.0)]
        if chart := boards.cost_chart(f"Headline against cost{suffix}", "Headline", scored, ends, entries):
            tab.charts.append(chart)
        pairs = [
            (Cell.naming(one), Cell.naming(other), scaled_difference(board.parts(one), board.parts(other), references))
            for one, other in itertools.combinations(board.columns, 2)
        ]
        differences = boards.differences_table(f"Paired differences{suffix}", "headline", pairs)
        tab.details.append(_envs_table(board, references, f"Score by env{suffix}"))
        if differences.rows:
            tab.details.append(differences)
    if incomplete := [entry for entry in entries if not all(part.is_complete for part in entry.parts)]:
        tab.tables.append(_incomplete_table(incomplete, references))
    if not tab.charts:
        tab.hints.append("A plot of the headline against cost needs a complete run of a model that has a price.")
    for env_id in envs_of(entries):
        if levels := by_level(env_id, entries, references):
            tab.charts.append(dataclasses.replace(levels.chart, title=f"{env_id}: score against level"))
    return tab


def _ranked_table(board: Board, references: References, title: str) -> Table:
    every_part = [part for entry in board.columns for part in board.parts(entry)]
    has_costs = boards.uses_a_model(every_part)
    has_solvers = any("by_solver" in part.summary["shown"] for part in every_part)
    rows, remarks = [], []
    for entry, columns in board.columns.items():
        parts = board.parts(entry)
        invalid = float(np.mean([part.summary["figures"]["invalid"]["mean"] for part in parts]))
        rows.append(
            [
                Cell.naming(entry),
                Cell.of(scaled_score(parts, references), "main"),
                *(Cell.of(scaled_score(column.parts, references)) for column in columns),
                *([Cell.of(scaled_score(parts, references, "score"))] if has_solvers else []),
                Cell(f"{invalid:.3f}", invalid),
                boards.finished_cell(parts),
                *([boards.cost_cell(parts)] if has_costs else []),
            ]
        )
        remarks += boards.remarks_on(entry, parts)
    suites = [Term(column.label, OF_A_SUITE, "higher") for column in next(iter(board.columns.values()))]
    header = [AGENT, HEADLINE, *suites]
    if has_solvers:
        header.append(WITH_SOLVERS)
    header += [term("invalid"), FINISHED]
    if has_costs:
        header.append(COST)
    tasks = counted(sum(len(part.tasks) for part in board.first_parts), "task")
    note = f"Every row played the same {tasks} under the same rules. {SCALED}"
    return Table("ranked", title, header, rows, note, [*_left_out(board.first_parts, references), *remarks])


def _left_out(parts: Sequence[Part], references: References) -> list[str]:
    reasons = defaultdict(list)
    for part in parts:
        if reason := references.why_unscaled(part):
            reasons[reason].append(_part_name(part))
    return [f"Left out of the scaled means, because {why}: {'; '.join(names)}." for why, names in reasons.items()]


def _part_name(part: Part) -> str:
    return f"{part.env_id}, {part.setting}" if part.setting else part.env_id


def _envs_table(board: Board, references: References, title: str) -> Table:
    rows = []
    for alike in zip(*map(board.parts, board.columns), strict=True):
        part, scores = alike[0], [Cell.of(estimate(list(own.scores.values()))) for own in alike]
        anchors = references.anchors(part)
        ends = [Cell(f"{end:.3f}", end) for end in anchors[:2]] if anchors else [Cell(), Cell()]
        rows.append([Cell(_part_name(part)), *scores, *ends])
    columns = [
        Term("Env", "Its own tab has more."),
        *(Term(entry.label, "Its score from 0 to 1, before scaling.", "higher") for entry in board.columns),
        Term("Scaled to 0", "The score of the strongest shortcut on the same tasks."),
        Term("Scaled to 1", "The score of the expert on the same tasks."),
    ]
    return Table("envs", title, columns, rows)


def _incomplete_table(entries: Sequence[Entry], references: References) -> Table:
    columns = {entry: {column.label: column for column in columns_of(entry)} for entry in entries}
    labels = list(dict.fromkeys(label for own in columns.values() for label in own))
    rows = [
        [
            Cell.naming(entry),
            *(Cell.of(scaled_score(own[label].parts, references)) if label in own else Cell() for label in labels),
            boards.finished_cell(entry.parts),
            Cell.dollars(total_dollars([part.summary["cost"] for part in entry.parts])),
        ]
        for entry, own in columns.items()
    ]
    header = [
        AGENT,
        *(Term(label, OF_A_SUITE, "higher") for label in labels),
        FINISHED,
        Term("Spent", "Dollars so far."),
    ]
    remarks = [remark for entry in entries for remark in boards.remarks_on(entry, entry.parts)]
    return Table("incomplete", boards.INCOMPLETE, header, rows, f"{boards.INCOMPLETE_NOTE} {SCALED}", remarks)
