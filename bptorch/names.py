"""When two spellings are the same column or category."""

import unicodedata


def fold(name: object) -> str:
    """The form in which names are compared: letter case, spacing and Unicode composition aside."""
    if isinstance(name, float) and name.is_integer():
        name = int(name)
    return " ".join(unicodedata.normalize("NFC", str(name)).casefold().split())
