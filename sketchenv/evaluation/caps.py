"""Caps on a run's calls and cost. They hold over every invocation, so what is spent is read from the folder."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from sketchenv.evaluation.plans import RunPlan
from sketchenv.models import is_model
from sketchenv.models.image_requests import draws_itself, image_tool
from sketchenv.models.tokens import is_counted
from sketchenv.runs.allowance import Allowance, RepliesSeen
from sketchenv.runs.bills import bills_in
from sketchenv.runs.folder import RunFolder
from sketchenv.runs.prices import JUDGE, RunPrices


class Spending(NamedTuple):
    """What a run has used so far."""

    calls: int = 0
    dollars: float = 0  # a request of unknown cost counts as the most that it can have cost
    seen: RepliesSeen = RepliesSeen()


def spending_of(folder: RunFolder) -> Spending:
    """What the run in a `folder` has used, from its logs of calls. An empty folder has used nothing."""
    if not folder.is_run:
        return Spending()
    calls, dollars, seen, prices = 0, 0.0, RepliesSeen(), RunPrices(folder.settings())
    for bill in bills_in(folder):
        calls += len(bill.attempts)
        dollars += sum(bill.costs(prices)) + bill.at_risk(prices)
        for attempt in bill.attempts:
            if attempt.call and is_counted(attempt.call.reply):
                seen = seen.plus(RepliesSeen.of(attempt.call.reply, attempt.worst))
    return Spending(calls, dollars, seen)


class Caps(NamedTuple):
    """The most calls and dollars that a run may use in all. None is no cap."""

    calls: int | None = None
    dollars: float | None = None
    elsewhere: Sequence[Spending] = ()  # by the other runs that they cover

    @property
    def is_set(self) -> bool:
        """Whether there is any cap."""
        return self.calls is not None or self.dollars is not None

    def check(self, plan: RunPlan) -> None:
        """Raise if a cap could not hold."""
        if self.is_set and not plan.calls_models:
            raise ValueError(f"{'max_cost' if self.calls is None else 'max_calls'}: this run calls no language model")
        if self.dollars is None:
            return
        if math.isnan(self.dollars):
            raise ValueError("max_cost must be a number of dollars")
        prices = RunPrices(plan.settings)
        for key, is_called in (("", is_model(plan.settings.agent)), (JUDGE, plan.has_paid_judge)):
            if is_called and not prices.price_of(key):
                raise ValueError(f"--max-cost needs a price, and {prices.model_of(key)} has none listed. Give --price")
        if image_tool(prices.extra):
            raise ValueError(
                "--max-cost cannot hold with the image_generation tool, whose tokens no limit bounds and the server "
                "may leave uncounted. Use --max-calls, or the agent openai-image:MODEL"
            )
        price = prices.price_of("")
        if price and draws_itself(plan.settings.agent, prices.extra) and not price.covers_pictures:
            raise ValueError(
                f"--max-cost needs a price, and the pictures of {plan.settings.agent} have none listed. Give --price"
            )

    def allowance_of(self, folder: RunFolder) -> Allowance:
        """What the run in a `folder` has left under these caps."""
        if not self.is_set:
            return Allowance()
        own = spending_of(folder)
        calls, dollars = (math.inf if cap is None else cap for cap in (self.calls, self.dollars))
        for spent in (own, *self.elsewhere):
            calls, dollars = calls - spent.calls, dollars - spent.dollars
        longest = max(spent.seen.longest for spent in (own, *self.elsewhere))
        return Allowance(calls, dollars, own.seen._replace(longest=longest))
