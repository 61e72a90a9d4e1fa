"""Settings of the whole process that a fit changes for a while: threads, and Lightning's messages."""

import logging
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache

import torch
from threadpoolctl import ThreadpoolController

_libraries = cache(ThreadpoolController)


def _shared(change: Callable[[ExitStack], None]) -> Callable[[], AbstractContextManager[None]]:
    """Of fits in several threads, the first to start makes the change and the last to end undoes it."""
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


@_shared
def quiet_lightning(undo: ExitStack) -> None:
    """Lightning's tips and warnings are about choices that the user has not made."""
    for logger in map(logging.getLogger, ("lightning.pytorch", "lightning.fabric")):
        undo.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.ERROR)
    undo.enter_context(warnings.catch_warnings())
    warnings.filterwarnings("ignore", module="lightning")


@_shared
def one_numpy_thread(undo: ExitStack) -> None:
    undo.callback(torch.set_num_threads, torch.get_num_threads())  # what new threads start with
    undo.enter_context(_libraries().limit(limits=1, user_api="blas"))


@contextmanager
def library_threads(count: int) -> Iterator[None]:
    """Let torch use this many threads and NumPy one. Idle threads spin, and would slow the solver's own."""
    with one_numpy_thread(), ExitStack() as undo:
        undo.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(count)
        yield
