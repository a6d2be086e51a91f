"""How an env is put to a language model: its prompts, and the reading and writing of replies."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sketchenv.chat.layout import meant_call, meant_plan
from sketchenv.chat.markup import MAX_REPLY_CHARACTERS
from sketchenv.chat.messages import Reply
from sketchenv.chat.replies import find_calls, visible_text
from sketchenv.tools import InvalidCall, Tool, ToolCall

SYSTEM_PROMPT = """You solve a visual task, one tool call in each turn.

$tools

End each reply with exactly one call, as a JSON object. A reply without a valid call wastes the turn."""
PLAN_PROMPT = """You solve a visual task in one reply, with no feedback.

$tools

Think step by step. End with the words "Final plan:" and then all of your calls, in order, each a JSON object on a line
of its own. At most $budget will be played."""
PICTURE_NOTE = "[a picture, which was not played]"
WHOLE_CONVERSATION = 1000  # turns of history
PICTURE_IN_REPLY = "Your reply holds a picture, which cannot be played: only its text is read."


@dataclass(frozen=True)
class Dialogue:
    """How an env is put to a language model. Calls are JSON objects, unless a subclass reads and writes them otherwise.

    Attributes:
        system_prompt: For a model that makes one call a turn. `$tools` stands for the tools' descriptions.
        plan_prompt: For a model that gets one reply and no feedback. `$budget` stands for the number of steps.
        history: How many earlier turns a model sees by default.
        text_picture: Gets the env and returns its picture as text, for a model that is shown no pictures.
        standard_sketch: Gets the env and returns a sketch, uint8 (H, W, 3), of a question that comes with none.
        scoring: How the score is computed, in words, where the instruction leaves that out as its paper does.
    """

    system_prompt: str = SYSTEM_PROMPT
    plan_prompt: str = PLAN_PROMPT
    history: int = 0
    text_picture: Callable[[Any], str] | None = None
    standard_sketch: Callable[[Any], np.ndarray] | None = None
    scoring: str = ""

    def read(self, answer: Any, tools: Sequence[Tool]) -> tuple[Any, str]:
        """The action that an agent's answer stands for, and its words as later turns and the record show them.

        Text and a `Reply` are read for their call. Any other answer is an action already, and has no words.
        """
        reply = Reply(text=answer) if isinstance(answer, str) else answer
        if not isinstance(reply, Reply):
            return answer, ""
        notes = [PICTURE_NOTE for _ in range(reply.pictures)]
        parts = [*notes, reply.text, *map(json.dumps, reply.calls)]
        words = "\n".join(part for part in parts if part)
        return self.read_call(reply, tools), words[:MAX_REPLY_CHARACTERS]

    def read_call(self, reply: Reply, tools: Sequence[Tool]) -> ToolCall:
        """The call that a reply means, or a `ToolCall` whose `error` says why there is none."""
        try:
            return self._call_in(visible_text(reply, tools), tools)
        except InvalidCall as mistake:
            return _refusal(reply, mistake)

    def read_plan(self, reply: Reply, tools: Sequence[Tool]) -> list[ToolCall]:
        """The calls of a reply that plans a whole episode, in order, or one that holds an `error`."""
        try:
            return self._plan_in(visible_text(reply, tools), tools)
        except InvalidCall as mistake:
            return [_refusal(reply, mistake)]

    def write(self, call: ToolCall) -> str:
        """A reply that makes this call."""
        return str(call)

    def write_plan(self, calls: Sequence[ToolCall]) -> str:
        """A reply that plans these calls."""
        return "\n".join(["Final plan:", *map(self.write, calls)])

    def _call_in(self, text: str, tools: Sequence[Tool]) -> ToolCall:
        return meant_call(find_calls(text, tools))

    def _plan_in(self, text: str, tools: Sequence[Tool]) -> list[ToolCall]:
        return meant_plan(find_calls(text, tools))


def _refusal(reply: Reply, mistake: InvalidCall) -> ToolCall:
    return ToolCall(error=f"{PICTURE_IN_REPLY} {mistake}" if reply.pictures else str(mistake))
