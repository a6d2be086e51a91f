"""The options of a model's client."""

from typing import Any

from pydantic import Field

from sketchenv.util.options import Options, Whole


class Address(Options):
    """Where a model is served."""

    base_url: str | None = None
    """The server, if not the provider's own."""
    api_key_env: str | None = None
    """The environment variable that holds this server's key."""


class Sampling(Options):
    """What can change an answer. A run stores these, and is continued only with the same."""

    max_tokens: Whole | None = Field(default=None, ge=1)
    """The longest reply."""
    temperature: float | None = Field(default=None, ge=0)
    """Sent only if given, because reasoning models refuse it."""
    extra: dict[str, Any] = Field(default={})
    """More fields for each request, such as reasoning_effort."""


class Connection(Sampling, Address):
    """How a language model is called: the `model` of `plan_run`, flags of `sketchenv eval`, and keys of a study."""

    timeout: float | None = Field(default=None, gt=0)
    """Seconds for each whole attempt. By default it is 3,600, or 600 if the server is silent."""
    retries: Whole = Field(default=8, ge=0)
    """Further attempts after a failure."""
    prompt_cache: bool = True
    """Lets the provider cache what a conversation sends again."""
