"""Ending a run early, from a signal handler or from another thread."""

from bptorch.errors import Cancelled


class Cancellation:
    """A request to stop. Work checks ``requested`` between steps. A signal also ends the current step."""

    def __init__(self) -> None:
        self.requested = False
        self.deferred = False  # set while an exception in the main thread would lose trained weights

    def request(self) -> None:
        self.requested = True

    def interrupt(self) -> None:
        """For a signal handler: raises KeyboardInterrupt unless ``deferred``. A second signal always does."""
        unwinds = self.requested or not self.deferred
        self.request()
        if unwinds:
            raise KeyboardInterrupt

    def check(self) -> None:
        if self.requested:
            raise Cancelled
