"""A language model that plays turn by turn."""

from collections.abc import Sequence
from typing import Protocol

from sketchenv.core import Tool
from sketchenv.core.messages import Message, Reply
from sketchenv.wrappers import ChatWrapper


class Ask(Protocol):
    """Calls a model. `key` names the call within its episode, so that a resumed run can reuse the answer."""

    def __call__(
        self, key: str, messages: Sequence[Message], tools: Sequence[Tool] = (), temperature: float | None = None
    ) -> Reply: ...


class LLMAgent:
    chat = True

    def __init__(self, ask: Ask) -> None:
        self.ask = ask

    def reset(self, env: ChatWrapper, seed: int) -> None:
        self.env = env.task_env
        self.tools = self.env.tools if env.native_tools else ()

    def act(self, observation: list[Message]) -> Reply:
        return self.ask(str(self.env.steps), observation, self.tools)
