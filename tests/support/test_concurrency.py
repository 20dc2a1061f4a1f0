import math
import threading

import pytest

from reprogrid.support import concurrency
from reprogrid.support.concurrency import DeadlinePassed, pause, time_left, time_limit, workers

pytestmark = pytest.mark.unit


def test_a_time_limit_reaches_the_workers_of_workers_and_is_then_lifted():
    def nested():
        with workers(1) as pool:
            pool.submit(pause, 999).result()

    with time_limit(0.01), workers(1) as pool:
        assert isinstance(pool.submit(nested).exception(), DeadlinePassed)
    pause()
    assert time_left() == math.inf


def test_an_inner_limit_can_only_shorten_the_time():
    with time_limit(100):
        with time_limit(1000):
            assert time_left() <= 100
        with pytest.raises(DeadlinePassed), time_limit(0):
            pause()
        assert 0 < time_left() <= 100


def test_a_wait_without_a_pause_is_ended_too(monkeypatch):
    monkeypatch.setattr(concurrency, "_ALARM_DELAY", 0.01)
    with pytest.raises(DeadlinePassed), time_limit(0):
        threading.Event().wait(999)
