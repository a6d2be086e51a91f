"""Paid calls. Each answer is on disk before it is used, and a resumed episode reads it back."""

import json
import threading
import time
from collections.abc import Sequence

from pydantic import BaseModel

from sketchenv.core import Tool
from sketchenv.core.episode import to_line
from sketchenv.core.messages import Message, Reply
from sketchenv.evaluation.folder import RunError, RunFolder, log_name
from sketchenv.models import Model, ProviderError


class Stopped(Exception):
    """The run is ending, and this episode stays unfinished."""


class Call(BaseModel):
    key: str
    seconds: float
    reply: Reply


class Allowance:
    """How many more calls the run may start."""

    def __init__(self, calls: int | None) -> None:
        self._left, self._lock = calls, threading.Lock()
        self.stopping = threading.Event()
        self.ran_out = False

    def check(self) -> None:
        if self.stopping.is_set():
            raise Stopped

    def take(self) -> None:
        self.check()
        with self._lock:
            if self._left is not None:
                if self._left <= 0:
                    self.ran_out = True
                    raise Stopped
                self._left -= 1


def read_calls(folder: RunFolder, env_id: str, task: int) -> list[Call]:
    name = log_name("calls", env_id, task)
    try:
        return [Call(**json.loads(line)) for line in folder.read(name).splitlines()]
    except (ValueError, TypeError) as error:
        raise RunError(f"{folder.path / name} is damaged: {error}") from error


class Journal:
    """One episode's way to its model."""

    def __init__(self, model: Model | None, allowance: Allowance, folder: RunFolder, env_id: str, task: int) -> None:
        self._model, self._allowance, self._folder = model, allowance, folder
        self._name, self._lock = log_name("calls", env_id, task), threading.Lock()
        self._answers = {call.key: call.reply for call in read_calls(folder, env_id, task)}

    def __call__(
        self, key: str, messages: Sequence[Message], tools: Sequence[Tool] = (), temperature: float | None = None
    ) -> Reply:
        if key in self._answers:
            return self._answers[key]
        if self._model is None:
            raise ProviderError("this run has no model")
        self._allowance.take()
        start = time.monotonic()
        reply = self._model.complete(messages, tools, temperature)
        with self._lock:
            self._folder.append(self._name, to_line(Call(key=key, seconds=time.monotonic() - start, reply=reply)))
        return reply
