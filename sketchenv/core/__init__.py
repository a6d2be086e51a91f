"""What every env is made of."""

from sketchenv.core.env import Outcome, SketchEnv, Snapshot
from sketchenv.core.episode import Episode
from sketchenv.core.messages import Message, Reply
from sketchenv.core.tools import Argument, InvalidCall, Tool, ToolCall

__all__ = [
    "Argument",
    "Episode",
    "InvalidCall",
    "Message",
    "Outcome",
    "Reply",
    "SketchEnv",
    "Snapshot",
    "Tool",
    "ToolCall",
]
