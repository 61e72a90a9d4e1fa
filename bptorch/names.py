"""When two spellings are the same column or category. The NumPy export includes this code as it is."""

import re
import unicodedata
from collections import Counter

# A unit in brackets at the end of a name. The (2) of x(2) is none, and a name that is a number has none.
UNIT_IN_NAME = r"^(?!\d+\s*[(\[])(.*\S)\s*(?:\((?!\d+\))[^()]*\)|\[(?!\d+\])[^\[\]]*\])$"


def label(cell: object) -> str:
    """A cell as text. A whole number has no decimals."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def fold(name: object) -> str:
    """The text with one letter case, single spaces, and Unicode's compatibility forms made plain."""
    return " ".join(unicodedata.normalize("NFKC", label(name)).casefold().split())


def category_key(cell: object) -> str:
    """Equal for spellings that differ in case, spacing, width, a final full stop, or as 2 and 2.0 do."""
    key = fold(cell)
    return re.sub(r"\A(-?\d+)\.0+\Z", r"\1", key.rstrip(".。") or key)


def name_key(name: object) -> str:
    return fold(name).replace(" ", "")


def short_key(name: object) -> str:
    """``name_key`` without the unit."""
    return re.sub(UNIT_IN_NAME, r"\1", name_key(name))


def name_pairs(given: list, names: list) -> list[tuple[int, int]]:
    """The positions of each given name and of each known name that it stands for.

    A given name may differ in case, width and spacing, and may leave out the unit. A closer match wins.
    """
    pairs: list[tuple[int, int]] = []
    left, free = dict(enumerate(given)), dict(enumerate(names))
    for given_key, known_key in ((label, label), (fold, fold), (name_key, name_key), (name_key, short_key)):
        index: dict[str, list[int]] = {}
        for j, name in free.items() if left else ():
            index.setdefault(known_key(name), []).append(j)
        pairs += [(i, j) for i, name in left.items() if index for j in index.get(given_key(name), ())]
        for i, j in pairs:
            left.pop(i, None)
            free.pop(j, None)
    return pairs


def headings_for(names: list, headings: list) -> list[list[int]]:
    """For each of a model's names, the positions of its headings. A heading that fits several is no one's.

    Nor is a heading without a unit, if another has the same name with one.
    """
    meant: dict[int, list[int]] = {}
    for i, j in name_pairs(headings, names):
        meant.setdefault(i, []).append(j)
    inexact = [i for i, (j, *_) in meant.items() if label(headings[i]) != label(names[j])]
    short = {i for i in inexact if name_key(headings[i]) != name_key(names[meant[i][0]])}
    shared = Counter(map(short_key, headings if short else ()))
    found: list[list[int]] = [[] for _ in names]
    for i, (j, *others) in meant.items():
        if not others and (i not in short or shared[short_key(headings[i])] == 1):
            found[j].append(i)
    return found
