"""`sketchenv report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from sketchenv.cli.display import progress
from sketchenv.cli.options import Import, Regret
from sketchenv.cli.study import report_training
from sketchenv.cli.summaries import print_report
from sketchenv.evaluation.report import make_report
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
    training = [run for run in runs if _holds_training(run)]
    if training:
        if others := [run for run in runs if run not in training]:
            raise ValueError(f"{training[0]} holds training runs and {others[0]} does not: report each kind by itself")
        require_training()
        report_training(runs)
        return
    with progress("episodes") as advance:
        made = make_report(runs, runs[0], regret, advance)
    print_report(made)


def _holds_training(folder: Path) -> bool:
    """An evaluation that lies in a policy's own folder, as `train` suggests, does not make it a folder of those."""
    trained = {checkpoint.parent for checkpoint in folder.rglob("checkpoint.pt")}
    return bool(trained) and all(run.parent in trained for run in runs_in(folder))
