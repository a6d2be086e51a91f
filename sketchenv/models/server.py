"""Where requests go, and which credentials go with them."""

import os
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

_KEY_HEADERS = ("authorization", "x-api-key", "api-key")
_ACCOUNT_HEADERS = ("openai-organization", "openai-project", "anthropic-workspace-id")
_DEFAULT_PORTS = {"http": 80, "https": 443}
_SHORTEST_SECRET = 6  # a shorter text would be found in ordinary words


class Provider(NamedTuple):
    """A maker of an API, with its usual address."""

    prefix: str  # of its environment variables
    url: str


OPENAI = Provider("OPENAI", "https://api.openai.com/v1")
ANTHROPIC = Provider("ANTHROPIC", "https://api.anthropic.com")


def server_name(provider: Provider, base_url: str | None) -> str:
    """A server's address in a form that is safe to store. It is empty for the provider's default."""
    return _place(base_url or os.environ.get(f"{provider.prefix}_BASE_URL") or "").partition("://")[2]


class Server:
    """The address that a client's requests go to, and the key that goes with them.

    A provider's own key goes to the provider, or to the address in its `*_BASE_URL` variable, and nowhere else.

    Any other address gets a key only if `api_key_env` names its variable.
    """

    def __init__(self, provider: Provider, base_url: str | None, api_key_env: str | None) -> None:
        usual_url = os.environ.get(f"{provider.prefix}_BASE_URL") or None
        given_url = base_url or usual_url
        address = urlsplit(given_url or provider.url)
        if address.scheme not in ("http", "https") or not address.hostname:
            raise ValueError("the base URL must start with http:// or https://")
        host, home = address.hostname, str(urlsplit(provider.url).hostname)
        is_provider = address.scheme == "https" and (host == home or host.endswith(f".{home}"))
        self.is_usual = is_provider or _place(given_url or "") == _place(usual_url or "")

        self.key_variable = api_key_env or (f"{provider.prefix}_API_KEY" if self.is_usual else None)
        self.key = os.environ.get(self.key_variable or "", "").strip()
        if not self.key and (api_key_env or is_provider):
            shown = self.key_variable if str(self.key_variable).isidentifier() else "that --api-key-env names"
            raise ValueError(f"set the environment variable {shown} to your API key")

        self.url, self.query = address._replace(query="", fragment="").geturl(), dict(parse_qsl(address.query))
        self.host = host
        self.name = server_name(provider, base_url)
        self._origin = address.scheme, host, address.port or _DEFAULT_PORTS[address.scheme]
        # The SDKs add these from the environment to every request.
        custom = os.environ.get(f"{provider.prefix}_CUSTOM_HEADERS", "").splitlines()
        self._account_headers = [*_ACCOUNT_HEADERS, *(line.partition(":")[0].strip() for line in custom)]
        in_query = [value for name, value in self.query.items() if name != "api-version"]
        secrets = (self.key, address.password, unquote(address.password or ""), *in_query)
        self._secrets = [secret for secret in secrets if secret and len(secret) >= _SHORTEST_SECRET]

    def guard(self, request: Any) -> None:
        """A hook for each outgoing request, redirected ones too. It removes what is not meant for their address."""
        url = request.url
        is_redirected = (url.scheme, url.host, url.port or _DEFAULT_PORTS[url.scheme]) != self._origin
        unwanted = [*_KEY_HEADERS] if is_redirected else []
        if is_redirected or not self.is_usual:
            unwanted += [name for name in self._account_headers if name.lower() not in _KEY_HEADERS]
        for name in unwanted:
            request.headers.pop(name, None)

    def key_headers(self) -> dict[str, str]:
        """The headers that override a key which `*_CUSTOM_HEADERS` would send to a server that it is not meant for."""
        names = [name for name in self._account_headers if name.lower() in _KEY_HEADERS and not self.is_usual]
        key = self.key or "none"
        return {name: f"Bearer {key}" if name.lower() == "authorization" else key for name in names}

    def about_the_key(self) -> str:
        """Which key was sent and how to send another, for the message of a 401."""
        sent = f"The key in {self.key_variable} was sent" if self.key else "No key was sent"
        return (
            f"{sent}. Name the variable that holds this server's key with --api-key-env (a judge: judge_api_key_env)."
        )

    def without_secrets(self, value: Any) -> Any:
        """Text, or JSON values, with every key and password starred out."""
        if isinstance(value, dict):
            return {name: self.without_secrets(item) for name, item in value.items()}
        if isinstance(value, list):
            return [self.without_secrets(item) for item in value]
        if isinstance(value, str):
            for secret in self._secrets:
                value = value.replace(secret, "*" * len(secret))
        return value


def _place(url: str) -> str:
    """An address without its credentials or query."""
    address = urlsplit(url)
    return f"{address.scheme}://{address.netloc.rpartition('@')[2]}{address.path.rstrip('/')}"
