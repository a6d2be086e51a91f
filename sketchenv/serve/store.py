"""The open sessions, within the server's limits."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from fastapi import HTTPException

from sketchenv.serve.hosted import HostedSession
from sketchenv.serve.limits import ORDINARY_SESSION_BYTES, ServerLimits


@dataclass
class _Entry:
    hosted: HostedSession
    last_used: float
    reserved: int  # bytes
    ordinary: int  # the part of those that an ordinary episode needs


class SessionStore:
    """The sessions of a server.

    Any thread may call it. Requests to one session take turns, and those to different ones do not. For whatever memory
    a session takes beyond an ordinary episode's, it must leave as much free, so that it cannot lock others out.
    """

    def __init__(self, limits: ServerLimits, clock: Callable[[], float] = time.monotonic) -> None:
        self.limits, self._clock = limits, clock
        self._entries: dict[str, _Entry] = {}
        self._reserved = self._sandboxes = 0
        self._lock = threading.Lock()

    def __contains__(self, session_id: str) -> bool:
        return session_id in self._entries

    def find(self, session_id: str) -> HostedSession:
        """The session of this id, which another request may be using. Refuses an unknown one with 404."""
        return self._entry(session_id).hosted

    def check_room(self, needed: int = 0, has_sandbox: bool = False) -> None:
        """Refuse unless a new session of so many bytes may be opened. Call it before the work of making one."""
        if len(self._entries) >= self.limits.max_sessions:
            raise _full(f"{self.limits.max_sessions} sessions")
        if self._sandboxes + has_sandbox > self.limits.max_sandboxes:
            raise _full(f'{self.limits.max_sandboxes} sessions that run Python (the option pad="tools" runs none)')
        if not self._fits(needed, ORDINARY_SESSION_BYTES, others=0):
            advice = "lower size, budget, history or upscale"
            raise HTTPException(422, f"the server holds at most {self._memory_limit(needed)}: {advice}")
        if not self._fits(needed, ORDINARY_SESSION_BYTES, others=self._reserved):
            raise _full(self._memory_limit(needed))

    def add(self, hosted: HostedSession) -> None:
        """Take in a new session, or refuse it if it would pass a limit."""
        with self._lock:
            self.check_room(hosted.most_bytes, hosted.has_sandbox)
            ordinary = min(hosted.most_bytes, ORDINARY_SESSION_BYTES)
            self._entries[hosted.id] = _Entry(hosted, self._clock(), hosted.most_bytes, ordinary)
            self._reserved += hosted.most_bytes
            self._sandboxes += hosted.has_sandbox

    def reserve(self, hosted: HostedSession, needed: int) -> None:
        """Set aside so many bytes in all for a session that is in use, or refuse with 429."""
        with self._lock:
            entry = self._entries[hosted.id]
            if needed <= entry.reserved:
                return
            if not self._fits(needed, entry.ordinary, others=self._reserved - entry.reserved):
                raise _full(self._memory_limit(needed), "delete some of its snapshots, reset it")
            self._reserved += needed - entry.reserved
            entry.reserved = needed

    @contextlib.contextmanager
    def using(self, session_id: str) -> Iterator[HostedSession]:
        """Yield the session of this id, and keep other requests from it until the block ends.

        Refuses an unknown one with 404.
        """
        entry = self._entry(session_id)
        with entry.hosted.lock:
            self._entry(session_id)  # it may have been closed during the wait
            try:
                yield entry.hosted
            finally:
                entry.last_used = self._clock()
                self._settle(entry)
                if entry.hosted.is_broken:
                    self.close(entry.hosted)

    def close(self, hosted: HostedSession) -> None:
        """Close a session that is in use, and free what it had reserved."""
        with self._lock:
            self._reserved -= self._entries.pop(hosted.id).reserved
            self._sandboxes -= hosted.has_sandbox
        hosted.session.env.close()

    def close_idle(self, seconds: float) -> None:
        """Close the sessions that no request has touched for so long."""
        for entry in list(self._entries.values()):
            if self._clock() - entry.last_used >= seconds and entry.hosted.lock.acquire(blocking=False):
                try:
                    if entry.hosted.id in self._entries:
                        self.close(entry.hosted)
                finally:
                    entry.hosted.lock.release()

    def _entry(self, session_id: str) -> _Entry:
        if entry := self._entries.get(session_id):
            return entry
        seconds = self.limits.idle_seconds
        raise HTTPException(404, f"there is no such session: it was closed, or idle for {seconds:g} seconds")

    def _settle(self, entry: _Entry) -> None:
        """Count what a session holds after a request, be that more or less than was set aside."""
        with self._lock:
            if entry.hosted.id in self._entries:
                self._reserved += entry.hosted.most_bytes - entry.reserved
                entry.reserved = entry.hosted.most_bytes

    def _fits(self, needed: int, ordinary: int, others: int) -> bool:
        return others + needed + max(needed - ordinary, 0) <= self.limits.max_megabytes * 1e6

    def _memory_limit(self, needed: int) -> str:
        megabytes = self.limits.max_megabytes
        return f"{megabytes:,} MB, and this session's {needed / 1e6:,.0f} would leave too little for others"


def _full(limit: str, remedy: str = "close a session") -> HTTPException:
    return HTTPException(429, f"the server holds at most {limit}: {remedy}, or try later")
