"""When two spellings are the same column or category. The NumPy export includes this code as it is."""

import re
import unicodedata


def label(cell: object) -> str:
    """A cell as text. A whole number has no decimals."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def fold(name: object) -> str:
    """The form in which names are compared: letter case, spacing and Unicode composition aside."""
    return " ".join(unicodedata.normalize("NFC", label(name)).casefold().split())


def category_key(cell: object) -> str:
    """Equal for spellings that differ in case, spacing, width, a final full stop, or as 2 and 2.0 do."""
    key = fold(unicodedata.normalize("NFKC", label(cell)))
    return re.sub(r"\A(-?\d+)\.0+\Z", r"\1", key.rstrip(".。") or key)
