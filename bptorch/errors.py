"""Faults that the user can mend. The commands print these as one message, with no traceback."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """A file, column or setting that cannot be used."""


class TooLargeError(InputError):
    """A network that is past a limit of its solver."""


class DivergenceError(InputError):
    """Training left no usable network."""


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that names the choice nearest to a misspelt word, or nothing."""
    spellings = {choice.casefold(): choice for choice in choices}
    close = get_close_matches(word.casefold(), spellings, n=1)
    return f" Did you mean {spellings[close[0]]}?" if close else ""


@contextmanager
def missing_extra(extra: str, feature: str) -> Iterator[None]:
    """Around the imports of an optional part: says how to install it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f'{feature} needs {error.name}. In the project\'s folder, run: pip install -e ".[{extra}]"'
        ) from error
