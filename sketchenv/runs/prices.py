"""The prices of one run's calls: its model's, and its judge's."""

from sketchenv.chat.messages import Reply
from sketchenv.models.prices import ListedPrice, Price, dearest, given_price, listed_price
from sketchenv.models.tokens import Tokens, is_counted
from sketchenv.runs.settings import RunSettings

JUDGE = "judge/"  # begins the key of a judge's call


class RunPrices:
    """The prices of a run with these `settings`.

    One that the user gave is the agent's, and also the judge's if the table lacks that.
    """

    def __init__(self, settings: RunSettings) -> None:
        self._settings = settings
        self._prices: dict[bool, Price | None] = {}  # by whether it is the judge's

    def model_of(self, key: str) -> str:
        """Who answers the call with this key."""
        return self._settings.options.get("judge", "") if key.startswith(JUDGE) else self._settings.agent

    def price_of(self, key: str) -> Price | None:
        """The price of the model that answers the call with this `key`, or None if it is unknown."""
        is_judge = key.startswith(JUDGE)
        if is_judge not in self._prices:
            listed, rates = self._listed(key), self._settings.price
            if rates and not (listed and is_judge):
                self._prices[is_judge] = given_price(rates, self.model_of(key), listed)
            else:
                self._prices[is_judge] = listed
        return self._prices[is_judge]

    def source(self) -> str:
        """Where the prices come from, in words."""
        sources = []
        for key, whose in (("", ""), (JUDGE, "for the judge, ")):
            if ":" in self.model_of(key) and (price := self.price_of(key)):  # a model, or a user's class
                sources.append(whose + price.source)
        return "; ".join(sources)

    def listed_cost(self, key: str, reply: Reply) -> float | None:
        """A reply's cost in dollars by the table, now, or None.

        A run stores it with the answer, because prices change.
        """
        listed = self._listed(key)
        return listed.dollars(reply) if listed and is_counted(reply) else None

    def cost(self, key: str, reply: Reply, listed_cost: float | None = None) -> float | None:
        """A reply's cost in dollars. It is None without a price, or if the server did not count the tokens."""
        if not is_counted(reply):
            return None
        if listed_cost is not None and (key.startswith(JUDGE) or not self._settings.price):
            return listed_cost
        price = self.price_of(key)
        return price.dollars(reply) if price else None

    def dearest(self, key: str, tokens: Tokens) -> float:
        """The most that a request of so many `tokens` can cost, in dollars. It is 0 without a price."""
        price, cache = self.price_of(key), self._settings.model.get("extra", {}).get("cache_control")
        return dearest(price, tokens, caches_for_an_hour="1h" in str(cache)) if price else 0.0

    def own_limit(self, key: str) -> int | None:
        """The token limit that the user gave for the call with this `key`, if any."""
        return None if key.startswith(JUDGE) else self._settings.model.get("max_tokens")

    def _listed(self, key: str) -> ListedPrice | None:
        if key.startswith(JUDGE):
            return listed_price(self.model_of(key), (self._settings.options.get("judge_url") or "").partition("://")[2])
        model = self._settings.model
        return listed_price(self.model_of(key), model.get("server", ""), model.get("extra"))
