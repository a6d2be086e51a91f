"""The `sketchenv` command."""

import signal
import sys
from collections.abc import Callable
from typing import Annotated

import gymnasium as gym
import pydantic
import typer

from sketchenv.cli import annotate, audit, dataset, evaluate, finetune, list_envs, paint, report, serve, study, train
from sketchenv.cli.flags import with_flags
from sketchenv.cli.options import StrictCommand
from sketchenv.models import ProviderError
from sketchenv.util.options import problems_of
from sketchenv.version import __version__

app = typer.Typer(
    help="Environments in which agents see, draw and reason.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
COMMANDS: dict[str, Callable[..., None]] = {
    "list": list_envs.list_envs,
    "paint": paint.paint,
    "replay": paint.replay,
    "eval": evaluate.evaluate,
    "report": report.report,
    "regrade": evaluate.regrade,
    "annotate": annotate.annotate,
    "audit": audit.audit,
    "train": train.train,
    "study": study.study,
    "dataset": dataset.dataset,
    "finetune": finetune.finetune,
    "play": serve.play,
    "serve": serve.serve,
    "mcp": serve.mcp,
}
for _name, _command in COMMANDS.items():
    app.command(_name, cls=StrictCommand)(with_flags(_command))


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"sketchenv {__version__}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def _interrupt(*_: object) -> None:
    """The first Ctrl-C lets work in flight be saved. The second is a kill, which every command survives."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    raise KeyboardInterrupt


def main() -> None:
    """Run the command line. An error that the user can act on is printed as one line, with no traceback."""
    sys.path.append("")  # for your_module:YourAgent; last, so that it hides no installed module
    signal.signal(signal.SIGINT, _interrupt)
    try:
        app(prog_name="sketchenv")
    except pydantic.ValidationError as error:
        sys.exit(f"error: {problems_of(error)}")
    except (ValueError, OSError, ImportError, gym.error.Error, ProviderError) as error:
        sys.exit(f"error: {error}")
