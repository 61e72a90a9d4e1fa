"""``train``: the command's run as a function, for scripts and notebooks. It writes nothing until ``save``."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import copy_context
from os import PathLike
from typing import Any

import pandas as pd

from bptorch.cancellation import Cancellation
from bptorch.errors import Cancelled
from bptorch.loading.dataset import as_typed
from bptorch.run.execution import Execution, Session
from bptorch.run.progress import ProgressEvent
from bptorch.run.results import Run
from bptorch.run.study import RunSettings, Study
from bptorch.settings import from_overrides
from bptorch.training.datamodule import Columns
from bptorch.training.trainer import Plugins

_SECONDS_BETWEEN_LOOKS = 0.1


def train(
    source: str | PathLike[str] | pd.DataFrame,
    target: Columns = None,
    *,
    inputs: Columns = None,
    drop: Columns = None,
    seed: int = 0,
    overrides: dict[str, Any] | None = None,
    callbacks: Sequence[Any] = (),
    logger: Any = None,
    progress: Callable[[ProgressEvent], object] | None = None,
    cancel: threading.Event | None = None,
) -> Run:
    """Read a table, fit it and score it, just as the train command does.

    Args:
        source: A file, a data frame, or the name of a bundled table such as "iris".
        target: The columns to predict, by name or by position from 1. By default, the last.
        inputs: The columns to predict from. By default, every other one that is a measurement.
        drop: Columns to leave out.
        seed: Fixes the test rows and the starting weights.
        overrides: Any other setting by its key, such as ``{"solver": "auto", "data.group": "batch"}``.
        callbacks, logger: Lightning's objects.
        progress: Called with a ``ProgressEvent`` whenever the run has come further. An exception that it
            raises ends the run.
        cancel: Another thread may set this, and ``train`` then raises ``bptorch.errors.Cancelled``.
    """
    named = {"data.target": target, "data.inputs": inputs, "data.drop": drop, "seed": seed or None}
    given = {key: value for key, value in named.items() if value is not None} | (overrides or {})
    data, frame = as_typed(
        source, {key[5:]: value for key, value in given.items() if key.startswith("data.")}
    )
    settings = from_overrides(RunSettings, given | {f"data.{key}": value for key, value in data.items()})
    settings.trainer.check_one_process()
    session = Session(Plugins(callbacks, [logger] if logger else []), progress=progress)
    call = f"bptorch.train({repr(str(source)) if frame is None else 'frame'}, overrides={given!r})"

    def work() -> Run:
        execution = Execution(Study.read(settings, frame), session)
        return Run(execution.combine(execution.fits()), settings, call)

    return work() if cancel is None else _until_cancelled(work, cancel, session.cancellation)


def _until_cancelled(work: Callable[[], Run], cancel: threading.Event, cancellation: Cancellation) -> Run:
    """In a thread of its own, which is left to end the step that it is in, however long that is."""
    pool = ThreadPoolExecutor(1)
    try:
        future = pool.submit(copy_context().run, work)
        while not cancel.is_set():
            if wait([future], _SECONDS_BETWEEN_LOOKS).done:
                return future.result()
        raise Cancelled
    finally:
        cancellation.request()
        pool.shutdown(wait=False)
