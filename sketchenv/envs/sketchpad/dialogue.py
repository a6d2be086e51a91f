"""Visual Sketchpad's turn: a thought, then a block of code or ANSWER: ... TERMINATE."""

import dataclasses
import re
import textwrap
from collections.abc import Sequence

from sketchenv.core import Argument, InvalidCall, Reply, Tool, ToolCall
from sketchenv.core.replies import read_calls, without_thinking

PYTHON = Tool(
    "python",
    "Run Python, and see what it prints and shows with plt.show() or display(image). Variables last from turn to turn.",
    (Argument.text("code", "may use matplotlib, numpy, networkx, sympy and PIL", 20_000),),
    runs_code=True,
)
ANSWER = Tool(
    "answer", "Give your final answer, which ends the task.", (Argument.text("answer", "the answer alone", 600),)
)
EQUATIONS = Tool(
    "equations",
    "Solve a system of equations. This ends the construction phase.",
    (Argument.text("equations", "one on each line, such as h = 8*sin(60); angles are in degrees", 4000),),
    runs_code=True,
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

To finish, write: ANSWER: your answer TERMINATE"""
PLAN_PROMPT = (
    "You answer a question in one reply, without tools. Think step by step, then write: ANSWER: your answer TERMINATE"
)

_FENCE = re.compile(r"```[ \t]*(\w*)[^\n`]{0,40}\n(.*?)(```|\Z)", re.DOTALL)
_ANSWER = re.compile(r"(?:\bANSWER|^[ \t*#]{0,8}(?i:(?:final )?answer))\*{0,2}[ \t]?:", re.MULTILINE)


def python_with(helpers: str) -> Tool:
    """The Python tool with an env's helpers described, for clients that see tools but not our system prompt."""
    return dataclasses.replace(PYTHON, description=f"{PYTHON.description} {helpers.strip()}")


def read(reply: Reply, tools: Sequence[Tool]) -> list[ToolCall]:
    text = without_thinking(reply.text)
    if reply.calls or re.search(r"""["'](?:tool|name)["']\s*:\s*["'](?:python|answer|equations)["']""", text):
        return read_calls(reply, tools)
    blocks = _FENCE.findall(text)
    kinds = {"python": "python", "py": "python", "python3": "python", "": "python", "equations": "equations"}
    _, *answers = _ANSWER.split(_FENCE.sub("", text))
    # Beside an answer, a block with no language is a drawing in text.
    code = [
        (kinds[kind.lower()], body, end)
        for kind, body, end in blocks
        if kind.lower() in kinds and (kind or not answers)
    ]
    if any(not end for _, _, end in code) or (answers and reply.truncated and "TERMINATE" not in answers[-1]):
        raise InvalidCall("Your reply was cut off. Be brief, and close your code block or answer.")
    if bool(code) == bool(answers) or len({kind for kind, _, _ in code}) > 1:
        raise InvalidCall("Write exactly one of these: a ```python block, or ANSWER: your answer TERMINATE.")
    if code:
        kind, body = code[0][0], "\n".join(textwrap.dedent(body).strip("\n") for _, body, _ in code)
        return [ToolCall(kind, {"code" if kind == "python" else kind: body})]
    answers = [re.split(r"TERMINATE|\n\s*\n", answer.strip(" \t\n*"))[0].strip(" \t\n*") for answer in answers]
    return [ToolCall(ANSWER.name, {"answer": answer}) for answer in answers]


def write(call: ToolCall) -> str:
    values = list(call.arguments.values()) if isinstance(call.arguments, dict) else []
    if len(values) != 1:
        return str(call)
    return f"ANSWER: {values[0]} TERMINATE" if call.tool == ANSWER.name else f"```{call.tool}\n{values[0]}\n```"
