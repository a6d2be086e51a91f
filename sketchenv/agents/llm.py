"""A language model that plays turn by turn, or plans everything in one reply."""

from collections.abc import Sequence
from string import Template
from typing import Any, Protocol

from sketchenv.chat.messages import Message, Reply, message
from sketchenv.tools import Tool, ToolCall
from sketchenv.wrappers import ChatWrapper

VISUALISE = "After each step of your reasoning, draw the state that it leaves, as a small picture in text."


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
        self.wrapper, self.env = env, env.task_env
        self.tools = self.env.tools if env.native_tools else ()

    def act(self, observation: list[Message]) -> Any:
        return self.ask(str(self.env.steps), observation, self.tools)


class PlanningAgent(LLMAgent):
    """Chain of thought: one reply, whose actions are then played with no feedback. With `visualise`, the model is
    told to draw each state in text.
    """

    def __init__(self, ask: Ask, visualise: bool = False) -> None:
        super().__init__(ask)
        self.visualise = visualise
        self.notes: dict[str, Any] = {}

    def act(self, observation: list[Message]) -> ToolCall:
        env = self.env
        tools = "\n\n".join(tool.prompt() for tool in env.tools)
        prompt = Template(self.wrapper.own_system_prompt or env.dialogue.plan_prompt).safe_substitute(
            tools=tools, budget=env.budget
        )
        # After the first step, this is answered from the run's call cache.
        reply = self.ask("plan", [message("system", [prompt, VISUALISE * self.visualise]), *observation[1:]])
        self.notes = {} if env.steps else {"reply": reply}
        calls = env.dialogue.read_plan(reply, env.tools)
        return calls[env.steps] if env.steps < len(calls) else ToolCall(stop=True)
