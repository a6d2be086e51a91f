"""`sketchenv report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from sketchenv.cli.display import progress
from sketchenv.cli.options import Import, Regret
from sketchenv.cli.study import report_training
from sketchenv.cli.summaries import print_report
from sketchenv.evaluation.report import make_report
from sketchenv.evaluation.report.page import PAGE
from sketchenv.runs.folder import runs_in
from sketchenv.util.extras import require_training


def report(
    runs: Annotated[list[Path], Argument(help="Folders made by `sketchenv eval` or `mcp`, or by `train` or `study`.")],
    regret: Regret = "sample",
    modules: Import = None,
) -> None:
    """Compare runs on one HTML page, written into the first folder."""
    if missing := [run for run in runs if not run.is_dir()]:
        raise ValueError(f"{missing[0]} is not a run: there is no such folder")
    policies = {run: {file.parent for file in run.rglob("checkpoint.pt")} for run in runs}
    trained = [run for run in runs if policies[run]]
    evaluated = [run for run in runs if runs_in(run) or not policies[run]]
    # Evaluations that lie in their policies' own folders, as `train` suggests, leave the main page to those.
    is_of_training = trained == runs and all(each.parent in policies[run] for run in runs for each in runs_in(run))
    evaluations_page, training_page = ("evaluations.html", PAGE) if is_of_training else (PAGE, "training.html")
    if trained:  # first, because it refuses a run whose data has changed
        require_training()
        report_training(trained, runs[0], training_page, evaluations_page if evaluated else "")
    if evaluated:
        with progress("episodes") as advance:
            made = make_report(evaluated, runs[0], regret, advance, evaluations_page, training_page if trained else "")
        print_report(made)
