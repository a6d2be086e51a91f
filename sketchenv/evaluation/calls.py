"""Paid calls. Each answer is on disk before it is used, and a resumed episode reads it back."""

import json
import threading
import time
from collections.abc import Sequence

from pydantic import BaseModel

from sketchenv.core import Tool
from sketchenv.core.episode import to_line
from sketchenv.core.messages import Message, Reply
from sketchenv.evaluation.desk import Desk
from sketchenv.evaluation.folder import RunError, RunFolder
from sketchenv.models import Model, ProviderError


class Call(BaseModel):
    key: str
    seconds: float
    reply: Reply


def read_calls(folder: RunFolder, name: str) -> list[Call]:
    try:
        return [Call(**json.loads(line)) for line in folder.read(name).splitlines()]
    except (ValueError, TypeError) as error:
        raise RunError(f"{folder.path / name} is damaged: {error}") from error


class Journal:
    """One episode's way to its model."""

    def __init__(self, model: Model | None, desk: Desk, name: str) -> None:
        self._model, self._desk, self._name, self._lock = model, desk, name, threading.Lock()
        self._answers = {call.key: call.reply for call in read_calls(desk, name)}

    def __call__(
        self, key: str, messages: Sequence[Message], tools: Sequence[Tool] = (), temperature: float | None = None
    ) -> Reply:
        if key in self._answers:
            return self._answers[key]
        if self._model is None:
            raise ProviderError("this run has no model")
        self._desk.take_call()
        start = time.monotonic()
        reply = self._model.complete(messages, tools, temperature)
        with self._lock:
            self._desk.append(self._name, to_line(Call(key=key, seconds=time.monotonic() - start, reply=reply)))
        self._answers[key] = reply
        return reply
