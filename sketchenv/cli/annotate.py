"""`sketchenv annotate`, which labels pictures."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from sketchenv.cli.display import progress
from sketchenv.cli.evaluate import INCOMPLETE
from sketchenv.cli.flags import Flags
from sketchenv.cli.options import AgentSet, Chat, DryRun, MaxCalls, MaxCost, Price, Set, given, parse_assignments
from sketchenv.cli.summaries import print_forecasts, print_spending
from sketchenv.models.connection import Connection
from sketchenv.util.text import counted

AGENTS = "shortcut, policy:PATH, openai:MODEL, anthropic:MODEL, transformers:MODEL or your_module:YourAgent"


def annotate(
    *,
    pictures: Annotated[Path, Argument(help="A picture, or a folder of them.")],
    agent: Annotated[str, Option(help=AGENTS)],
    out: Annotated[Path, Option(metavar="FILE.json", help="The COCO file to write. The same command continues it.")],
    category: Annotated[
        str | None, Option(help="What to mark, such as cat. Default: what a policy trained on, or else object.")
    ] = None,
    limit: Annotated[int | None, Option(min=1, help="Only the first so many pictures. It can be raised later.")] = None,
    options: Set = None,
    agent_set: AgentSet = None,
    seed: Annotated[int, Option(help="For agents that draw random numbers.")] = 0,
    concurrency: Annotated[int | None, Option(min=1, help="Pictures at once: 16 for a model, else the cores.")] = None,
    chat: Chat = None,
    connection: Annotated[dict[str, Any], Flags(Connection, "Models")],
    max_calls: MaxCalls = None,
    max_cost: MaxCost = None,
    price: Price = None,
    dry_run: DryRun = False,
) -> None:
    """Have an agent mark the objects in pictures, and write them as COCO. Exits with 3 if any picture is left."""
    from sketchenv.evaluation.annotating import OVERLAYS, AnnotationJob

    job = AnnotationJob(pictures, agent, out, category, parse_assignments(options))
    settings: dict[str, Any] = {
        "limit": limit,
        "agent_options": parse_assignments(agent_set),
        "chat": parse_assignments(chat, read_files=True),
        "model": connection,
        "seed": seed,
        "price": price,
    }
    if dry_run:
        print_forecasts("Env", job.forecast(concurrency=concurrency, **settings), max_cost)
        return
    caps = given(max_calls=max_calls, max_cost=max_cost)
    with progress("steps") as advance:
        done = job.run(concurrency=concurrency, on_progress=advance, **caps, **settings)
    total = done.summary["all"]
    if total["calls"] or total["input_tokens"]:
        print_spending(done.summary)
    for note in done.summary["notes"]:
        print(f"NOTE: {note}")
    if done.cut_short:
        print(
            f"NOTE: On {counted(done.cut_short, 'picture')} the agent did not submit, so objects may be missing. "
            f"{job.folder.path / 'episodes.csv'} has each ending."
        )
    if done.pictures:
        print(f"Wrote {out}: {counted(done.objects, 'mask')} of {job.category} in {counted(done.pictures, 'picture')}.")
        print(f"To check them, look in {job.folder.path / OVERLAYS}")
    if left := total["episodes"] - done.pictures:
        advice = f"Run the command again{' with a higher cap' if caps and total['unfinished'] else ''} to continue."
        print(f"INCOMPLETE: {counted(left, 'picture')} left, of which {total['failed']} failed. {advice}")
        raise Exit(INCOMPLETE)
