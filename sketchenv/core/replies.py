"""Finds the tool call in a model's reply.

The syntax is forgiving (JSON5), but nothing is repaired or guessed: a call that is cut off, broken or one of
several is refused with a reason.
"""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pyjson5

from sketchenv.core.messages import Reply
from sketchenv.core.tools import InvalidCall, Tool, ToolCall

MAX_REPLY_CHARACTERS = 500_000
MAX_CALL_CHARACTERS = 100_000  # for all the calls of a reply together
MAX_DEPTH = 12

THINKING_TAG = re.compile(r"[<\[◁](/?)(?:think|thinking|thought|reasoning|scratchpad)[>\]▷]", re.IGNORECASE)
_OBJECT_START = re.compile(r"""\{\s*+(?:["'][^"'\n{]{1,60}+["']\s*+:|\w{1,60}+\s*+:|//|/\*)""")
_TOKEN = re.compile(r""""(?:[^"\\]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?|//[^\n]*+|/\*.*?(?:\*/|\Z)|[{}\[\]()]""", re.DOTALL)
_NAME_KEYS = ("tool", "name", "tool_name", "function", "action", "type")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "params", "input", "action_input")
_REMARK_KEYS = ("thought", "thoughts", "thinking", "reason", "reasoning", "explanation", "comment", "description")
_CUT_OFF = "Your reply was cut off before the call was complete. Be brief, and write the whole call."


def only_call(reply: Reply, read: Callable[[Reply], list[ToolCall]]) -> ToolCall:
    """The one call that `read` finds, or a `ToolCall` whose `error` says why there is none."""
    try:
        first, *others = read(reply)
    except InvalidCall as mistake:
        return ToolCall(error=str(mistake))
    if any(other != first for other in others):
        return ToolCall(error=f"Your reply holds {len(others) + 1} tool calls. Make exactly one in each turn.")
    return first


def read_calls(reply: Reply, tools: Sequence[Tool]) -> list[ToolCall]:
    """Every call outside the reply's thinking, in order. Raises `InvalidCall` if there is none, or a broken one."""
    text = json.dumps(reply.calls) if reply.calls else without_thinking(reply.text)
    words = "|".join(re.escape(word) for tool in tools for word in (tool.name, *(a.name for a in tool.arguments)))
    concerns_a_tool = re.compile(rf"\b(?:tool|name|{words})\b").search
    calls: list[ToolCall] = []
    room = MAX_CALL_CHARACTERS
    for source in filter(concerns_a_tool, _objects(text, concerns_a_tool)):
        room -= len(source)
        if room < 0:
            raise InvalidCall(f"Your calls are over {MAX_CALL_CHARACTERS:,} characters long. Write one short call.")
        if not re.search(r":\s*\.\.\.\s*[,}]", source):  # the prompt's template, echoed
            calls += _calls_in(_parse(source), tools)
    if not calls:
        missing = 'Your reply holds no tool call. Write one JSON object, such as {"tool": "%s", ...}.'
        raise InvalidCall(_CUT_OFF if reply.truncated else missing % tools[0].name)
    return calls


def without_thinking(text: str) -> str:
    """Drop thinking blocks, with one that is never closed and one that the chat template opened."""
    if len(text) > MAX_REPLY_CHARACTERS:
        raise InvalidCall(f"Your reply is over {MAX_REPLY_CHARACTERS:,} characters long. Be brief.")
    kept: list[str] = []
    position, inside = 0, False
    for tag in THINKING_TAG.finditer(text):
        if not inside:
            kept = [] if tag[1] else kept
            kept.append("" if tag[1] else text[position : tag.start()])
        position, inside = tag.end(), not tag[1]
    return "\n".join(kept if inside else [*kept, text[position:]])


def _objects(text: str, matters: Any) -> Iterator[str]:
    """The outermost objects in a text, without comments, tuples or line breaks in strings. One pass."""
    position = 0
    while start := _OBJECT_START.search(text, position):
        pieces, position, depth = [], start.start(), 0
        for token in _TOKEN.finditer(text, position):
            symbol = {"(": "[", ")": "]"}.get(token[0], token[0])
            symbol = " " if symbol.startswith("/") else symbol.replace("\n", "\\n")
            pieces += [text[position : token.start()], symbol]
            position = token.end()
            depth += (symbol in ("{", "[")) - (symbol in ("}", "]"))
            if depth > MAX_DEPTH:
                raise InvalidCall(f"Your reply nests brackets over {MAX_DEPTH} deep. Write one plain call.")
            if depth == 0:
                break
        else:
            if matters(text, start.start()):
                raise InvalidCall("Your call is cut off, or a bracket or quote is left open. Write the whole call.")
            return
        yield "".join(pieces)


def _parse(source: str) -> Any:
    try:
        value = pyjson5.decode(source, maxdepth=MAX_DEPTH)
        plain = json.dumps(value)  # also refuses integers too long to record
    except (pyjson5.Json5Exception, ValueError) as error:
        raise InvalidCall(f"Your call is not valid JSON: {str(error.args[0])[:120]}.") from None
    if _TOKEN.sub("", source).count(":") != _TOKEN.sub("", plain).count(":"):  # the parser kept the last one
        raise InvalidCall("Your call is not valid JSON: it gives a key twice.")
    return value


def _calls_in(value: Any, tools: Sequence[Tool]) -> Iterator[ToolCall]:
    """Unwraps the layouts that models and APIs use."""
    if isinstance(value, list):
        for item in value:
            yield from _calls_in(item, tools)
    if not isinstance(value, dict):
        return
    fields = {key: item for key, item in value.items() if key not in _REMARK_KEYS}
    names = [tool.name for tool in tools]
    packed = next((key for key in _ARGUMENT_KEYS if key in fields), None)
    named = [key for key in _NAME_KEYS if isinstance(fields.get(key), str)]
    if name_key := next((k for k in named if k == "tool" or fields[k] in names or (packed and k == "name")), None):
        name = fields.pop(name_key)
        yield ToolCall(name, _arguments(fields[packed]) if packed else fields)
    elif len(fields) == 1 and (name := next(iter(fields))) in names:
        yield ToolCall(name, _arguments(fields[name]))
    elif len(fitting := [t for t in tools if fields and set(fields) == {a.name for a in t.arguments}]) == 1:
        yield ToolCall(fitting[0].name, fields)
    else:
        yield from _calls_in(list(fields.values()), tools)


def _arguments(value: Any) -> dict[str, Any]:
    if isinstance(value, str) and value.strip() not in ("", "{}"):  # OpenAI's layout: JSON inside a string
        objects = list(_objects(value, lambda *_: True))
        value = _parse(objects[0]) if len(objects) == 1 else value
    if value in (None, "", "{}"):
        return {}
    if not isinstance(value, dict):
        raise InvalidCall("The call's arguments must be one JSON object.")
    return value
