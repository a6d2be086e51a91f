"""What the providers share: keys, retries, and which failures are worth another try."""

import base64
import functools
import io
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar
from urllib.parse import urlsplit

import tenacity
from PIL import Image

from sketchenv.core import Tool
from sketchenv.core.markup import MAX_REPLY_CHARACTERS
from sketchenv.core.messages import Message, Reply

# Some servers answer a wrong key, model or parameter with a plain 400.
_WRONG_SETUP = re.compile(
    r"api.?key|unsupported.(param|value)|credit balance|(invalid|unknown|no such|not a valid) model"
    r"|model\b.{0,80}(not.found|not exist|is pinned)|pinned to",
    re.IGNORECASE,
)


class ProviderError(Exception):
    """A call failed, after its retries. Other calls may still work."""


class ProviderRefusal(ProviderError):
    """No call will work until the user changes something: the key, the model's name, the address or the quota."""


class GarbledAnswer(Exception):
    """A successful status whose body is not a completion. The SDKs do not retry these."""


class Model(ABC):
    """A client for one model. It can be shared between threads.

    Args:
        base_url: the server, if not the provider's own.
        api_key_env: the environment variable that holds the key.
        max_tokens: the longest reply.
        temperature: sent only if given, because reasoning models refuse it.
        extra: more fields for the request's body, such as {"reasoning_effort": "low"}.
        timeout: seconds to wait for an answer.
        retries: further attempts after a failure.
    """

    sdk: Any
    prefix: ClassVar[str]  # of the provider's environment variables

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key_env: str | None = None,
        max_tokens: int | None = None,
        temperature: float | None = None,
        extra: Mapping[str, Any] | None = None,
        timeout: float = 600,
        retries: int = 8,
    ) -> None:
        self.name, self.max_tokens, self.temperature = name, max_tokens, temperature
        self.extra, self.retries = dict(extra or {}), retries
        self.base_url = base_url or os.environ.get(f"{self.prefix}_BASE_URL") or None
        address = urlsplit(self.base_url or "")
        if self.base_url and address.scheme not in ("http", "https"):
            raise ValueError("the base URL must start with http:// or https://")
        variable = api_key_env or f"{self.prefix}_API_KEY"
        key = os.environ.get(variable, "").strip()
        if not key and (api_key_env or not self.base_url):
            raise ValueError(f"set the environment variable {variable} to your API key")
        self._secrets = [text for text in (key, address.password, address.query) if text and len(text) >= 6]
        self.server = f"{address.netloc.rpartition('@')[2]}{address.path.rstrip('/')}"  # safe to store
        self._has_answered = False
        self._options: dict[str, Any] = {
            "base_url": self.base_url,
            "api_key_env": api_key_env,
            "timeout": timeout,
            "retries": retries,
        }
        self._options |= {"max_tokens": max_tokens, "temperature": temperature, "extra": extra}
        self.client = self._connect(api_key=key or "none", base_url=self.base_url, timeout=timeout, max_retries=retries)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy on another machine takes the key from that machine's environment."""
        return functools.partial(type(self), self.name, **self._options), ()

    @abstractmethod
    def _connect(self, **options: Any) -> Any: ...

    @abstractmethod
    def _request(self, messages: Sequence[Message], tools: Sequence[Tool], body: dict[str, Any]) -> Reply: ...

    def complete(
        self, messages: Sequence[Message], tools: Sequence[Tool] = (), temperature: float | None = None
    ) -> Reply:
        """One reply, or `ProviderError`. `tools` are offered as native tools."""
        temperature = self.temperature if temperature is None else temperature
        body = self.extra if temperature is None else {"temperature": temperature, **self.extra}
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(GarbledAnswer),
            stop=tenacity.stop_after_attempt(self.retries + 1),
            wait=tenacity.wait_random_exponential(0.25, 8),
            reraise=True,
        )
        try:
            reply = retrying(self._request, messages, tools, body)
        except (GarbledAnswer, self.sdk.APIError) as error:
            answered = isinstance(error, self.sdk.APIStatusError)
            cause = f"status {error.status_code}, {error.body}" if answered else str(error)  # type: ignore[union-attr]
            kind = ProviderRefusal if self._is_hopeless(error, cause) else ProviderError
            text = f"{self.name} at {self.server or self.client.base_url.host}: {cause}"
            raise kind(self._without_secrets(text)[:1000]) from None
        self._has_answered = True
        # One character past the limit is kept, so that the reply is still refused as too long.
        texts = {name: getattr(reply, name)[: MAX_REPLY_CHARACTERS + 1] for name in ("text", "reasoning")}
        return reply.model_copy(update={name: self._without_secrets(text) for name, text in texts.items()})

    def _is_hopeless(self, error: Exception, cause: str) -> bool:
        status = getattr(error, "status_code", None)
        if type(error) is self.sdk.APIConnectionError:
            return not self._has_answered
        wrong_setup = status in (400, 422) and bool(_WRONG_SETUP.search(cause))
        return status in (401, 402, 403, 404) or wrong_setup or "insufficient_quota" in cause

    def _without_secrets(self, text: str) -> str:
        return functools.reduce(lambda result, secret: result.replace(secret, "*" * len(secret)), self._secrets, text)


def png_base64(image: Image.Image) -> str:
    """Always PNG: JPEG would change the task."""
    buffer = io.BytesIO()
    image.save(buffer, "PNG", compress_level=1)
    return base64.b64encode(buffer.getvalue()).decode()
