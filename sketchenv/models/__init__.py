"""Multimodal models behind one call. An SDK is imported only when its model is asked for."""

from typing import Any

from sketchenv.models.base import Meter, Model, Room
from sketchenv.models.connection import Connection, Sampling
from sketchenv.models.errors import ContextOverflow, Declined, ProviderError, ProviderRefusal, Unanswerable
from sketchenv.models.image_requests import IMAGE_API, check_image_options, is_image_model
from sketchenv.models.server import ANTHROPIC, OPENAI, server_name
from sketchenv.util.extras import require

__all__ = [
    "ContextOverflow",
    "Declined",
    "Meter",
    "Model",
    "ProviderError",
    "ProviderRefusal",
    "Room",
    "Unanswerable",
    "check_writes_text",
    "connect",
    "decisive_options",
    "is_image_model",
    "is_model",
]
PROVIDERS = ("openai", "openai-responses", IMAGE_API, "anthropic", "transformers")


def connect(name: str, **options: Any) -> Any:
    """A client for the model of this `name`, whose `complete` gives replies. `Connection` lists the `options`.

    `name` is "openai:MODEL" for any compatible server, "openai-responses:MODEL" for the Responses API,
    "openai-image:MODEL" for the image API, "anthropic:MODEL", or "transformers:NAME_OR_FOLDER".
    """
    (provider, model), connection = _split(name), _checked(name, options)
    if provider == "transformers":
        if remote := connection.model_fields_set - Sampling.model_fields.keys():
            raise ValueError(f"a local model has no {min(remote)}")
        require("trl", "torch", "transformers")
        from sketchenv.models.local import LocalModel

        return LocalModel(model, connection)
    if provider == IMAGE_API:
        require("llm", "openai")
        from sketchenv.models.openai_images import OpenAIImageModel

        return OpenAIImageModel(model, connection)
    if provider != "anthropic":
        require("llm", "openai")
        from sketchenv.models.openai_chat import OpenAIModel, OpenAIResponsesModel

        model_class = OpenAIModel if provider == "openai" else OpenAIResponsesModel
        return model_class(model, connection)
    require("llm", "anthropic")
    from sketchenv.models.anthropic_messages import AnthropicModel

    return AnthropicModel(model, connection)


def decisive_options(name: str, options: dict[str, Any]) -> dict[str, Any]:
    """Those of `connect`'s options that can change an answer, as a run stores them. This needs no key and no SDK."""
    (provider, _), connection = _split(name), _checked(name, options)
    server = server_name(ANTHROPIC if provider == "anthropic" else OPENAI, connection.base_url)
    sampling = {option: options.get(option) for option in Sampling.model_fields}  # as given: a 1 is not stored as 1.0
    return {"server": "this process" if provider == "transformers" else server, **sampling, "extra": connection.extra}


def is_model(name: str) -> bool:
    """Whether an agent's `name`, such as "openai:gpt-5", is that of a language model or an image model."""
    return name.partition(":")[0] in PROVIDERS


def check_writes_text(name: str, job: str) -> None:
    """Raise ValueError if the model of this `name` only edits pictures. `job` says what it was meant to do."""
    if is_image_model(name):
        raise ValueError(f"{name} writes no text, so it cannot {job}. Name a model such as openai:MODEL")


def _checked(name: str, options: dict[str, Any]) -> Connection:
    connection = Connection.read({option: value for option, value in options.items() if value is not None})
    if is_image_model(name):
        check_image_options(connection)
    return connection


def _split(name: str) -> tuple[str, str]:
    provider, _, model = name.partition(":")
    if provider not in PROVIDERS or not model:
        raise ValueError(f"a model is named openai:MODEL, anthropic:MODEL or transformers:MODEL, not {name!r}")
    return provider, model
