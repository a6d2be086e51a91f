"""The `sketchenv` command."""

import sys

import gymnasium as gym
import typer

from sketchenv.cli import list_envs, paint, replay

app = typer.Typer(
    help="Environments in which agents see, draw and reason.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command("list")(list_envs.list_envs)
app.command()(paint.paint)
app.command()(replay.replay)


def main() -> None:
    try:
        app(prog_name="sketchenv")
    except (ValueError, OSError, ImportError, gym.error.Error) as error:
        sys.exit(f"error: {error}")
