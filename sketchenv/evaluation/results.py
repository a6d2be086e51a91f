"""A run's results, computed from its records alone: summary.json and the two CSV files."""

import csv
import io
import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sketchenv.core import Episode
from sketchenv.evaluation.calls import read_calls
from sketchenv.evaluation.folder import RunFolder, log_name
from sketchenv.evaluation.settings import FORMAT_VERSION
from sketchenv.evaluation.statistics import estimates, figures

STATUSES = ("finished", "failed", "unfinished")
COSTS = ("steps", "calls", "input_tokens", "output_tokens", "seconds")


class Result(NamedTuple):
    env_id: str
    task: int
    status: str
    error: str
    costs: dict[str, float]
    figures: dict[str, float]  # empty unless finished


def read_results(folder: RunFolder) -> Iterator[tuple[Result, Episode | None]]:
    """Every planned episode, one at a time."""
    for env_id, task in folder.settings().episodes():
        episode, error = folder.episode(env_id, task), folder.failure(env_id, task)
        steps, calls = episode.steps if episode else [], read_calls(folder, log_name("calls", env_id, task))
        spenders: list[Any] = [call.reply for call in calls] or steps  # a user's agent counts its own tokens
        costs = {
            "steps": len(steps),
            "calls": len(calls),
            "input_tokens": sum(spender.input_tokens for spender in spenders),
            "output_tokens": sum(spender.output_tokens for spender in spenders),
            "seconds": round(sum(item.seconds for item in calls or steps), 3),
        }
        if episode and episode.finished:
            yield Result(env_id, task, "finished", "", costs, figures(episode)), episode
        else:
            yield Result(env_id, task, "failed" if error else "unfinished", error, costs, {}), episode


def summarise(results: Sequence[Result]) -> dict[str, Any]:
    """Means are over the finished episodes; the others are counted beside them."""
    means = estimates([result.figures for result in results if result.figures])
    return {
        "episodes": len(results),
        **{status: sum(result.status == status for result in results) for status in STATUSES},
        "score": means["score"]["mean"] if means else None,
        "figures": means,
        **{cost: round(sum(result.costs.get(cost, 0) for result in results), 3) for cost in COSTS},
    }


def write_results(folder: RunFolder) -> dict[str, Any]:
    settings, results = folder.settings(), [result for result, _ in read_results(folder)]
    envs = {env_id: summarise([r for r in results if r.env_id == env_id]) for env_id in settings.tasks}
    who = {"agent": settings.agent, "method": settings.method, "privileged": settings.privileged}
    summary: dict[str, Any] = {"version": FORMAT_VERSION, **who, "envs": envs, "all": summarise(results)}
    folder.replace("summary.json", json.dumps(summary, indent=1).encode())

    groups = {**envs, "all": summary["all"]}
    folder.replace("summary.csv", _csv([{**who, "env": name, **_flat(group)} for name, group in groups.items()]))
    rows = [{**who, "env": r.env_id, "task": r.task, "status": r.status, **r.figures, **r.costs} for r in results]
    folder.replace("episodes.csv", _csv([{**row, "error": r.error} for row, r in zip(rows, results, strict=True)]))
    return summary


def _flat(group: dict[str, Any]) -> dict[str, Any]:
    columns = {name: group[name] for name in ("episodes", *STATUSES)}
    for name, figure in group["figures"].items():
        columns |= {name: figure["mean"], f"{name}_low": figure["low"], f"{name}_high": figure["high"]}
    return columns | {cost: group[cost] for cost in COSTS}


def _csv(rows: list[dict[str, Any]]) -> bytes:
    text = io.StringIO()
    writer = csv.DictWriter(text, list({name: None for row in sorted(rows, key=len, reverse=True) for name in row}))
    writer.writeheader()
    writer.writerows({name: _inert(value) for name, value in row.items()} for row in rows)
    return text.getvalue().encode(errors="replace")


def _inert(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
