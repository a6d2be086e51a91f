"""`sketchenv paint` and `replay`, which write an episode as a picture or an animation."""

import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from sketchenv.agents.factory import USAGE, connected_agent
from sketchenv.agents.painting import SAMPLE_PHOTO, begin_painting
from sketchenv.canvas.enlarge import MAX_ENLARGED_SIDE
from sketchenv.canvas.padded import MAX_SIDE, MIN_SIDE
from sketchenv.cli.display import progress
from sketchenv.cli.flags import Flags
from sketchenv.cli.options import AgentSet, Import, given, merged, parse_assignments
from sketchenv.models.connection import Address
from sketchenv.records.episode import INTERRUPTIONS, Episode
from sketchenv.records.export import KINDS, writer_for_all
from sketchenv.session import Session
from sketchenv.util.progress import deferred_interrupt
from sketchenv.util.text import counted

LARGEST_USUAL_CANVAS = 512
Out = Annotated[list[Path], Option(help=f"A {KINDS}. Repeatable.")]


def paint(
    *,
    out: Out,
    image: Annotated[Path | None, Argument(help="The picture to paint. Default: a bundled photo.")] = None,
    agent: Annotated[str, Option(help=USAGE)] = "expert",
    strokes: Annotated[int, Option(min=1, help="How many strokes to paint.")] = 128,
    size: Annotated[int, Option(min=MIN_SIDE, max=MAX_ENLARGED_SIDE, help="The longer side, in pixels.")] = 128,
    search_size: Annotated[
        int | None,
        Option(
            min=MIN_SIDE,
            max=MAX_SIDE,
            help=f"That of the canvas on which strokes are chosen. Default: --size, up to {LARGEST_USUAL_CANVAS}.",
        ),
    ] = None,
    effort: Annotated[
        float | None, Option(min=0.01, max=1000, help="The expert's time for each stroke, as a factor. Default: 1.")
    ] = None,
    seed: Annotated[int, Option(help="The same seed paints the same strokes.")] = 0,
    agent_set: AgentSet = None,
    address: Annotated[dict[str, Any], Flags(Address, "Models")],
) -> None:
    """Let an agent paint a picture. Ctrl-C, or a model's failure, saves the strokes so far."""
    if image and image.exists() and any(path.exists() and path.samefile(image) for path in out):
        raise ValueError(f"--out would overwrite {image}, the picture to paint")
    if effort is not None and agent != "expert":
        raise ValueError("--effort goes with --agent expert")
    write = writer_for_all(out, size)
    options = merged(parse_assignments(agent_set), given(effort=effort))
    player = connected_agent(agent, options, address)
    canvas_size = search_size or min(size, LARGEST_USUAL_CANVAS)
    session = begin_painting(player, agent, image or SAMPLE_PHOTO, strokes, canvas_size)
    with deferred_interrupt() as interrupted:
        try:
            with progress("strokes") as advance:
                session.play_out(_watched(player.moves(session, seed), lambda: advance(1, strokes), interrupted))
        finally:
            if session.episode.own_steps:  # a blank canvas is not worth an older output
                write(session.episode)
                print(f"{_summary(session, size)}; wrote {', '.join(map(str, out))}")
    if session.episode.ending in INTERRUPTIONS:
        raise ValueError(f"the painting is unfinished: {session.episode.steps[-1].feedback}")


def _watched(moves: Iterable[Any], on_move: Callable[[], None], interrupted: threading.Event) -> Iterator[Any]:
    for move in moves:
        on_move()
        yield move
        if interrupted.is_set():
            return


def _summary(session: Session, size: int) -> str:
    env = session.env
    canvas = "" if max(env.shape) == size else f", at {max(env.shape)} px"
    refused = f", of which {env.refusals} were invalid" if env.refusals else ""
    return (
        f"score {env.metrics['score']:.4f} after {counted(len(session.episode.own_steps), 'stroke')}{refused}{canvas}"
    )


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
