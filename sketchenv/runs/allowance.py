"""What a run may still spend."""

import dataclasses
import math
from typing import NamedTuple

from sketchenv.chat.messages import Reply
from sketchenv.models import ProviderRefusal, Room
from sketchenv.models.tokens import Tokens

LONGEST_REPLY = 2**17  # tokens; just over the 128,000 that the large providers allow
ROOMY_REPLY, SHORTEST_REPLY = 2**15, 256
HEADROOM = 4  # times the longest reply so far
SHARES = 16  # of what is left, so that as many requests can be in flight
TOLERATED_EXCESS = 1.05  # of a reply over its limit, for some servers count a few tokens of their own


class Stopped(Exception):
    """The run is ending, and this job stays unfinished."""


class Quote(NamedTuple):
    """The most that a request can cost, in dollars: for its prompt, and for each token that its limit allows."""

    prompt: float = 0
    per_token: float = 0
    room: Room = Room()


class Grant(NamedTuple):
    """A request's token limit, and the dollars that are set aside for it."""

    limit: int
    held: float


class RepliesSeen(NamedTuple):
    """What replies have shown. Each field only ever rises."""

    is_counted: bool = False  # whether the server has counted any reply's tokens
    longest: int = 0
    prompt_excess: float = 1  # a count, over what we took to be the most
    reply_excess: float = 1

    @classmethod
    def of(cls, reply: Reply, worst: Tokens | None) -> "RepliesSeen":
        """What a counted `reply` shows, whose request was taken to use `worst` at most."""
        excess = (reply.input_tokens / worst.prompt, reply.output_tokens / worst.reply) if worst else ()
        return cls(True, reply.output_tokens, *excess)

    def plus(self, other: "RepliesSeen") -> "RepliesSeen":
        """What these replies and those of `other` have shown."""
        return RepliesSeen(
            self.is_counted or other.is_counted,
            max(self.longest, other.longest),
            max(self.prompt_excess, other.prompt_excess),
            max(self.reply_excess, other.reply_excess),
        )


@dataclasses.dataclass
class Allowance:
    """The calls and dollars that a run has left.

    Each request in flight holds the most that it can cost, which a limit on its reply's tokens makes finite.
    """

    calls: float = math.inf
    dollars: float = math.inf
    seen: RepliesSeen = dataclasses.field(default_factory=RepliesSeen)
    ran_out_of: str = ""  # "calls" or "dollars"
    held: dict[str, float] = dataclasses.field(default_factory=dict)  # by request

    def take(self, request: str, quote: Quote) -> Grant | None:
        """What a request may be sent with now, or None if it must wait for others to come back.

        Raises `Stopped` if it never may, and whatever `check_limits_hold` does.
        """
        self.settle(request)  # an earlier attempt, if it was billed and gave no answer
        self.check_limits_hold()
        if self.calls <= 0:
            self.ran_out_of = "calls"
            raise Stopped
        prompt, per_token = quote.prompt * self.seen.prompt_excess, quote.per_token * self.seen.reply_excess

        def tokens_for(dollars: float) -> float:
            return (dollars - prompt) / per_token if per_token else math.copysign(math.inf, dollars - prompt)

        shortest, longest = quote.room.shortest, quote.room.longest or math.inf
        roomy = max(ROOMY_REPLY, HEADROOM * self.seen.longest, shortest)
        wanted = min(longest, max(roomy, min(LONGEST_REPLY, tokens_for(self.dollars / SHARES))))
        limit = min(wanted, tokens_for(self.dollars - sum(self.held.values())))
        goes_alone = limit < wanted or (self.dollars < math.inf and not self.seen.is_counted)
        if self.held and goes_alone:
            return None
        if limit < min(longest, max(shortest, SHORTEST_REPLY, self.seen.longest + 1)):  # it might well be paid and cut
            self.ran_out_of = "dollars"
            raise Stopped
        self.calls -= 1
        self.held[request] = prompt + int(limit) * per_token
        return Grant(int(limit), self.held[request])

    def check_limits_hold(self) -> None:
        """Raise `ProviderRefusal` if dollars are capped, and a server has broken the bounds that the cap rests on."""
        if self.dollars < math.inf and self.seen.reply_excess > TOLERATED_EXCESS:
            passed = f" It has been passed by ${-self.dollars:,.2f} so far." if self.dollars < 0 else ""
            raise ProviderRefusal(
                f"the server wrote {self.seen.reply_excess:,.1f} times the tokens that a request's limit allowed, "
                f"so --max-cost cannot hold.{passed} To go on, give --max-calls in its place"
            )
        if self.dollars < 0 and self.seen.prompt_excess > TOLERATED_EXCESS:
            raise ProviderRefusal(
                f"the server counted {self.seen.prompt_excess:,.1f} times the tokens that were set aside for a prompt, "
                f"and --max-cost has been passed by ${-self.dollars:,.2f}. A higher one will allow for that"
            )

    def settle(self, request: str, cost: float | None = None, seen: RepliesSeen | None = None) -> None:
        """Pay the `cost` of a `request` that has ended. If that is unknown, it has spent all that it held."""
        if request in self.held:
            hold = self.held.pop(request)
            self.dollars -= hold if cost is None else cost
            self.seen = self.seen.plus(seen or RepliesSeen())

    def refund(self, request: str) -> None:
        """Give back the call and the dollars that a `request` held, because it was not billed."""
        self.held.pop(request, None)
        self.calls += 1
