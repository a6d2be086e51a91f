"""All that a job may touch outside itself."""

import threading
from pathlib import Path

from sketchenv.runs.folder import RunFolder


class Stopped(Exception):
    """The run is ending, and this job stays unfinished."""


class RunContext(RunFolder):
    """The run's folder, with its allowance of calls and its progress. Any thread may use it."""

    def __init__(self, path: Path | str, calls: int | None = None) -> None:
        super().__init__(path)
        self.calls_left, self._lock = calls, threading.Lock()
        self._is_stopping, self._ran_out, self._progress = False, False, 0

    def advance(self, amount: int = 0) -> None:
        """Report progress, and raise `Stopped` if the run is ending."""
        with self._lock:
            self._progress += amount
        if self._is_stopping:
            raise Stopped

    def collect_progress(self) -> int:
        with self._lock:
            amount, self._progress = self._progress, 0
        return amount

    def take_call(self) -> None:
        with self._lock:
            if self._is_stopping:
                raise Stopped
            if self.calls_left is not None and self.calls_left <= 0:
                self._ran_out = True
                raise Stopped
            if self.calls_left is not None:
                self.calls_left -= 1

    def return_call(self) -> None:
        """For a request that was not billed."""
        with self._lock:
            if self.calls_left is not None:
                self.calls_left += 1

    def stop(self) -> None:
        self._is_stopping = True

    def has_run_out(self) -> bool:
        return self._ran_out
