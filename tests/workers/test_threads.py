import threading

import numpy as np  # noqa: F401  (loads a BLAS)
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from raycmax.workers import threads
from raycmax.workers.threads import one_thread


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


@pytest.fixture(autouse=True)
def users_setting():
    with threadpool_limits(3, "blas"):
        if blas_threads() != {3}:
            pytest.skip("this BLAS has no threads to limit")
        yield


def test_the_users_setting_returns_when_the_outermost_block_ends():
    with one_thread():
        with one_thread():
            assert blas_threads() == {1}
        assert blas_threads() == {1}
    assert blas_threads() == {3}


def test_the_users_setting_returns_after_an_exception():
    with pytest.raises(KeyError), one_thread():
        raise KeyError
    assert blas_threads() == {3}


def test_a_thread_that_leaves_does_not_lift_anothers_limit():
    entered, leave = threading.Event(), threading.Event()

    def hold():
        with one_thread():
            entered.set()
            leave.wait()

    other = threading.Thread(target=hold)
    other.start()
    entered.wait()
    with one_thread():
        leave.set()
        other.join()
        assert blas_threads() == {1}
    assert blas_threads() == {3}


def test_libraries_are_not_scanned_on_each_entry(monkeypatch):
    with one_thread():
        monkeypatch.setattr(threads, "ThreadpoolController", None)
    with one_thread():
        assert blas_threads() == {1}
