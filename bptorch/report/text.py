"""Format numbers and column names for display."""

import math

from rich.cells import cell_len as width  # in terminal cells; a Chinese character takes two

MISSING = "-"


def number(value: float | None, digits: int = 4) -> str:
    if value is None or not math.isfinite(value):
        return MISSING
    if 10**digits - 0.5 <= abs(value) < 1e9:
        return f"{value:,.0f}"
    return f"{value:#.{digits}g}".removesuffix(".") if value else "0"


def ratio(value: float | None, places: int = 4) -> str:
    """A score whose best value is 1, such as R²."""
    return f"{value:.{places}f}" if value is not None and abs(value) < 100 else number(value)


def percent(fraction: float | None) -> str:
    if fraction is None:
        return MISSING
    return f"{fraction:.1%}" if fraction == 0 or 0.01 <= fraction < 100 else f"{100 * fraction:.2g}%"


def printable(text: object) -> str:
    """The text on one line, with backslash escapes for control and invisible characters."""
    return "".join(
        c if c.isprintable() else " " if c.isspace() else c.encode("unicode_escape").decode()
        for c in str(text)
    )


def shortened(text: object, most: int) -> str:
    """Printable text of at most this width. The middle is cut, since similar names differ at the end."""
    whole = printable(text)
    if width(whole) <= most:
        return whole
    head, tail = whole[:most], whole[-(most // 3) :]
    while width(tail) > most // 3:
        tail = tail[1:]
    while head and width(head) + 3 + width(tail) > most:
        head = head[:-1]
    return f"{head}...{tail}"
