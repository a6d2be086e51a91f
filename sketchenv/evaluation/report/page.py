"""Gathers the runs and renders the page."""

import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from sketchenv.evaluation.folder import RunFolder
from sketchenv.evaluation.report.entries import ALL, Entry, identity, paired_difference, play_controls
from sketchenv.evaluation.report.replays import pack
from sketchenv.evaluation.results import read_results
from sketchenv.evaluation.statistics import label
from sketchenv.version import __version__

# Okabe and Ito's colours, which readers with colour blindness can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
CONTROL_DASHES = ("2 3", "7 3", "7 3 2 3", "12 4", "1 6")


def write_report(
    runs: Sequence[Path | str], on_progress: Callable[[int, int], None] = lambda episodes, total: None
) -> Path:
    """Write report.html into the first run's folder, and return its path."""
    folders = [RunFolder(path) for path in dict.fromkeys(Path(run).resolve() for run in runs)]
    total = sum(len(list(folder.settings().episodes())) for folder in folders)
    entries, gallery, controlled = [], [], set()
    controls: dict[str, Entry] = {}
    for folder, name in zip(folders, _names([folder.path for folder in folders]), strict=True):
        settings = folder.settings()
        shown = settings.model_dump(exclude={"tasks", "format", "version", "privileged"})
        entries.append(entry := Entry(name, settings.agent, settings.privileged, settings=shown))
        for result, episode in read_results(folder):
            entry.add(result, episode)
            replay, thumbnail = pack(episode) if episode else (None, None)
            gallery.append({"entry": entry, "result": result, "replay": replay, "thumbnail": thumbnail})
            if episode and (task := identity(episode)) not in controlled:
                controlled.add(task)
                play_controls(controls, result.env_id, result.task, episode)
            on_progress(1, total)

    env_ids = list(dict.fromkeys(result.env_id for entry in entries for result in entry.results))
    groups = [_group(name, entries, list(controls.values())) for name in [ALL] * (len(env_ids) > 1) + env_ids]
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    page = templates.get_template("page.html").render(
        entries=entries, groups=groups, env_ids=env_ids, gallery=gallery, label=label, version=__version__
    )
    folders[0].replace("report.html", page.encode(errors="replace"))
    return folders[0].path / "report.html"


def _names(paths: list[Path]) -> list[str]:
    """The shortest endings that tell the folders apart."""
    for depth in itertools.count(1):
        names = ["/".join(path.parts[-depth:]) for path in paths]
        if len(set(names)) == len(names):
            break
    return names


def _group(name: str, runs: list[Entry], controls: list[Entry]) -> dict[str, Any]:
    """The table, the differences and the curves of one env, or of all."""
    every_task = set().union(*(entry.tasks(name) for entry in runs + controls))
    controls = [entry for entry in controls if every_task and entry.tasks(name) == every_task]
    styles = [(colour, "") for colour, _ in zip(itertools.cycle(COLOURS), runs, strict=False)]
    styles += [("#777", dashes) for dashes, _ in zip(itertools.cycle(CONTROL_DASHES), controls, strict=False)]
    rows = [
        {
            "entry": entry,
            "summary": summary,
            "is_partial": entry.tasks(name) != every_task or summary["finished"] < summary["episodes"],
            "curve": np.mean(entry.curves[name], axis=0).tolist() if entry.curves.get(name) else [],
            "colour": colour,
            "dashes": dashes,
        }
        for entry, (colour, dashes) in zip(runs + controls, styles, strict=True)
        if (summary := entry.summary(name))["episodes"]
    ]
    rows.sort(key=lambda row: np.inf if row["summary"]["score"] is None else -row["summary"]["score"])
    best_control = [row["entry"] for row in rows if row["entry"].is_control][:1]
    pairs = [*itertools.combinations(runs, 2), *itertools.product(runs, best_control)]
    values = [value for row in rows for value in row["curve"]] or [0]
    low = np.floor(min(values) * 10) / 10
    return {
        "name": name,
        "rows": rows,
        "columns": list({figure: None for row in rows for figure in row["summary"]["figures"]}),
        "differences": [difference for a, b in pairs if (difference := paired_difference(a, b, name))],
        "low": low,
        "high": max(np.ceil(max(values) * 10) / 10, low + 0.1),
    }
