"""Sets up one picture for an agent to paint."""

import math
from typing import cast

import gymnasium as gym

from sketchenv.agents.base import Agent
from sketchenv.canvas.images import ImageSource, load_image, load_scaled
from sketchenv.canvas.padded import MAX_SIDE, MIN_SIDE, canvas_shape
from sketchenv.core import SketchEnv
from sketchenv.envs.easel.references import DATA
from sketchenv.session import Session

SAMPLE_PHOTO = DATA / "photos" / "test" / "kingfisher.png"


def begin_painting(agent: Agent, name: str, image: ImageSource, strokes: int, size: int) -> Session:
    """A session in which to paint `image`, scaled so that its longer side is `size`.

    A panorama gets a longer canvas, if one of that size would be too narrow to hold it.
    """
    picture = load_image(image)
    least_size = min(MAX_SIDE, math.ceil(MIN_SIDE * max(picture.shape[:2]) / min(picture.shape[:2])))
    reference = load_scaled(picture, max(canvas_shape(size)[0], least_size), MIN_SIDE)
    env = cast(SketchEnv, gym.make("Easel-Natural-v0", size=reference.shape[:2], budget=strokes))
    agent.check(env)
    env.reset(options={"reference": reference})
    return Session(env, name, {} if agent.chats else None)
