"""The report on training runs: one page, and the same figures as JSON."""

import base64
import io
import itertools
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from sketchenv.evaluation.report.charts import COLOURS
from sketchenv.evaluation.report.page import PAGE
from sketchenv.runs.folder import RunFolder
from sketchenv.studies.results import Series, gather
from sketchenv.util.progress import Progress, no_progress
from sketchenv.version import __version__

SUMMARY, FORMAT_VERSION = "training.json", 1


def write_training_report(
    runs: Sequence[Path],
    out: Path | None = None,
    on_progress: Progress = no_progress,
    name: str = PAGE,
    evaluations_page: str = "",
) -> tuple[Path, list[dict[str, Any]]]:
    """Write the page `name` into `out`, or else the first folder. It links to any `evaluations_page` beside it.

    Returns its path, and each series' summary.
    """
    folder, all_series = RunFolder(out or runs[0]), gather(runs, on_progress)
    tasks, rows = [], [series.summary(all_series) for series in all_series]
    for task in dict.fromkeys(series.task for series in all_series):
        by_split = defaultdict(list)
        for series in (series for series in all_series if series.task == task):
            by_split[series.curve_split].append(series)
        figures = list(map(_svg_url, by_split.values()))
        tasks.append({"name": task, "figures": figures, "rows": [row for row in rows if row["task"] == task]})
    loader = jinja2.ChoiceLoader(
        [jinja2.PackageLoader(__package__, "."), jinja2.PackageLoader("sketchenv.evaluation.report", "web")]
    )
    templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    page = templates.get_template("report.html").render(
        tasks=tasks, evaluations_page=evaluations_page, version=__version__
    )
    summary = {"format": "sketchenv-training-report", "version": FORMAT_VERSION, "series": rows}
    folder.write_json(SUMMARY, summary)
    folder.replace(name, page.encode(errors="replace"))
    return folder.path / name, rows


def _svg_url(all_series: list[Series]) -> str:
    figure, buffer = Figure(figsize=(8, 4), layout="constrained"), io.BytesIO()
    draw_curves(figure.subplots(), all_series)
    figure.legend(loc="outside right upper", frameon=False)
    for text in figure.legends[0].get_texts():
        text.set_parse_math(False)  # a name is a folder's
    figure.savefig(buffer, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def draw_curves(axes: Axes, all_series: list[Series]) -> None:
    """Draw each series' mean curve and its interval on `axes`, over the shortcut's score on the same tasks."""
    styles = itertools.cycle(itertools.product(("-", "-."), (*COLOURS, "black")))
    for series, (line, colour) in zip(all_series, styles, strict=False):
        curve = series.curve()
        steps, means, lows, highs = ([point[key] for point in curve] for key in ("steps", "mean", "low", "high"))
        axes.plot(steps, means, line, marker=".", color=colour, label=f" {series.name}")  # a leading _ would hide it
        if len(series.runs) > 1:
            axes.fill_between(steps, lows, highs, color=colour, alpha=0.15, linewidth=0)
    if (shortcut := all_series[0].shortcut_on_curve()) is not None:
        axes.axhline(shortcut, linestyle="--", color="grey", label=" shortcut")
    split = {"train": "training", "test": "test"}[all_series[0].curve_split]
    axes.set(xlabel="env steps", ylabel=f"true score on {split} tasks", ylim=(-0.02, 1.02))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(alpha=0.3)
