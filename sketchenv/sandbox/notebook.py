"""A stateful Python session in the sandbox.

A session is no more than the cells that ran to their end. After a crash, a restore or a resume, a new worker runs
them again, with the same random numbers, to get the variables back.
"""

import base64
import io
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from pydantic import BaseModel, ValidationError
from typing_extensions import override

from sketchenv.canvas.images import png_base64
from sketchenv.sandbox.channel import CRASHED, Channel, WorkerLost
from sketchenv.sandbox.clock import Clock
from sketchenv.sandbox.isolation import SandboxLimits, SandboxUnavailable, font_list

START_SECONDS = 60
MAX_PICTURE_SIDE = 2048
ToolHandler = Callable[[str, np.ndarray, list[str]], Any]  # name, picture, words; returns JSON values


class Output(NamedTuple):
    """What a cell printed and drew, and how it ended."""

    text: str
    pictures: list[np.ndarray]
    completed: bool  # false if the worker was lost, and with it all that this cell did
    raised: bool  # true if the cell ended in an error, or was lost


class _Message(BaseModel):
    text: str = ""
    pictures: list[str] = []
    raised: bool = False
    tool: str = ""
    words: list[str] = []


class Notebook:
    """Runs cells of Python, one after another, in a sandboxed worker.

    The worker starts with the first cell, and ends with `close`, this object or the process.

    `helpers` is a Python file that runs in the worker, and whose `__all__` every cell can use. Its `ask_parent` is set
    to a function that reaches `on_tool`.
    """

    def __init__(
        self, limits: SandboxLimits | None = None, on_tool: ToolHandler | None = None, helpers: Path | None = None
    ) -> None:
        self.limits, self.on_tool, self.helpers = limits or SandboxLimits(), on_tool, helpers
        self._channel: Channel | None = None
        self._ran: list[str] = []
        self._variables: Any = None

    @override
    def __reduce__(self) -> tuple[Any, ...]:
        return Notebook, (self.limits, self.on_tool, self.helpers)  # a copy gets a worker of its own

    def run(self, code: str, earlier: Sequence[str] = (), variables: dict[str, Any] | None = None) -> Output:
        """Run `code` after the `earlier` cells, and return its output.

        `variables` are defined first: JSON values, and arrays that become Pillow images.
        """
        try:
            if self._channel is None or not self._is_at(self._channel, earlier, variables):
                self._start(variables)
                for cell in earlier:
                    self._execute(cell, 3 * self.limits.seconds)
            return self._execute(code, self.limits.seconds)
        except WorkerLost as loss:
            self.close()
            return Output(f"{loss} Variables from your earlier turns are kept.", [], completed=False, raised=True)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """End the worker. The next cell starts another."""
        if self._channel:
            self._channel.close()
        self._channel = None

    def _is_at(self, channel: Channel, earlier: Sequence[str], variables: Any) -> bool:
        is_alive = channel.owner == os.getpid() and channel.process.poll() is None
        return is_alive and self._ran == list(earlier) and self._variables is variables

    def _start(self, variables: dict[str, Any] | None) -> None:
        self.close()
        given = variables or {}
        pictures = {name: png_base64(value) for name, value in given.items() if isinstance(value, np.ndarray)}
        setup = {
            "limits": self.limits.model_dump(),
            "files": font_list(),
            "helpers": self.helpers.read_text("utf-8") if self.helpers else "",
            "pictures": pictures,
            "values": {name: value for name, value in given.items() if name not in pictures},
        }
        self._channel, self._ran, self._variables = Channel(self.limits), [], variables
        try:
            self._channel.exchange(setup, Clock(self._channel.process.pid, START_SECONDS))
        except WorkerLost as loss:
            raise SandboxUnavailable.because("the worker did not start within its limits") from loss

    def _execute(self, code: str, seconds: float) -> Output:
        assert self._channel
        request: dict[str, Any] = {"code": code}
        clock = Clock(self._channel.process.pid, seconds)
        for _ in range(self.limits.tool_calls + 1):
            answer = self._channel.exchange(request, clock)
            try:
                message = _Message(**answer)
                pictures = [unpack_picture(picture) for picture in message.pictures[: self.limits.pictures]]
            except (ValidationError, ValueError, OSError, SyntaxError, Image.DecompressionBombError):
                raise WorkerLost(CRASHED) from None
            if not message.tool:
                self._ran.append(code)
                text = message.text[: self.limits.characters + 200]  # with room for the note on what was cut
                return Output(text, pictures, completed=True, raised=message.raised)
            request = self._use_tool(message, pictures)
        raise WorkerLost(f"Your code made over {self.limits.tool_calls} tool calls and was stopped.")

    def _use_tool(self, message: _Message, pictures: list[np.ndarray]) -> dict[str, Any]:
        if self.on_tool is None or len(pictures) != 1:
            return {"error": "this task has no vision tools"}
        try:
            return self.on_tool(message.tool, pictures[0], message.words)
        except (ValueError, TypeError, LookupError, RuntimeError) as error:  # what a model does with an odd request
            return {"error": f"{message.tool} failed: {error}"[:500]}


def unpack_picture(packed: str) -> np.ndarray:
    """The uint8 (H, W, 3) pixels of a base64 PNG from the worker. Raises ValueError if it is too large."""
    picture = Image.open(io.BytesIO(base64.b64decode(packed)), formats=["PNG"])
    if max(picture.size) > MAX_PICTURE_SIDE:
        raise ValueError("the picture is too large")
    return np.array(picture.convert("RGB"))
