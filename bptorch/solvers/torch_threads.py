"""The thread counts of torch and NumPy, which a fit changes temporarily."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from bptorch.threads import one_blas_thread, shared


@shared
def one_numpy_thread(undo: ExitStack) -> None:
    undo.callback(torch.set_num_threads, torch.get_num_threads())  # what new threads start with
    undo.enter_context(one_blas_thread())


@contextmanager
def library_threads(count: int) -> Iterator[None]:
    """Let torch use this many threads and NumPy one. Idle threads spin, and would slow the solver."""
    with one_numpy_thread(), ExitStack() as undo:
        undo.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(count)
        yield
