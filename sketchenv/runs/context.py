"""All that a job may touch outside itself."""

import threading
from pathlib import Path

from sketchenv.runs.allowance import Allowance, Grant, Quote, RepliesSeen, Stopped
from sketchenv.runs.folder import RunFolder


class RunContext(RunFolder):
    """The run's folder, with its allowance and its progress. Any thread may use it."""

    def __init__(self, path: Path | str, allowance: Allowance | None = None) -> None:
        super().__init__(path)
        self.allowance, self._lock = allowance or Allowance(), threading.Lock()
        self._is_stopping, self._progress, self._wordless_calls = False, 0, 0

    def advance(self, amount: int = 0) -> None:
        """Report progress, and raise `Stopped` if the run is ending."""
        with self._lock:
            self._progress += amount
        if self._is_stopping:
            raise Stopped

    def collect_progress(self) -> int:
        """The progress that jobs have reported since this was last called."""
        with self._lock:
            amount, self._progress = self._progress, 0
        return amount

    def take_call(self, request: str, quote: Quote) -> Grant | None:
        """`Allowance.take`, for any thread. Raises `Stopped` if the run is ending."""
        with self._lock:
            if self._is_stopping:
                raise Stopped
            return self.allowance.take(request, quote)

    def settle_call(self, request: str, cost: float | None = None, seen: RepliesSeen | None = None) -> None:
        """`Allowance.settle`, for any thread."""
        with self._lock:
            self.allowance.settle(request, cost, seen)

    def refund_call(self, request: str) -> None:
        """`Allowance.refund`, for any thread."""
        with self._lock:
            self.allowance.refund(request)

    def count_wordless_call(self) -> int:
        """Note one more call to a model that has yet to say anything, and return how many there have been."""
        with self._lock:
            self._wordless_calls += 1
            return self._wordless_calls

    def stop(self) -> None:
        """Make every job raise `Stopped` when it next reports progress or asks for a call."""
        self._is_stopping = True

    def allowance_left(self) -> Allowance:
        """The allowance. This is a method so that a Ray actor can answer it."""
        return self.allowance
