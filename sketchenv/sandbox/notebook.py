"""A stateful Python session in the sandbox.

A session is no more than the cells that ran to their end. After a crash, a restore or a resume, a new worker runs
them again, with the same random numbers, to get the variables back.
"""

import base64
import dataclasses
import io
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from pydantic import BaseModel, ValidationError

from sketchenv.canvas.images import png_base64
from sketchenv.sandbox.channel import Channel, WorkerLost
from sketchenv.sandbox.clock import Clock
from sketchenv.sandbox.isolation import HOW_TO_GET_IT, Limits, SandboxUnavailable, font_list

START_SECONDS = 60
MAX_PICTURE_SIDE = 2048
ToolHandler = Callable[[str, np.ndarray, list[str]], Any]  # name, picture, words; returns JSON values


class Output(NamedTuple):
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
    """The worker starts with the first cell, and ends with `close`, this object or the process.

    `helpers` is a Python file that runs in the worker, and whose `__all__` every cell can use. Its `ask_parent` is set
    to a function that reaches `on_tool`.
    """

    def __init__(
        self, limits: Limits | None = None, on_tool: ToolHandler | None = None, helpers: Path | None = None
    ) -> None:
        self.limits, self.on_tool, self.helpers = limits or Limits(), on_tool, helpers
        self._channel: Channel | None = None
        self._ran: list[str] = []
        self._variables: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Notebook, (self.limits, self.on_tool, self.helpers)  # a copy gets a worker of its own

    def run(self, code: str, earlier: Sequence[str] = (), variables: dict[str, Any] | None = None) -> Output:
        """Run a cell after the `earlier` ones. `variables` are JSON values, and arrays that become Pillow images."""
        try:
            if self._channel is None or not self._is_at(self._channel, earlier, variables):
                self._start(variables)
                for cell in earlier:
                    self._execute(cell, 3 * self.limits.seconds)
            return self._execute(code, self.limits.seconds)
        except WorkerLost as loss:
            self.close()
            return Output(f"{loss} Variables from your earlier turns are kept.", [], False, True)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        if self._channel:
            self._channel.close()
        self._channel = None

    def _is_at(self, channel: Channel, earlier: Sequence[str], variables: Any) -> bool:
        is_alive = channel.owner == os.getpid() and channel.process.poll() is None
        return is_alive and self._ran == list(earlier) and self._variables is variables

    def _start(self, variables: dict[str, Any] | None) -> None:
        self.close()
        setup: dict[str, Any] = {"limits": dataclasses.asdict(self.limits), "files": font_list()}
        setup["helpers"] = self.helpers.read_text("utf-8") if self.helpers else ""
        setup["pictures"] = {k: png_base64(v) for k, v in (variables or {}).items() if isinstance(v, np.ndarray)}
        setup["values"] = {k: v for k, v in (variables or {}).items() if k not in setup["pictures"]}
        self._channel, self._ran, self._variables = Channel(self.limits), [], variables
        try:
            self._channel.exchange(setup, Clock(self._channel.process.pid, START_SECONDS))
        except WorkerLost as loss:
            raise SandboxUnavailable(f"the worker did not start within its limits. {HOW_TO_GET_IT}") from loss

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
                raise WorkerLost("Your code crashed Python.") from None
            if not message.tool:
                self._ran.append(code)
                return Output(message.text[: self.limits.characters + 200], pictures, True, message.raised)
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
    picture = Image.open(io.BytesIO(base64.b64decode(packed)), formats=["PNG"])
    if max(picture.size) > MAX_PICTURE_SIDE:
        raise ValueError("the picture is too large")
    return np.array(picture.convert("RGB"))
