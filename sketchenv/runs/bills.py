"""The logs of an episode's paid calls, and what they add up to."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple, TypeVar

from pydantic import BaseModel

from sketchenv.chat.messages import Reply
from sketchenv.models.dropped_prompts import PromptSize
from sketchenv.models.tokens import Tokens
from sketchenv.records.episode import to_line
from sketchenv.runs.allowance import LONGEST_REPLY
from sketchenv.runs.folder import RunFolder
from sketchenv.runs.prices import RunPrices
from sketchenv.runs.resuming import RunError


class PaidCall(BaseModel):
    """A model's answer, as a run stores it."""

    key: str  # names the call within its episode
    seconds: float
    reply: Reply
    listed_cost: float | None = None  # in dollars, by the table of prices at the time
    prompt: PromptSize | None = None


class BillingEvent(BaseModel):
    """One attempt at a call being sent, refunded or discarded, as a run logs it."""

    key: str
    event: Literal["sent", "refunded", "discarded"]
    worst: Tokens | None = None  # the most that a sent one can use. Runs before version 3 lack it
    held: float = 0  # the dollars that a cap set aside for it
    reply: Reply | None = None  # a discarded one, for its tokens
    listed_cost: float | None = None


class Attempt(NamedTuple):
    """A request that the provider may have charged for, and its answer if one came."""

    key: str
    worst: Tokens | None = None
    held: float = 0
    call: PaidCall | None = None


class Bill(NamedTuple):
    """The requests and the answers of one episode."""

    attempts: list[Attempt]

    @property
    def calls(self) -> list[PaidCall]:
        """The answers, with the discarded ones."""
        return [attempt.call for attempt in self.attempts if attempt.call]

    def costs(self, prices: RunPrices) -> list[float]:
        """The dollars of each call whose cost is known."""
        costs = (prices.cost(call.key, call.reply, call.listed_cost) for call in self.calls)
        return [cost for cost in costs if cost is not None]

    def at_risk(self, prices: RunPrices) -> float:
        """The most that the other requests can have cost, in dollars."""
        longest_prompt = max((call.reply.input_tokens for call in self.calls), default=0)
        total = 0.0
        for key, worst, held, call in self.attempts:
            if not call or prices.cost(key, call.reply, call.listed_cost) is None:
                tokens = worst or Tokens(longest_prompt, prices.own_limit(key) or LONGEST_REPLY)
                pictures = len(call.reply.images) + call.reply.pictures if call else 1
                total += max(held, prices.dearest(key, tokens) + prices.dearest_drawings(key, tokens.prompt, pictures))
        return total


Line = TypeVar("Line", bound=BaseModel)


def read_calls(folder: RunFolder, name: str, with_images: bool = True) -> list[PaidCall]:
    """The answers in the log of this `name`, in a run's `folder`.

    Pictures are slow to decode. Unless it is `with_images`, they are only counted, in `Reply.pictures`.
    """
    return _read_log(folder, name, PaidCall, with_images)


def read_bill(folder: RunFolder, name: str) -> Bill:
    """What an episode has cost, from its calls and the log of requests beside them."""
    attempts: dict[str, list[Attempt]] = defaultdict(list)

    def answer(call: PaidCall) -> None:
        own = attempts[call.key]
        sent = own.pop() if own and not own[-1].call else Attempt(call.key)  # a run may lack the log of requests
        own.append(sent._replace(call=call))

    for event in _read_log(folder, requests_log(name), BillingEvent, with_images=False):
        if event.event == "sent":
            attempts[event.key].append(Attempt(event.key, event.worst, event.held))
        elif event.reply:
            answer(PaidCall(key=event.key, seconds=0, reply=event.reply, listed_cost=event.listed_cost))
        else:
            del attempts[event.key][-1:]
    for call in read_calls(folder, name, with_images=False):
        answer(call)
    return Bill([attempt for own in attempts.values() for attempt in own])


def bills_in(folder: RunFolder) -> Iterator[Bill]:
    """Yield every bill in a run's `folder`, also from settings that it had before it got its first answer."""
    for stem in {name.rpartition(".")[0] for name in folder.names("calls/*/[0-9]*.*")}:
        yield read_bill(folder, f"{stem}.jsonl")


def copy_calls(source: RunFolder, target: RunFolder, name: str, keeps: Callable[[PaidCall], bool]) -> None:
    """Copy some of an episode's answers to another run. The others were paid for too, and stay on its bill."""
    calls, events = read_calls(source, name), _read_log(source, requests_log(name), BillingEvent)
    kept, dropped = [call for call in calls if keeps(call)], [call for call in calls if not keeps(call)]
    if dropped:
        logged = {event.key for event in events}
        events += [BillingEvent(key=call.key, event="sent") for call in calls if call.key not in logged]
        events += [
            BillingEvent(key=call.key, event="discarded", reply=call.reply, listed_cost=call.listed_cost)
            for call in dropped
        ]
    for log, lines in ((name, kept), (requests_log(name), events)):
        if lines:
            target.replace(log, map(to_line, lines))


def requests_log(calls_log: str) -> str:
    """The name of the log of requests that lies beside a `calls_log`."""
    return calls_log.removesuffix(".jsonl") + ".requests"


def _read_log(folder: RunFolder, name: str, kind: type[Line], with_images: bool = True) -> list[Line]:
    try:
        lines = map(json.loads, folder.read(name).splitlines())
        return [kind(**(line if with_images else _without_images(line))) for line in lines]
    except (ValueError, TypeError, AttributeError) as error:
        raise RunError(f"{folder.path / name} is damaged: {error}") from error


def _without_images(line: dict[str, Any]) -> dict[str, Any]:
    if reply := line.get("reply"):
        reply["pictures"] = reply.get("pictures", 0) + len(reply.pop("images", ()))
    return line
