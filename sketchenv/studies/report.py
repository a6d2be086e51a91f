"""The report on training runs: one page, and the same figures as JSON."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from sketchenv.evaluation.report.blobs import Blobs
from sketchenv.evaluation.report.page import PAGE, templates, write_page
from sketchenv.evaluation.report.tables import Table
from sketchenv.runs.folder import RunFolder
from sketchenv.studies import tables
from sketchenv.studies.comparing import Comparison
from sketchenv.studies.figures import curve_charts, drawing_grids
from sketchenv.studies.results import gather
from sketchenv.util.progress import Progress, no_progress

SUMMARY, FORMAT_VERSION = "training.json", 2  # which adds each row's terms, rewards and comparisons


class TrainingReport(NamedTuple):
    """A report on training runs that has been written."""

    page: Path
    rows: list[dict[str, Any]]  # as in `training.json`
    tables: list[Table]  # those that are narrow enough for a terminal, with their tasks in their titles


class Section:
    """What the page shows of one task."""

    def __init__(self, comparison: Comparison) -> None:
        self.comparison, self.scores = comparison, tables.scores_table(comparison)
        self.grids, self.charts = drawing_grids(comparison.series), curve_charts(comparison.series)
        differences, rewards = tables.score_differences_table(comparison), tables.rewards_table(comparison)
        details = differences, tables.terms_table(comparison), rewards, tables.term_differences_table(comparison)
        self.details = list(filter(None, details))
        self.printed = [
            each._replace(title=f"{comparison.task}: {each.title}") for each in (differences, rewards) if each
        ]


def write_training_report(
    runs: Sequence[Path],
    out: Path | None = None,
    on_progress: Progress = no_progress,
    name: str = PAGE,
    evaluations_page: str = "",
) -> TrainingReport:
    """Write the page `name` into `out`, or else the first folder. It links to any `evaluations_page` beside it."""
    folder, by_task, blobs = RunFolder(out or runs[0]), defaultdict(list), Blobs()
    for series in gather(runs, on_progress):
        by_task[series.task].append(series)
    sections = [Section(Comparison(series)) for series in by_task.values()]
    template = templates(jinja2.PackageLoader(__package__, ".")).get_template("report.html")
    page = template.render(sections=sections, store=blobs.data, evaluations_page=evaluations_page)
    rows = [row for section in sections for row in section.comparison.rows]
    folder.write_json(SUMMARY, {"format": "sketchenv-training-report", "version": FORMAT_VERSION, "series": rows})
    write_page(folder, name, page, blobs.elements(first=()))
    return TrainingReport(folder.path / name, rows, [table for section in sections for table in section.printed])
