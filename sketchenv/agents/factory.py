"""Turns the name after `--agent` into an agent."""

import functools
import pkgutil
from typing import Any, Literal

from sketchenv.agents.base import Agent, UserAgent
from sketchenv.agents.image_model import ImageAgent
from sketchenv.agents.llm import LLMAgent, PlanningAgent, ReplySource
from sketchenv.agents.scripted import Control, Expert
from sketchenv.agents.search import SearchAgent
from sketchenv.models import connect, is_image_model, is_model
from sketchenv.util.extras import require, require_training

Method = Literal["cot", "vot", "executor", "interleaved", "search"]
METHODS: dict[str, Any] = {
    "cot": PlanningAgent,
    "vot": functools.partial(PlanningAgent, visualise=True),
    "executor": LLMAgent,  # with ChatWrapper(sketches="none")
    "interleaved": LLMAgent,
    "search": SearchAgent,
}
# Training is built on this layer, so its agents are named as a user's are. That also keeps torch out of other runs.
POLICY = "sketchenv.training.agents:PolicyAgent"
PAINTER = "sketchenv.training.agents:Painter"
USAGE = (
    "blank, mean-fill, dominant-fill, random, shortcut, expert, painter, policy:PATH, openai:MODEL, anthropic:MODEL, "
    "openai-image:MODEL, transformers:MODEL or your_module:YourAgent"
)


def make_agent(name: str, options: dict[str, Any], ask: ReplySource, method: str = "interleaved") -> Agent:
    """The agent of this `name`. `options` go to its constructor. Only a model uses `ask` and `method`."""
    try:
        if is_image_model(name):
            return ImageAgent(ask, **options)
        if is_model(name):
            return METHODS[method](ask, **options)
        if name.startswith("policy:"):
            require_training()
            return pkgutil.resolve_name(POLICY)(name.removeprefix("policy:"), **options)
        if name == "painter":
            require("train", "torch")
            return pkgutil.resolve_name(PAINTER)(**options)
        if ":" in name:
            return UserAgent(_import(name)(**options))
        return Expert(**options) if name == "expert" else Control(name, **options)
    except TypeError as error:
        raise ValueError(f"cannot make the agent {name}: {error}") from error


def connected_agent(name: str, options: dict[str, Any], connection: dict[str, Any]) -> Agent:
    """As `make_agent`, outside a run: a model is called directly, and no answer is saved."""
    check_takes_connection(name, connection)
    model: Any = connect(name, **connection) if is_model(name) else None
    return make_agent(name, options, lambda key, *request: model.complete(*request))


def check_takes_connection(name: str, connection: dict[str, Any]) -> None:
    """Raise if there are options of a `connection`, and the agent of this `name` is no language model."""
    if connection and not is_model(name):
        raise ValueError(f"{', '.join(connection)}: only a language model takes this")


def _import(name: str) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"cannot load the agent {name}: {error}. An agent is {USAGE}") from error
