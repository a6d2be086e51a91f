"""A language model that plays turn by turn, or plans everything in one reply."""

from collections.abc import Iterator, Sequence
from string import Template
from typing import Any, Protocol

from typing_extensions import override

from sketchenv.agents.base import Agent
from sketchenv.chat.messages import Message, Reply, message, without_system_role
from sketchenv.session import Move, Session
from sketchenv.tools import Tool, ToolCall, describe_tools
from sketchenv.wrappers.turns import STOP, Turns

VISUALISE = "After each step of your reasoning, draw the state that it leaves, as a small picture in text."


class ReplySource(Protocol):
    """Calls a model. `key` names the call within its episode, so that a resumed run can reuse the answer."""

    def __call__(
        self, key: str, messages: Sequence[Message], tools: Sequence[Tool] = (), temperature: float | None = None
    ) -> Reply:
        """The model's reply to `messages`, with any native `tools`."""


def instructed(texts: Sequence[str], conversation: Sequence[Message], session: Session) -> list[Message]:
    """A `conversation` after a method's own `texts`. Where the user wants no system message, they begin the first."""
    messages = [message("system", texts), *conversation]
    return without_system_role(messages) if session.chat.options.system_prompt == "" else messages


class LLMAgent(Agent):
    """A model that is shown the conversation and replies turn by turn. `ask` reaches it."""

    chats = may_run_code = True

    def __init__(self, ask: ReplySource) -> None:
        self.ask = ask

    @override
    def moves(self, session: Session, seed: int) -> Iterator[Any]:
        while session.env.running:
            yield self.take_turn(session, session.turn_key)

    def take_turn(self, session: Session, key: str, temperature: float | None = None) -> Reply:
        """The model's reply to the session's conversation."""
        return self.ask(key, self.prompt(session), session.chat.offered_tools, temperature)

    def prompt(self, session: Session) -> list[Message]:
        """The messages that the model gets at the session's present step."""
        return session.chat.messages()

    @override
    def requests(self, turns: int) -> list[int]:
        return list(range(turns))


class PlanningAgent(LLMAgent):
    """Chain of thought: one reply, whose actions are then played with no feedback.

    With `visualise`, the model is told to draw each state in text.
    """

    may_run_code = False

    def __init__(self, ask: ReplySource, visualise: bool = False) -> None:
        super().__init__(ask)
        self.visualise = visualise

    @override
    def requests(self, turns: int) -> list[int]:
        return [0]

    @override
    def prompt(self, session: Session) -> list[Message]:
        env, chat = session.env, session.chat
        own_prompt = chat.options.system_prompt
        template = Template(env.dialogue.plan_prompt if own_prompt is None else own_prompt)
        texts = [template.safe_substitute(tools=describe_tools(chat.turns.planning_tools), budget=env.budget)]
        if self.visualise:
            texts.append(VISUALISE)
        return instructed(texts, chat.conversation(as_plan=True), session)

    @override
    def moves(self, session: Session, seed: int) -> Iterator[Any]:
        env = session.env
        reply, plan = self._plan(session, "plan")  # a resumed episode gets the saved reply
        while env.running:
            if session.chat.is_asking_again:
                reply, plan = self._plan(session, "plan/again")
            call = plan[min(env.steps, len(plan) - 1)]  # a plan that was read otherwise may have run longer
            yield Move(call, source=None if env.steps else reply, is_planned=True)

    def _plan(self, session: Session, key: str) -> tuple[Reply, list[ToolCall]]:
        reply = self.ask(key, self.prompt(session))
        turns = session.chat.turns
        if reply.images and session.env.steps:  # its picture was drawn on the page as it began
            turns = Turns(session.episode.make_env(), turns.calls)
        return reply, [*turns.read_plan(reply), STOP]
