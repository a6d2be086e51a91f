"""An *ablation* is two entries of one model that differ in their method or chat options. The terminal shows its
test."""

import itertools
from collections.abc import Iterator, Sequence

from sketchenv.evaluation.glossary import Heading
from sketchenv.evaluation.report.entries import Entry, EnvPart
from sketchenv.evaluation.report.scaling import Difference, difference, scaled_difference
from sketchenv.evaluation.report.tables import Cell, Table
from sketchenv.evaluation.report.tabs import differences_table

WHERE = Heading("In", "An env; the tasks of all of them together; or the headline over them.")


def ablations_table(entries: Sequence[Entry]) -> Table:
    """The paired tests of every ablation among the `entries`. Of each two, the one that scored more comes first."""
    rows = []
    for pair in itertools.combinations(entries, 2):
        if _is_ablation(*pair) and (overall := difference(*(_scores(entry.parts) for entry in pair))):
            first, second = pair if overall.mean >= 0 else pair[::-1]
            names = Cell.naming(first), Cell.naming(second)
            rows += [([*names, Cell(place, style="words")], found) for place, found in _differences(first, second)]
    return differences_table("Ablations: paired differences", "score", rows, [WHERE])


def _is_ablation(first: Entry, second: Entry) -> bool:
    ours, theirs = first.runs[0].settings, second.runs[0].settings
    is_one_model = (ours.agent, ours.fingerprint, ours.model) == (theirs.agent, theirs.fingerprint, theirs.model)
    return is_one_model and (ours.method, ours.chat, ours.suite_chat) != (theirs.method, theirs.chat, theirs.suite_chat)


def _scores(parts: Sequence[EnvPart]) -> dict[str, float]:
    """As on the page, only complete parts are tested: the finished episodes of another need not be a fair sample."""
    return {task: score for part in parts if part.is_complete for task, score in part.scores.items()}


def _differences(first: Entry, second: Entry) -> Iterator[tuple[str, Difference | None]]:
    theirs = _scores(second.parts)
    shared = [part for part in first.parts if part.is_complete and part.tasks & theirs.keys()]
    for part in shared:
        yield part.name, difference(part.scores, theirs)
    if len(shared) > 1:
        yield "all tasks", difference(_scores(shared), theirs)
        yield "the headline", scaled_difference(shared, [part for part in second.parts if part.is_complete])
