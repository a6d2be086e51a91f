"""An episode's canvas at another size. Strokes are drawn again, and any other picture is scaled."""

from collections.abc import Container, Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image

from sketchenv.canvas.enlarge import Enlargement, enlarged_image
from sketchenv.core import SketchEnv
from sketchenv.core.drawn import Drawn
from sketchenv.records.episode import Episode


class Moment(NamedTuple):
    """One point of a replay. Both fields are the same objects throughout it."""

    env: SketchEnv
    strokes: list[np.ndarray]  # on the canvas, if the env is `Drawn`


def moments(episode: Episode) -> Iterator[Moment]:
    """Replay an `episode`, and yield its moment at the start and after each step."""
    strokes: list[np.ndarray] = []
    for env, step in zip(episode.replay(), [None, *episode.steps], strict=True):
        if step and not step.invalid and isinstance(env, Drawn):
            env.update_strokes(strokes, step.playable())
        yield Moment(env, strokes)


def last_moment(episode: Episode) -> Moment:
    """Replay an `episode`, and return its moment after the last step."""
    *_, last = moments(episode)
    return last


def shape_at(env: SketchEnv, size: int | None) -> tuple[int, int]:
    """The canvas's (height, width) when its longer side is `size`, or its own if that is None."""
    if not size:
        return env.shape
    height, width = (max(2, round(side * size / max(env.shape))) for side in env.shape)
    return height, width


def last_picture(episode: Episode, size: int | None) -> Image.Image:
    """An episode's last canvas, with `size` as its longer side if that is given."""
    env, strokes = last_moment(episode)
    if isinstance(env, Drawn) and _is_enlarged(env, size):
        return enlarged_image(env.background(), strokes, shape_at(env, size))
    return _scaled(env, size)


def pictures_at(episode: Episode, steps: Container[int], size: int | None) -> Iterator[Image.Image]:
    """Yield an episode's canvas after each of these numbers of `steps`, with `size` as its longer side if that is
    given.
    """
    canvas, drawn = None, 0
    for env, strokes in moments(episode):
        if len(strokes) < drawn:  # one has been undone
            canvas, drawn = None, 0
        if env.steps not in steps:
            continue
        if not (isinstance(env, Drawn) and _is_enlarged(env, size)):
            yield _scaled(env, size)
            continue
        canvas = canvas or Enlargement(env.background(), shape_at(env, size))
        for stroke in strokes[drawn:]:
            canvas.draw(stroke)
        drawn = len(strokes)
        yield Image.fromarray(canvas.pixels)


def _is_enlarged(env: SketchEnv, size: int | None) -> bool:
    return size is not None and size > max(env.shape)


def _scaled(env: SketchEnv, size: int | None) -> Image.Image:
    method = Image.Resampling.NEAREST if _is_enlarged(env, size) else Image.Resampling.LANCZOS
    return Image.fromarray(env.observe()["canvas"]).resize(shape_at(env, size)[::-1], method)
