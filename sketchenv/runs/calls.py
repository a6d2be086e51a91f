"""Paid calls. Each request is logged before it is sent, and each answer is on disk before it is used."""

import dataclasses
import math
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from typing import Any, Self

from typing_extensions import override

from sketchenv.chat.messages import Message, Reply
from sketchenv.models import Meter, Model, ProviderError, ProviderRefusal, Room, Unanswerable
from sketchenv.models.dropped_prompts import PromptSize, check_nothing_dropped, size_of
from sketchenv.models.openai_responses import with_phases
from sketchenv.models.tokens import Tokens, is_counted, most_tokens
from sketchenv.records.episode import to_line
from sketchenv.runs.allowance import LONGEST_REPLY, Quote, RepliesSeen
from sketchenv.runs.bills import BillingEvent, PaidCall, read_calls, requests_log
from sketchenv.runs.context import RunContext
from sketchenv.runs.prices import JUDGE, RunPrices
from sketchenv.tools import Tool
from sketchenv.util.threads import in_own_thread

PAUSE = 0.02  # seconds before a request asks the allowance again
WORDLESS_ATTEMPTS, WORDLESS_CALLS = 2, 3  # of a model that has yet to say anything: to fail a call, and to stop a run


class CallCache:
    """One episode's way to its model and its judge. A resumed episode reads its answers back.

    If its env `plays_pictures`, a picture is as good an answer as words are.
    """

    def __init__(
        self,
        model: Model | None,
        context: RunContext,
        name: str,
        prices: RunPrices | None = None,
        plays_pictures: bool = False,
    ) -> None:
        self._model, self._account, self._plays_pictures = model, _Account(context, name, prices), plays_pictures
        self._answers = {call.key: call for call in read_calls(context, name)}
        self._unanswerable: dict[str, Unanswerable] = {}
        self._speakers: set[bool] = set()  # those known to have words in the run: True is the judge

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
        if key in self._unanswerable:
            raise self._unanswerable[key]
        if key not in self._answers:
            if model is None:
                raise ProviderError("this run has no model")
            try:
                self._answers[key] = self._call(model, key, messages, tools, temperature)
            except Unanswerable as error:
                self._unanswerable[key] = error
                raise
        return self._answers[key].reply

    def _call(
        self, model: Model, key: str, messages: Sequence[Message], tools: Sequence[Tool], temperature: float | None
    ) -> PaidCall:
        """A reply that shows a fault of the setup is paid for but not kept, so that a mended setup is asked afresh."""
        earlier = [call for call in list(self._answers.values()) if _is_judges(call.key) == _is_judges(key)]
        messages = with_phases(messages, [call.reply for call in earlier])
        meter = _CallMeter(self._account, key, most_tokens(model.name, messages, tools, model.only_edits))
        try:
            for _ in range(WORDLESS_ATTEMPTS):
                reply = model.complete(messages, tools, temperature, meter)
                if (
                    self._says_anything(key, reply)
                    or reply.truncated
                    or (not model.only_edits and self._has_spoken(key))
                ):
                    break
                meter.discard(reply)
            else:
                is_a_pattern = self._account.context.count_wordless_call() >= WORDLESS_CALLS
                raise (ProviderRefusal if is_a_pattern else ProviderError)(self._why_wordless(model.name, key, reply))
            try:
                if not model.is_local:  # which drops nothing, and may have any tokenizer
                    sizes = [(call.prompt, call.reply) for call in earlier if call.prompt]
                    check_nothing_dropped(messages, reply, sizes)
            except ProviderRefusal:
                meter.discard(reply)
                raise
            return meter.keep(reply, size_of(messages))
        finally:
            meter.close()

    def _has_spoken(self, key: str) -> bool:
        """Whether whoever answers this call has any words in the run. If so, an empty reply is its own doing."""
        speaker = _is_judges(key)
        if speaker not in self._speakers and any(
            self._says_anything(key, call.reply) for call in self._calls_of_run() if _is_judges(call.key) == speaker
        ):
            self._speakers.add(speaker)
        return speaker in self._speakers

    def _can_play_pictures(self, key: str) -> bool:
        return self._plays_pictures and not _is_judges(key)

    def _says_anything(self, key: str, reply: Reply) -> bool:
        return bool(reply.text.strip() or reply.calls or (reply.images and self._can_play_pictures(key)))

    def _why_wordless(self, name: str, key: str, reply: Reply) -> str:
        if reply.pictures and self._can_play_pictures(key):
            return f"{name} has answered only with pictures that could not be kept. {' '.join(reply.notes)}".strip()
        if reply.pictures or reply.images:
            return f"{name} has answered only with pictures, which cannot be played here. Use a model that writes text"
        if reply.reasoning.strip():
            return (
                f"{name} has answered only in reasoning_content, with an empty reply. "
                "The server's reasoning parser may not suit the model: see vLLM's --reasoning-parser"
            )
        return f"{name} has given only empty replies. Check the server's chat template and its stop tokens"

    def _calls_of_run(self) -> Iterator[PaidCall]:
        """This episode's come first, which spares the disk."""
        yield from list(self._answers.values())
        context = self._account.context
        for name in context.names("calls/**/*.jsonl"):
            yield from read_calls(context, name)


def _is_judges(key: str) -> bool:
    return key.startswith(JUDGE)


@dataclasses.dataclass
class _Account:
    """Where an episode's calls are written down, and at what prices."""

    context: RunContext
    name: str
    prices: RunPrices | None
    lock: threading.Lock = dataclasses.field(default_factory=threading.Lock)

    def write(self, line: PaidCall | BillingEvent, syncs: bool = True) -> None:
        name = self.name if isinstance(line, PaidCall) else requests_log(self.name)
        with self.lock:
            self.context.append(name, to_line(line), syncs)

    def sync_requests(self) -> None:
        self.context.sync(requests_log(self.name))


class _CallMeter(Meter):
    """Logs one call's attempts, and takes each from the run's allowance."""

    def __init__(self, account: _Account, key: str, prompt_tokens: int) -> None:
        self._account, self._context, self._prices, self._key = account, account.context, account.prices, key
        self._request, self._start = f"{account.name} {key}", time.monotonic()
        allowance = self._context.allowance_left()
        self._is_capped, self._has_any_cap = (
            allowance.dollars < math.inf,
            min(allowance.dollars, allowance.calls) < math.inf,
        )
        self._syncs: list[Future[None]] = []
        self._worst = Tokens(prompt_tokens, LONGEST_REPLY)

    @override
    def charge(self, room: Room | None = None) -> int | None:
        room = room or Room.of_limit((self._prices and self._prices.own_limit(self._key)) or LONGEST_REPLY)
        asked, quote = time.monotonic(), self._quote(room)
        while (grant := self._context.take_call(self._request, quote)) is None:
            time.sleep(PAUSE)
        self._start += time.monotonic() - asked  # the wait is not the model's time
        self._worst = self._worst._replace(reply=grant.limit * room.replies)
        sent = BillingEvent(key=self._key, event="sent", worst=self._worst, held=grant.held)
        self._account.write(sent, syncs=self._has_any_cap)
        if not self._has_any_cap:  # nothing rests on the line, so it may reach the disk while the request travels
            self._syncs.append(in_own_thread(self._account.sync_requests))
        return grant.limit if self._is_capped else None

    @override
    def refund(self) -> None:
        self._account.write(BillingEvent(key=self._key, event="refunded"))
        self._context.refund_call(self._request)

    @override
    def discard(self, reply: Reply) -> None:
        self._account.write(BillingEvent(key=self._key, event="discarded", reply=reply, listed_cost=self._pay(reply)))
        self._context.allowance_left().check_limits_hold()

    def keep(self, reply: Reply, prompt: PromptSize) -> PaidCall:
        seconds = time.monotonic() - self._start
        call = PaidCall(key=self._key, seconds=seconds, reply=reply, listed_cost=self._pay(reply), prompt=prompt)
        self._account.write(call)
        if self._is_capped and not self._context.allowance_left().seen.is_counted:
            raise ProviderRefusal("the server does not count tokens, so --max-cost cannot hold. Use --max-calls")
        if self._is_capped and self._prices and is_counted(reply) and self._prices.cost(self._key, reply) is None:
            raise ProviderRefusal(
                "a reply's pictures have no price, so --max-cost cannot hold. Give --price, or use --max-calls"
            )
        self._context.allowance_left().check_limits_hold()
        return call

    def close(self) -> None:
        """An attempt that is still open was billed, at a cost that nobody has told us."""
        self._context.settle_call(self._request)
        for sync in self._syncs:
            sync.result()

    def _quote(self, room: Room) -> Quote:
        if not (self._prices and self._is_capped):
            return Quote(room=room)
        prompt, whole = (self._prices.dearest(self._key, Tokens(self._worst.prompt, n)) for n in (0, LONGEST_REPLY))
        return Quote(prompt, room.replies * (whole - prompt) / LONGEST_REPLY, room)

    def _pay(self, reply: Reply) -> float | None:
        """Settle with the allowance, and return the cost by the table."""
        if self._prices is None:
            return None
        listed_cost = self._prices.listed_cost(self._key, reply)
        seen = RepliesSeen.of(reply, self._worst) if is_counted(reply) else None
        self._context.settle_call(self._request, self._prices.cost(self._key, reply, listed_cost), seen)
        return listed_cost
