"""Things that play envs."""

from sketchenv.agents.base import Agent
from sketchenv.agents.llm import LLMAgent
from sketchenv.agents.scripted import Control, Expert

__all__ = ["Agent", "Control", "Expert", "LLMAgent"]
