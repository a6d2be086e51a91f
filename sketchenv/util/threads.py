"""Threads: how many are worth running, and one for a slow call."""

import contextlib
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

Result = TypeVar("Result")
Inbox = SimpleQueue[tuple[Callable[[], Any], Future[Any]]]
IDLE_SECONDS = 1  # for which a thread that has done its work waits for more

_idle: list[Inbox] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)  # a child has none of these threads


def available_cores() -> int:
    """The number of CPU cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_own_thread(work: Callable[[], Result]) -> Future[Result]:
    """Start some `work`. Slow calls could take all of a pool's threads, and the process could not end before them."""
    future: Future[Result] = Future()
    future.set_running_or_notify_cancel()
    try:
        inbox = _idle.pop()  # to start a thread holds up all others
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), daemon=True).start()
    inbox.put((work, future))
    return future


def _serve(inbox: Inbox) -> None:
    while True:
        try:
            _fulfil(*inbox.get(timeout=IDLE_SECONDS))
            _idle.append(inbox)
        except Empty:
            with contextlib.suppress(ValueError):  # it has just been taken, so work is on its way
                _idle.remove(inbox)
                return


def _fulfil(work: Callable[[], Result], future: Future[Result]) -> None:
    try:
        future.set_result(work())
    except BaseException as error:
        future.set_exception(error)
