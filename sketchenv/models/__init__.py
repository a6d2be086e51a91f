"""Multimodal models behind one call. An SDK is imported only when its model is asked for."""

from typing import Any

from sketchenv.core.extras import require
from sketchenv.models.base import Model, ProviderError, ProviderRefusal

__all__ = ["PROVIDERS", "Model", "ProviderError", "ProviderRefusal", "connect"]
PROVIDERS = ("openai", "anthropic")


def connect(name: str, **options: Any) -> Model:
    """`name` is "openai:MODEL", for any compatible server, or "anthropic:MODEL". `Model` lists the options."""
    provider, _, model = name.partition(":")
    if provider not in PROVIDERS or not model:
        raise ValueError(f"a model is named openai:MODEL or anthropic:MODEL, not {name!r}")
    require("llm", provider)
    if provider == "openai":
        from sketchenv.models.openai_chat import OpenAIModel

        return OpenAIModel(model, **options)
    from sketchenv.models.anthropic_messages import AnthropicModel

    return AnthropicModel(model, **options)
