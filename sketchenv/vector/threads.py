"""Runs a kernel on several threads at once."""

import ctypes
import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait

SOFT_PAUSE = 1  # omp_pause_soft, which keeps every setting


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


def rest_torch_threads() -> None:
    """Let torch's OpenMP threads rest until it next wants them.

    After a network has run, they spin for milliseconds on the cores that a step needs, which doubles the step's time.
    """
    if pause := _openmp_pause():
        pause(SOFT_PAUSE)


@functools.cache
def _openmp_pause() -> Callable[[int], int] | None:
    """A function of OpenMP 5, which not every build of torch has."""
    import torch

    return getattr(ctypes.CDLL(torch._C.__file__), "omp_pause_resource_all", None)


@functools.cache
def _executor(process: int) -> ThreadPoolExecutor:
    """One for each process, because a forked child inherits its parent's without the threads.

    It starts a thread only when none is idle, so the limit is never the number that run.
    """
    return ThreadPoolExecutor(max_workers=1024, thread_name_prefix="sketchenv")
