"""`sketchenv regrade`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from sketchenv.cli.display import print_table, progress
from sketchenv.cli.evaluate import INCOMPLETE
from sketchenv.cli.options import Import
from sketchenv.cli.summaries import print_summary
from sketchenv.core.ids import SUCCESSORS
from sketchenv.evaluation.regrade import regrade as regrade_run
from sketchenv.util.text import counted


def regrade(
    run: Annotated[Path, Argument(help="A folder made by `sketchenv eval`. It is left as it is.")],
    out: Annotated[Path, Option(help="A new folder for the regraded run.")],
    modules: Import = None,
) -> None:
    """Read a run's saved replies again, with today's reader. Calls no model. Exits with 3 if any is unfinished."""
    with progress("episodes") as advance:
        summary, changes = regrade_run(run, out, advance)
    print_summary(summary)
    rows = []
    for change in changes:
        was, now = _shown(change.old_score, "unfinished"), _shown(change.new_score, "unsettled")
        rows.append((change.env_id, change.task, change.repeat, change.turn, was, now))
    if rows:
        print_table(("Env", "Task", "Repeat", "Differs from turn", "Was", "Now"), rows)
    unsettled = sum(change.new_score is None for change in changes)
    print(f"{counted(len(changes) - unsettled, 'episode')} changed, and {unsettled:,} cannot be settled. Wrote {out}.")
    if unsettled:
        print("In the unsettled ones the conversation would have gone another way, so they are not in the means.")
    if summary["all"]["finished"] < summary["all"]["episodes"]:
        if replaced := summary["envs"].keys() & SUCCESSORS.keys():
            print(f"The run cannot be finished, because {min(replaced)} has been replaced.")
        else:
            print(f"To finish the run, repeat its `sketchenv eval` command with --out {out}")
        raise Exit(INCOMPLETE)


def _shown(score: float | None, otherwise: str) -> str:
    return otherwise if score is None else f"{score:.3f}"
