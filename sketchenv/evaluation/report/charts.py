"""A plot, laid out for `chart.svg`. It needs no plotting library, and follows the page into dark mode."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

from sketchenv.evaluation.report.entries import Entry

# Okabe and Ito's colours, which readers with colour blindness can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
MARKERS = ("M-4,0a4,4 0 1,0 8,0a4,4 0 1,0 -8,0", "M-4,-4h8v8h-8z", "M0,-5l5,9h-10z", "M0,-5l5,5l-5,5l-5,-5z")
DASHES = ("", "9 2", "3 2", "9 2 3 2")
REFERENCE_DASHES = {"expert": "10 4", "shortcut": "4 4"}
WIDTH, LEFT, RIGHT, TOP, BOTTOM = 460, 66, 438, 12, 232
LEGEND_TOP, LEGEND_ROW, LONGEST_NAME = 292, 19, 60


class Point(NamedTuple):
    """A value, with the ends of its interval if it has one."""

    x: float
    y: float
    low: float | None = None
    high: float | None = None


class ChartSeries(NamedTuple):
    """One entry's points in a chart, and how they are drawn."""

    name: str
    points: Sequence[Point]  # one alone whose x is NaN stands for a level line
    colour: str
    dashes: str
    marker: str

    @classmethod
    def of(cls, entry: Entry, entries: Sequence[Entry], points: Sequence[Point], remark: str = "") -> "ChartSeries":
        """The series of an `entry`.

        Its place among the `entries` decides its look, which is the same in every chart.
        """
        label = entry.name if entry.is_reference else entry.label
        label += " (teacher)" if entry.is_teacher else ""
        name = f"{label}, {remark}" if remark else label
        if entry.is_reference:
            return cls.of_reference(name, entry.name, points)
        return cls.numbered(name, entries.index(entry), points)

    @classmethod
    def numbered(cls, name: str, number: int, points: Sequence[Point]) -> "ChartSeries":
        """A series whose `number`, from 0, decides its look."""
        cycle, place = divmod(number, len(COLOURS))
        return cls(shortened(name), points, COLOURS[place], DASHES[cycle % len(DASHES)], MARKERS[cycle % len(MARKERS)])

    @classmethod
    def of_reference(cls, name: str, player: str, points: Sequence[Point]) -> "ChartSeries":
        """The grey series of a `player` such as "expert" or "shortcut"."""
        return cls(shortened(name), points, "#888888", REFERENCE_DASHES.get(player, "1 3"), "")


def shortened(name: str) -> str:
    """A `name` that fits a figure's width."""
    return name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 21]}…{name[-20:]}"


class Axis(NamedTuple):
    """An axis's title and ticks."""

    title: str
    ticks: dict[float, str]  # the first and the last are its ends
    is_log: bool = False

    @classmethod
    def linear(cls, title: str, values: Sequence[float], form: str = "{:zg}", least_step: float = 0) -> "Axis":
        """An axis that spans the `values`, with round ticks at least `least_step` apart, written in this `form`."""
        low, high = min(values), max(values)
        rough = max((high - low) / 6, least_step) or 0.1
        power = 10 ** math.floor(math.log10(rough))
        step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough)
        first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
        ticks = [round(count * step, 12) for count in range(first, max(last, first + 1) + 1)]
        return cls(title, {tick: form.format(tick) for tick in ticks})

    @classmethod
    def of_dollars(cls, title: str, values: Sequence[float]) -> "Axis":
        """An axis for these costs, which is logarithmic if they differ by a factor of 20 or more."""
        if max(values) < 20 * min(values):
            return cls.linear(title, [0, *values], "${:g}")
        powers = range(math.floor(math.log10(min(values))), math.ceil(math.log10(max(values))) + 1)
        return cls(f"{title} (log scale)", {10.0**power: f"${10.0**power:g}" for power in powers}, is_log=True)

    @classmethod
    def of_counts(cls, title: str, values: Sequence[float]) -> "Axis":
        """An axis from 0 for these whole numbers, with thousands as "k" and millions as "M"."""
        unit, suffix = next(each for each in ((1e6, "M"), (1e3, "k"), (1, "")) if max(1, *values) >= each[0])
        ticks = cls.linear(title, [0, max(1, *values)], least_step=1).ticks
        return cls(title, {tick: f"{tick / unit:g}{suffix}" if tick else "0" for tick in ticks})

    def share(self, value: float) -> float:
        """How far along the axis a `value` lies, from 0 to 1."""
        low, high = min(self.ticks), max(self.ticks)
        if self.is_log:
            low, value, high = math.log(low), math.log(value), math.log(high)
        return (value - low) / (high - low)


@dataclasses.dataclass
class Chart:
    """A plot of some series. Its methods give the template places in pixels."""

    kind: str
    title: str
    note: str
    x_axis: Axis
    y_title: str
    series: Sequence[ChartSeries]
    has_markers: bool = True

    def __post_init__(self) -> None:
        heights = [y for each in self.series for point in each.points for y in point[1:] if y is not None]
        self.y_axis = Axis.linear(self.y_title, heights)
        self.frame = {"width": WIDTH, "left": LEFT, "right": RIGHT, "top": TOP, "bottom": BOTTOM}
        self._legend_columns = 2 if all(len(each.name) <= 26 for each in self.series) else 1
        self.height = self.legend_place(len(self.series) - 1)[1] + LEGEND_ROW

    def x(self, value: float) -> float:
        """Where a `value` lies across the picture."""
        return round(LEFT + (RIGHT - LEFT) * self.x_axis.share(value), 1)

    def y(self, value: float) -> float:
        """Where a `value` lies down the picture."""
        return round(BOTTOM - (BOTTOM - TOP) * self.y_axis.share(value), 1)

    def line(self, series: ChartSeries) -> str:
        """The points of a series' polyline, as SVG writes them."""
        first = series.points[0]
        if math.isnan(first.x):
            return f"{LEFT},{self.y(first.y)} {RIGHT},{self.y(first.y)}"
        return " ".join(f"{self.x(point.x)},{self.y(point.y)}" for point in series.points)

    def band(self, series: ChartSeries) -> str:
        """The points of the polygon that holds a series' intervals where it has no error bars, or ""."""
        lows = [(point.x, point.low) for point in series.points if point.low is not None]
        highs = [(point.x, point.high) for point in series.points if point.high is not None]
        return "" if self.has_markers else " ".join(f"{self.x(x)},{self.y(y)}" for x, y in [*lows, *reversed(highs)])

    def marked(self, series: ChartSeries) -> Sequence[Point]:
        """Those points of a `series` that get a marker and an error bar."""
        return series.points if self.has_markers and series.marker else ()

    def nudge(self, series: ChartSeries) -> float:
        """Pixels to the side, so that error bars at the same level do not hide each other."""
        marked = [each for each in self.series if self.marked(each)]
        if self.kind != "level" or series not in marked:
            return 0
        return round((marked.index(series) - (len(marked) - 1) / 2) * min(4, 24 / len(marked)), 1)

    def legend_place(self, index: int) -> tuple[int, int]:
        """The (x, y) of the legend's item of this `index`."""
        row, column = divmod(index, self._legend_columns)
        return 10 + column * WIDTH // 2, LEGEND_TOP + row * LEGEND_ROW


def level_line(height: float) -> list[Point]:
    """The points of a series that is one level line, at this `height`."""
    return [Point(math.nan, height)]
