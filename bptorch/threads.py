"""NumPy's threads, which belong to the whole process."""

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import copy_context
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

_FEWEST_CHUNKS = 4  # that repay starting threads


def shared(change: Callable[[ExitStack], None]) -> Callable[[], AbstractContextManager[None]]:
    """Of users in several threads, the first to start makes the change and the last to end undoes it."""
    lock, undo, users = threading.Lock(), ExitStack(), 0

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
    """Looking takes milliseconds, so it is done again only once SciPy has brought its own."""
    return ThreadpoolController().select(user_api="blas")


@shared
def one_blas_thread(undo: ExitStack) -> None:
    undo.enter_context(_blas().limit(limits=1))


def by_chunks(work: Callable[[np.ndarray], np.ndarray], chunks: Sequence[np.ndarray]) -> np.ndarray:
    """The results, joined. NumPy would use its threads only for the matrix products; here each does all."""
    if len(chunks) < _FEWEST_CHUNKS:
        return np.concatenate(list(map(work, chunks)))
    count, context = min((one["num_threads"] for one in _blas().info()), default=1), copy_context()
    with one_blas_thread(), ThreadPoolExecutor(count) as pool:
        return np.concatenate(list(pool.map(lambda chunk: context.copy().run(work, chunk), chunks)))
