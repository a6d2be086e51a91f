"""Geometry in VisuoThink's two phases: auxiliary lines, then equations."""

import contextlib
import math
import re
from collections.abc import Callable
from pathlib import Path
from random import Random
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from typing_extensions import override

from sketchenv.canvas.images import SUFFIXES
from sketchenv.chat.answers.readers import AnswerReader, Number
from sketchenv.chat.messages import Part
from sketchenv.core import Outcome
from sketchenv.core.code_runner import Evidence
from sketchenv.core.tasks import Problem
from sketchenv.envs.sketchpad.dialogue import (
    ANSWER,
    EQUATIONS,
    PYTHON,
    SYSTEM_PROMPT,
    SketchpadDialogue,
    answer_call,
    python_with,
)
from sketchenv.envs.sketchpad.figure_tools import FIGURE_TOOLS, draw_with, matplotlib_code
from sketchenv.envs.sketchpad.generators import constructions
from sketchenv.envs.sketchpad.generators.constructions import Figure, Points
from sketchenv.envs.sketchpad.question import GUEST, QuestionEnv
from sketchenv.envs.sketchpad.question_files import field
from sketchenv.envs.sketchpad.shortcuts import Rule
from sketchenv.envs.sketchpad.sketches import SIDE
from sketchenv.envs.sketchpad.sketches.figures import draw_figure
from sketchenv.envs.zoom import ZOOM
from sketchenv.tools import InvalidCall, Tool, ToolCall
from sketchenv.vector.making import batch_of

LARGEST = 1000  # the number that an array action of 1 stands for
STEPS = {1: 1, 2: 2, 3: 3, 4: 5, 5: 8, 6: 18}  # the constructions at each level
CONSTRUCTION = """Work in two phases. First add auxiliary lines, by running the diagram's code with more lines in it.
These helpers are defined, where a point is (x, y) and a line is a pair of points: perpendicular_foot(point, line),
parallel_through(point, line), intersection(line, line), midpoint(a, b)."""
SOLVING = """Then, in place of Python, write equations to have them solved, with angles in degrees. After that you
cannot draw again.
```equations
h = 8*sin(60)
x^2 + h^2 = 100
```"""


def _measuring(fit: Callable[[Points, list[int]], Points]) -> Rule:
    """A rule that measures the diagram, once it is `fit` to the stated sides.

    If its points are unknown, the rule repeats the question's last number.
    """

    def rule(given: Problem) -> float:
        ends = constructions.read_ends(given["question"]) if "figure" in given else None
        if ends is None:
            numbers = re.findall(r"\d+(?:\.\d+)?", given["question"])
            return float(numbers[-1]) if numbers else 0.0
        sides, asked = ends
        points = {name: complex(*place) for name, place in given["figure"]["points"].items()}
        return round(constructions.measure(fit(points, sides), asked), 4)

    return rule


def _scaled(points: Points, sides: list[int]) -> Points:
    scale = sum(sides) / sum(constructions.measure(points, side) for side in ("AB", "BC", "CA"))
    return {name: scale * point for name, point in points.items()}


def _stretched(points: Points, sides: list[int]) -> Points:
    """By the affine map that gives the triangle these `sides`. It keeps midpoints and parallels, but no angle."""
    drawn = np.array([[point.real, point.imag, 1] for point in points.values()])  # A, B and C come first
    stretch = np.linalg.solve(drawn[:3], list(constructions.triangle(*sides).values()))
    return dict(zip(points, (drawn @ stretch).tolist(), strict=True))


class GeometryEnv(QuestionEnv):
    """Find a length, or an angle in degrees, to within 1%. The array action is that number over 1,000."""

    tools = (python_with(CONSTRUCTION), EQUATIONS, ANSWER)
    drawing_tools = (*FIGURE_TOOLS, ZOOM)
    rules: ClassVar = {
        "measuring the diagram": _measuring(_scaled),
        "measuring the stretched diagram": _measuring(_stretched),
    }
    dialogue = SketchpadDialogue(f"{SYSTEM_PROMPT}\n\n{CONSTRUCTION}\n{SOLVING}")
    helpers = GUEST / "geometry_helpers.py"
    task_file = "ex.json"

    @override
    def _answer_space(self) -> spaces.Box:
        return spaces.Box(0, 1, (1,), np.float32)

    @classmethod
    @override
    def _deal(cls, rng: Random, level: int, share: float, split: str) -> Problem:
        question, answer, figure = constructions.deal(rng, STEPS[level])
        return {
            "question": question,
            "code": matplotlib_code(figure),
            "tolerance": 0.01,
            "variables": {"points": figure.points},
            "figure": figure._asdict(),
            "diagram": draw_figure(figure),
            "generated": True,
            "label": answer,
        }

    @override
    def describe_level(self, level: int) -> str:
        return "A triangle and one construction" if STEPS[level] == 1 else f"A chain of {STEPS[level]} constructions"

    @override
    def _first_picture(self, given: Problem) -> np.ndarray:
        return given["diagram"] if "diagram" in given else np.full((SIDE, SIDE, 3), 255, np.uint8)

    @override
    def _draw(self, tool: Tool, values: dict[str, Any]) -> np.ndarray:
        if "figure" not in self.problem:
            raise InvalidCall("This task's diagram is only a picture. Use zoom or brush_stroke.")
        additions = [*self.state.additions, (tool.name, values)]
        picture = draw_with(Figure(**self.problem["figure"]), additions)
        self.state.additions = additions
        return picture

    @classmethod
    @override
    def _read_task(cls, fields: dict[str, Any], folder: Path) -> Problem:
        question = field(fields, "problem_text", str)
        logic = fields.get("logic_form")
        if isinstance(logic, dict) and isinstance(facts := logic.get("diagram_logic_form"), list):
            question += "\nThe diagram shows: " + "; ".join(filter(None, map(str, facts)))
        if "ext_info" in fields:
            label, tolerance = _geomverse_label(fields), 0.02
        else:
            label, tolerance = _geometry3k_label(fields), 0.01
        code = field(fields, "code", str | None) or ""
        problem = {"question": question, "code": code, "tolerance": tolerance, "label": label}
        # image_path_code is a path on its author's machine, so the folder's own picture is used.
        pictures = [path for path in folder.iterdir() if path.suffix.lower() in SUFFIXES and path.name[0] != "."]
        return {**problem, "diagram": min(pictures)} if pictures else problem

    @override
    def question(self, has_code: bool) -> str:
        lines = [
            constructions.plainly(self.problem["question"]),
            f"An answer within {self.problem['tolerance']:.0%} counts as right.",
        ]
        code = self.problem["code"].strip()
        if code and has_code:
            lines.append(f"This code draws the diagram:\n```python\n{code}\n```")
        return "\n".join(lines)

    @override
    def situation(self) -> list[Part]:
        phase = "Phase: equations." if self.state.has_equations else "Phase: construction."
        return [*super().situation(), phase] if self.pad == "code" else super().situation()

    @override
    def _call(self, tool: Tool, values: dict[str, Any]) -> Outcome:
        if tool.name == EQUATIONS.name:
            without_comments = (line.partition("#")[0].strip() for line in values["equations"].splitlines())
            lines = [line for line in without_comments if line]
            outcome = self._run(f"print(solve_equations({lines!r}) or 'There is no real solution.')")
            if outcome.evidence and _were_solved(outcome.evidence):  # a mere slip does not end the construction
                self.state.has_equations = True
            return outcome
        if tool.name == PYTHON.name and self.state.has_equations:
            raise InvalidCall("The construction phase is over. Write equations, or answer.")
        return super()._call(tool, values)

    @override
    def _apply(self, action: np.ndarray) -> Outcome:
        return self._conclude(LARGEST * float(action[0]))

    @override
    def _encode(self, tool: Tool, values: dict[str, Any]) -> Any:
        number = self._reader().read(values["answer"]) if tool.name == ANSWER.name else None
        if number is None or not 0 <= number <= LARGEST:
            raise InvalidCall("That call has no array form.")
        return np.array([number / LARGEST], np.float32)

    @override
    def to_call(self, action: Any) -> ToolCall:
        return answer_call(round(LARGEST * float(self._read_action(action)[0]), 4))

    @override
    def _agrees(self, answer: float, label: float) -> bool:
        return abs(answer - label) <= self.problem["tolerance"] * abs(label) + 1e-9

    @override
    def _solve(self) -> list[float]:
        return constructions.solve(self.problem["question"])

    @override
    def _reader(self) -> AnswerReader:
        return Number()


def _were_solved(equations: Evidence) -> bool:
    if "raised" in equations:
        return not equations["raised"]
    return equations["text"].strip().endswith(("]", "solution."))  # all that an older record can tell


def _geomverse_label(fields: dict[str, Any]) -> float:
    return _finite(field(field(fields, "ext_info", dict), "label", str | int | float), "ext_info.label")


def _geometry3k_label(fields: dict[str, Any]) -> float:
    letter, values = field(fields, "answer", str).strip(" ()").upper(), field(fields, "precise_value", list)
    index = ord(letter) - ord("A") if len(letter) == 1 else -1
    if not 0 <= index < len(values):
        raise ValueError(f"answer must be the letter of one of the {len(values)} precise_value, not {letter!r:.40}")
    return _finite(values[index], "precise_value")


def _finite(value: Any, name: str) -> float:
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        if math.isfinite(float(value)):
            return float(value)
    raise ValueError(f"{name} must be a number, not {value!r:.40}")


geometry_batch = batch_of(GeometryEnv)
