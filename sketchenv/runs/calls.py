"""Paid calls. Each request is on disk before it is sent, and each answer before it is used."""

import dataclasses
import json
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, Self, TypeVar

from pydantic import BaseModel
from typing_extensions import override

from sketchenv.chat.messages import Message, Reply
from sketchenv.models import Meter, Model, ProviderError, ProviderRefusal, Unanswerable
from sketchenv.records.episode import to_line
from sketchenv.runs.context import RunContext
from sketchenv.runs.folder import RunFolder
from sketchenv.runs.prices import RunPrices
from sketchenv.runs.resuming import RunError
from sketchenv.tools import Tool

PAUSE = 0.02  # seconds before a request asks the allowance again


class Call(BaseModel):
    """A model's answer, as a run stores it."""

    key: str  # names the call within its episode
    seconds: float
    reply: Reply
    listed_cost: float | None = None  # in dollars, by the table of prices at the time


class BillingEvent(BaseModel):
    """One attempt at a call being sent, refunded or discarded, as a run logs it."""

    key: str
    event: Literal["sent", "refunded", "discarded"]
    reply: Reply | None = None  # a discarded one, for its tokens
    listed_cost: float | None = None


class Bill(NamedTuple):
    """The requests and the answers of one episode."""

    requests: int  # that the provider may have charged for, answered or not
    calls: list[Call]  # with the discarded ones

    def costs(self, prices: RunPrices) -> list[float]:
        """The dollars of each call whose cost is known."""
        costs = (prices.cost(call.key, call.reply, call.listed_cost) for call in self.calls)
        return [cost for cost in costs if cost is not None]


Line = TypeVar("Line", bound=BaseModel)


def read_calls(folder: RunFolder, name: str) -> list[Call]:
    """The answers in the log of this `name`, in a run's `folder`."""
    return _read_log(folder, name, Call)


def read_bill(folder: RunFolder, name: str) -> Bill:
    """What an episode has cost, from its calls and the log of requests beside them."""
    calls, events = read_calls(folder, name), _read_log(folder, _requests_log(name), BillingEvent)
    billed = Counter(event.key for event in events if event.event == "sent")
    billed -= Counter(event.key for event in events if event.event == "refunded")
    billed |= Counter(call.key for call in calls)  # a run may hold answers without a log of requests
    discarded = [
        Call(key=event.key, seconds=0, reply=event.reply, listed_cost=event.listed_cost)
        for event in events
        if event.reply
    ]
    return Bill(billed.total(), calls + discarded)


def copy_calls(source: RunFolder, target: RunFolder, name: str, keeps: Callable[[Call], bool]) -> None:
    """Copy some of an episode's answers to another run. The others were paid for too, and stay on its bill."""
    calls, events = read_calls(source, name), _read_log(source, _requests_log(name), BillingEvent)
    kept, dropped = [call for call in calls if keeps(call)], [call for call in calls if not keeps(call)]
    if dropped:
        logged = {event.key for event in events}
        events += [BillingEvent(key=call.key, event="sent") for call in calls if call.key not in logged]
        events += [
            BillingEvent(key=call.key, event="discarded", reply=call.reply, listed_cost=call.listed_cost)
            for call in dropped
        ]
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

    def __init__(self, model: Model | None, context: RunContext, name: str, prices: RunPrices | None = None) -> None:
        self._model, self._account = model, _Account(context, name, prices)
        self._answers = {call.key: call.reply for call in read_calls(context, name)}
        self._unanswerable: dict[str, Unanswerable] = {}

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # the copies of an env that a search makes share one account

    def __call__(
        self, key: str, messages: Sequence[Message], tools: Sequence[Tool] = (), temperature: float | None = None
    ) -> Reply:
        """`ask`, of the run's own model."""
        return self.ask(self._model, key, messages, tools, temperature)

    def ask(
        self,
        model: Model | None,
        key: str,
        messages: Sequence[Message],
        tools: Sequence[Tool] = (),
        temperature: float | None = None,
    ) -> Reply:
        """The reply that is stored under `key`, or else a new one from `model`, which is paid for and stored first."""
        if key in self._answers:
            return self._answers[key]
        if key in self._unanswerable:
            raise self._unanswerable[key]
        if model is None:
            raise ProviderError("this run has no model")
        meter = _CallMeter(self._account, key, messages, tools)
        try:
            self._answers[key] = model.complete(messages, tools, temperature, meter)
            meter.keep(self._answers[key])
        except Unanswerable as error:
            self._unanswerable[key] = error
            raise
        finally:
            meter.close()
        return self._answers[key]


@dataclasses.dataclass
class _Account:
    """Where an episode's calls are written down, and at what prices."""

    context: RunContext
    name: str
    prices: RunPrices | None
    lock: threading.Lock = dataclasses.field(default_factory=threading.Lock)

    def write(self, line: Call | BillingEvent) -> None:
        with self.lock:
            self.context.append(self.name if isinstance(line, Call) else _requests_log(self.name), to_line(line))


class _CallMeter(Meter):
    """Logs one call's attempts, and takes each from the run's allowance."""

    def __init__(self, account: _Account, key: str, messages: Sequence[Message], tools: Sequence[Tool]) -> None:
        self._account, self._context, self._prices, self._key = account, account.context, account.prices, key
        self._request, self._start = f"{account.name} {key}", time.monotonic()
        self._is_capped = self._context.allowance_left().dollars < math.inf
        self._quote = self._prices.quote(key, messages, tools) if self._prices and self._is_capped else 0.0

    @override
    def charge(self) -> None:
        asked = time.monotonic()
        while not self._context.take_call(self._request, self._quote):
            time.sleep(PAUSE)
        self._start += time.monotonic() - asked  # the wait is not the model's time
        self._account.write(BillingEvent(key=self._key, event="sent"))

    @override
    def refund(self) -> None:
        self._account.write(BillingEvent(key=self._key, event="refunded"))
        self._context.refund_call(self._request)

    @override
    def discard(self, reply: Reply) -> None:
        self._account.write(BillingEvent(key=self._key, event="discarded", reply=reply, listed_cost=self._pay(reply)))

    def keep(self, reply: Reply) -> None:
        seconds = time.monotonic() - self._start
        self._account.write(Call(key=self._key, seconds=seconds, reply=reply, listed_cost=self._pay(reply)))
        if self._is_capped and self._context.allowance_left().dearest is None:
            raise ProviderRefusal("the server does not count tokens, so --max-cost cannot hold. Use --max-calls")

    def close(self) -> None:
        """An attempt that is still open was billed, at a cost that nobody has told us."""
        self._context.settle_call(self._request, None)

    def _pay(self, reply: Reply) -> float | None:
        """Settle with the allowance, and return the cost by the table."""
        if self._prices is None:
            return None
        listed_cost = self._prices.listed_cost(self._key, reply)
        self._context.settle_call(self._request, self._prices.cost(self._key, reply, listed_cost))
        return listed_cost
