"""A cell's time limit. It counts CPU time, so that a busy machine stops no cell that an idle one would finish."""

import functools
import os
import threading
from pathlib import Path

from sketchenv.util.threads import available_cores

SLEEP_FACTOR, SHORTEST_SLEEP = 10, 15  # a cell may sleep this many times its CPU limit, and at least these seconds


class Clock:
    """Follows the processes under `pid` from now on, which may use `cpu_seconds` between them."""

    def __init__(self, pid: int, cpu_seconds: float) -> None:
        self._pid, self._cpu_limit = pid, cpu_seconds
        self._sleep_limit = max(SLEEP_FACTOR * cpu_seconds, SHORTEST_SLEEP)
        self._cpu_at_start, self._slept = _usage(pid)[0], 0.0

    def overrun(self, waited: float) -> str:
        """Which limit has been passed, in words, or "". The worker has just been silent for `waited` seconds."""
        cpu, wants_a_core = _usage(self._pid)
        if not wants_a_core:
            self._slept += waited
        if cpu - self._cpu_at_start > self._cpu_limit:
            return f"ran past the limit of {self._cpu_limit:g} seconds of CPU time"
        if self._slept > self._sleep_limit:
            return f"slept for over {self._sleep_limit:g} seconds"
        return ""


@functools.cache
def core_queue(process: int) -> threading.Semaphore:
    """The semaphore by which a `process`'s cells take turns on the cores.

    Crowded together, each would use more CPU time.
    """
    return threading.Semaphore(available_cores())


def descendants(pid: int) -> list[int]:
    """The ids of all processes under `pid`, each before its own children."""
    try:
        children = [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]
    except OSError:
        return []
    return [each for child in children for each in (child, *descendants(child))]


def _usage(pid: int) -> tuple[float, bool]:
    """The CPU seconds of the processes under `pid`, and whether any of them is running or waiting for a core."""
    ticks, wants_a_core = 0, False
    for each in (pid, *descendants(pid)):
        try:
            fields = Path(f"/proc/{each}/stat").read_bytes().rpartition(b")")[2].split()
        except OSError:
            continue  # it has just ended
        state, user_ticks, system_ticks = fields[0], int(fields[11]), int(fields[12])
        ticks += user_ticks + system_ticks
        wants_a_core = wants_a_core or state == b"R"
    return ticks / os.sysconf("SC_CLK_TCK"), wants_a_core
