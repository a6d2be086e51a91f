"""What every env is made of."""

from sketchenv.core.env import Outcome, SketchEnv
from sketchenv.core.standing import Snapshot
from sketchenv.tools import Argument, InvalidCall, Tool, ToolCall

__all__ = ["Argument", "InvalidCall", "Outcome", "SketchEnv", "Snapshot", "Tool", "ToolCall"]
