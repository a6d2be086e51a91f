"""The report on training runs: one page, and the same figures as JSON."""

import base64
import io
import itertools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from sketchenv.evaluation.report.charts import COLOURS
from sketchenv.runs.folder import RunFolder
from sketchenv.studies.results import Series, gather
from sketchenv.util.progress import Progress, no_progress
from sketchenv.version import __version__

SUMMARY, FORMAT_VERSION = "training.json", 1


def write_training_report(
    runs: Sequence[Path], out: Path | None = None, on_progress: Progress = no_progress
) -> tuple[Path, list[dict[str, Any]]]:
    """Write report.html into `out`, or else the first folder. Returns its path, and each series' summary."""
    folder, all_series = RunFolder(out or runs[0]), gather(runs, on_progress)
    tasks, rows = [], [series.summary() for series in all_series]
    for task in dict.fromkeys(series.task for series in all_series):
        own = [series for series in all_series if series.task == task]
        tasks.append({"name": task, "figure": _svg_url(own), "rows": [row for row in rows if row["task"] == task]})
    loader = jinja2.ChoiceLoader(
        [jinja2.PackageLoader(__package__, "."), jinja2.PackageLoader("sketchenv.evaluation.report", "web")]
    )
    templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    page = templates.get_template("report.html").render(tasks=tasks, version=__version__)
    summary = {"format": "sketchenv-training-report", "version": FORMAT_VERSION, "series": rows}
    folder.replace(SUMMARY, json.dumps(summary, indent=1).encode())
    folder.replace("report.html", page.encode(errors="replace"))
    return folder.path / "report.html", rows


def _svg_url(all_series: list[Series]) -> str:
    figure, buffer = Figure(figsize=(8, 4), layout="constrained"), io.BytesIO()
    draw_curves(figure.subplots(), all_series)
    figure.legend(loc="outside right upper", frameon=False)
    for text in figure.legends[0].get_texts():
        text.set_parse_math(False)  # a name is a folder's
    figure.savefig(buffer, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def draw_curves(axes: Axes, all_series: list[Series]) -> None:
    """Draw each series' mean curve, its interval and its test score on `axes`, over the untrained network and the
    shortcut.
    """
    styles = itertools.cycle(itertools.product(("-", "-."), (*COLOURS, "black")))
    for series, (line, colour) in zip(all_series, styles, strict=False):
        curve = series.curve()
        steps, means, lows, highs = ([point[key] for point in curve] for key in ("steps", "mean", "low", "high"))
        axes.plot(steps, means, line, marker=".", color=colour, label=f" {series.name}")  # a leading _ would hide it
        if len(series.runs) > 1:
            axes.fill_between(steps, lows, highs, color=colour, alpha=0.15, linewidth=0)
        if test := series.test_score("trained"):
            last_step = max(run.steps for run in series.runs)
            axes.plot(last_step, test["mean"], "D", color=colour, markeredgecolor="white", clip_on=False, zorder=3)
    axes.plot([], [], "D", color="grey", label=" test score")
    for player, dashes in (("untrained", ":"), ("shortcut", "--")):
        tests = [series.test_score(player) for series in all_series]
        if means := [test["mean"] for test in tests if test]:
            axes.axhline(max(means), linestyle=dashes, color="grey", label=f" {player}")
    axes.set(xlabel="env steps", ylabel="true score", ylim=(-0.02, 1.02))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(alpha=0.3)
