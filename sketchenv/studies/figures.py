"""The figures of one task in a report on training runs: its learning curves, and what each policy drew."""

import base64
from collections.abc import Sequence
from typing import NamedTuple

from sketchenv.canvas.images import decode_png
from sketchenv.evaluation.report.charts import Axis, Chart, ChartSeries, Point, level_line, shortened
from sketchenv.studies.results import Series, TrainedRun
from sketchenv.studies.tables import each_different
from sketchenv.training.curves import TASKS
from sketchenv.util.text import counted

SIDE, GAP, LABEL_HEIGHT, SCORE_HEIGHT, LEAST_WIDTH = 176, 6, 28, 20, 460  # in pixels


def curve_charts(all_series: Sequence[Series]) -> list[Chart]:
    """Each series' mean curve, over the shortcut's score on the same tasks. Other tasks get another chart."""
    charts = []
    by_tasks: dict[tuple[str, int], dict[int, Series]] = {}
    for number, series in enumerate(all_series):
        if series.curve():
            by_tasks.setdefault((series.curve_split, series.curve_tasks), {})[number] = series
    for (split, count), shown in by_tasks.items():
        lines = [ChartSeries.numbered(series.name, number, _points(series)) for number, series in shown.items()]
        axis = Axis.of_counts("Env steps", [point.x for line in lines for point in line.points])
        has_markers = any(len(line.points) == 1 for line in lines)  # which no line could show
        if (shortcut := next(iter(shown.values())).shortcut_on_curve()) is not None:
            lines.append(ChartSeries.of_reference("shortcut", "shortcut", level_line(shortcut)))
        kind = {"train": "training task", "test": "test task"}[split]
        tasks = f"{kind}s" if count == TASKS else counted(count, kind)
        note = (
            f"The score on the same few {kind}s, whatever the reward. A curve starts where training did. "
            f"{'Bars' if has_markers else 'Bands'} are 95% intervals over the seeds."
        )
        charts.append(Chart("curve", "Learning curves", note, axis, f"Score on {tasks}", lines, has_markers))
    return charts


def _points(series: Series) -> list[Point]:
    return [Point(point["steps"], point["mean"], point["low"], point["high"]) for point in series.curve()]


class DrawingRow(NamedTuple):
    """One player's last canvases, or the tasks' references."""

    label: str
    pictures: Sequence[str]  # as PNG in base64
    scores: Sequence[float] = ()


class DrawingGrid:
    """A column for each task and one of the `rows` for each player, laid out for `drawings.svg`."""

    def __init__(self, rows: Sequence[DrawingRow]) -> None:
        self.rows = rows
        height, width = decode_png(base64.b64decode(rows[0].pictures[0])).shape[:2]
        scale = SIDE / max(height, width)
        self.picture_width, self.picture_height = round(width * scale), round(height * scale)
        self.is_enlarged = scale > 2  # and then its pixels are not blurred
        self.width = max(LEAST_WIDTH, self.x(len(rows[0].pictures)))
        self.height = self.y(len(rows)) - LABEL_HEIGHT + GAP

    def x(self, column: int) -> int:
        """The left of a column's pictures."""
        return GAP + column * (self.picture_width + GAP)

    def y(self, row: int) -> int:
        """The top of a row's pictures. Its label is above them, and their scores are below."""
        return LABEL_HEIGHT + row * (self.picture_height + LABEL_HEIGHT + SCORE_HEIGHT)


def drawing_grids(all_series: Sequence[Series]) -> list[DrawingGrid]:
    """What each series' lowest seed drew on the first test tasks. Those with other pictures get a grid of their own."""
    grids = []
    for references in filter(None, dict.fromkeys(tuple(series.shown_run.scores.references) for series in all_series)):
        runs = {
            each.name: each.shown_run for each in all_series if tuple(each.shown_run.scores.references) == references
        }
        rows = [DrawingRow("The task", references)]
        rows += [_row(name, run, "trained") for name, run in runs.items()]
        for player in ("untrained", "shortcut"):
            found = [(name, _row("", run, player)) for name, run in runs.items() if player in run.scores.plays]
            rows += [row._replace(label=shortened(label) + row.label) for label, row in each_different(player, found)]
        grids.append(DrawingGrid(rows))
    return grids


def _row(name: str, run: TrainedRun, player: str) -> DrawingRow:
    pictures = run.scores.plays[player].drawings
    label = shortened(name) + ("" if player == "shortcut" else f", seed {run.seed}")
    return DrawingRow(label, pictures, getattr(run.scores, player)[: len(pictures)])
