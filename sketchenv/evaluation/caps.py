"""Caps on a run's calls and cost. They hold over every invocation, so what is spent is read from the folder."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from sketchenv.chat.messages import Reply
from sketchenv.evaluation.agent_names import is_model
from sketchenv.evaluation.plans import Plan
from sketchenv.runs.allowance import Allowance
from sketchenv.runs.calls import read_bill
from sketchenv.runs.folder import RunFolder, log_name
from sketchenv.runs.prices import JUDGE, RunPrices


class Spending(NamedTuple):
    """What a run has used so far."""

    calls: int = 0
    dollars: float = 0  # a request of unknown cost counts as the dearest
    dearest: float | None = None
    longest: Reply = Reply()  # the tokens of the longest reply


def spending_of(folder: RunFolder) -> Spending:
    """What the run in a `folder` has used, from its logs of calls. An empty folder has used nothing."""
    if not folder.is_run:
        return Spending()
    settings = folder.settings()
    calls, costs, lengths, prices = 0, [], set(), RunPrices(settings)
    for key in settings.episodes():
        bill = read_bill(folder, log_name("calls", key))
        calls += bill.requests
        costs += bill.costs(prices)
        lengths |= {(call.reply.output_tokens, call.reply.input_tokens) for call in bill.calls}
    dearest = max(costs, default=None)
    written, sent = max(lengths, default=(0, 0))
    dollars = sum(costs) + max(calls - len(costs), 0) * (dearest or 0)
    return Spending(calls, dollars, dearest, Reply(input_tokens=sent, output_tokens=written))


class Caps(NamedTuple):
    """The most calls and dollars that a run may use in all. None is no cap."""

    calls: int | None = None
    dollars: float | None = None
    elsewhere: Sequence[Spending] = ()  # by the other runs that they cover

    @property
    def is_set(self) -> bool:
        """Whether there is any cap."""
        return self.calls is not None or self.dollars is not None

    def check(self, plan: Plan) -> None:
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

    def allowance_of(self, folder: RunFolder) -> Allowance:
        """What the run in a `folder` has left under these caps."""
        if not self.is_set:
            return Allowance()
        own, prices = spending_of(folder), RunPrices(folder.settings())
        calls, dollars = (math.inf if cap is None else cap for cap in (self.calls, self.dollars))
        for spent in (own, *self.elsewhere):
            calls, dollars = calls - spent.calls, dollars - spent.dollars
        expected = max((prices.cost("", spent.longest) or 0 for spent in self.elsewhere), default=0)
        return Allowance(calls, dollars, own.dearest, expected)
