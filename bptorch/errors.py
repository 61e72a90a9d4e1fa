"""Errors that the user can fix. The commands print these as one message, with no traceback."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any, NamedTuple

from bptorch.messages import Message
from bptorch.shell import python_line


class InputError(ValueError):
    """A file, column or setting that cannot be used. It takes a ``Message``, or the arguments of one."""

    def __init__(self, kind: str, template: str = "", /, **values: Any) -> None:
        self.message = kind if isinstance(kind, Message) else Message(kind, template, **values)
        super().__init__(self.message)


class TooLargeError(InputError):
    """A table or a network that exceeds a size limit."""


class DivergenceError(InputError):
    """Training left no usable network."""


class Cancelled(Exception):
    """A run was ended by its ``cancel`` event."""


class Limit(NamedTuple):
    most: int
    unit: str

    def check(self, amount: float, subject: str, advice: str = "") -> None:
        """Raise ``TooLargeError`` if ``amount`` exceeds the limit. ``advice`` is a whole sentence."""
        if amount > self.most:
            raise TooLargeError(
                "past_limit",
                "{subject} has {amount:,.0f} {unit}; the limit is {most:,}. {advice}",
                subject=subject,
                amount=amount,
                unit=self.unit,
                most=self.most,
                advice=advice,
            )


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that names the choice nearest to a misspelt word, or an empty string."""
    spellings = {choice.casefold(): choice for choice in choices}
    close = get_close_matches(word.casefold(), spellings, n=1)
    return f" Did you mean {spellings[close[0]]}?" if close else ""


def unknown_setting(key: str, keys: Collection[str]) -> InputError:
    """The error for an unknown key, with a suggestion if a known key is close.

    Keys are first compared by their last parts, because any two keys of one group look similar.
    """
    group, _, name = key.rpartition(".")
    same_group_first = sorted(keys, key=lambda known: not known.startswith(f"{group}."))
    endings = {known.rpartition(".")[2]: known for known in reversed(same_group_first)}
    whole = {known.replace(".", "_"): known for known in keys}
    close = [endings[match] for match in get_close_matches(name.casefold(), endings, cutoff=0.75)]
    close += [
        whole[match] for match in get_close_matches(key.casefold().replace(".", "_"), whole, cutoff=0.92)
    ]
    hint = f" Did you mean {close[0]}?" if close else ""
    return InputError("unknown_setting", "There is no setting '{key}'.{suggestion}", key=key, suggestion=hint)


@contextmanager
def missing_extra(extra: str, feature: str) -> Iterator[None]:
    """Wrap the imports of an optional feature. If one is missing, the error says how to install it."""
    try:
        yield
    except ModuleNotFoundError as error:
        command = f'{python_line("-m", "pip", "install", "-e")} ".[{extra}]"'
        raise InputError(
            "missing_extra",
            "{feature} needs an extra. In the project's folder, run: {command}",
            feature=feature,
            command=command,
        ) from error
