"""A running worker, and the pipe to it. Whatever comes back is untrusted: only bounded JSON lines are read."""

import contextlib
import json
import os
import selectors
import signal
import subprocess
import time
import weakref
from typing import Any

from sketchenv.sandbox.clock import Clock, core_queue, descendants
from sketchenv.sandbox.isolation import SandboxLimits, start_worker

MAX_MESSAGE_BYTES = 64 * 2**20
POLL_SECONDS = 0.05
CRASHED = "Your code crashed Python."


class WorkerLost(Exception):
    """The worker must be replaced. The message says why, for the model."""


class Channel:
    """Starts a worker with these `limits`, and talks to it. `close()` kills it."""

    def __init__(self, limits: SandboxLimits) -> None:
        self.limits, self.process, self.owner = limits, start_worker(limits), os.getpid()
        assert self.process.stdin and self.process.stdout
        self._to, self._from = self.process.stdin.fileno(), self.process.stdout.fileno()
        os.set_blocking(self._to, False)  # a worker that stops reading must not hang us
        self.close = weakref.finalize(self, _kill, self.process, self.owner)

    def exchange(self, message: dict[str, Any], clock: Clock) -> dict[str, Any]:
        """Send a `message` and return the worker's answer. Raises `WorkerLost` if it crashes or passes a limit."""
        unsent, received = memoryview(json.dumps(message).encode() + b"\n"), bytearray()
        with core_queue(os.getpid()), selectors.DefaultSelector() as selector:
            selector.register(self._to, selectors.EVENT_WRITE)
            selector.register(self._from, selectors.EVENT_READ)
            self._signal(signal.SIGCONT)
            while not received.endswith(b"\n"):
                start = time.monotonic()
                ready = [key.fd for key, _ in selector.select(POLL_SECONDS)]
                waited = min(time.monotonic() - start, POLL_SECONDS)  # any more was our own wait for a core
                if self._to in ready:
                    unsent = unsent[self._write(unsent) :]
                    if not unsent:
                        selector.unregister(self._to)
                if self._from in ready:
                    chunk = os.read(self._from, 2**20)
                    received += chunk
                    if not chunk or len(received) > MAX_MESSAGE_BYTES:
                        raise WorkerLost(CRASHED)
                # Asked even when the answer is in, so that the outcome does not depend on how often we look.
                if overrun := clock.overrun(waited):
                    raise WorkerLost(f"Your code {overrun} and was stopped.")
                self._check_file_count()
            self._signal(signal.SIGSTOP)  # code that fakes its own end must not run on
        try:
            return dict(json.loads(received))
        except (ValueError, TypeError, RecursionError):
            raise WorkerLost(CRASHED) from None

    def _write(self, data: memoryview) -> int:
        try:
            return os.write(self._to, data)
        except BrokenPipeError:
            raise WorkerLost(CRASHED) from None

    def _check_file_count(self) -> None:
        """Empty files take none of the disk's quota, but they do take the kernel's memory."""
        try:
            box = descendants(self.process.pid)[0]
            scratch = os.statvfs(f"/proc/{box}/root/tmp")
        except (OSError, IndexError):
            return  # not started yet, or gone
        is_ours = scratch.f_blocks * scratch.f_frsize == self.limits.disk_megabytes * 2**20
        if is_ours and scratch.f_files - scratch.f_ffree > self.limits.files:
            raise WorkerLost(f"Your code made over {self.limits.files} files and was stopped.")

    def _signal(self, number: int) -> None:
        for pid in descendants(self.process.pid)[1:]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)


def _kill(process: subprocess.Popen[bytes], owner: int) -> None:
    if os.getpid() == owner:  # a forked child must leave its parent's worker alone
        with process:
            process.kill()
