"""The markup that open models put around their thinking and their tool calls.

A server that does not know a model's format passes the markup on as text. Here the thinking is dropped, and each
call is rewritten as `<tool_call>{"name": ..., "arguments": ...}</tool_call>`.
"""

import ast
import json
import re
from collections.abc import Collection
from typing import Any

from sketchenv.chat.syntax import parse_statements
from sketchenv.tools import InvalidCall

MAX_REPLY_CHARACTERS = 500_000
CUT_OFF_CALL = "Your call is cut off, or a bracket or quote is left open. Write the whole call."

_THINKING = "think|thinking|thought|reasoning|scratchpad"
_OPENS = rf"[<◁](?:\w+:)?(?:{_THINKING})[>▷]|<\|channel>|<\|(?:begin_of_thought|START_THINKING)\|>|<unused94>"
_CLOSES = rf"[<\[◁]/(?:\w+:)?(?:{_THINKING})[>\]▷]|<channel\|>|<\|(?:end_of_thought|END_THINKING)\|>|<unused95>"
# In square brackets only Mistral's [THINK] opens a block. [Thought] is a heading, and the action follows unmarked.
THINKING_TAG = re.compile(rf"(?=[<\[◁])(?:(?i:{_OPENS})|\[THINK\]|(?P<closes>(?i:{_CLOSES})))")
_END_OF_TURN = re.compile(r"<\|(?:im_end|eot_id|endoftext|end_of_text|tool_response|observation|user)\|?>|<turn\|>")

_BAR = "[|\uff5c]"  # DeepSeek's tokens use a full-width bar
_SPACE = "[_\u2581]"
# Each gives a name and a body. A body that is never closed runs to the end, so that no text is scanned twice.
_CALLS = [
    re.compile(rf"{start}(?P<body>.*?)(?P<end>{end}|\Z)", re.DOTALL)
    for start, end in (
        (r"<function[= ](?:name=)?\"?(?P<name>[\w.-]+)\"?>", "</function>"),  # Qwen, Llama
        (r"<[^<>\n]{0,12}invoke name=\"(?P<name>[\w.-]+)\">", "</[^<>]{0,12}invoke>"),  # DeepSeek V3.2 and later
        (r"<tool_call>\s*+(?P<name>[\w.-]++)\s*+(?=<arg_key>|</tool_call>)", "</tool_call>"),  # GLM
        (r"(?:<\|tool_call>|<start_function_call>)call:(?P<name>[\w.-]+)", r"<tool_call\|>|<end_function_call>"),
        (  # Kimi
            r"<\|tool_call_begin\|>\s*+(?P<name>[\w.-]++)(?::\d++)?\s*+<\|tool_call_argument_begin\|>",
            r"<\|tool_call_end\|>",
        ),
        (  # DeepSeek V3 and R1 put the name after the separator, and V3.1 before it
            rf"<{_BAR}tool{_SPACE}call{_SPACE}begin{_BAR}>(?:function<{_BAR}tool{_SPACE}sep{_BAR}>)?"
            rf"(?P<name>[\w.-]+)(?:<{_BAR}tool{_SPACE}sep{_BAR}>)?",
            rf"<{_BAR}tool{_SPACE}call{_SPACE}end{_BAR}>",
        ),
        (r"\[TOOL_CALLS\](?P<name>[\w.-]+)(?:\[CALL_ID\]\w+)?\[ARGS\]", r"(?=\[TOOL_CALLS\])|(?<=\})\s*+\Z"),  # Mistral
    )
]
_PARAMETER = re.compile(
    r"(?:<[^<>\n]{0,12}param(?:eter)?(?:=| name=\")(?P<key>\w+)[^<>\n]{0,30}>"
    r"|<arg_key>\s*+(?P<glm_key>\w++)\s*+</arg_key>\s*+<arg_value>)"
    r"(?P<value>.*?)(?P<end></[^<>\n]{0,12}param(?:eter)?>|</arg_value>|\Z)",
    re.DOTALL,
)
_GEMMA_STRING = re.compile(r"(?:<\|\"\|>|<escape>)(.*?)(?:<\|\"\|>|<escape>|\Z)", re.DOTALL)
_PYTHONIC = re.compile(
    r"(?:```tool_code|<function_calls>|<\|(?:tool_call|python)_start\|>|\A\s*+(?=\[\w++\())(?P<body>.*?)"
    r"(?:```|</function_calls>|<\|(?:tool_call|python)_end\|>|\Z)",
    re.DOTALL,
)


def without_thinking(text: str) -> str:
    """`text` without its thinking blocks.

    That includes one that is never closed, and one that the chat template opened.
    """
    if len(text) > MAX_REPLY_CHARACTERS:
        raise InvalidCall(f"Your reply is over {MAX_REPLY_CHARACTERS:,} characters long. Be brief.")
    text = _without_analysis(_END_OF_TURN.sub("", text))
    kept: list[str] = []
    position, is_thinking = 0, False
    for tag in THINKING_TAG.finditer(text):
        if not is_thinking and tag["closes"]:
            kept.clear()  # the template opened this block, so all before it was thinking
        elif not is_thinking:
            kept.append(text[position : tag.start()])
        position, is_thinking = tag.end(), not tag["closes"]
    return "\n".join(kept if is_thinking else [*kept, text[position:]])


def with_plain_calls(text: str, tool_names: Collection[str]) -> str:
    """`text`, with each call in a model's own markup rewritten as JSON.

    Raises `InvalidCall` for one that is left open.
    """
    if not ("<" in text or "[TOOL_CALLS]" in text or "```tool_code" in text or text.lstrip().startswith("[")):
        return text  # as most do, it holds nothing that could open such a call
    for pattern in _CALLS:
        text = pattern.sub(_rewrite_call, text)
    return _PYTHONIC.sub(lambda block: _rewrite_pythonic(block, tool_names), text)


def _plain_call(name: str, arguments: Any) -> str:
    call = {"name": name.removeprefix("functions."), "arguments": arguments}
    return f"<tool_call>{json.dumps(call, default=str)}</tool_call>"


def _rewrite_call(call: re.Match[str]) -> str:
    body = call["body"].strip()
    parameters = list(_PARAMETER.finditer(body))
    if not parameters:  # JSON, which says for itself whether it is whole
        if not (call["end"] or body.endswith("}")):
            raise InvalidCall(CUT_OFF_CALL)
        return _plain_call(call["name"], _GEMMA_STRING.sub(lambda string: json.dumps(string[1]), body))
    if not (call["end"] and parameters[-1]["end"]):
        raise InvalidCall(CUT_OFF_CALL)
    arguments = {found["key"] or found["glm_key"]: _unwrapped(found["value"]) for found in parameters}
    if len(arguments) < len(parameters):
        raise InvalidCall("Your call gives an argument twice.")
    return _plain_call(call["name"], arguments)


def _unwrapped(value: str) -> str:
    return value.strip("\n").removeprefix("<![CDATA[").removesuffix("]]>")


def _rewrite_pythonic(block: re.Match[str], tool_names: Collection[str]) -> str:
    """Calls written as `move(steps=2)`, as Gemma 3 and Llama 4 do. Only literals are read, and nothing is run."""
    calls = []
    try:
        for node in ast.walk(parse_statements(block["body"].strip())):
            if not isinstance(node, ast.Call) or node.args:
                continue
            name = ast.unparse(node.func).rpartition(".")[2]
            if name in tool_names:
                arguments = {keyword.arg: ast.literal_eval(keyword.value) for keyword in node.keywords}
                calls.append(_plain_call(name, arguments))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return block[0]
    return "\n".join(calls) or block[0]


def _without_analysis(text: str) -> str:
    """gpt-oss writes a series of messages, each with a header. Its thinking is on the channel "analysis"."""
    if "<|message|>" not in text:
        text = _with_harmony_markers(text)
    if "<|message|>" not in text:
        return text
    kept = []
    for part in re.split(r"<\|(?:end|call|return|eom|eot)\|>", text):
        header, _, body = part.partition("<|message|>")
        recipient = re.search(r"\bto=([\w.-]+)", header)
        if recipient and recipient[1] != "self" and "invoke name=" not in body:
            kept.append(_plain_call(recipient[1], body.strip()))
        elif not re.search(r"analysis|to=self", header):
            kept.append(body)
    return "\n".join(kept)


def _with_harmony_markers(text: str) -> str:
    """Decoding without special tokens leaves the headers glued to the text: "analysisHmm.assistantfinalYes"."""
    if "assistant" not in text and not text.startswith(("analysis", "commentary")):
        return text
    call_header = r"(?:analysis|commentary)? to=[\w.-]+?(?:commentary)? ?(?:json|code|(?=[{\s]))"
    header = f"{call_header}|analysis|commentary|final"
    marked = re.sub(rf"assistant({header})", r"<|end|>\1<|message|>", text)
    if marked != text or re.match(r"analysis[A-Z]|(?:analysis|commentary) to=", text):
        return re.sub(rf"\A({header})", r"\1<|message|>", marked)
    return text
