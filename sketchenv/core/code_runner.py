"""A code runner runs the Python that an agent writes.

An env asks its `code_runner` and never learns which kind it has: the sandbox, one that repeats a record
(`records/replaying.py`), or none.
"""

from collections.abc import Sequence
from typing import Any, NotRequired, TypedDict

from typing_extensions import override

from sketchenv.canvas.images import png_base64
from sketchenv.core.tasks import pictures_of
from sketchenv.sandbox import Notebook
from sketchenv.sandbox.isolation import font_list


class Evidence(TypedDict):
    """What a cell of code did, as a record stores it. The fields are those of `sandbox.Output`."""

    text: str
    pictures: list[str]  # PNG in base64
    completed: bool
    raised: NotRequired[bool]  # records of release 0.1 lack it


class CodeCannotRun(Exception):
    """An env was asked to run code, and has no code runner."""


class CodeRunner:
    """The base of code runners. It runs nothing itself, and stands for an env that has none."""

    def run(self, code: str, earlier: Sequence[str], problem: dict[str, Any]) -> Evidence:
        """Run `code` after the `earlier` cells, with the problem's "variables" and pictures defined.

        Returns what it did.
        """
        raise CodeCannotRun

    def check_ready(self) -> None:
        """Raise now if something is missing that a cell will need."""

    def close(self) -> None:
        """Free what the cells so far hold. More can still be run."""


class SandboxRunner(CodeRunner):
    """Runs code in a sandboxed `notebook`."""

    def __init__(self, notebook: Notebook) -> None:
        self.notebook = notebook
        self._problem: dict[str, Any] | None = None
        self._variables: dict[str, Any] = {}

    @override
    def run(self, code: str, earlier: Sequence[str], problem: dict[str, Any]) -> Evidence:
        if problem is not self._problem:  # the notebook starts afresh whenever it is given other variables
            self._problem, self._variables = problem, {**problem.get("variables", {}), **pictures_of(problem)}
        text, drawn, completed, raised = self.notebook.run(code, earlier, self._variables)
        return Evidence(text=text, pictures=list(map(png_base64, drawn)), completed=completed, raised=raised)

    @override
    def check_ready(self) -> None:
        font_list()

    @override
    def close(self) -> None:
        self.notebook.close()


NO_CODE_RUNNER = CodeRunner()
