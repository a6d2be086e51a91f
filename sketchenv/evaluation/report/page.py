"""Gathers the runs and writes the page."""

import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import jinja2

from sketchenv.evaluation.report.ablations import ablations_table
from sketchenv.evaluation.report.entries import envs_played, merge_runs
from sketchenv.evaluation.report.env_tab import env_tab
from sketchenv.evaluation.report.gallery import first_view, gallery_index
from sketchenv.evaluation.report.gathering import Gathering, RegretSteps
from sketchenv.evaluation.report.leaderboard import leaderboard_tab
from sketchenv.evaluation.report.tables import ARROWS, Table
from sketchenv.runs.folder import RunFolder, runs_in
from sketchenv.util.progress import Progress, no_progress
from sketchenv.version import __version__

PAGE = "report.html"


class Report(NamedTuple):
    """A report that has been written."""

    page: Path
    tables: list[Table]  # of its first tab, and then that of its ablations if it has any


class Layout(NamedTuple):
    """The folders that hold policies and those that hold evaluations, each with the name of its page, or ""."""

    trained: list[Path]
    training_page: str
    evaluated: list[Path]
    evaluations_page: str


def lay_out(folders: list[Path]) -> Layout:
    """Which of these `folders` go on which page. One that holds both kinds of run goes on both."""
    if missing := [folder for folder in folders if not folder.is_dir()]:
        raise ValueError(f"{missing[0]} is not a run: there is no such folder")
    policies = {folder: {file.parent for file in folder.rglob("checkpoint.pt")} for folder in folders}
    trained = [folder for folder in folders if policies[folder]]
    evaluated = [folder for folder in folders if runs_in(folder) or not policies[folder]]
    # Evaluations that lie in their policies' own folders, as `train` suggests, leave the main page to those.
    if trained == folders and all(run.parent in policies[folder] for folder in folders for run in runs_in(folder)):
        return Layout(trained, PAGE, evaluated, "evaluations.html" if evaluated else "")
    return Layout(trained, "training.html" if trained else "", evaluated, PAGE)


def write_report(runs: Path | str | Sequence[Path | str], on_progress: Progress = no_progress) -> Path:
    """Compare runs on one HTML page, as `sketchenv report` does.

    Args:
        runs: One folder or a list, each made by `evaluate` or holding such runs. `report.html` goes into the first.
        on_progress: Gets the episodes that were just read, and their total.

    Returns:
        The page's path.
    """
    folders = [runs] if isinstance(runs, Path | str) else runs
    return make_report(folders, Path(folders[0]), on_progress=on_progress).page


def make_report(
    runs: Sequence[Path | str],
    out: Path,
    regret: RegretSteps = "sample",
    on_progress: Progress = no_progress,
    name: str = PAGE,
    training_page: str = "",
) -> Report:
    """Compare `runs`, or folders of runs, in the file `name` of `out`.

    `regret` says of which steps that is worked out. The page links to any `training_page` beside it.
    """
    paths = [path for run in runs for path in runs_in(Path(run).resolve()) or [Path(run)]]
    folder = RunFolder(out.resolve())
    found = Gathering(folder, regret)
    found.read([RunFolder(path) for path in dict.fromkeys(paths)], on_progress)

    entries = merge_runs(found.runs)
    tabs = [env_tab(env_id, entries, found.references) for env_id in envs_played(entries)]
    if len(tabs) > 1 or any(len(entry.parts) > 1 for entry in entries):
        tabs.insert(0, leaderboard_tab(entries, found.references))

    index = found.blobs.data(gallery_index(entries, found.references))
    page = (
        templates()
        .get_template("page.html")
        .render(
            entries=entries,
            tabs=tabs,
            index=index,
            store=found.blobs.data,
            training_page=training_page,
        )
    )
    write_page(folder, name, page, found.blobs.elements(first=[index, *first_view(entries, found.blobs)]))
    ablations = ablations_table(entries)
    return Report(folder.path / name, [*tabs[0].tables, ablations] if ablations.rows else tabs[0].tables)


def templates(*others: jinja2.BaseLoader) -> jinja2.Environment:
    """The report's templates, and those that the `others` load."""
    loader = jinja2.ChoiceLoader([*others, jinja2.PackageLoader(__package__, "web")])
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.globals.update(arrows=ARROWS, version=__version__)
    return environment


def write_page(folder: RunFolder, name: str, page: str, blobs: Iterable[bytes]) -> None:
    """Write the file `name`: a rendered `page`, which ends with its script, and then its `blobs`."""
    folder.replace(name, itertools.chain([page.encode(errors="replace")], blobs, [b"</body>\n</html>\n"]))
