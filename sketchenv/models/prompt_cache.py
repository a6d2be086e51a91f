"""Chooses where a request asks Anthropic to cache its prompt.

Writing to that cache costs a quarter more than plain input, and reading it a tenth or less. So marking every request
would make one-turn answers and sliding histories dearer. A prefix is marked only once it has shown that it comes again.
"""

import hashlib
import json
import threading
from collections.abc import Sequence

import cachetools

from sketchenv.chat.messages import Message

LIFETIME = 300  # seconds, as in Anthropic's cache
REMEMBERED = 50_000  # prefixes
Place = tuple[int, int]  # a message, and a block within it


class Breakpoints:
    """Remembers the recent requests to one model. It can be shared between threads."""

    def __init__(self) -> None:
        self._was_whole: cachetools.TTLCache[bytes, bool] = cachetools.TTLCache(REMEMBERED, LIFETIME)  # by prefix
        self._lock = threading.Lock()

    def choose(self, messages: Sequence[Message]) -> set[Place]:
        """The end of the longest prefix that was sent before, and the request's own end if it continues another."""
        prefixes = _prefixes(messages)
        if not prefixes:
            return set()
        *earlier, end = prefixes
        with self._lock:
            seen = [place for place, digest in prefixes.items() if digest in self._was_whole]
            continues = any(self._was_whole.get(prefixes[place]) for place in earlier)
            for place, digest in prefixes.items():
                self._was_whole[digest] = place == end or self._was_whole.get(digest, False)
        return {*seen[-1:], end} if continues else set(seen[-1:])


def _prefixes(messages: Sequence[Message]) -> dict[Place, bytes]:
    """A digest of all up to each block. The system prompt is sent as plain text, and is part of every prefix."""
    digests, running = {}, hashlib.sha256()
    for index, item in enumerate(messages):
        for position, block in enumerate(item["content"]):
            running.update(json.dumps([item["role"], block]).encode())
            if item["role"] != "system":
                digests[index, position] = running.digest()
    return digests
