"""How an env is put to a language model: its prompts, and the reading and writing of replies."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from sketchenv.chat.layout import meant_call, meant_calls, meant_plan
from sketchenv.chat.markup import MAX_REPLY_CHARACTERS
from sketchenv.chat.messages import Reply
from sketchenv.chat.replies import NoCall, find_calls, visible_text
from sketchenv.tools import InvalidCall, Tool, ToolCall

SYSTEM_PROMPT = """You solve a visual task, one tool call in each turn.

$tools

End each reply with exactly one call, as a JSON object. A reply without a valid call wastes the turn."""
SEVERAL_PROMPT = """You solve a visual task with tool calls.

$tools

End each reply with your calls, each a JSON object on a line of its own."""
PLAN_PROMPT = """You solve a visual task in one reply, with no feedback.

$tools

Think step by step. End with the words "Final plan:" and then all of your calls, in order, each a JSON object on a line
of its own. At most $budget will be played."""
PICTURE_NOTE, PLAYED_PICTURE_NOTE = "[a picture, which was not played]", "[a picture]"
WHOLE_CONVERSATION = 1000  # turns of history
PICTURE_IN_REPLY = "Your reply holds a picture, which cannot be played: only its text is read."
LOST_PICTURE = "Your picture came as a link, or could not be opened."
CallReader = Callable[[str, Sequence[Tool]], list[ToolCall]]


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
        calls: The default of that chat option.
        zoom: The same.
        turns: The same, if `calls` is over 1.
        shorthands: Tools that each stand for several moves, which `spell_out` gives. A reply has them if `calls` is
            over 1.
        rewordings: Pairs of a phrase in the instruction or a tool's description, and what replaces it if `calls` is
            over 1.
        read_picture: Gets the env and a reply's picture, uint8 (H, W, 3), and returns the moves that it shows, of which
            there is at least one. Otherwise it raises `InvalidCall`.
    """

    system_prompt: str = SYSTEM_PROMPT
    plan_prompt: str = PLAN_PROMPT
    history: int = 0
    text_picture: Callable[[Any], str] | None = None
    standard_sketch: Callable[[Any], np.ndarray] | None = None
    scoring: str = ""
    calls: int = 1
    zoom: bool = False
    turns: int | None = None
    shorthands: tuple[Tool, ...] = ()
    rewordings: tuple[tuple[str, str], ...] = ()
    read_picture: Callable[[Any, np.ndarray], list[ToolCall]] | None = None
    can_zoom: ClassVar[bool] = True  # whether the chat option applies

    def prompt_with(self, rules: str) -> str:
        """The system prompt for replies that may hold more than one call, by these `rules`."""
        if self.system_prompt == SYSTEM_PROMPT:
            return f"{SEVERAL_PROMPT} {rules}"
        return f"{self.system_prompt}\n\nYou are not held to one call in a turn. {rules}"

    def words_of(self, reply: Reply) -> str:
        """A reply as later turns and the record show it."""
        notes = [PICTURE_NOTE] * (reply.pictures + len(reply.images))
        if reply.images and self.read_picture:
            notes[-1] = PLAYED_PICTURE_NOTE
        parts = [*notes, reply.text, *map(json.dumps, reply.calls)]
        return "\n".join(part for part in parts if part)[:MAX_REPLY_CHARACTERS]

    def read_call(self, reply: Reply, tools: Sequence[Tool]) -> ToolCall:
        """The call that a reply means, or a `ToolCall` whose `error` says why there is none."""
        try:
            return self._call_in(visible_text(reply, tools), tools)
        except InvalidCall as mistake:
            return self._refusal(reply, mistake)

    def read_calls(self, reply: Reply, tools: Sequence[Tool], may_have_none: bool = False) -> list[ToolCall]:
        """The calls of a reply that may make several, in order. A broken one holds an `error`."""
        return self._read(self._calls_in, reply, tools, may_have_none)

    def read_plan(self, reply: Reply, tools: Sequence[Tool], may_have_none: bool = False) -> list[ToolCall]:
        """The calls of a reply that plans a whole episode, in order, or one that holds an `error`."""
        return self._read(self._plan_in, reply, tools, may_have_none)

    def spell_out(self, tool: Tool, values: dict[str, Any]) -> list[ToolCall]:
        """Gets one of the `shorthands` and its checked arguments, and returns the moves that it stands for."""
        raise NotImplementedError(f"{type(self).__name__} has the shorthand {tool.name}, so it must define spell_out")

    def abbreviate(self, moves: Sequence[ToolCall]) -> list[ToolCall]:
        """The same `moves`, with `shorthands` where they fit."""
        return list(moves)

    def write(self, call: ToolCall) -> str:
        """A reply that makes this call."""
        return str(call)

    def write_plan(self, calls: Sequence[ToolCall]) -> str:
        """A reply that plans these calls."""
        return "\n".join(["Final plan:", *map(self.write, calls)])

    def _call_in(self, text: str, tools: Sequence[Tool]) -> ToolCall:
        return meant_call(find_calls(text, tools))

    def _calls_in(self, text: str, tools: Sequence[Tool]) -> list[ToolCall]:
        return meant_calls(find_calls(text, tools))

    def _plan_in(self, text: str, tools: Sequence[Tool]) -> list[ToolCall]:
        return meant_plan(find_calls(text, tools))

    def _read(self, calls_in: CallReader, reply: Reply, tools: Sequence[Tool], may_have_none: bool) -> list[ToolCall]:
        try:
            return calls_in(visible_text(reply, tools), tools)
        except InvalidCall as mistake:
            if may_have_none:  # since its picture is played
                return [] if isinstance(mistake, NoCall) else [ToolCall(error=str(mistake))]
            return [self._refusal(reply, mistake)]

    def _refusal(self, reply: Reply, mistake: InvalidCall) -> ToolCall:
        if reply.truncated or not (reply.pictures or reply.images):
            return ToolCall(error=str(mistake))
        return ToolCall(error=f"{LOST_PICTURE if self.read_picture else PICTURE_IN_REPLY} {mistake}")
