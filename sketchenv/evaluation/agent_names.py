"""Turns the name after `--agent` into an agent."""

import functools
import pkgutil
from typing import Any, Literal

from sketchenv.agents.base import Agent, UserAgent
from sketchenv.agents.llm import Ask, LLMAgent, PlanningAgent
from sketchenv.agents.scripted import Control, Expert
from sketchenv.agents.search import SearchAgent
from sketchenv.models import is_model
from sketchenv.util.extras import require, require_training

Method = Literal["cot", "vot", "executor", "interleaved", "search"]
METHODS: dict[str, Any] = {
    "cot": PlanningAgent,
    "vot": functools.partial(PlanningAgent, visualise=True),
    "executor": LLMAgent,  # with ChatWrapper(sketches="none")
    "interleaved": LLMAgent,
    "search": SearchAgent,
}
USAGE = (
    "blank, mean-fill, dominant-fill, random, shortcut, expert, painter, policy:PATH, openai:MODEL, anthropic:MODEL, "
    "transformers:MODEL or your_module:YourAgent"
)


def make_agent(name: str, options: dict[str, Any], ask: Ask, method: str = "interleaved") -> Agent:
    """The agent of this `name`. `options` go to its constructor. Only a model uses `ask` and `method`."""
    try:
        if is_model(name):
            return METHODS[method](ask, **options)
        if name.startswith("policy:"):
            require_training()
            from sketchenv.training.policy import PolicyAgent  # here, to keep torch out of other runs

            return PolicyAgent(name.removeprefix("policy:"), **options)
        if name == "painter":
            require("train", "torch")
            from sketchenv.training.painter import Painter

            return Painter(**options)
        if ":" in name:
            return UserAgent(_import(name)(**options))
        return Expert(**options) if name == "expert" else Control(name, **options)
    except TypeError as error:
        raise ValueError(f"cannot make the agent {name}: {error}") from error


def _import(name: str) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"cannot load the agent {name}: {error}. An agent is {USAGE}") from error
