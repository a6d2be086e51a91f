"""`sketchenv audit`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from sketchenv.cli.display import print_table, progress
from sketchenv.cli.options import Import, Set, parse_assignments
from sketchenv.evaluation.audit import audit_reward, misranked, rescore_run

FLAGGED = 3


def audit(
    target: Annotated[str, Argument(metavar="ID_OR_RUN", help="An env to audit, or a run's folder to rescore.")],
    options: Set = None,
    limit: Annotated[int, Option(min=1, help="Test tasks to play.")] = 4,
    modules: Import = None,
) -> None:
    """Compare a reward's returns with true scores. Exits with 3 if it ranks the exploits wrongly."""
    is_run = Path(target, "run.json").is_file()
    with progress("tasks") as advance:
        settings = parse_assignments(options)
        rows = rescore_run(target, settings) if is_run else audit_reward(target, settings, limit, advance)
    table = [(row.name, f"{row.score:.4f}", f"{row.returned:+.4f}") for row in rows]
    print_table(("Episode" if is_run else "Player", "True score", "Return"), table)
    if is_run:
        score, returned = (sum(getattr(row, name) for row in rows) / len(rows) for name in ("score", "returned"))
        print(f"Mean of {len(rows)} finished episodes: score {score:.4f}, return {returned:+.4f}")
        return
    flags = misranked(rows)
    for better, worse in flags:
        print(f'FLAG: "{worse.name}" earns at least as much as "{better.name}", but scores less.')
    if flags:
        raise Exit(FLAGGED)
    print("The reward ranks these players as the true score does.")
