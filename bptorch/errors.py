"""Faults that the user can mend. The commands print these as one message, with no traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A file, column or setting that cannot be used."""


class DivergenceError(InputError):
    """Training left no usable network."""


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that names the choice nearest to a misspelt word, or nothing."""
    spellings = {choice.casefold(): choice for choice in choices}
    close = get_close_matches(word.casefold(), spellings, n=1)
    return f" Did you mean {spellings[close[0]]}?" if close else ""
