"""What every env is made of."""

from sketchenv.core.env import Outcome, SketchEnv, Snapshot
from sketchenv.core.episode import Episode
from sketchenv.tools import Argument, InvalidCall, Tool, ToolCall

__all__ = [
    "Argument",
    "Episode",
    "InvalidCall",
    "Outcome",
    "SketchEnv",
    "Snapshot",
    "Tool",
    "ToolCall",
]
