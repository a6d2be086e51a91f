"""The open sessions, within the server's limits."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from fastapi import HTTPException

from sketchenv.serve import wire
from sketchenv.serve.hosted import HostedSession
from sketchenv.serve.limits import Limits


@dataclass
class _Entry:
    hosted: HostedSession
    last_used: float
    reserved: int  # bytes


class SessionStore:
    """The sessions of a server.

    Any thread may call it. Requests to one session take turns, and those to different ones do not.
    """

    def __init__(self, limits: Limits, clock: Callable[[], float] = time.monotonic) -> None:
        self.limits, self._clock = limits, clock
        self._entries: dict[str, _Entry] = {}
        self._reserved = self._sandboxes = 0
        self._lock = threading.Lock()

    def __contains__(self, session_id: str) -> bool:
        return session_id in self._entries

    def is_quick(self, session_id: str, step: wire.Step) -> bool:
        """Whether the step will neither wait for its session nor take long."""
        entry = self._entries.get(session_id)
        return entry is not None and not entry.hosted.lock.locked() and entry.hosted.is_quick(step)

    def check_room(self) -> None:
        """Refuse with 429 if no more sessions may be opened. Call it before the work of making an env."""
        if len(self._entries) >= self.limits.sessions:
            raise _full(f"{self.limits.sessions} sessions")

    def add(self, hosted: HostedSession) -> None:
        """Take in a new session, or refuse it if it would pass a limit."""
        with self._lock:
            self.check_room()
            if self._sandboxes + hosted.has_sandbox > self.limits.sandboxes:
                raise _full(f'{self.limits.sandboxes} sessions that run Python (the option pad="tools" runs none)')
            entry = _Entry(hosted, self._clock(), reserved=0)
            self._reserve(entry, hosted.most_bytes)
            self._entries[hosted.id] = entry
            self._sandboxes += hosted.has_sandbox

    def reserve(self, hosted: HostedSession, snapshots: int) -> None:
        """Set aside memory for a session that is in use, with this many snapshots."""
        with self._lock:
            self._reserve(self._entries[hosted.id], hosted.most_bytes * (1 + snapshots))

    @contextlib.contextmanager
    def using(self, session_id: str) -> Iterator[HostedSession]:
        """Yield the session of this id, and keep other requests from it until the block ends.

        Refuses an unknown one with 404.
        """
        entry = self._entries.get(session_id)
        with entry.hosted.lock if entry else contextlib.nullcontext():
            if not entry or session_id not in self._entries:  # it may have been closed during the wait
                seconds = self.limits.idle_seconds
                raise HTTPException(404, f"there is no such session: it was closed, or idle for {seconds:g} seconds")
            try:
                yield entry.hosted
            finally:
                entry.last_used = self._clock()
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

    def _reserve(self, entry: _Entry, needed: int) -> None:
        limit = f"{self.limits.megabytes:,} MB, and this session may need {needed / 1e6:,.0f}"
        if not entry.reserved and needed > self.limits.megabytes * 1e6:
            raise HTTPException(422, f"the server holds at most {limit}: lower size, budget, history or upscale")
        if self._reserved - entry.reserved + needed > self.limits.megabytes * 1e6:
            raise _full(limit)
        self._reserved += needed - entry.reserved
        entry.reserved = needed


def _full(limit: str) -> HTTPException:
    return HTTPException(429, f"the server holds at most {limit}: close a session, or try later")
