"""Who may talk to a server. Any web page can make its reader's browser send requests to localhost."""

import hmac
import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from sketchenv.serve.wire import TOKEN_VARIABLE

SHORTEST_TOKEN = 16


def is_loopback(host: str) -> bool:
    """Whether `host` is a name or an address that only this machine can reach."""
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def check_token(host: str, token: str) -> None:
    """Raise unless it is safe to listen on `host`."""
    if not token and not is_loopback(host):
        raise ValueError(f"others can reach {host or 'every address'}: put a secret in the variable {TOKEN_VARIABLE}")
    if token and not (len(token) >= SHORTEST_TOKEN and token.isascii() and token.isprintable() and " " not in token):
        raise ValueError(f"{TOKEN_VARIABLE} must be {SHORTEST_TOKEN} or more ASCII characters, with no spaces")


class Guard:
    """Middleware for a server that listens on `host`. The paths in `public` need no token."""

    def __init__(self, app: ASGIApp, host: str, token: str, public: frozenset[str]) -> None:
        self.app, self.is_local, self.token, self.public = app, is_loopback(host), token, public

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Refuse a request, or pass it on to the app."""
        refusal = self._refusal(scope["path"], Headers(scope=scope)) if scope["type"] != "lifespan" else None
        await (refusal or self.app)(scope, receive, send)

    def _refusal(self, path: str, headers: Headers) -> JSONResponse | None:
        host = headers.get("host", "")
        if self.is_local and not is_loopback(_name_in(host)):  # a foreign name that was made to point here
            return JSONResponse({"detail": "the Host header must name this machine, as localhost does"}, 403)
        if headers.get("origin") not in (None, f"http://{host}", f"https://{host}"):
            return JSONResponse({"detail": "pages of other sites may not use this server"}, 403)
        offered = headers.get("authorization", "").encode()
        if self.token and path not in self.public and not hmac.compare_digest(offered, f"Bearer {self.token}".encode()):
            detail = "this server needs its token, in the header Authorization: Bearer TOKEN"
            return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
        return None


def _name_in(host_header: str) -> str:
    try:
        return "" if "@" in host_header else urlsplit(f"//{host_header}").hostname or ""
    except ValueError:
        return ""
