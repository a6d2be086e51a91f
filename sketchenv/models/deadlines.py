"""A time limit on a whole request. The SDKs limit only each wait for bytes, which a trickle never reaches."""

import threading
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

import httpx2
from typing_extensions import override

from sketchenv.util.threads import in_own_thread

GRACE = 0.1  # seconds, in which the SDK's own limit can say whether the request was ever sent
_request = threading.local()
Result = TypeVar("Result")


def within(seconds: float, send: Callable[[], Result]) -> Result:
    """What `send` returns or raises, or `TimeoutError` after so many `seconds`."""

    def run() -> Result:
        _request.deadline = time.monotonic() + seconds
        return send()

    return in_own_thread(run).result(seconds + GRACE)


def hang_up_when_late(response: httpx2.Response) -> None:
    """A hook for each response. Closing the connection tells the server to stop work that nobody waits for."""
    assert isinstance(response.stream, httpx2.SyncByteStream)
    response.stream = _Until(getattr(_request, "deadline", float("inf")), response.stream)


class _Until(httpx2.SyncByteStream):
    def __init__(self, deadline: float, body: httpx2.SyncByteStream) -> None:
        self._deadline, self._body = deadline, body

    @override
    def __iter__(self) -> Iterator[bytes]:
        for piece in self._body:
            if time.monotonic() > self._deadline:
                self.close()
                raise httpx2.ReadTimeout("Request timed out.")
            yield piece

    @override
    def close(self) -> None:
        self._body.close()
