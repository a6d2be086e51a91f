"""What a server takes on, at most."""

from dataclasses import dataclass

ORDINARY_SESSION_BYTES = 64_000_000  # more than any env needs at its defaults
SECONDS_TO_END = 3  # that requests in flight are given, once the server is told to end


@dataclass(frozen=True)
class Limits:
    """The limits that the options of `sketchenv serve` set."""

    sessions: int = 1024
    sandboxes: int = 16  # sessions that can run Python, each of which may start a process
    megabytes: int = 8192  # that the pictures and words of all sessions and snapshots may come to
    body_bytes: int = 1_000_000
    idle_seconds: float = 900  # after which a session is closed
