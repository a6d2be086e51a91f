"""The `sketchenv` command."""

import signal
import sys

import gymnasium as gym
import pydantic
import typer

from sketchenv.cli import audit, dataset, evaluate, finetune, list_envs, mcp, paint, regrade, replay, report, train
from sketchenv.models import ProviderError

app = typer.Typer(
    help="Environments in which agents see, draw and reason.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command("list")(list_envs.list_envs)
app.command()(paint.paint)
app.command()(replay.replay)
app.command("eval")(evaluate.evaluate)
app.command()(report.report)
app.command()(regrade.regrade)
app.command()(audit.audit)
app.command()(train.train)
app.command()(dataset.dataset)
app.command()(finetune.finetune)
app.command()(mcp.mcp)


def _interrupt(*_: object) -> None:
    """The first Ctrl-C lets work in flight be saved. The second is a kill, which every command survives."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    raise KeyboardInterrupt


def main() -> None:
    sys.path.append("")  # for your_module:YourAgent; last, so that it hides no installed module
    signal.signal(signal.SIGINT, _interrupt)
    try:
        app(prog_name="sketchenv")
    except pydantic.ValidationError as error:
        sys.exit("error: " + "; ".join("{loc[0]}: {msg}".format_map(problem) for problem in error.errors()))
    except (ValueError, OSError, ImportError, gym.error.Error, ProviderError) as error:
        sys.exit(f"error: {error}")
