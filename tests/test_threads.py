import threading
import time

import pytest

from sketchenv.util import threads
from sketchenv.util.threads import in_own_thread


def test_slow_work_holds_up_no_other():
    everyone = threading.Barrier(20)
    for _ in range(2):  # the second time, on threads that were idle
        waits = [in_own_thread(lambda: everyone.wait(10)) for _ in range(20)]
        assert sorted(wait.result(10) for wait in waits) == list(range(20))


def test_no_work_is_lost_to_a_thread_that_is_ending(monkeypatch):
    monkeypatch.setattr(threads, "IDLE_SECONDS", 0.0002)
    for number in range(100):
        time.sleep(number / 250_000)
        assert in_own_thread(number.__neg__).result(10) == -number
    with pytest.raises(ZeroDivisionError):
        in_own_thread(lambda: 1 / 0).result(10)
