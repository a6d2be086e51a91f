"""Visual Sketchpad's turn: a thought, then a block of code or ANSWER: ... TERMINATE."""

import dataclasses
import re
import textwrap
from collections.abc import Sequence
from typing import ClassVar

from typing_extensions import override

from sketchenv.chat.answers.plain import ANSWER_TAG
from sketchenv.chat.dialogue import WHOLE_CONVERSATION, Dialogue
from sketchenv.chat.layout import Found, meant_call, meant_calls, only_call
from sketchenv.chat.replies import find_calls
from sketchenv.tools import Argument, InvalidCall, Tool, ToolCall

PYTHON = Tool(
    "python",
    "Run Python, and see what it prints and shows with plt.show() or display(image). Variables last from turn to turn.",
    (Argument.text("code", "may use matplotlib, numpy, networkx, sympy and PIL", 20_000),),
)
ANSWER = Tool(
    "answer", "Give your final answer, which ends the task.", (Argument.text("answer", "the answer alone", 2000),)
)
EQUATIONS = Tool(
    "equations",
    "Solve a system of equations. This ends the construction phase.",
    (Argument.text("equations", "one on each line, such as h = 8*sin(60); angles are in degrees", 4000),),
)
SYSTEM_PROMPT = """You answer a question, and may sketch to help yourself think.

In each turn, write a short thought and then one of two things. To draw or compute, write a block of Python:
```python
plt.plot([0, 1], [0, 1])
plt.show()
```
You will see what it prints and each picture that it shows with plt.show() or display(image). Variables last from
turn to turn. You have matplotlib, numpy, networkx, sympy and PIL, and no network. Reason from your sketch: do not
call a library function that solves the question outright.

To finish, write the answer alone, in the form that the question asks for: ANSWER: your answer TERMINATE"""
PLAN_PROMPT = """You answer a question in one reply, without tools. Think step by step, then write the answer alone, in
the form that the question asks for: ANSWER: your answer TERMINATE"""
PAD_PROMPT = """You answer a question, and may draw to help yourself think. You cannot run code.

$tools

In each turn, write a short thought and then one of two things. To draw, write one call as a JSON object, and you will
see its picture. To finish, write the answer alone, in the form that the question asks for:
ANSWER: your answer TERMINATE"""
NO_ANSWER = "No single answer was found in your reply. To give one, write: ANSWER: your answer TERMINATE"

_TOOL_OF_LANGUAGE = {"python": "python", "py": "python", "python3": "python", "equations": "equations"}
_FENCE = re.compile(r"```[ \t]*(?P<language>\w*)[^\n`]{0,40}\n(?P<body>.*?)(?P<end>```|\Z)", re.DOTALL)
_ANSWER = re.compile(r"(?:\bANSWER|^[ \t*#]{0,8}(?i:(?:final )?answer))\*{0,2}[ \t]?:", re.MULTILINE)
_END_OF_ANSWER = re.compile(r"(TERMINATE|\n[ \t]*\n(?!\s*TERMINATE)|\Z)")
_FENCED_ANSWER = re.compile(r"```(?:text)?[ \t]*\n\s*+(ANSWER:[^`]{1,2000})```")


@dataclasses.dataclass(frozen=True)
class SketchpadDialogue(Dialogue):
    """A reply is a block of code or a marked answer. JSON calls are read too."""

    system_prompt: str = SYSTEM_PROMPT
    plan_prompt: str = PLAN_PROMPT
    history: int = WHOLE_CONVERSATION
    can_zoom: ClassVar[bool] = False  # its pictures come from its own tools

    @override
    def prompt_with(self, rules: str) -> str:
        return self.system_prompt  # one block of code already does any number of things

    @override
    def write(self, call: ToolCall) -> str:
        values = list(call.arguments.values()) if isinstance(call.arguments, dict) else []
        if len(values) != 1:
            return str(call)
        return f"ANSWER: {values[0]} TERMINATE" if call.tool == ANSWER.name else f"```{call.tool}\n{values[0]}\n```"

    @override
    def write_plan(self, calls: Sequence[ToolCall]) -> str:
        return self.write(calls[-1])

    @override
    def _call_in(self, text: str, tools: Sequence[Tool]) -> ToolCall:
        text = _FENCED_ANSWER.sub(r"\n\1\n", text)
        prose = _FENCE.sub("", text)
        calls, answers = self._json_calls(text, tools), _marked_answers(prose)
        if not (calls or answers or text.rstrip().endswith("```")):
            answers = _unmarked_answer(prose, is_whole_reply=prose == text)
        calls += self._code(text, has_other_call=bool(calls or answers))
        if not calls:
            if answer := only_call(answers):
                return answer
            raise InvalidCall(NO_ANSWER)
        if answers and not only_call([*calls, *answers]):
            raise InvalidCall("Your reply both uses a tool and answers. Do exactly one of these in a turn.")
        return meant_call([*calls, *answers])

    @override
    def _calls_in(self, text: str, tools: Sequence[Tool]) -> list[ToolCall]:
        return [self._call_in(text, tools)]

    @override
    def _plan_in(self, text: str, tools: Sequence[Tool]) -> list[ToolCall]:
        """Here code is only part of the reasoning."""
        call = self._call_in(_without_code(_FENCED_ANSWER.sub(r"\n\1\n", text)), tools)
        if call.tool != ANSWER.name:
            raise InvalidCall("This method runs no code.")
        return [call]

    def _json_calls(self, text: str, tools: Sequence[Tool]) -> list[Found]:
        """Reasoning is full of braces, so only an object that names a tool is taken for a call."""
        text, names = _without_code(text), "|".join(tool.name for tool in tools)
        has_call = re.search(rf"""["'](?:tool|name)["']\s*:\s*["'](?:{names})["']""", text)
        return find_calls(text, tools) if has_call else []

    def _code(self, text: str, has_other_call: bool) -> list[Found]:
        """The blocks of code, as one cell. Beside any other call, one with no language is a drawing or an output."""
        blocks = list(_FENCE.finditer(text))
        code = [block for block in blocks if block["language"].lower() in _TOOL_OF_LANGUAGE]
        if not code and not has_other_call:
            code = [block for block in blocks if not block["language"]]
        return [Found(_code_call(code), is_alone=True)] if code else []


@dataclasses.dataclass(frozen=True)
class PadDialogue(SketchpadDialogue):
    """A reply is a JSON call of a drawing tool, or a marked answer."""

    system_prompt: str = PAD_PROMPT

    @override
    def prompt_with(self, rules: str) -> str:
        return f"{Dialogue.prompt_with(self, rules)} An answer needs a turn of its own."

    @override
    def write(self, call: ToolCall) -> str:
        return super().write(call) if call.tool == ANSWER.name else str(call)

    @override
    def _calls_in(self, text: str, tools: Sequence[Tool]) -> list[ToolCall]:
        found = self._json_calls(text, tools)
        only_draws = found and not _marked_answers(text) and all(each.call.tool != ANSWER.name for each in found)
        return meant_calls(found) if only_draws else [self._call_in(text, tools)]

    @override
    def _json_calls(self, text: str, tools: Sequence[Tool]) -> list[Found]:
        names = "|".join(tool.name for tool in tools)
        has_call = re.search(rf"""\{{\s*["']?tool\b|["'](?:tool|name)["']\s*:|["'](?:{names})["']\s*:""", text)
        return find_calls(text, tools) if has_call else []

    @override
    def _code(self, text: str, has_other_call: bool) -> list[Found]:
        return []


def answer_call(answer: object) -> ToolCall:
    """The call that gives this `answer`."""
    return ToolCall(ANSWER.name, {"answer": str(answer)})


def python_with(helpers: str) -> Tool:
    """The Python tool with an env's helpers described, for clients that see tools but not our system prompt."""
    return dataclasses.replace(PYTHON, description=f"{PYTHON.description} {helpers.strip()}")


def _without_code(text: str) -> str:
    """Keeps the blocks that hold JSON."""

    def keep_json(block: re.Match[str]) -> str:
        is_code = block["language"].lower() in _TOOL_OF_LANGUAGE or not block["body"].lstrip().startswith(("{", "["))
        return "" if is_code else block[0]

    return _FENCE.sub(keep_json, text)


def _code_call(blocks: list[re.Match[str]]) -> ToolCall:
    if not blocks[-1]["end"]:
        raise InvalidCall("Your code block is cut off. Be brief, and close it.")
    tools = {_TOOL_OF_LANGUAGE.get(block["language"].lower(), PYTHON.name) for block in blocks}
    if len(tools) > 1:
        raise InvalidCall("Write either Python or equations in a turn, not both.")
    tool, cell = tools.pop(), "\n".join(textwrap.dedent(block["body"]).strip("\n") for block in blocks)
    return ToolCall(tool, {"code" if tool == PYTHON.name else "equations": cell})


def _marked_answers(prose: str) -> list[Found]:
    """The answers after "ANSWER:". If the last one ends in TERMINATE, those that do not are only reasoning."""
    before, *pieces = _ANSWER.split(prose)
    answers, terminated = [], []
    for piece in pieces:
        answer, end, after = _END_OF_ANSWER.split(piece.lstrip(" \t\n*"), 1)
        answer, after = answer.strip(" \t\n*"), end.removeprefix("TERMINATE") + after
        if answer != "your answer":  # the prompt's template, echoed
            rest_of_line = before.rpartition("\n")[2] + after.partition("\n")[0]
            answers.append(Found(answer_call(answer), is_alone=not re.search(r"\w", rest_of_line)))
            if end == "TERMINATE":
                terminated.append(answers[-1])
        before = piece
    if answers and ANSWER_TAG.search(after):  # a box that follows may hold another answer
        answers.append(Found(answer_call(after.strip()), is_alone=True))
    return terminated if terminated and terminated[-1] is answers[-1] else answers


def _unmarked_answer(prose: str, is_whole_reply: bool) -> list[Found]:
    """A last paragraph with a box or a tag, or a reply of one line, which is how a bare answer comes."""
    text = prose.strip().removesuffix("TERMINATE").strip()
    paragraph = re.split(r"\n[ \t]*\n", text)[-1]
    is_one_line = is_whole_reply and text and "\n" not in text
    return [Found(answer_call(paragraph), is_alone=True)] if is_one_line or ANSWER_TAG.search(paragraph) else []
