"""Visual Sketchpad's turn: a thought, then a block of code or ANSWER: ... TERMINATE."""

import contextlib
import dataclasses
import re
import textwrap
from collections.abc import Sequence

from typing_extensions import override

from sketchenv.chat.dialogue import WHOLE_CONVERSATION, Dialogue
from sketchenv.chat.drafts import Found, is_taken_back, meant_call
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
ONE_OF_TWO = "Write exactly one of these: a ```python block, or ANSWER: your answer TERMINATE."

_TOOL_OF_LANGUAGE = {"python": "python", "py": "python", "python3": "python", "equations": "equations"}
_FENCE = re.compile(r"```[ \t]*(?P<language>\w*)[^\n`]{0,40}\n(?P<body>.*?)(?P<end>```|\Z)", re.DOTALL)
_JSON_CALL = re.compile(r"""["'](?:tool|name)["']\s*:\s*["'](?:python|answer|equations)["']""")
_ANSWER = re.compile(r"(?:\bANSWER|^[ \t*#]{0,8}(?i:(?:final )?answer))\*{0,2}[ \t]?:", re.MULTILINE)
_END_OF_ANSWER = re.compile(r"(TERMINATE|\n[ \t]*\n(?!\s*TERMINATE)|\Z)")
_FENCED_ANSWER = re.compile(r"```(?:text)?[ \t]*\n\s*+(ANSWER:[^`]{1,2000})```")
# In its own sentence, these make a marked answer a guess, a condition or a promise.
_NOT_YET = re.compile(r"(?i)\b(?:if|unless|once|when|otherwise|guess|will (?:write|say|reply)|would|was)\b")
# Other ways in which models mark a final answer. They count only in the last paragraph of a reply without code.
_OTHER_MARK = re.compile(r"<answer>|<\|begin_of_box\|>|\\boxed\b|\b(?i:the (?:final |correct )?answer is)\b")


@dataclasses.dataclass(frozen=True)
class SketchpadDialogue(Dialogue):
    """A reply is a block of code or a marked answer. JSON calls are read too."""

    system_prompt: str = SYSTEM_PROMPT
    plan_prompt: str = PLAN_PROMPT
    history: int = WHOLE_CONVERSATION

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
        without_code = _without_code(text)
        if _JSON_CALL.search(without_code):
            return meant_call(find_calls(without_code, tools))
        text = _FENCED_ANSWER.sub(r"\1", text)
        prose, blocks = _FENCE.sub("", text), list(_FENCE.finditer(text))
        answers = _marked_answers(prose)
        code = [block for block in blocks if block["language"].lower() in _TOOL_OF_LANGUAGE]
        if not code and not answers:  # beside those, a block with no language is a drawing or the expected output
            ends_with_block = text.rstrip().endswith("```")
            answers = [] if ends_with_block or _ANSWER.search(prose) else _last_paragraph_answer(prose)
            code = [] if answers else [block for block in blocks if not block["language"]]
        if bool(code) == bool(answers):
            raise InvalidCall(ONE_OF_TWO)
        return _code_call(text, code) if code else _meant_answer(answers)

    @override
    def _plan_in(self, text: str, tools: Sequence[Tool]) -> list[ToolCall]:
        """Here code is only part of the reasoning."""
        call = self._call_in(_without_code(text), tools)
        if call.tool != ANSWER.name:
            raise InvalidCall("This method runs no code.")
        return [call]


@dataclasses.dataclass(frozen=True)
class PadDialogue(SketchpadDialogue):
    """A reply is a JSON call of a drawing tool, or a marked answer."""

    system_prompt: str = PAD_PROMPT

    @override
    def write(self, call: ToolCall) -> str:
        return super().write(call) if call.tool == ANSWER.name else str(call)

    @override
    def _call_in(self, text: str, tools: Sequence[Tool]) -> ToolCall:
        prose = _FENCE.sub("", _FENCED_ANSWER.sub(r"\1", text))
        answers, names = _marked_answers(prose), "|".join(tool.name for tool in tools)
        has_call = re.search(rf"""\{{\s*["']?tool\b|["'](?:tool|name)["']\s*:|["'](?:{names})["']\s*:""", text)
        if not has_call and not _ANSWER.search(prose):
            answers = _last_paragraph_answer(prose)
        if answers and not has_call:
            return _meant_answer(answers)
        if has_call and not answers:
            return meant_call(find_calls(text, tools))
        raise InvalidCall("Write exactly one of these: a tool call as a JSON object, or ANSWER: your answer TERMINATE.")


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


def _code_call(text: str, blocks: list[re.Match[str]]) -> ToolCall:
    """Blocks run as one cell, without those that the reply has taken back."""
    if not blocks[-1]["end"]:
        raise InvalidCall("Your code block is cut off. Be brief, and close it.")
    starts = [*(block.start() for block in blocks[1:]), len(text)]
    kept = []
    for block, following in zip(blocks, starts, strict=True):
        after = _FENCE.sub("", text[block.end() : following])
        # Only a later block can replace one: "this would show..." after the last is no retraction.
        if block is blocks[-1] or not is_taken_back(Found(ToolCall(), "", after)):
            kept.append(block)
    tools = {_TOOL_OF_LANGUAGE.get(block["language"].lower(), PYTHON.name) for block in kept}
    if len(tools) > 1:
        raise InvalidCall("Write either Python or equations in a turn, not both.")
    tool, cell = tools.pop(), "\n".join(textwrap.dedent(block["body"]).strip("\n") for block in kept)
    return ToolCall(tool, {"code" if tool == PYTHON.name else "equations": cell})


def _marked_answers(prose: str) -> list[Found]:
    """The answers after "ANSWER:". If the last one ends in TERMINATE, those that do not are only reasoning."""
    before, *pieces = _ANSWER.split(prose)
    answers, terminated = [], []
    for piece in pieces:
        answer, end, after = _END_OF_ANSWER.split(piece.lstrip(" \t\n*"), 1)
        answer = answer.strip(" \t\n*")
        lead_in = re.split(r"[.!?\n]|\bso\b", before)[-1]
        is_conditional = _NOT_YET.search(lead_in) or re.match(r"[ ,]*(?:if|unless|only if)\b", after)
        if answer != "your answer" and not is_conditional:  # the first is the prompt's template, echoed
            answers.append(Found(ToolCall(ANSWER.name, {"answer": answer}), before, after))
            if end == "TERMINATE":
                terminated.append(answers[-1])
        before = after
    return terminated if terminated[-1:] == answers[-1:] else answers


def _last_paragraph_answer(prose: str) -> list[Found]:
    paragraph = re.split(r"\n[ \t]*\n", prose.strip().removesuffix("TERMINATE").strip())[-1]
    if _OTHER_MARK.search(paragraph):
        return [Found(ToolCall(ANSWER.name, {"answer": paragraph}), "", "")]
    return []


def _meant_answer(answers: list[Found]) -> ToolCall:
    if not _OTHER_MARK.search(answers[-1].after):
        with contextlib.suppress(InvalidCall):
            return meant_call(answers)
    raise InvalidCall("Your reply gives several answers, or takes its answer back. End it with one.")
