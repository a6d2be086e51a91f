"""Paid calls. Each request is on disk before it is sent, and each answer before it is used."""

import json
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, Self, TypeVar

from pydantic import BaseModel

from sketchenv.chat.messages import Message, Reply
from sketchenv.models import Meter, Model, ProviderError, Unanswerable
from sketchenv.records.episode import to_line
from sketchenv.runs.context import RunContext
from sketchenv.runs.folder import RunFolder
from sketchenv.runs.resuming import RunError
from sketchenv.tools import Tool


class Call(BaseModel):
    key: str  # names the call within its episode
    seconds: float
    reply: Reply


class BillingEvent(BaseModel):
    key: str
    event: Literal["sent", "refunded", "discarded"]
    reply: Reply | None = None  # a discarded one, for its tokens


class Bill(NamedTuple):
    requests: int  # that the provider may have charged for, answered or not
    replies: list[Reply]
    seconds: float


Line = TypeVar("Line", bound=BaseModel)


def read_calls(folder: RunFolder, name: str) -> list[Call]:
    return _read_log(folder, name, Call)


def read_bill(folder: RunFolder, name: str) -> Bill:
    """What an episode has cost, from its calls and the log of requests beside them."""
    calls, events = read_calls(folder, name), _read_log(folder, _requests_log(name), BillingEvent)
    billed = Counter(event.key for event in events if event.event == "sent")
    billed -= Counter(event.key for event in events if event.event == "refunded")
    billed |= Counter(call.key for call in calls)  # a run may hold answers without a log of requests
    replies = [*(call.reply for call in calls), *(event.reply for event in events if event.reply)]
    return Bill(billed.total(), replies, sum(call.seconds for call in calls))


def copy_calls(source: RunFolder, target: RunFolder, name: str, keeps: Callable[[Call], bool]) -> None:
    """Copy some of an episode's answers to another run. The others were paid for too, and stay on its bill."""
    calls, events = read_calls(source, name), _read_log(source, _requests_log(name), BillingEvent)
    kept, dropped = [call for call in calls if keeps(call)], [call for call in calls if not keeps(call)]
    if dropped:
        logged = {event.key for event in events}
        events += [BillingEvent(key=call.key, event="sent") for call in calls if call.key not in logged]
        events += [BillingEvent(key=call.key, event="discarded", reply=call.reply) for call in dropped]
    for log, lines in ((name, kept), (_requests_log(name), events)):
        if lines:
            target.replace(log, map(to_line, lines))


def _requests_log(calls_log: str) -> str:
    return calls_log.removesuffix(".jsonl") + ".requests"


def _read_log(folder: RunFolder, name: str, kind: type[Line]) -> list[Line]:
    try:
        return [kind(**json.loads(line)) for line in folder.read(name).splitlines()]
    except (ValueError, TypeError) as error:
        raise RunError(f"{folder.path / name} is damaged: {error}") from error


class CallCache:
    """One episode's way to its model and its judge. A resumed episode reads its answers back."""

    def __init__(self, model: Model | None, context: RunContext, name: str) -> None:
        self._model, self._context, self._name, self._lock = model, context, name, threading.Lock()
        self._answers = {call.key: call.reply for call in read_calls(context, name)}
        self._unanswerable: dict[str, Unanswerable] = {}

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # the copies of an env that a search makes share one account

    def __call__(
        self, key: str, messages: Sequence[Message], tools: Sequence[Tool] = (), temperature: float | None = None
    ) -> Reply:
        return self.ask(self._model, key, messages, tools, temperature)

    def ask(
        self,
        model: Model | None,
        key: str,
        messages: Sequence[Message],
        tools: Sequence[Tool] = (),
        temperature: float | None = None,
    ) -> Reply:
        if key in self._answers:
            return self._answers[key]
        if key in self._unanswerable:
            raise self._unanswerable[key]
        if model is None:
            raise ProviderError("this run has no model")
        start = time.monotonic()
        try:
            reply = model.complete(messages, tools, temperature, _CallMeter(self, self._context, key))
        except Unanswerable as error:
            self._unanswerable[key] = error
            raise
        with self._lock:
            self._context.append(self._name, to_line(Call(key=key, seconds=time.monotonic() - start, reply=reply)))
        self._answers[key] = reply
        return reply

    def note(self, event: BillingEvent) -> None:
        with self._lock:
            self._context.append(_requests_log(self._name), to_line(event))


class _CallMeter(Meter):
    def __init__(self, cache: CallCache, context: RunContext, key: str) -> None:
        self._cache, self._context, self._key = cache, context, key

    def charge(self) -> None:
        self._context.take_call()
        self._cache.note(BillingEvent(key=self._key, event="sent"))

    def refund(self) -> None:
        self._cache.note(BillingEvent(key=self._key, event="refunded"))
        self._context.return_call()

    def discard(self, reply: Reply) -> None:
        self._cache.note(BillingEvent(key=self._key, event="discarded", reply=reply))
