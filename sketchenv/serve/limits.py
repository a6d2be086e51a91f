"""What a server takes on, at most."""

from pydantic import Field

from sketchenv.util.options import Options, Whole

ORDINARY_SESSION_BYTES = 64_000_000  # more than any env needs at its defaults
SECONDS_TO_END = 3  # that requests in flight are given, once the server is told to end


class ServerLimits(Options):
    """The limits that the flags of `sketchenv serve` set."""

    max_sessions: Whole = Field(default=1024, ge=1)
    """Sessions that are open at once."""
    max_sandboxes: Whole = Field(default=16, ge=0)
    """Open sessions that can run Python, each of which may start a process."""
    max_megabytes: Whole = Field(default=8192, ge=1)
    """For the pictures and words of all sessions and snapshots."""
    max_body: Whole = Field(default=1_000_000, ge=1)
    """Bytes in a request, beside a reply's pictures."""
    max_picture_bytes: Whole = Field(default=8_000_000, ge=0)
    """Bytes of a reply's pictures together, in base64."""
    max_picture_pixels: Whole = Field(default=2048**2, ge=0)
    """Pixels of each of those."""
    idle_seconds: float = Field(default=900, ge=0.1)
    """After which a session is closed."""
