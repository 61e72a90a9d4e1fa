import threading

import numpy as np
import pytest
from threadpoolctl import ThreadpoolController, threadpool_info

from bptorch import threads
from bptorch.threads import one_blas_thread


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_the_last_thread_to_leave_restores_the_blas_threads():
    if (before := blas_threads()) <= {1}:
        pytest.skip("BLAS has one thread here")
    entered, may_leave = threading.Event(), threading.Event()

    def stay():
        with one_blas_thread():
            entered.set()
            may_leave.wait(60)

    other = threading.Thread(target=stay)
    with one_blas_thread():
        other.start()
        entered.wait(60)
    during = blas_threads()
    may_leave.set()
    other.join()
    assert during == {1} and blas_threads() == before


def test_chunks_go_to_several_threads_where_the_blas_is_unknown(monkeypatch):
    monkeypatch.setattr(threads, "_blas", lambda: ThreadpoolController().select(user_api="none"))
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    together = threading.Barrier(2, timeout=60)

    def work(chunk):
        together.wait()
        return -chunk

    assert threads.by_chunks(work, np.split(np.arange(8), 4)).tolist() == list(range(0, -8, -1))
