"""Multimodal models behind one call. An SDK is imported only when its model is asked for."""

from typing import Any

from sketchenv.models.base import Meter, Model, Room
from sketchenv.models.errors import ContextOverflow, Declined, ProviderError, ProviderRefusal, Unanswerable
from sketchenv.models.server import ANTHROPIC, OPENAI, server_name
from sketchenv.util.extras import require

__all__ = [
    "PROVIDERS",
    "ContextOverflow",
    "Declined",
    "Meter",
    "Model",
    "ProviderError",
    "ProviderRefusal",
    "Room",
    "Unanswerable",
    "connect",
    "decisive_options",
]
PROVIDERS = ("openai", "openai-responses", "anthropic", "transformers")


def connect(name: str, **options: Any) -> Any:
    """A client for the model of this `name`, whose `complete` method gives replies. `Model` lists the `options`.

    `name` is "openai:MODEL" for any compatible server, "openai-responses:MODEL" for the Responses API,
    "anthropic:MODEL", or "transformers:NAME_OR_FOLDER".
    """
    provider, model = _split(name)
    if provider == "transformers":
        require("trl", "torch", "transformers")
        from sketchenv.models.local import LocalModel

        return LocalModel(model, **options)
    if provider != "anthropic":
        require("llm", "openai")
        from sketchenv.models.openai_chat import OpenAIModel, OpenAIResponsesModel

        model_class = OpenAIModel if provider == "openai" else OpenAIResponsesModel
        return model_class(model, **options)
    require("llm", "anthropic")
    from sketchenv.models.anthropic_messages import AnthropicModel

    return AnthropicModel(model, **options)


def decisive_options(name: str, options: dict[str, Any]) -> dict[str, Any]:
    """Those of `connect`'s options that can change an answer, as a run stores them. This needs no key and no SDK."""
    provider, _ = _split(name)
    server = server_name(ANTHROPIC if provider == "anthropic" else OPENAI, options.get("base_url"))
    return {
        "server": "this process" if provider == "transformers" else server,
        "max_tokens": options.get("max_tokens"),
        "temperature": options.get("temperature"),
        "extra": dict(options.get("extra") or {}),
    }


def _split(name: str) -> tuple[str, str]:
    provider, _, model = name.partition(":")
    if provider not in PROVIDERS or not model:
        raise ValueError(f"a model is named openai:MODEL, anthropic:MODEL or transformers:MODEL, not {name!r}")
    return provider, model
