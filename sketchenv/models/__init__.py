"""Multimodal models behind one call. An SDK is imported only when its model is asked for."""

from typing import Any

from sketchenv.models.base import Meter, Model
from sketchenv.models.errors import ContextOverflow, Declined, ProviderError, ProviderRefusal, Unanswerable
from sketchenv.util.extras import require

__all__ = [
    "PROVIDERS",
    "ContextOverflow",
    "Declined",
    "Meter",
    "Model",
    "ProviderError",
    "ProviderRefusal",
    "Unanswerable",
    "connect",
]
PROVIDERS = ("openai", "openai-responses", "anthropic", "transformers")


def connect(name: str, **options: Any) -> Any:
    """`name` is "openai:MODEL" for any compatible server, "openai-responses:MODEL" for the Responses API,
    "anthropic:MODEL", or "transformers:NAME_OR_FOLDER". `Model` lists the options.
    """
    provider, _, model = name.partition(":")
    if provider not in PROVIDERS or not model:
        raise ValueError(f"a model is named openai:MODEL, anthropic:MODEL or transformers:MODEL, not {name!r}")
    if provider == "transformers":
        require("finetune", "torch", "transformers")
        from sketchenv.models.local import LocalModel

        return LocalModel(model, **options)
    if provider != "anthropic":
        require("llm", "openai")
        from sketchenv.models.openai_chat import OpenAIModel, OpenAIResponsesModel

        return (OpenAIModel if provider == "openai" else OpenAIResponsesModel)(model, **options)
    require("llm", "anthropic")
    from sketchenv.models.anthropic_messages import AnthropicModel

    return AnthropicModel(model, **options)
