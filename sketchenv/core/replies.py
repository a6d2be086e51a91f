"""Finds the tool calls in a model's reply, and tells the one that is meant from its drafts.

The syntax is forgiving (JSON5), but nothing is repaired or guessed: what is cut off, broken, taken back or unclear
is refused with a reason.
"""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import pyjson5

from sketchenv.core.markup import CUT_OFF_CALL, with_plain_calls, without_thinking
from sketchenv.core.messages import Reply
from sketchenv.core.tools import InvalidCall, Tool, ToolCall

MAX_CALL_CHARACTERS = 100_000  # for all the calls of a reply together
MAX_DEPTH = 12

_OBJECT_START = re.compile(r"""\{\s*+(?:["'][^"'\n{]{1,60}+["']\s*+:|\w{1,60}+\s*+:|//|/\*)""")
_TOKEN = re.compile(r""""(?:[^"\\]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?|//[^\n]*+|/\*.*?(?:\*/|\Z)|[{}\[\]()]""", re.DOTALL)
_NAME_KEYS = ("tool", "name", "tool_name", "function", "action", "type")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "params", "input", "action_input")
_REMARK_KEYS = ("thought", "thoughts", "thinking", "reason", "reasoning", "explanation", "comment", "description")
_PACKAGING = re.compile(r"<[^<>\n]{1,40}>|```\w*|\bTERMINATE\b")

# These words only ever cause a refusal, or allow the call that ends the reply. None of them picks a call.
_DOUBT = r"wait|no|nope|oops|actually|on second thought|scratch that|never mind|correction"
_FAULT = r"(?:is|was|'s) (?:wrong|incorrect|not|invalid|illegal|blocked|bad|a mistake)|isn't|won't|will not|fails"
_TAKEN_BACK = re.compile(
    rf"\A\W*+(?:{_DOUBT}|but|however|hmm+|would|(?:which |that |this |it )?(?:{_FAULT}))\b"
    rf"|[.!?\n\u2026][ *]{{0,4}}(?:but |hmm+\W{{1,3}})?(?:(?:{_DOUBT})[,.!:\u2014]|(?:that|this) ?(?:{_FAULT})\b)",
    re.IGNORECASE,
)
_RULED_OUT = re.compile(r"(?:\bnot|n't|\bnever|\bavoid)(?: (?:play|use|call|do|make|try))?[ `]*\Z", re.IGNORECASE)
_IN_SEQUENCE = re.compile(r"<tool_call>|\b(?:then|next|after that|followed by|(?:step|turn|move|call) \d)\b|\Aand\Z")
_FINAL_LIST = re.compile(r"\b(?:final|plan|summary|in order|all (?:the |my )?(?:calls|moves))\b[^\n]*\Z")


class Found(NamedTuple):
    """A call, with the text between it and its neighbours."""

    call: ToolCall
    before: str
    after: str


def visible_text(reply: Reply, tools: Sequence[Tool]) -> str:
    """The reply without its thinking, and with calls as JSON. Raises `InvalidCall` if it is no whole answer."""
    if reply.truncated:  # whatever it holds may be a draft
        raise InvalidCall("Your reply was cut off by the token limit, so nothing in it was played. Be brief.")
    if reply.calls:
        return json.dumps(reply.calls)
    return with_plain_calls(without_thinking(reply.text), [tool.name for tool in tools])


def find_calls(text: str, tools: Sequence[Tool]) -> list[Found]:
    """Every JSON call in a text, in order. Raises `InvalidCall` if there is none, or a broken one."""
    words = "|".join(re.escape(word) for tool in tools for word in (tool.name, *(a.name for a in tool.arguments)))
    concerns_a_tool = re.compile(rf"\b(?:tool|name|{words})\b").search
    calls: list[ToolCall] = []
    gaps: list[str] = []
    room, position = MAX_CALL_CHARACTERS, 0
    for source, start, end in _objects(text, concerns_a_tool):
        if not concerns_a_tool(source):
            continue
        room -= len(source)
        if room < 0:
            raise InvalidCall(f"Your calls are over {MAX_CALL_CHARACTERS:,} characters long. Write one short call.")
        if re.search(r":\s*\.\.\.\s*[,}]", source):  # the prompt's template, echoed
            continue
        for call in _calls_in(_parse(source), tools):
            calls.append(with_typed_arguments(call, tools))
            gaps.append(text[position:start])
            position = end
    if not calls:
        example = f'{{"tool": "{tools[0].name}", ...}}'
        raise InvalidCall(f"Your reply holds no tool call. Write one JSON object, such as {example}.")
    return [Found(*fields) for fields in zip(calls, gaps, [*gaps[1:], text[position:]], strict=True)]


def meant_call(found: Sequence[Found]) -> ToolCall:
    """The only call, or the one that ends the reply after drafts. Otherwise `InvalidCall`."""
    last = found[-1]
    if is_taken_back(last):
        raise InvalidCall("Your reply takes back its last call. End it with the one that you mean.")
    others = [earlier for earlier in found if earlier.call != last.call]
    if others and (prose_in(last.after) or not _is_draft(others[-1])):
        raise InvalidCall(f"Your reply holds {len(found)} tool calls. Make exactly one in each turn, at its end.")
    return last.call


def meant_plan(found: Sequence[Found]) -> list[ToolCall]:
    """The calls of a plan, in order: the list that sums it up if there is one, or else all of them."""
    start = max(index for index, each in enumerate(found) if index == 0 or _has_words(each.before))
    earlier, closing = [each.call for each in found[:start]], [each.call for each in found[start:]]
    heading = prose_in(found[start].before)[-200:]
    sums_up = heading.endswith("final plan") or (
        len(closing) > 1 and (closing == earlier or _FINAL_LIST.search(heading))
    )
    plan = found[start:] if sums_up else found
    if any(map(is_taken_back, plan)):
        raise InvalidCall("Your plan takes back a call. End it with a list of the calls that you mean, in order.")
    return [each.call for each in plan]


def is_taken_back(found: Found) -> bool:
    return bool(_TAKEN_BACK.search(_PACKAGING.sub("", found.after)) or _RULED_OUT.search(found.before[-40:]))


def prose_in(text: str) -> str:
    """What is left without tags and fences, in lower case. Empty if that holds no letter."""
    bare = _PACKAGING.sub("", text).lower()
    letters = [match.start() for match in re.finditer(r"[^\W\d_]", bare)]
    return bare[letters[0] : letters[-1] + 1] if letters else ""


def with_typed_arguments(call: ToolCall, tools: Sequence[Tool]) -> ToolCall:
    """Read a list or a number that came as text, such as "[120, 80]". Some formats have nothing but text."""
    arguments = dict(call.arguments)
    for argument in (argument for tool in tools if tool.name == call.tool for argument in tool.arguments):
        value = arguments.get(argument.name)
        if isinstance(value, str) and not argument.is_text:
            try:
                arguments[argument.name] = _parse(value.replace("(", "[").replace(")", "]"))
            except InvalidCall:
                continue  # the tool's own check words the refusal
    return ToolCall(call.tool, arguments)


def _has_words(gap: str) -> bool:
    return prose_in(gap) not in ("", "step", "turn", "move", "call")  # a list may be numbered


def _is_draft(found: Found) -> bool:
    """False of a call that is followed by another with no words between, or with words that put them in a row."""
    if is_taken_back(found) or "instead" in found.after.lower():
        return True
    words = prose_in(found.after)
    in_sequence = _IN_SEQUENCE.search(found.after.lower()) or _IN_SEQUENCE.search(words)
    return bool(words) and not in_sequence


def _objects(text: str, matters: Callable[[str, int], Any]) -> Iterator[tuple[str, int, int]]:
    """The outermost objects in a text, without comments, tuples or line breaks in strings, and where each lies."""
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
                raise InvalidCall(CUT_OFF_CALL)
            return
        yield "".join(pieces), start.start(), position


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
        yield ToolCall(name, _arguments(fields[packed], name, tools) if packed else fields)
    elif len(fields) == 1 and (name := next(iter(fields))) in names:
        yield ToolCall(name, _arguments(fields[name], name, tools))
    elif len(fitting := [t for t in tools if fields and set(fields) == {a.name for a in t.arguments}]) == 1:
        yield ToolCall(fitting[0].name, fields)
    else:
        yield from _calls_in(list(fields.values()), tools)


def _arguments(value: Any, name: str, tools: Sequence[Tool]) -> dict[str, Any]:
    if isinstance(value, str):  # JSON inside a string, as OpenAI and most markup have it
        text = re.sub(r"\A```(?:json)?|```\Z", "", value.strip()).strip()
        arguments = next((tool.arguments for tool in tools if tool.name == name), ())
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
