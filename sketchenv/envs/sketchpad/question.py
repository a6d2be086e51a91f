"""What the question envs share: a pad of Python or of drawing tools, an answer tool, and their text form."""

import dataclasses
import re
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from operator import methodcaller
from pathlib import Path
from random import Random
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from gymnasium import spaces
from PIL import Image, ImageOps
from typing_extensions import override

from sketchenv.canvas.padded import canvas_shape
from sketchenv.chat.answers.readers import AnswerReader
from sketchenv.chat.messages import Part
from sketchenv.core import Outcome, SketchEnv
from sketchenv.core.baselines import Baselines
from sketchenv.core.code_runner import SandboxRunner
from sketchenv.core.judge import Verdict
from sketchenv.core.levels import DEFAULT_LEVEL, HoldoutOptions, LevelledEnv, read_levels
from sketchenv.core.splits import Dealt
from sketchenv.core.surface import Surface
from sketchenv.core.task_files import find_tasks
from sketchenv.core.tasks import Problem, ProblemSource, pictures_of
from sketchenv.envs.easel.brush import SCALE
from sketchenv.envs.sketchpad.dealing import Dealer
from sketchenv.envs.sketchpad.dialogue import ANSWER, NO_ANSWER, PYTHON, PadDialogue, SketchpadDialogue, answer_call
from sketchenv.envs.sketchpad.pad import MARK, Pad
from sketchenv.envs.sketchpad.question_files import QuestionFile, QuestionFiles
from sketchenv.envs.sketchpad.review import RECORDED, QuestionReview, in_words
from sketchenv.envs.sketchpad.shortcuts import Rule, take_shortcut
from sketchenv.envs.zoom import ZOOM
from sketchenv.sandbox import Notebook, SandboxLimits
from sketchenv.sandbox.notebook import ToolHandler, unpack_picture
from sketchenv.tools import InvalidCall, Tool, ToolCall
from sketchenv.util.options import Served, check_choice

TEST_TASKS = 120
BUDGET = 10
GUEST = Path(__file__).with_name("guest")  # code that runs in the sandbox, and is never imported here


@dataclasses.dataclass
class Sketchpad:
    """The state of a question env."""

    canvas: np.ndarray
    pad: Pad  # the latest picture at its own size
    cells: list[str] = dataclasses.field(default_factory=list)  # that ran to their end
    drawn: tuple[int, list[np.ndarray]] = (0, [])  # the latest pictures, and the step count that shows them
    solver_calls: int = 0
    has_equations: bool = False  # geometry's second phase
    additions: list[tuple[str, dict[str, Any]]] = dataclasses.field(default_factory=list)  # to geometry's figure
    image_in_view: int = 1  # of a vision question's pictures
    verdict: dict[str, float] = dataclasses.field(default_factory=dict)


class QuestionOptions(HoldoutOptions):
    """What `gym.make` takes for a question env."""

    pad: Annotated[Literal["code", "tools"], Served()] = "code"
    """What the agent sketches with: "code" for Python in a sandbox, or "tools" for fixed drawing tools."""
    tasks: Path | str | None = None
    """A folder of the papers' task files. They replace the split."""
    limits: dict[str, Any] | None = None
    """Changes to the sandbox's limits, such as {"seconds": 30}. `SandboxLimits` lists them."""


class QuestionEnv(LevelledEnv):
    """The base of the envs that ask a question, and let the agent sketch before it answers.

    - Action: an answer as an array, or a tool call. An answer that is not understood is refused.
    - Observation: `canvas` is the latest picture. The first is the question's own, or else a plain sketch of it. The
      question itself is `instruction()`.
    - Score: 1 for the right answer, and else 0.
    - End: on an answer, or when the budget is spent.
    """

    Options = QuestionOptions
    tools: tuple[Tool, ...] = (PYTHON, ANSWER)
    term_names = (*SketchEnv.term_names, "solver_calls", "disputed_label", "undecided")
    dialogue = SketchpadDialogue(standard_sketch=methodcaller("sketch"))
    baselines = Baselines(controls={"shortcut": take_shortcut})
    review = QuestionReview()
    state: Sketchpad

    answers: ClassVar[Sequence[Any]]  # in the order of the discrete actions
    drawing_tools: ClassVar[tuple[Tool, ...]] = (ZOOM,)  # of `pad="tools"`, beside the brush
    rules: ClassVar[Mapping[str, Rule]]  # that guess from a part of the work. The first suits public tasks
    task_file: ClassVar[str] = "example.json"
    helpers: ClassVar[Path | None] = None  # a file under `GUEST`, whose functions the model's code can call
    banned_solvers: ClassVar[str] = r"(?!)"  # a pattern for calls that would do the thinking
    top_level: ClassVar[int] = 6
    small_levels: ClassVar[Mapping[int, int]] = {1: TEST_TASKS, 2: TEST_TASKS}  # with few tasks: how many are for tests

    def __init__(self, **given: Any) -> None:
        options = self.read_options(given)
        pad, tasks, size, limits = options.pad, options.tasks, options.size, options.limits
        on_tool, settings = self._tool_handler(options)
        self.pad = pad
        source: ProblemSource = Dealt(options.split, self._dealer)
        if tasks:
            files = [QuestionFile(path, self._read_task) for path in find_tasks(tasks, self.task_file)]
            source = QuestionFiles(files, options)
        budgets = dict.fromkeys((DEFAULT_LEVEL,) if tasks else range(1, self.top_level + 1), BUDGET)
        mixture = read_levels(options.level, budgets, DEFAULT_LEVEL)
        if size is None:
            size = 512 if max(mixture) > DEFAULT_LEVEL else 256
        shape = canvas_shape(size)
        for name in limits or {}:
            check_choice("a key of limits", name, tuple(SandboxLimits.model_fields))
        bounds = SandboxLimits.read(limits or {})
        settings = {"size": size, "limits": bounds.model_dump(), **settings}
        super().__init__(
            options,
            shape=shape,
            action_space=self._answer_space(),
            budgets=budgets,
            mixture=mixture,
            test_tasks=TEST_TASKS,
            problem_source=source,
            settings=settings if pad == "code" else {**settings, "pad": pad},
        )
        if pad == "code":
            self.code_runner = SandboxRunner(Notebook(bounds, on_tool, self.helpers))
        else:
            self.tools = (*self.drawing_tools, MARK, ANSWER)
            self.dialogue = PadDialogue(standard_sketch=self.dialogue.standard_sketch)
        self._given: tuple[Problem, Problem] = {}, {}

    def _tool_handler(self, options: Any) -> tuple[ToolHandler | None, dict[str, Any]]:
        """Returns what answers the requests of the env's helpers in the sandbox, and the settings that decide it."""
        return None, {}

    @classmethod
    @abstractmethod
    def _deal(cls, rng: Random, level: int, share: float, split: str) -> Problem:
        """A problem with a "label". `share`, from 0 to 1 and evenly spread over the test split, picks the label."""

    @abstractmethod
    def _first_picture(self, given: Problem) -> np.ndarray:
        """The question's own picture, or else its standard sketch."""

    @classmethod
    @abstractmethod
    def _read_task(cls, fields: dict[str, Any], folder: Path) -> Problem:
        """A public file's problem, with a `Path` for each picture. A `ValueError` names the field at fault."""

    @abstractmethod
    def _solve(self) -> Sequence[Any]:
        """Every answer that is right, from the question alone. Empty if this env's solver cannot tell."""

    @abstractmethod
    def question(self, has_code: bool) -> str:
        """The question, in words. If the agent `has_code`, they also say what its code can use."""

    @abstractmethod
    def _reader(self) -> AnswerReader:
        """What reads this question's answer."""

    @override
    def instruction(self) -> str:
        return f"{self.question(self.pad == 'code')}\n{self._reader().usage}"

    def _answer_space(self) -> spaces.Space[Any]:
        return spaces.Discrete(len(self.answers))

    def _agrees(self, answer: Any, label: Any) -> bool:
        return bool(answer == label)

    def _draw(self, tool: Tool, values: dict[str, Any]) -> np.ndarray:
        """The picture of one of the env's own `drawing_tools`. Raise `InvalidCall` to refuse it."""
        raise NotImplementedError(tool.name)

    @classmethod
    def _dealer(cls, level: int) -> Dealer:
        test_tasks, may_repeat = cls.small_levels.get(level, TEST_TASKS), level in cls.small_levels
        return Dealer(cls.__name__, level, test_tasks, may_repeat, cls._deal)

    @override
    def _count_test_tasks(self, level: int) -> int:
        return self._dealer(level).test_tasks

    @property
    def is_generated(self) -> bool:
        """Whether this version of the env generated the problem. It is false of a task from a file."""
        return "generated" in self.problem

    def given(self) -> Problem:
        """What an agent is given: the problem without its label."""
        if self._given[0] is not self.problem:
            self._given = self.problem, self._shown_part(self.problem)
        return self._given[1]

    def _shown_part(self, problem: Problem) -> Problem:
        return {name: value for name, value in problem.items() if name != "label"}

    @override
    def _read_problem(self, label: Any, **fields: Any) -> Problem:  # type: ignore[override]
        return {**fields, "label": label}

    @override
    def _begin(self, problem: Problem) -> None:
        given = self._shown_part(problem)
        picture = self._first_picture(given)
        self.state, self._given = Sketchpad(self._fitted(picture), Pad(picture)), (problem, given)

    def sketch(self) -> np.ndarray:
        """The question's own picture, or else its standard sketch, as uint8 (H, W, 3) at its own size."""
        return self._first_picture(self.given())

    def _fitted(self, picture: np.ndarray) -> np.ndarray:
        return np.array(ImageOps.pad(Image.fromarray(picture), self.shape, Image.Resampling.BOX, "white"))

    @override
    def _apply(self, action: Any) -> Outcome:
        return self._conclude(self.answers[action])

    @override
    def _call(self, tool: Tool, values: dict[str, Any]) -> Outcome:
        if tool.name == ANSWER.name:
            return self._answer(values["answer"])
        if tool.name == PYTHON.name:
            return self._run(values["code"])
        self.state.pad = self._use_pad(tool, values)
        self._show([self.state.pad.view()])
        return Outcome()

    def _use_pad(self, tool: Tool, values: dict[str, Any]) -> Pad:
        if tool.name == ZOOM.name:
            return self.state.pad.zoomed(values["box"])
        if tool.name == MARK.name:
            return self.state.pad.marked(**values)
        return Pad(self._draw(tool, values))

    def _show(self, pictures: list[np.ndarray]) -> None:
        self.state.drawn = self.steps + 1, pictures
        if pictures:
            self.state.canvas = self._fitted(pictures[-1])

    def _answer(self, text: str) -> Outcome:
        """The only judge here is a replay's, which keeps the recorded reading where the reader has since changed."""
        try:
            outcome = self._conclude(self._reader().read(text))
        except InvalidCall as mistake:
            outcome = Outcome(str(mistake), invalid=True)
        unjudged = Verdict(self._measure()["score"], outcome.feedback, outcome.invalid)
        verdict = self.judge.verdict(self.state.canvas, self.problem, unjudged)
        if verdict.feedback == outcome.feedback:
            return outcome
        self.state.verdict["score"] = verdict.score
        return Outcome(verdict.feedback, verdict.invalid, finished=not verdict.invalid)

    @override
    def ask_again(self, call: ToolCall) -> str:
        if call.error == NO_ANSWER:
            return f"{NO_ANSWER}\n{self._reader().usage}"
        if call.tool == ANSWER.name:
            try:
                self._reader().read(ANSWER.validate(call.arguments)["answer"])
            except InvalidCall as mistake:
                return str(mistake)
        return ""

    @override
    def _encode(self, tool: Tool, values: dict[str, Any]) -> Any:
        answer = self._reader().read(values["answer"]) if tool.name == ANSWER.name else None
        if answer not in self.answers:
            raise InvalidCall("That call has no array form.")
        return self.answers.index(answer)

    @override
    def to_call(self, action: Any) -> ToolCall:
        return answer_call(self.answers[self._read_action(action)])

    def _conclude(self, answer: Any) -> Outcome:
        self.state.verdict["score"] = float(self._agrees(answer, self.problem["label"]))
        return Outcome(f"{RECORDED}{in_words(answer)}.", finished=True)  # the same words whether right or wrong

    def _run(self, code: str) -> Outcome:
        evidence = self.code_runner.run(code, self.state.cells, self.given())
        pictures = [unpack_picture(picture) for picture in evidence["pictures"]]
        if evidence["completed"]:
            self.state.cells.append(code)
        without_comments = re.sub(r"#.*", "", code)
        if re.search(self.banned_solvers, without_comments):
            self.state.solver_calls += 1
        self._show(pictures)
        text = evidence["text"].strip()
        return Outcome(f"Output:\n{text}" if text else "Your code ran, and printed nothing.", evidence=evidence)

    @override
    def _finish(self, outcome: Outcome) -> Outcome:
        """Any sooner, these flags would hint at the answer."""
        solutions = self._solve()
        agrees = any(self._agrees(solution, self.problem["label"]) for solution in solutions)
        self.state.verdict |= {"disputed_label": bool(solutions) and not agrees, "undecided": len(solutions) != 1}
        self.code_runner.close()
        return outcome

    @override
    def _images(self) -> tuple[np.ndarray, ...]:
        return (self.state.canvas,)

    @override
    def _measure(self) -> dict[str, float]:
        verdict = {name: float(self.state.verdict.get(name, 0)) for name in ("score", "disputed_label", "undecided")}
        return {**verdict, "solver_calls": float(self.state.solver_calls)}

    @override
    def briefing(self) -> list[Part]:
        return [part for name, picture in pictures_of(self.given()).items() for part in (f"{name}:", picture)]

    @override
    def situation(self) -> list[Part]:
        shown_at, pictures = self.state.drawn
        return list(pictures) if shown_at == self.steps else []

    @property
    @override
    def has_ink(self) -> bool:
        return self.pad == "tools"  # in a picture that code drew, nothing tells a mark from the figure

    @override
    def uninked_picture(self) -> np.ndarray:
        return self.state.pad.unmarked().view() if self.has_ink else super().uninked_picture()

    @override
    def surface(self) -> Surface:
        return Surface(view=tuple(side / SCALE for side in self.state.pad.box))

    @override
    def expert(self, seed: int = 0, effort: float = 1.0) -> ToolCall:
        self.require_running()
        solutions = self._solve()
        if not solutions:
            raise ValueError("no solver covers this task, and the expert does not read labels")
        return answer_call(solutions[0])
