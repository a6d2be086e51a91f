from pathlib import Path
from typing import Annotated

from typer import Argument

from sketchenv.cli.display import progress
from sketchenv.cli.options import Import
from sketchenv.evaluation.report import write_report


def report(
    runs: Annotated[list[Path], Argument(help="Folders made by `sketchenv eval` or `mcp`.")], modules: Import = None
) -> None:
    """Compare runs on one HTML page, written into the first run's folder."""
    with progress("episodes") as advance:
        page = write_report(runs, advance)
    print(f"Wrote {page}")
