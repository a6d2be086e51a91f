"""Gymnasium environments in which agents see, draw and reason. Importing this package registers them."""

from sketchenv import canvas, envs, wrappers
from sketchenv.canvas import draw_stroke, similarity
from sketchenv.chat.messages import Reply
from sketchenv.core import SketchEnv, Tool, ToolCall
from sketchenv.core.reward_functions import batched
from sketchenv.records.episode import Episode
from sketchenv.version import __version__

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
    "similarity",
    "wrappers",
]
