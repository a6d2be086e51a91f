"""Finds the tool calls in a model's reply.

The syntax is forgiving (JSON5), but nothing is repaired or guessed: what is cut off or broken is refused
with a reason.
"""

import functools
import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pyjson5

from sketchenv.chat.layout import Found, laid_out
from sketchenv.chat.markup import CUT_OFF_CALL, with_plain_calls, without_thinking
from sketchenv.chat.messages import Reply
from sketchenv.tools import Argument, InvalidCall, Tool, ToolCall

MAX_CALL_CHARACTERS = 100_000  # for all the calls of a reply together
MAX_DEPTH = 12

_OBJECT_START = re.compile(
    r"""\{\s*+(?:["'][^"'\n{]{1,60}+["']\s*+:|[\u201c\u2018][^\n{:]{1,60}+:|\w{1,60}+\s*+:|//|/\*)"""
)
_TOKEN = re.compile(r""""(?:[^"\\]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?|//[^\n]*+|/\*.*?(?:\*/|\Z)|[{}\[\]()]""", re.DOTALL)
# An object as models usually write it, with nothing to rewrite: plain strings, numbers and flat lists.
_PLAIN_OBJECT = re.compile(r"""\{(?:[^"'/{}\[\]()]++|"[^"\\\n]*+"|\[[^"'/{}\[\]()]*+\])*+\}""")
_ECHOED_TEMPLATE = re.compile(r":\s*\.\.\.\s*[,}]")
_NAME_KEYS = ("tool", "name", "tool_name", "function", "action", "type")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "params", "input", "action_input")
_REMARK_KEYS = ("thought", "thoughts", "thinking", "reason", "reasoning", "explanation", "comment", "description")


class NoCall(InvalidCall):
    """A reply holds nothing that looks like a call."""


def visible_text(reply: Reply, tools: Sequence[Tool]) -> str:
    """The reply without its thinking, and with calls as JSON. Raises `InvalidCall` if it is no whole answer."""
    if reply.truncated:  # whatever it holds may be a draft
        raise InvalidCall("Your reply was cut off by the token limit, so nothing in it was played. Be brief.")
    if reply.calls:
        return json.dumps(reply.calls)
    return with_plain_calls(without_thinking(reply.text), [tool.name for tool in tools])


def find_calls(text: str, tools: Sequence[Tool]) -> list[Found]:
    """Every JSON call in a text, in order. A broken one has an `error`. Raises `NoCall` if there is none."""
    words = [word for tool in tools for word in (tool.name, *[argument.name for argument in tool.arguments])]
    concerns_a_tool = _any_of(*words).search
    calls: list[ToolCall] = []
    gaps: list[str] = []
    room, position = MAX_CALL_CHARACTERS, 0
    for source, start, end in _objects(text, concerns_a_tool):
        if not concerns_a_tool(source):
            continue
        room -= len(source)
        if room < 0:
            raise InvalidCall(f"Your calls are over {MAX_CALL_CHARACTERS:,} characters long. Write less in a reply.")
        if _ECHOED_TEMPLATE.search(source):
            continue
        try:
            written = [with_typed_arguments(call, tools) for call in _calls_in(_parse(source), tools)]
        except InvalidCall as mistake:  # which does no harm if the call is only mentioned
            written = [ToolCall(error=str(mistake))]
        for call in written:
            calls.append(call)
            gaps.append(text[position:start])
            position = end
    if not calls:
        example = f'{{"tool": "{tools[0].name}", ...}}'
        raise NoCall(f"Your reply holds no tool call. Write one JSON object, such as {example}.")
    return laid_out(calls, [*gaps, text[position:]])


def with_typed_arguments(call: ToolCall, tools: Sequence[Tool]) -> ToolCall:
    """The same `call`, with any list or number that came as text, such as "[120, 80]", read.

    Some formats have only text.
    """
    arguments = dict(call.arguments)
    for argument in _arguments_of(call.tool, tools):
        value = arguments.get(argument.name)
        if isinstance(value, str) and not argument.is_text:
            try:
                arguments[argument.name] = _parse(value.replace("(", "[").replace(")", "]"))
            except InvalidCall:
                continue  # the tool's own check words the refusal
    return ToolCall(call.tool, arguments)


@functools.lru_cache(256)
def _any_of(*words: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:tool|name|{'|'.join(map(re.escape, words))})\b")


def _arguments_of(name: str, tools: Sequence[Tool]) -> tuple[Argument, ...]:
    return next((tool.arguments for tool in tools if tool.name == name), ())


def _objects(text: str, matters: Callable[[str, int], Any]) -> Iterator[tuple[str, int, int]]:
    """The outermost objects in a text, without comments, tuples or line breaks in strings, and where each lies."""
    position = 0
    while start := _OBJECT_START.search(text, position):
        if plain := _PLAIN_OBJECT.match(text, start.start()):
            position = plain.end()
            yield plain[0], start.start(), position
            continue
        pieces, position, depth = [], start.start(), 0
        for token in _TOKEN.finditer(text, position):
            symbol = {"(": "[", ")": "]"}.get(token[0], token[0])
            symbol = " " if symbol.startswith("/") else symbol.replace("\n", "\\n")
            pieces += [text[position : token.start()], symbol]
            position = token.end()
            if symbol in ("{", "["):
                depth += 1
            elif symbol in ("}", "]"):
                depth -= 1
            if depth > MAX_DEPTH:
                raise InvalidCall(f"Your reply nests brackets over {MAX_DEPTH} deep. Write one plain call.")
            if depth == 0:
                break
        else:
            if matters(text, start.start()):
                raise InvalidCall(CUT_OFF_CALL)
            return
        yield "".join(pieces), start.start(), position


def _parse(source: str) -> Any:
    try:
        value = pyjson5.decode(source, maxdepth=MAX_DEPTH)
        plain = json.dumps(value)  # also refuses integers too long to record
    except (pyjson5.Json5Exception, ValueError) as error:
        raise InvalidCall(f"Your call is not valid JSON: {str(error.args[0])[:120]}.") from None
    may_differ = source.count(":") != plain.count(":") or "\\" in source  # an escape can stand for a colon
    if may_differ and _keys_in(source) != _keys_in(plain):  # the parser kept the last one
        raise InvalidCall("Your call is not valid JSON: it gives a key twice.")
    return value


def _keys_in(source: str) -> int:
    return _TOKEN.sub("", source).count(":")


def _calls_in(value: Any, tools: Sequence[Tool]) -> Iterator[ToolCall]:
    """Unwraps the layouts that models and APIs use."""
    if isinstance(value, list):
        for item in value:
            yield from _calls_in(item, tools)
    if not isinstance(value, dict):
        return
    fields = {key: item for key, item in value.items() if key not in _REMARK_KEYS}
    names = [tool.name for tool in tools]
    arguments_key = next((key for key in _ARGUMENT_KEYS if key in fields), None)
    name_key = _name_key(fields, names, has_arguments_key=arguments_key is not None)
    if name_key:  # {"tool": "move", "steps": 2} or {"name": "move", "arguments": {"steps": 2}}
        name = fields.pop(name_key)
        yield ToolCall(name, _arguments(fields[arguments_key], name, tools) if arguments_key else fields)
    elif len(fields) == 1 and next(iter(fields)) in names:  # {"move": {"steps": 2}}
        [(name, arguments)] = fields.items()
        yield ToolCall(name, _arguments(arguments, name, tools))
    elif len(fitting := _tools_that_take(fields, tools)) == 1:  # {"steps": 2}
        yield ToolCall(fitting[0].name, fields)
    else:
        yield from _calls_in(list(fields.values()), tools)


def _tools_that_take(fields: dict[str, Any], tools: Sequence[Tool]) -> list[Tool]:
    return [tool for tool in tools if fields and set(fields) == {argument.name for argument in tool.arguments}]


def _name_key(fields: dict[str, Any], tool_names: list[str], has_arguments_key: bool) -> str | None:
    """The key whose value names the tool. An unknown name counts only where the object is plainly a call."""
    for key in _NAME_KEYS:
        is_plainly_a_call = key == "tool" or (key == "name" and has_arguments_key)
        if isinstance(fields.get(key), str) and (is_plainly_a_call or fields[key] in tool_names):
            return key
    return None


def _arguments(value: Any, name: str, tools: Sequence[Tool]) -> dict[str, Any]:
    if isinstance(value, str):  # JSON inside a string, as OpenAI and most markup have it
        text = re.sub(r"\A```(?:json)?|```\Z", "", value.strip()).strip()
        arguments = _arguments_of(name, tools)
        if text in ("", "{}"):
            return {}
        if len(arguments) == 1 and arguments[0].is_text and not text.startswith("{"):
            return {arguments[0].name: value}  # gpt-oss sends its code bare
        objects = [source for source, _, _ in _objects(text, lambda *_: True)]
        value = _parse(objects[0]) if len(objects) == 1 else value
    if value is None:
        return {}
    if not isinstance(value, dict):
        raise InvalidCall("The call's arguments must be one JSON object.")
    return value
