"""Numbers and users' names, as people read them."""

import math

from rich.cells import cell_len as width  # in a terminal's cells, of which a Chinese character takes two

MISSING = "-"


def number(value: float | None, digits: int = 4) -> str:
    if value is None or not math.isfinite(value):
        return MISSING
    if 10**digits - 0.5 <= abs(value) < 1e9:
        return f"{value:,.0f}"
    return f"{value:#.{digits}g}".removesuffix(".") if value else "0"


def ratio(value: float | None, places: int = 4) -> str:
    """A figure whose best value is 1, such as R²."""
    return f"{value:.{places}f}" if value is not None and abs(value) < 100 else number(value)


def percent(share: float | None) -> str:
    if share is None:
        return MISSING
    return f"{share:.1%}" if share == 0 or 0.01 <= share < 100 else f"{100 * share:.2g}%"


def printable(text: object) -> str:
    """The text on one line, with backslash escapes for what a terminal would obey or hide."""
    return "".join(
        c if c.isprintable() else " " if c.isspace() else c.encode("unicode_escape").decode()
        for c in str(text)
    )


def shortened(text: object, most: int) -> str:
    """Printable text of at most this width. The middle goes, since similar names often differ at the end."""
    whole = printable(text)
    if width(whole) <= most:
        return whole
    head, tail = whole[:most], whole[-(most // 3) :]
    while width(tail) > most // 3:
        tail = tail[1:]
    while head and width(head) + 3 + width(tail) > most:
        head = head[:-1]
    return f"{head}...{tail}"
