"""`sketchenv report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from sketchenv.cli.display import progress
from sketchenv.cli.options import Import, Regret
from sketchenv.cli.summaries import print_report, print_training_report
from sketchenv.evaluation.report import make_report
from sketchenv.evaluation.report.page import PAGE, lay_out
from sketchenv.util.extras import require_training


def report(
    runs: Annotated[list[Path], Argument(help="Folders made by `sketchenv eval` or `mcp`, or by `train` or `study`.")],
    regret: Regret = "sample",
    modules: Import = None,
) -> None:
    """Compare runs on one HTML page, written into the first folder."""
    trained, training_page, evaluated, evaluations_page = lay_out(runs)
    if trained:  # first, because it refuses a run whose data has changed
        require_training()
        report_training(trained, runs[0], training_page, evaluations_page)
    if evaluated:
        with progress("episodes") as advance:
            made = make_report(evaluated, runs[0], regret, advance, evaluations_page, training_page)
        print_report(made)


def report_training(folders: list[Path], out: Path | None = None, name: str = PAGE, evaluations_page: str = "") -> None:
    """Write the report on the training runs in these `folders`, as `write_training_report` does, and print it."""
    from sketchenv.studies.report import write_training_report

    with progress("runs tested") as advance:
        made = write_training_report(folders, out, advance, name, evaluations_page)
    print_training_report(*made)
