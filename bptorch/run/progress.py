"""How far a run has come, as events."""

import threading
from collections.abc import Callable
from typing import NamedTuple

from bptorch.ensembles.context import Meter
from bptorch.run.plan import Plan


class ProgressEvent(NamedTuple):
    """``done`` rises from 0 to ``total``, which is known from the start: 1 a fit, and 1 for scoring."""

    stage: str  # "training", "cross-validation", "training on every row", "scoring" or "done"
    done: float
    total: int


class Tracker:
    """Any thread may move a job's meter. The listener is called only in the thread that made this."""

    def __init__(self, plan: Plan, listener: Callable[[ProgressEvent], object] | None) -> None:
        self.meters = {job.name: Meter(self.report) for job in plan.jobs}
        self.listener_failed = False
        self._listener = listener
        self._thread = threading.current_thread()
        self._last = ProgressEvent("", 0.0, len(self.meters) + 1)

    def begin(self, stage: str) -> None:
        self._send(self._last._replace(stage=stage, done=self._done))

    def report(self) -> None:
        if threading.current_thread() is self._thread:
            self._send(self._last._replace(done=self._done))

    def finish(self) -> None:
        self._send(self._last._replace(stage="done", done=float(self._last.total)))

    @property
    def _done(self) -> float:
        return round(sum(meter.fraction for meter in self.meters.values()), 2)

    def _send(self, event: ProgressEvent) -> None:
        if self._listener and event != self._last and not self.listener_failed:
            try:
                self._listener(event)
            except Exception:
                self.listener_failed = True
                raise
        self._last = event
