"""What a session will take, estimated before it starts."""

import math

import numpy as np
from fastapi import HTTPException

from sketchenv.core.levels import LevelledEnv
from sketchenv.wrappers.chat import MAX_UPSCALED_SIDE, ChatWrapper

PICTURES_IN_AN_ENV = 8  # its state, its problem and its record hold about this many
SKETCH_SHAPE = (1024, 1024)  # of what a question's tools draw, whatever the env's `size`
MOST_EXAMPLE_PIXELS = 70_000_000  # examples times steps times pixels. The expert paints two million in a second


def picture_bytes(chat: ChatWrapper) -> int:
    """For the pictures of a whole episode, in an env that has been reset. Refuses what no server should begin."""
    env = chat.task_env
    budget = env.longest_budget if isinstance(env, LevelledEnv) else env.budget
    shapes = [env.shape, *(part.shape[:2] for part in env.briefing() if isinstance(part, np.ndarray))]
    largest = max([*shapes, SKETCH_SHAPE] if env.dialogue.standard_sketch else shapes, key=math.prod)
    if max(largest) * chat.upscale > MAX_UPSCALED_SIDE:
        raise HTTPException(422, f"upscale can be at most {MAX_UPSCALED_SIDE // max(largest)} for this env")
    if chat.few_shot * budget * math.prod(env.shape) > MOST_EXAMPLE_PIXELS:
        raise HTTPException(422, "the expert would take too long over these examples: lower few_shot, size or budget")
    shown = (min(chat.history, budget) + 1) * math.prod(largest)
    held = PICTURES_IN_AN_ENV * (1 + chat.few_shot) * math.prod(env.shape)
    return 3 * (shown + held) * chat.upscale**2
