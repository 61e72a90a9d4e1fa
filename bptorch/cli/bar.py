"""The progress bar."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import RLock

from tqdm import tqdm

from bptorch.run.progress import ProgressEvent


@contextmanager
def progress_bar(subject: str, hidden: bool) -> Iterator[Callable[[ProgressEvent], None]]:
    """A bar shown only on a terminal. ``subject`` names the target, so that a wrong one is seen early."""
    tqdm.set_lock(RLock())  # its own lock is a semaphore, which Python reports as leaked after Ctrl-C
    layout = "{percentage:3.0f}% |{bar:16}| {elapsed} {desc}"
    with tqdm(bar_format=layout, total=1, leave=False, disable=hidden or None, miniters=0) as bar:

        def show(event: ProgressEvent) -> None:
            bar.total = event.total
            bar.set_description_str(f"{event.stage}: {subject}", refresh=False)
            bar.update(event.done - bar.n)

        yield show
