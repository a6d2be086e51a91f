"""Gymnasium environments in which agents see, draw and reason. Importing this package registers them."""

from pathlib import Path
from typing import TYPE_CHECKING

from sketchenv import canvas, envs, wrappers
from sketchenv.canvas import draw_stroke, similarity
from sketchenv.chat.messages import Reply
from sketchenv.core import SketchEnv, Tool, ToolCall
from sketchenv.core.reward_functions import batched
from sketchenv.records.episode import Episode
from sketchenv.util.extras import require
from sketchenv.version import __version__

if TYPE_CHECKING:
    from sketchenv.training.policy import Policy

__all__ = [
    "Episode",
    "Reply",
    "SketchEnv",
    "Tool",
    "ToolCall",
    "__version__",
    "batched",
    "canvas",
    "draw_stroke",
    "envs",
    "load_policy",
    "similarity",
    "wrappers",
]


def load_policy(run: Path | str) -> "Policy":
    """Load a trained policy, to play in a loop of your own. It needs the extra `train`.

    `policy(observation)` is an array action, and for a vector env's observations, or a list of single ones, a batch of
    them. The same observation gives the same action. No array action ends an episode, so one is returned even where
    the policy would stop: `would_stop` tells.

    A policy that trained through wrappers takes the observations of `policy.wrap(env)`.

    A policy that an earlier release trained with action masks takes them as `policy(observation, action_masks)`.
    Without them it warns, and gives its favourite of all actions, which the env may refuse.

    Args:
        run: The folder or the checkpoint of a `sketchenv train` run, or "painter" for the learned painter.

    Returns:
        A `sketchenv.training.policy.Policy`.
    """
    require("train", "torch")
    from sketchenv.training.policy import Policy  # here, because it imports torch

    return Policy.load(run)
