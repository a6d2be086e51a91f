"""Runs a kernel on several threads at once."""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait


def run_together(work: Callable[[], None], threads: int, meanwhile: Callable[[], None] = lambda: None) -> None:
    """Call `work` on `threads` threads, of which this is one. It first does `meanwhile`, as the others get going."""
    if threads <= 1:
        meanwhile()
        work()
        return
    helpers = [_executor(os.getpid()).submit(work) for _ in range(threads - 1)]
    try:
        meanwhile()
        work()
    finally:
        wait(helpers)
    for helper in helpers:
        helper.result()


@functools.cache
def _executor(process: int) -> ThreadPoolExecutor:
    """One for each process, because a forked child inherits its parent's without the threads.

    It starts a thread only when none is idle, so the limit is never the number that run.
    """
    return ThreadPoolExecutor(max_workers=1024, thread_name_prefix="sketchenv")
