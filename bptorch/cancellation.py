"""Ending a run early, from a signal handler or from another thread."""

from bptorch.errors import Cancelled


class Cancellation:
    """Work looks at ``requested`` between two steps. A signal also ends the step that is under way."""

    def __init__(self) -> None:
        self.requested = False
        self.deferred = False  # set while the main thread holds weights that unwinding it would lose

    def request(self) -> None:
        self.requested = True

    def interrupt(self) -> None:
        """For a signal handler. A second signal is never deferred."""
        unwinds = self.requested or not self.deferred
        self.request()
        if unwinds:
            raise KeyboardInterrupt

    def check(self) -> None:
        if self.requested:
            raise Cancelled
