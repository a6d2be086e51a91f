"""What a reply costs, in dollars: by the table of genai-prices, or at the user's own rates."""

import dataclasses
import functools
import importlib.metadata
import itertools
import math
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, ClassVar

from sketchenv.chat.messages import Reply
from sketchenv.models.image_requests import IMAGE_API
from sketchenv.models.tokens import Tokens

ANTHROPIC_READ, ANTHROPIC_WRITE = 0.1, 1.25  # its usual prices for the cache, as shares of the price of input
TIER_FIELDS = ("service_tier", "speed")  # of a request, which change its price
# genai-prices wants to be told that no token is of two kinds.
_OVERLAPS = ("cache_image_read_tokens", "cache_image_write_tokens", "output_image_reasoning_tokens")


@dataclasses.dataclass(frozen=True)
class ListedPrice:
    """The table's price at the time of asking. It knows long contexts, caches, reasoning and tiers of service."""

    provider: Any
    model: Any
    tier: Mapping[str, str]

    @property
    def source(self) -> str:
        """Where the price comes from, in words."""
        version = importlib.metadata.version("genai-prices")
        return f"{self.provider.name}'s price for {self.model.id}, in genai-prices {version}"

    @property
    def covers_pictures(self) -> bool:
        """Whether it has a rate for pictures that the model makes. Those cost many times as much as text."""
        return _covers_pictures(self.model)

    def dollars(self, reply: Reply) -> float:
        """What a `reply` and its request cost."""
        from genai_prices import Usage

        read, written = _cached(reply)
        for_an_hour = (reply.usage.get("cache_creation") or {}).get("ephemeral_1h_input_tokens") or 0
        seen, drawn = _pictures(reply)
        usage = Usage(
            input_tokens=reply.input_tokens,
            cache_read_tokens=read,
            cache_write_tokens=written,
            cache_write_1h_tokens=min(for_an_hour, written),
            output_tokens=reply.output_tokens,
            output_reasoning_tokens=min(reply.reasoning_tokens, reply.output_tokens - drawn),
            input_image_tokens=seen,
            output_image_tokens=drawn,
            **dict.fromkeys(_OVERLAPS, 0),
        )
        served = {"service_tier": reply.service_tier, "speed": reply.usage.get("speed")}
        tier = {**self.tier, **{field: value for field, value in served.items() if value}}
        return float(self.model.calc_price(usage, self.provider, price_context=tier).total_price)


@dataclasses.dataclass(frozen=True)
class GivenPrice:
    """Dollars for a million tokens. Reasoning counts as output, and pictures as text unless they have rates."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    image_input: float | None = None
    image_output: float | None = None
    covers_pictures: ClassVar[bool] = True

    @property
    def source(self) -> str:
        """Where the price comes from, in words."""
        pictures = (
            "" if self.image_output is None else f"; pictures ${self.image_input:g} in, ${self.image_output:g} out"
        )
        return (
            f"the given price: ${self.input:g} in, ${self.output:g} out, and ${self.cache_read:g} read from the cache "
            f"or ${self.cache_write:g} written to it, for a million tokens{pictures}"
        )

    def dollars(self, reply: Reply) -> float:
        """What a `reply` and its request cost."""
        read, written = _cached(reply)
        fresh = reply.input_tokens - read - written
        prompt = fresh * self.input + read * self.cache_read + written * self.cache_write
        total = prompt + reply.output_tokens * self.output
        if self.image_input is not None and self.image_output is not None:
            seen, drawn = _pictures(reply)
            total += seen * (self.image_input - self.input) + drawn * (self.image_output - self.output)
        return total / 1e6


Price = ListedPrice | GivenPrice


def dearest(price: Price, tokens: Tokens, caches_for_an_hour: bool = False) -> float:
    """The most that so many `tokens` can cost. An account's settings can make any request a priority one."""
    usage = {"cache_creation": {"ephemeral_1h_input_tokens": tokens.prompt}} if caches_for_an_hour else {}
    plain = Reply(input_tokens=tokens.prompt, output_tokens=tokens.reply, usage=usage)
    prompts: list[dict[str, Any]] = [{}, {"cache_write_tokens": tokens.prompt}]
    replies: list[dict[str, Any]] = [{}, {"reasoning_tokens": tokens.reply}]
    if price.covers_pictures:  # which a model may also make unasked
        prompts.append({"image_input_tokens": tokens.prompt})
        replies.append({"image_output_tokens": tokens.reply})
    variants = itertools.product(({}, {"service_tier": "priority"}), prompts, replies)
    return max(price.dollars(plain.model_copy(update=tier | prompt | reply)) for tier, prompt, reply in variants)


def _cached(reply: Reply) -> tuple[int, int]:
    """The input tokens that were read from a cache, and those written to it. Some servers count more than there are."""
    read = min(reply.cached_tokens, reply.input_tokens)
    return read, min(reply.cache_write_tokens, reply.input_tokens - read)


def _pictures(reply: Reply) -> tuple[int, int]:
    """The tokens of pictures in the input that no cache holds, and of those in the output."""
    fresh = reply.input_tokens - sum(_cached(reply))
    return max(min(reply.image_input_tokens, fresh), 0), max(min(reply.image_output_tokens, reply.output_tokens), 0)


def _covers_pictures(model: Any) -> bool:
    """A GPT Image model may list just one rate for its output, which is then that of pictures."""
    rates = model.get_prices(datetime.now(UTC))
    return model.id.startswith("gpt-image") or getattr(rates, "output_image_mtok", None) is not None


def listed_price(name: str, server: str = "", extra: Mapping[str, Any] | None = None) -> ListedPrice | None:
    """The price of a model such as "openai:gpt-5", at a `server` without its scheme, or None if the table lacks it."""
    api, _, model = name.partition(":")
    found = _look_up(api, model, server) if api in ("openai", "openai-responses", IMAGE_API, "anthropic") else None
    if found is None:
        return None
    if "/" in model and not _covers_pictures(found[1]):  # OpenRouter's entries lack the makers' rates for pictures
        makers = _look_up(api, model.rpartition("/")[2], "")
        found = makers if makers and _covers_pictures(makers[1]) else found
    tier = {field: str(value) for field, value in (extra or {}).items() if field in TIER_FIELDS}
    return ListedPrice(*found, tier)


@functools.cache
def _look_up(api: str, model: str, server: str) -> tuple[Any, Any] | None:
    """A server that the table does not know is taken for a gateway, which passes on the maker's price."""
    from genai_prices import Usage, calc_price

    at_server = {"provider_api_url": f"https://{server}"} if server else {"provider_id": api.partition("-")[0]}
    places: list[dict[str, Any]] = [at_server, {}]
    for place in places:
        try:
            found = calc_price(Usage(), model, **place)
        except LookupError:
            continue
        return found.provider, found.model
    return None


def given_price(rates: Sequence[float], name: str, listed: ListedPrice | None) -> GivenPrice:
    """The price whose first fields are `rates`. A cache without a rate gets the model's usual discount."""
    read_share, write_share = _cache_shares(name, listed)
    usual = [rates[0], rates[1], rates[0] * read_share, rates[0] * write_share]
    return GivenPrice(*rates, *usual[len(rates) :])


def _cache_shares(name: str, listed: ListedPrice | None) -> tuple[float, float]:
    """What it costs to read a token from the cache and to write one to it, as shares of a fresh one's price."""
    if listed is None:
        return (ANTHROPIC_READ, ANTHROPIC_WRITE) if name.startswith("anthropic:") else (1.0, 1.0)
    fresh = listed.dollars(Reply(input_tokens=1000))
    read = listed.dollars(Reply(input_tokens=1000, cached_tokens=1000))
    written = listed.dollars(Reply(input_tokens=1000, cache_write_tokens=1000))
    return (read / fresh, written / fresh) if fresh else (1.0, 1.0)


def read_rates(price: str | Sequence[float]) -> list[float]:
    """The rates of a `price`, which is a list of numbers or text such as "1.25,10". Raises ValueError."""
    try:
        parts = [part.strip().removeprefix("$") for part in price.split(",")] if isinstance(price, str) else price
        rates = [float(part) for part in parts]
    except (TypeError, ValueError):
        rates = []
    if len(rates) not in (2, 3, 4, 6) or not all(0 <= rate < math.inf for rate in rates):
        raise ValueError(
            f"a price is IN,OUT in dollars for a million tokens, such as 1.25,10, and not {price!r}. "
            "A third number prices tokens that are read from a cache, and a fourth those written to it. "
            "Two more price the tokens of pictures, in and out"
        )
    return rates
