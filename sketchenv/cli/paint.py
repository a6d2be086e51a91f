from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sketchenv.agents.painting import SAMPLE_PHOTO, paint_picture
from sketchenv.canvas.padded import MAX_SIDE, MIN_SIDE
from sketchenv.cli.display import progress
from sketchenv.records.export import writer_for
from sketchenv.util.interrupts import deferred_interrupt

Out = Annotated[Path, Option(help="A .png for the picture, a .gif for an animation, or a .jsonl for the episode.")]


def paint(
    out: Out,
    image: Annotated[Path | None, Argument(help="The picture to paint. Default: a bundled photo.")] = None,
    strokes: Annotated[int, Option(min=1, help="How many strokes to paint.")] = 128,
    size: Annotated[int, Option(min=MIN_SIDE, max=MAX_SIDE, help="The longer side, in pixels.")] = 128,
    effort: Annotated[float, Option(min=0.01, max=1000, help="Search time for each stroke, as a factor.")] = 1.0,
    seed: Annotated[int, Option(help="The same seed paints the same strokes.")] = 0,
) -> None:
    """Let the expert paint a picture. Ctrl-C saves the strokes so far."""
    if image and image.exists() and out.exists() and out.samefile(image):
        raise ValueError(f"--out would overwrite {image}, the picture to paint")
    write = writer_for(out)
    with deferred_interrupt() as interrupted:
        with progress("strokes") as advance:
            episode = paint_picture(
                image or SAMPLE_PHOTO,
                strokes=strokes,
                size=size,
                effort=effort,
                seed=seed,
                on_stroke=lambda: advance(1, strokes),
                should_stop=interrupted.is_set,
            )
        if episode.steps:  # a blank canvas is not worth an older output
            write(episode)
            print(f"score {episode.metrics['score']:.4f} after {len(episode.steps)} strokes; wrote {out}")
