"""Control of NumPy's BLAS threads. Their number is set for the whole process."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import copy_context
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

_FEWEST_CHUNKS = 4  # with fewer chunks, starting threads costs more than it saves


def shared(change: Callable[[ExitStack], None]) -> Callable[[], AbstractContextManager[None]]:
    """Turn a process-wide change into a reference-counted context manager, for use by several threads.

    The first thread to enter makes the change, and the last to leave undoes it.
    """
    lock = threading.Lock()
    undo = ExitStack()
    users = 0

    @contextmanager
    def context() -> Iterator[None]:
        nonlocal users
        with lock:
            if not users:
                change(undo)
            users += 1
        try:
            yield
        finally:
            with lock:
                users -= 1
                if not users:
                    undo.close()

    return context


def _blas() -> ThreadpoolController:
    return _loaded_blas("scipy.linalg" in sys.modules)


@cache
def _loaded_blas(with_scipy: bool) -> ThreadpoolController:
    """Finding the libraries takes milliseconds, so it is repeated only after SciPy has loaded its BLAS."""
    return ThreadpoolController().select(user_api="blas")


@shared
def one_blas_thread(undo: ExitStack) -> None:
    undo.callback(_give_up_control)
    undo.callback(_blas().limit(limits=1).restore_original_limits)
    _give_up_control()


def _give_up_control() -> None:
    """After a thread sets a limit, threadpoolctl ignores all others until that one leaves a ``with``."""
    with _blas().limit():
        pass


def by_chunks(work: Callable[[np.ndarray], np.ndarray], chunks: Sequence[np.ndarray]) -> np.ndarray:
    """Apply ``work`` to the chunks in parallel threads, and concatenate the results.

    NumPy would run only the matrix products in parallel. Here each thread does all the work of a chunk.
    """
    if len(chunks) < _FEWEST_CHUNKS:
        return np.concatenate(list(map(work, chunks)))
    # threadpoolctl does not see every BLAS, such as Accelerate on macOS.
    count = min((library["num_threads"] for library in _blas().info()), default=os.cpu_count())
    context = copy_context()
    with one_blas_thread(), ThreadPoolExecutor(count) as pool:
        return np.concatenate(list(pool.map(lambda chunk: context.copy().run(work, chunk), chunks)))
