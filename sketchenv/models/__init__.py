"""Multimodal models behind one call. An SDK is imported only when its model is asked for."""

from typing import Any

from sketchenv.core.extras import require
from sketchenv.models.base import Model, ProviderError, ProviderRefusal

__all__ = ["PROVIDERS", "Model", "ProviderError", "ProviderRefusal", "connect"]
PROVIDERS = ("openai", "anthropic", "transformers")


def connect(name: str, **options: Any) -> Any:
    """`name` is "openai:MODEL" for any compatible server, "anthropic:MODEL", or "transformers:NAME_OR_FOLDER".

    `Model` lists the options.
    """
    provider, _, model = name.partition(":")
    if provider not in PROVIDERS or not model:
        raise ValueError(f"a model is named openai:MODEL, anthropic:MODEL or transformers:MODEL, not {name!r}")
    if provider == "transformers":
        require("finetune", "torch", "transformers")
        from sketchenv.models.local import LocalModel

        return LocalModel(model, **options)
    require("llm", provider)
    if provider == "openai":
        from sketchenv.models.openai_chat import OpenAIModel

        return OpenAIModel(model, **options)
    from sketchenv.models.anthropic_messages import AnthropicModel

    return AnthropicModel(model, **options)
