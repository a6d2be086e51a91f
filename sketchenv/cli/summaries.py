"""Figures in the terminal: a dry run's, an evaluation's and a report's."""

import functools
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from sketchenv.cli.display import print_table
from sketchenv.evaluation.forecasts import Forecast, RunForecast
from sketchenv.evaluation.glossary import COUNT_HEADINGS, heading_of, in_dollars
from sketchenv.evaluation.headlines import headline_in_words
from sketchenv.evaluation.report import Report
from sketchenv.evaluation.report.tables import Table
from sketchenv.evaluation.results import counts_worth_showing, remarks
from sketchenv.records.episode import ENDINGS

MOST_COLUMNS = 8  # envs that fit side by side


def print_forecasts(heading: str, found: RunForecast, max_cost: float | None) -> None:
    """Print a dry run: a row for each forecast under `heading`, their total, the hours and the assumptions."""
    forecasts, total = found.envs, found.total
    rows = [_forecast_row(name, each) for name, each in forecasts.items()]
    if len(forecasts) > 1:
        rows.append(_forecast_row("all", total))
    print("Dry run: no model was called. What is left to play will take about:")
    print_table((heading, "Episodes", "Calls", "Tokens in", "Tokens out", "Dollars"), rows)
    if found.hours:
        ends = dict.fromkeys(f"{hours:,.2f}" for hours in found.hours)
        print(f"Time: {' to '.join(ends)} hours.")
    if total.low != total.high:
        print("A range runs from as many turns as the expert takes, to the whole budget of every episode.")
    for assumption in dict.fromkeys(found.assumptions):
        print(assumption)
    if max_cost is not None and (total.high.cost or 0) > max_cost:
        print(f"--max-cost may stop it at {in_dollars(max_cost)}.")


def _forecast_row(name: str, forecast: Forecast) -> list[str]:
    def span(field: str, form: Callable[[float], str] = "{:,.0f}".format) -> str:
        low, high = getattr(forecast.low, field), getattr(forecast.high, field)
        return "unknown" if high is None else " to ".join(dict.fromkeys([form(low or 0), form(high)]))

    counts = map(span, ("calls", "input_tokens", "output_tokens"))
    return [name, f"{forecast.episodes:,}", *counts, span("cost", in_dollars)]


def print_dry_run(cells: list[Any], out: Path, device: str, ray: str | None = None) -> None:
    """Check the training runs of these `cells` under `out`, and print how much of them is left."""
    from sketchenv.studies.planning import count_runs

    counts = count_runs(cells, out, device, ray)
    if len(counts) > 1:
        counts["all"] = functools.reduce(lambda total, count: total.plus(count), counts.values())
    print("Dry run: the settings are sound, and nothing was trained or written.")
    print_table(
        ("Run", "Runs", "Finished", "Left", "Budget", "Budget left"),
        (
            [name, *map("{:,}".format, (each.runs, each.finished, each.left)), *each.budgets()]
            for name, each in counts.items()
        ),
    )
    if any(cell.steps and cell.minutes is not None for cell in cells):
        print("A run that has both steps and minutes ends at whichever comes first.")


def print_report(report: Report) -> None:
    """Print a `report`'s tables, and where the page is."""
    for table in report.tables:
        _print_report_table(table)
    print(f"Wrote {report.page}")


def _print_report_table(table: Table) -> None:
    header, *rows = table.texts()
    print(f"{table.title}, with 95% confidence intervals")
    print_table(header, rows)
    for remark in table.remarks:
        print(f"NOTE: {remark}")


def print_summary(summary: dict[str, Any]) -> None:
    """Print a run's `summary`: its figures, its tokens and its cost."""
    agent = summary["agent"]
    if summary["method"] == "search":
        agent += " (privileged: it looks ahead)"
    elif summary["privileged"]:
        agent += " (privileged)"
    print(f"{agent}: means, with 95% confidence intervals")
    groups = summary["envs"] | ({"all": summary["all"]} if len(summary["envs"]) > 1 else {})
    if len(summary["envs"]) <= MOST_COLUMNS:
        _print_every_figure(groups, summary["all"])
    if len(summary["envs"]) > MOST_COLUMNS or any(len(group.get("levels", ())) > 1 for group in groups.values()):
        _print_by_level(groups)
    print_spending(summary)
    for remark in remarks(summary["all"]) + summary["notes"]:
        print(f"NOTE: {remark}")
    if summary.get("headline"):
        print(headline_in_words(summary["protocol"], summary["is_pilot"], summary["headline"]))


def print_spending(summary: dict[str, Any]) -> None:
    """Print the calls, tokens, time and cost in a run's `summary`."""
    spent = (
        "{calls:,} model calls, {input_tokens:,} tokens in and {output_tokens:,} out, {seconds:,.0f} s of agent time"
    )
    print(spent.format_map(summary["all"]))
    if summary["all"]["cost"] is None and summary["price"]:
        print("The cost is unknown, because the server counted no tokens, or its pictures have no price.")
    elif summary["all"]["cost"] is None:
        print("The cost is unknown. To price these tokens, run the command again with --price IN,OUT.")
    elif summary["all"]["cost"]:
        print(f"Cost: {in_dollars(summary['all']['cost'])} ({summary['price']})")


def _print_every_figure(groups: dict[str, Any], total: dict[str, Any]) -> None:
    """One column an env."""
    names = {name: None for group in groups.values() for name in group["shown"]}
    endings = [name for name in ENDINGS if total["endings"][name]]
    counts = dict.fromkeys(["steps", "turns", *counts_worth_showing(*groups.values())])
    rows = [
        ["Level", *(", ".join(group.get("levels", ())) or "-" for group in groups.values())],
        ["Finished", *(f"{group['finished']} of {group['episodes']}" for group in groups.values())],
        ["Failed", *(group["failed"] for group in groups.values())],
        *([f"Ending: {name}", *(group["endings"][name] for group in groups.values())] for name in endings),
        *([_total_of(name), *(f"{group[name]:,}" for group in groups.values())] for name in counts),
        *([heading_of(name).label, *(_cell(group, name) for group in groups.values())] for name in names),
    ]
    print_table(["", *groups], rows)


def _print_by_level(groups: dict[str, Any]) -> None:
    """One row for each level of each env."""
    shown = dict.fromkeys(name for group in groups.values() for name in group["shown"])
    most_repeats = [name for name in shown if name.startswith("pass@")][-1:]
    names = ["score", *(name for name in ("by_solver", "spread") if name in shown), *most_repeats, "invalid"]
    counts = ("steps", "turns")
    rows = []
    for name, group in groups.items():
        for level, part in (group.get("levels") or {"-": group}).items():
            figures = [*(_cell(part, figure) for figure in names), *(f"{part[count]:,}" for count in counts)]
            rows.append([name, level, f"{part['finished']} of {part['episodes']}", part["failed"], *figures])
    labels = [*(heading_of(name).label for name in names), *map(_total_of, counts)]
    print_table(["", "Level", "Finished", "Failed", *labels], rows)


def _total_of(count: str) -> str:
    return f"{COUNT_HEADINGS[count].label} in all"


def _cell(group: dict[str, Any], name: str) -> str:
    if name not in group["shown"]:
        return "-"
    figure = group["figures"][name]
    return ("{mean:.3f}" if figure["low"] is None else "{mean:.3f} [{low:.3f}, {high:.3f}]").format_map(figure)


def print_training_report(page: Path, rows: list[dict[str, Any]], tables: Iterable[Table]) -> None:
    """Print the `rows` of a report on training runs, some of its `tables`, and where its `page` is."""
    print_table(
        ("Task", "Run", "Seeds", "Test score", "95% over seeds", "Untrained", "Shortcut", "Help"),
        map(_training_row, rows),
    )
    for row in rows:
        for remark in row["remarks"]:
            print(f"{row['name']}: {remark}")
    for table in tables:
        _print_report_table(table)
    print(f"Wrote {page}")


def _training_row(row: dict[str, Any]) -> list[Any]:
    trained, untrained, shortcut = (
        f"{row[key]['mean']:.3f}" if row[key] else "" for key in ("trained", "untrained", "shortcut")
    )
    interval = "{low:.3f} to {high:.3f}".format_map(row["trained"]) if trained and len(row["seeds"]) > 1 else ""
    return [row["task"], row["name"], len(row["seeds"]), trained, interval, untrained, shortcut, "; ".join(row["help"])]
