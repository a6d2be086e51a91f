"""`sketchenv eval` and `regrade`, which make a run."""

import gc
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from sketchenv import evaluation
from sketchenv.agents.factory import USAGE, Method
from sketchenv.agents.search import SearchSize
from sketchenv.chat.options import Sketches
from sketchenv.cli.display import print_table, progress
from sketchenv.cli.flags import Flags
from sketchenv.cli.options import (
    AgentSet,
    Chat,
    DryRun,
    Import,
    MaxCalls,
    MaxCost,
    Price,
    Ray,
    Set,
    given,
    merged,
    parse_assignments,
)
from sketchenv.cli.summaries import print_forecasts, print_summary
from sketchenv.core.ids import SUCCESSORS
from sketchenv.evaluation.regrade import regrade as regrade_run
from sketchenv.models.connection import Connection
from sketchenv.util.text import counted

INCOMPLETE = 3


def _for_models(text: str) -> Any:
    return Option(help=text, rich_help_panel="Models")


def evaluate(
    *,
    target: Annotated[str, Argument(metavar="SUITE_OR_ID", help="See `sketchenv list`. Commas join several.")],
    agent: Annotated[str, Option(help=USAGE)],
    out: Annotated[
        Path | None, Option(help="The run's folder, which all but a dry run need. The same command continues it.")
    ] = None,
    limit: Annotated[int | None, Option(min=1, help="Tasks of each env.")] = None,
    repeats: Annotated[int, Option(min=1, help="Episodes of each task, for pass@k. It can be raised later.")] = 1,
    options: Set = None,
    agent_set: AgentSet = None,
    seed: Annotated[int, Option(help="For agents that draw random numbers.")] = 0,
    concurrency: Annotated[int | None, Option(min=1, help="Episodes at once: 16 for a model, else the cores.")] = None,
    ray: Ray = None,
    chat: Chat = None,
    method: Annotated[Method, _for_models("How it reasons.")] = "interleaved",
    sketches: Annotated[
        Sketches | None,
        _for_models("given adds a standard sketch; uninked hides its strokes; blank and none, all later pictures."),
    ] = None,
    search: Annotated[dict[str, Any], Flags(SearchSize, "Models")],
    connection: Annotated[dict[str, Any], Flags(Connection, "Models")],
    max_calls: MaxCalls = None,
    max_cost: MaxCost = None,
    price: Price = None,
    dry_run: DryRun = False,
) -> None:
    """Evaluate an agent. Exits with 3 if any episode failed or is unfinished."""
    if method != "search" and search:
        raise ValueError(f"--{min(search)} goes with --method search")
    gc.set_threshold(20_000)  # at Python's own, collections during torch's import are a fifth of a policy's run
    settings: dict[str, Any] = {
        "limit": limit,
        "repeats": repeats,
        "options": parse_assignments(options),
        "agent_options": merged(parse_assignments(agent_set), search),
        "chat": merged(parse_assignments(chat, read_files=True), given(sketches=sketches)),
        "method": method,
        "model": connection,
        "seed": seed,
        "price": price,
    }
    if dry_run:
        print_forecasts("Env", evaluation.forecast(target, agent, out, concurrency=concurrency, **settings), max_cost)
        return
    if out is None:
        raise ValueError("--out is missing: name a folder for the run")
    with progress("steps") as advance:
        limits: dict[str, Any] = {"concurrency": concurrency, "max_calls": max_calls, "max_cost": max_cost}
        summary = evaluation.evaluate(target, agent, out, ray=ray, on_progress=advance, **limits, **settings)
    print_summary(summary)
    total = summary["all"]
    if total["finished"] < total["episodes"]:
        print(f"INCOMPLETE: {total['failed']} failed and {total['unfinished']} unfinished episodes are not in these")
        capped = total["unfinished"] and given(max_calls=max_calls, max_cost=max_cost)
        print(f"means. {_how_to_continue(summary['envs'], bool(capped))}")
        raise Exit(INCOMPLETE)
    print(f"Wrote {out / 'summary.json'}. For pictures, run: {_report_command(out, summary['envs'])}")


def _how_to_continue(envs: dict[str, Any], is_capped: bool) -> str:
    left = {env_id: own["episodes"] - own["finished"] for env_id, own in envs.items()}
    lost = sum(left[env_id] for env_id in left.keys() & SUCCESSORS.keys())
    again = f"Run the command again{' with a higher cap' if is_capped else ''} to continue"
    if not lost:
        return f"{again} them."
    if lost == sum(left.values()):
        return "They cannot be played, because their ids have been replaced. All the others are finished."
    return f"{again} all but the {lost:,} whose ids have been replaced."


def _report_command(out: Path, env_ids: Iterable[str]) -> str:
    own_modules = dict.fromkeys(env_id.partition(":")[0] for env_id in env_ids if ":" in env_id)
    imports = [word for module in own_modules for word in ("--import", module)]
    return shlex.join(["sketchenv", "report", str(out), *imports])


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
