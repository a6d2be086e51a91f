"""Gathers the runs and renders the page."""

import itertools
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from sketchenv.evaluation.glossary import term
from sketchenv.evaluation.report.entries import ALL, Entry, identity, paired_difference, play_controls
from sketchenv.evaluation.report.replays import pack
from sketchenv.evaluation.results import read_results, remarks, summarise, summarise_by_level
from sketchenv.records.episode import ENDINGS
from sketchenv.runs.folder import RunFolder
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
        shown = {
            k: v
            for k, v in settings.storable().items()
            if k not in ("tasks", "levels", "format", "version", "privileged")
        }
        entries.append(entry := Entry(name, settings.agent, settings.privileged, settings=shown))
        for result, episode in read_results(folder):
            entry.add(result, episode)
            replay, thumbnail = pack(episode) if episode else (None, None)
            gallery.append({"entry": entry, "result": result, "replay": replay, "thumbnail": thumbnail})
            if episode and (task := identity(episode)) not in controlled:
                controlled.add(task)
                play_controls(controls, result, episode)
            on_progress(1, total)

    env_ids = list(dict.fromkeys(result.key.env_id for entry in entries for result in entry.results))
    groups = [_group(name, entries, list(controls.values())) for name in [ALL] * (len(env_ids) > 1) + env_ids]
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    page = templates.get_template("page.html").render(
        entries=entries,
        groups=groups,
        env_ids=env_ids,
        gallery=gallery,
        label=lambda name: term(name).label,
        endings=(*ENDINGS, "failed", "unfinished"),
        version=__version__,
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


def _group(name: str, every_run: list[Entry], every_control: list[Entry]) -> dict[str, Any]:
    """The tables, the differences and the curves of one env, or of all."""
    runs = [part for run in every_run if (part := run.of_env(name)).results]
    alike: dict[frozenset[str], list[Entry]] = {}
    for run in (run for run in runs if run.is_complete):
        alike.setdefault(frozenset(run.scored), []).append(run)
    boards = [_board(own, _controls_on(every_control, tasks), is_ranked=True) for tasks, own in alike.items()]
    if incomplete := [run for run in runs if not run.is_complete]:
        boards.append(_board(incomplete, [], is_ranked=False))

    colours = dict(zip((run.name for run in every_run), itertools.cycle(COLOURS), strict=False))
    rows, dashes = [row for board in boards for row in board["rows"]], itertools.cycle(CONTROL_DASHES)
    for row in rows:
        is_control = row["entry"].is_control
        row |= (
            {"colour": "#777", "dashes": next(dashes)}
            if is_control
            else {"colour": colours[row["entry"].name], "dashes": ""}
        )

    pairs = list(itertools.combinations(runs, 2))
    for run in runs:
        controls = _controls_on(every_control, run.scored)
        pairs += [(run, best) for best in sorted(controls, key=_mean_score, reverse=True)[:1]]
    values = [value for row in rows for value in row["curve"]] or [0]
    low = np.floor(min(values) * 10) / 10
    return {
        "name": name,
        "boards": boards,
        "levels": [] if name == ALL else sorted({level for row in rows for level in row["levels"]}, key=int),
        "columns": list({figure: None for row in rows for figure in row["summary"]["figures"]}),
        "differences": [difference for pair in pairs if (difference := paired_difference(*pair))],
        "low": low,
        "high": max(np.ceil(max(values) * 10) / 10, low + 0.1),
    }


def _controls_on(controls: list[Entry], tasks: Collection[str]) -> list[Entry]:
    """The controls that played every one of these tasks, on just those."""
    return [control.on_tasks(tasks) for control in controls if tasks and all(task in control.scored for task in tasks)]


def _board(runs: list[Entry], controls: list[Entry], is_ranked: bool) -> dict[str, Any]:
    """One table. It ranks only complete runs on the same tasks under the same rules."""
    entries = sorted(runs + controls, key=_mean_score, reverse=True) if is_ranked else runs
    rows = [_row(entry) for entry in entries]
    results, settings = runs[0].results, runs[0].settings
    env_ids = list(dict.fromkeys(result.key.env_id for result in results))
    options = settings["options"] | settings["suite_options"].get(env_ids[0], {})
    if len(env_ids) > 1 and settings["suite_options"]:
        options = settings["options"] | {"suite": "hard"}
    return {"rows": rows, "is_ranked": is_ranked, "tasks": len(results), "env_ids": env_ids, "options": options}


def _row(entry: Entry) -> dict[str, Any]:
    summary, curves = summarise(entry.results), [each.curve for each in entry.scored.values()]
    notes = sorted({note for result in entry.results for note in result.notes})
    curve = np.mean(curves, axis=0).tolist() if curves else []
    levels = summarise_by_level(entry.results)
    return {"entry": entry, "summary": summary, "levels": levels, "curve": curve, "remarks": remarks(summary) + notes}


def _mean_score(entry: Entry) -> float:
    return float(np.mean([each.result.figures["score"] for each in entry.scored.values()]))
