"""Notes, warnings and the text of errors, as records that a program can act on."""

from collections.abc import Iterable, Mapping
from functools import partial
from string import Formatter
from typing import Any, Self

Overrides = Mapping[str, Any]  # settings by key, as ``train(overrides=...)`` takes them


def listing(items: Iterable[object], most: int = 8, separator: str = ", ") -> str:
    """The first few items, and how many more there are."""
    texts = [str(item) for item in items]
    return separator.join(texts[:most]) + (f" and {len(texts) - most} more" if len(texts) > most else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


class _Templates(Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        if format_spec.startswith("#"):
            return counted(value, format_spec[1:])
        if isinstance(value, list):
            separator = "; " if format_spec.endswith(";") else ", "
            return listing(value, int(format_spec.rstrip(";") or 8), separator)
        return format(value, format_spec)


class Message(str):
    """A sentence for the user, which keeps the facts that it was made from.

    Args:
        kind: A fixed name for this sort of message, by which code recognises it.
        template: Whole sentences, with a field for each of ``values``. A list is shown as its first 8
            items, or with ``{names:20}`` its first 20, or with ``{names:;}`` separated by semicolons.
            ``{count:#row}`` gives "1 row" or "2 rows".
        overrides: Alternative changes of settings that would each solve the problem, if there are any.
        warning: Whether the result may be wrong unless the user checks it.
    """

    kind: str
    template: str
    values: dict[str, Any]
    overrides: list[Overrides]
    warning: bool

    def __new__(
        cls,
        kind: str,
        template: str,
        /,
        *,
        overrides: Iterable[Overrides] = (),
        warning: bool = False,
        **values: Any,
    ) -> Self:
        message = super().__new__(cls, _Templates().vformat(template, (), values).strip())
        message.kind = kind
        message.template = template
        message.values = values
        message.overrides = list(overrides)
        message.warning = warning
        return message

    def __reduce__(self) -> tuple[Any, ...]:
        rebuild = partial(Message, overrides=self.overrides, warning=self.warning, **self.values)
        return rebuild, (self.kind, self.template)
