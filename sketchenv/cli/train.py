import shlex
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from sketchenv.cli.display import progress
from sketchenv.cli.options import Hyper, Set, parse_assignments
from sketchenv.core.rewards import REWARD_OPTIONS
from sketchenv.util.extras import require


def train(
    env_id: Annotated[str, Argument(metavar="ID")],
    algo: Annotated[Literal["ppo", "sac", "analytic"], Option(help="analytic trains through the torch renderer.")],
    out: Annotated[Path, Option(help="The folder for checkpoints and logs. The same command continues it.")],
    minutes: Annotated[float | None, Option(min=0, help="Time to train in all. Default: 5, without --steps.")] = None,
    steps: Annotated[int | None, Option(min=1, help="Env steps to train in all.")] = None,
    options: Set = None,
    hyper: Hyper = None,
    seed: int = 0,
    device: Annotated[str, Option(help="cpu or cuda.")] = "cpu",
) -> None:
    """Train a policy. Evaluate it with `sketchenv eval ID --agent policy:OUT`."""
    require("train", "torch", "stable_baselines3", "sb3_contrib", "tensorboard", "matplotlib")
    from sketchenv.training.loop import train as run

    with progress("% of the budget") as advance:
        curve = run(
            env_id,
            algo,
            out,
            minutes=minutes,
            steps=steps,
            options=parse_assignments(options),
            hyper=parse_assignments(hyper),
            seed=seed,
            device=device,
            on_progress=advance,
        )
    if curve:
        print("Training score {score:.3f} after {steps:,} steps and {seconds:.0f} s.".format_map(curve[-1]))
    # A judge's address may hold a password.
    same_task = [
        word
        for each in options or ()
        if each.partition("=")[0] not in {*REWARD_OPTIONS, "split", "judge_url"}
        for word in ("--set", each)
    ]
    command = ["sketchenv", "eval", env_id, "--agent", f"policy:{out}", *same_task, "--out", str(out / "test")]
    print(f"See {out / 'curve.png'}, and run: {shlex.join(command)}")
