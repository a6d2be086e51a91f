"""`sketchenv train`."""

import shlex
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from sketchenv.cli.display import progress
from sketchenv.cli.options import Device, Hyper, Set, Threads, Workers, parse_assignments, same_task_flags
from sketchenv.cli.report import report_training
from sketchenv.cli.summaries import print_dry_run
from sketchenv.core.rewards import inert_options
from sketchenv.runs.tasks import make_env
from sketchenv.util.extras import require_training


def train(
    env_id: Annotated[str, Argument(metavar="ID", help="The env. See `sketchenv list`.")],
    algo: Annotated[
        Literal["ppo", "sac", "imitate", "vine", "analytic"],
        Option(help="imitate learns from the expert, vine from previews of strokes, and analytic from the renderer."),
    ],
    out: Annotated[Path, Option(help="The folder for checkpoints and logs. The same command continues it.")],
    minutes: Annotated[float | None, Option(min=0, help="Time to train in all. Default: 5, without --steps.")] = None,
    steps: Annotated[int | None, Option(min=1, help="Env steps to train in all.")] = None,
    options: Set = None,
    hyper: Hyper = None,
    init: Annotated[Path | None, Option(metavar="RUN", help="Start from this run's policy, or from painter.")] = None,
    wrappers: Annotated[
        list[str] | None,
        Option(
            "--wrapper",
            "--wrappers",
            metavar="NAME",
            help='Train and test through it: StrokeWindow, "MultiStroke(count=4)" or module:Class. Repeatable.',
        ),
    ] = None,
    curriculum: Annotated[bool, Option("--curriculum", help="Climb from the lowest level to the env's.")] = False,
    seed: Annotated[int, Option(help="For the network's first weights, the tasks and the moves.")] = 0,
    seeds: Annotated[
        int | None, Option(min=1, max=1000, help="Train this many, from --seed on, and compare them.")
    ] = None,
    workers: Workers = None,
    threads: Threads = 1,
    device: Device = "cpu",
    dry_run: Annotated[bool, Option("--dry-run", help="With --seeds: check the runs, and count those left.")] = False,
) -> None:
    """Train a policy. Evaluate it with `sketchenv eval ID --agent policy:OUT`."""
    require_training()
    from sketchenv.studies.grid import Cell, for_each_seed
    from sketchenv.studies.running import Worker
    from sketchenv.training import checkpoint
    from sketchenv.training.loop import train as run
    from sketchenv.training.provenance import seen_by
    from sketchenv.training.settings import TrainingRequest
    from sketchenv.training.wrapping.names import described
    from sketchenv.util.text import counted

    request = TrainingRequest(
        env_id, algo, parse_assignments(options), parse_assignments(hyper), seed, curriculum, init, wrappers or ()
    )
    if seeds:
        cells = for_each_seed(Cell("", request, steps, minutes), list(range(seed, seed + seeds)))
        if dry_run:
            print_dry_run(cells, out, device)
        else:
            run_and_report(cells, out, Worker(device, threads), workers)
        return
    if dry_run:
        raise ValueError("--dry-run counts the runs of --seeds: add that, or leave it out")
    with progress("% trained") as advance:
        run(**vars(request), out=out, minutes=minutes, steps=steps, device=device, threads=threads, on_progress=advance)
    stored = checkpoint.load(out)
    print("Score {score:.3f} on fixed training tasks, after {steps:,} steps.".format_map(stored))
    if count := stored["curve"][-1].get("tasks"):
        print(f"That is the mean of {counted(count, 'task')}. The command below plays the test tasks.")
    if helps := described(stored["settings"].get("wrappers", [])):
        print(f"It has the help of wrappers, which every test applies too: {helps}.")
    same_task = same_task_flags(options)
    command = ["sketchenv", "eval", env_id, "--agent", f"policy:{out}", *same_task, "--out", str(out / "test")]
    print(f"See {out / 'curve.png'}, and run: {shlex.join(command)}")
    with make_env(env_id, inert_options(request.options) | {"split": "test"}) as env:
        if trained_on := seen_by(stored).among(env, range(env.num_tasks or 0)):
            print(
                f"NOTE: it trained on {len(trained_on)} of the {env.num_tasks} tasks that this command plays. "
                "For a test, keep some out of this run and of any before it: "
                "in another folder, or with --set holdout=0.2."
            )


def run_and_report(cells: list[Any], out: Path, worker: Any, workers: int | None, ray: str | None = None) -> None:
    """Train the `cells` under `out`, and then write and print their report."""
    from sketchenv.studies.running import run_cells

    with progress(f"% trained, over {len(cells)} runs") as advance:
        folders = run_cells(cells, out, worker, workers, ray, advance)
    report_training(folders, out)
