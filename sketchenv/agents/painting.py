"""Lets the expert paint one picture."""

from collections.abc import Callable
from typing import cast

import gymnasium as gym

from sketchenv.canvas.images import ImageSource, load_scaled
from sketchenv.canvas.padded import MIN_SIDE, canvas_shape
from sketchenv.core import SketchEnv
from sketchenv.envs.easel.references import DATA
from sketchenv.records.episode import Episode
from sketchenv.session import Session

SAMPLE_PHOTO = DATA / "photos" / "test" / "kingfisher.png"


def paint_picture(
    image: ImageSource = SAMPLE_PHOTO,
    *,
    strokes: int = 128,
    size: int = 128,
    effort: float = 1.0,
    seed: int = 0,
    on_stroke: Callable[[], None] = lambda: None,
    should_stop: Callable[[], bool] = lambda: False,
) -> Episode:
    """Paint `image`, scaled so that its longer side is `size`, and return the episode."""
    reference = load_scaled(image, canvas_shape(size)[0], MIN_SIDE)
    env = cast(SketchEnv, gym.make("Easel-Natural-v0", size=reference.shape[:2], budget=strokes))
    env.reset(options={"reference": reference})
    session = Session(env, "expert")
    while env.running and not should_stop():
        session.play(env.expert(seed, effort))
        on_stroke()
    return session.episode
