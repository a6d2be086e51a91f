"""What a run may still spend."""

import dataclasses
import math


class Stopped(Exception):
    """The run is ending, and this job stays unfinished."""


@dataclasses.dataclass
class Allowance:
    """The calls and dollars that a run has left.

    A reply's cost is known only once it has come, so each request in flight holds what it might cost: its `quote`, and
    on top of that the dearest call so far. Until there is one, requests go singly.
    """

    calls: float = math.inf
    dollars: float = math.inf
    dearest: float | None = None
    expected: float = 0  # what the dearest call of a study's other runs would cost in this one
    ran_out_of: str = ""  # "calls" or "dollars"
    held: dict[str, float] = dataclasses.field(default_factory=dict)  # by request

    def take(self, request: str, quote: float) -> bool:
        """Whether a request may be sent now, or must ask again when others have come back. Raises if it never may."""
        self.settle(request, None)  # an earlier attempt, if it was billed and gave no answer
        hold = quote + max(self.dearest or 0, self.expected)
        fits = sum(self.held.values()) + hold <= self.dollars
        if self.calls <= 0 or not (fits or self.held):
            self.ran_out_of = "calls" if self.calls <= 0 else "dollars"
            raise Stopped
        is_price_unknown = self.dearest is None and self.dollars < math.inf
        if not fits or (self.held and is_price_unknown):
            return False
        self.calls -= 1
        self.held[request] = hold
        return True

    def settle(self, request: str, cost: float | None) -> None:
        """Pay the `cost` of a `request` that has ended. If that is unknown, it has spent all that it held."""
        hold = self.held.pop(request, None)
        if hold is None:
            return
        self.dollars -= hold if cost is None else cost
        if cost is not None:
            self.dearest = max(cost, self.dearest or 0)

    def refund(self, request: str) -> None:
        """Give back the call and the dollars that a `request` held, because it was not billed."""
        self.held.pop(request, None)
        self.calls += 1
