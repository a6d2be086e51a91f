"""`sketchenv replay`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sketchenv.cli.options import Import
from sketchenv.cli.paint import Out
from sketchenv.records.episode import Episode
from sketchenv.records.export import writer_for_all
from sketchenv.util.text import counted


def replay(
    record: Annotated[Path, Argument(help="An episode's .jsonl file.")],
    out: Out,
    size: Annotated[int | None, Option(help="The longer side, in pixels. Default: the canvas's own.")] = None,
    modules: Import = None,
) -> None:
    """Play a recorded episode again, as a picture or an animation."""
    episode = Episode.load(record)
    writer_for_all(out, size)(episode)
    steps = counted(len(episode.steps), "step")
    print(f"score {episode.metrics['score']:.4f} after {steps}; wrote {', '.join(map(str, out))}")
