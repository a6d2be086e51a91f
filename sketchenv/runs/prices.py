"""The prices of one run's calls: its model's, its image tool's, and its judge's."""

from typing import Any

from sketchenv.chat.messages import Reply
from sketchenv.models.image_requests import IMAGE_API, image_tool, most_picture_tokens
from sketchenv.models.openai_responses import image_tool_tokens
from sketchenv.models.prices import GivenPrice, ListedPrice, Price, dearest, given_price, listed_price
from sketchenv.models.tokens import EDITED_PICTURE, Tokens, is_counted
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

    @property
    def extra(self) -> dict[str, Any]:
        """The user's own fields in each of the agent's requests."""
        return self._settings.model.get("extra", {})

    def tool_price(self) -> Price | None:
        """The price of the model behind the image tool: the given rates for pictures, or else the table's."""
        given = self.price_of("")
        if isinstance(given, GivenPrice) and given.image_input is not None and given.image_output is not None:
            return GivenPrice(given.image_input, given.image_output, given.image_input, given.image_input)
        return self._listed_tool()

    def source(self) -> str:
        """Where the prices come from, in words."""
        sources = []
        for key, whose in (("", ""), (JUDGE, "for the judge, ")):
            if ":" in self.model_of(key) and (price := self.price_of(key)):  # a model, or a user's class
                sources.append(whose + price.source)
        if sources and isinstance(tool := self.tool_price(), ListedPrice):
            sources.append(f"for the image tool, {tool.source}")
        return "; ".join(sources)

    def listed_cost(self, key: str, reply: Reply) -> float | None:
        """A reply's cost in dollars by the table, now, or None.

        A run stores it with the answer, because prices change.
        """
        return _dollars(reply, self._listed(key), self._listed_tool())

    def cost(self, key: str, reply: Reply, listed_cost: float | None = None) -> float | None:
        """A reply's cost in dollars. It is None if any part of it has no price, or the server did not count its
        tokens."""
        if not is_counted(reply):
            return None
        if listed_cost is not None and (key.startswith(JUDGE) or not self._settings.price):
            return listed_cost
        return _dollars(reply, self.price_of(key), self.tool_price())

    def dearest(self, key: str, tokens: Tokens) -> float:
        """The most that a request of so many `tokens` can cost, in dollars. It is 0 without a price."""
        price, cache = self.price_of(key), self.extra.get("cache_control")
        return dearest(price, tokens, caches_for_an_hour="1h" in str(cache)) if price else 0.0

    def dearest_drawings(self, key: str, prompt_tokens: int, pictures: int) -> float:
        """The most that the image tool can add to a request, for so many `pictures`. It is 0 without a price."""
        tool, price = image_tool(self.extra), self.tool_price()
        if key.startswith(JUDGE) or not (tool and price):
            return 0.0
        return pictures * dearest(price, Tokens(prompt_tokens + EDITED_PICTURE, most_picture_tokens(tool)))

    def own_limit(self, key: str) -> int | None:
        """The token limit that the user gave for the call with this `key`, if any."""
        return None if key.startswith(JUDGE) else self._settings.model.get("max_tokens")

    def _listed(self, key: str) -> ListedPrice | None:
        if key.startswith(JUDGE):
            return listed_price(self.model_of(key), (self._settings.options.get("judge_url") or "").partition("://")[2])
        model = self._settings.model
        return listed_price(self.model_of(key), model.get("server", ""), model.get("extra"))

    def _listed_tool(self) -> ListedPrice | None:
        """A tool that names no model gets the server's default, which changes."""
        name = (image_tool(self.extra) or {}).get("model")
        return listed_price(f"{IMAGE_API}:{name}", self._settings.model.get("server", "")) if name else None


def _dollars(reply: Reply, price: Price | None, tool_price: Price | None = None) -> float | None:
    if not (price and is_counted(reply)) or (reply.image_output_tokens and not price.covers_pictures):
        return None
    drawn = image_tool_tokens(reply)
    of_tool = _dollars(drawn, tool_price) if drawn else 0
    return None if of_tool is None else price.dollars(reply) + of_tool
