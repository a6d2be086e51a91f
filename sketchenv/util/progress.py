"""How a long job tells its caller how far it has come, and hears of Ctrl-C where its work can be saved whole."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator

Progress = Callable[[int, int], None]  # gets the amount of work that was just done, and the amount in all


def no_progress(amount: int, total: int) -> None:
    """The `Progress` of a caller that shows none."""


@contextlib.contextmanager
def deferred_interrupt() -> Iterator[threading.Event]:
    """Yield an event that Ctrl-C sets.

    `KeyboardInterrupt` is then raised when the block ends, or at a second Ctrl-C.
    """
    pressed, usual = threading.Event(), signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread():  # no signal comes here
        yield pressed
        return

    def defer(*_: object) -> None:
        pressed.set()
        signal.signal(signal.SIGINT, usual)

    signal.signal(signal.SIGINT, defer)
    try:
        yield pressed
    finally:
        signal.signal(signal.SIGINT, usual)
    if pressed.is_set():
        raise KeyboardInterrupt
