"""Finding the header row, which may have group names above it and units below it."""

import re
import unicodedata

import numpy as np

from bptorch.names import fold
from bptorch.tables.grid import Grid
from bptorch.tables.spellings import EMPTY, NUMBER, TEXT

_LONG_RUN = 12  # so many steps of about one size are no chance, unless the rows below also run one way
_ONE_WAY = 0.75  # the mean sign of the steps
_UNIT = re.compile(
    r"[(\[（].*[)\]）]|[^ ]*[%‰°℃$€£¥/²³^][^ ]*|units?|-"
    r"|[kmcµμndMGh]?(?:g|m|s|l|L|Pa|W|Wh|J|N|V|A|Hz|bar|mol)[23]?"
    r"|K|C|F|t|h|d|min|sec|hours?|days?|years?|deg ?[CF]?|rpm|pp[mb]|psi|atm|pcs|USD|EUR"
    r"|[万亿]?[元吨人件个天]"
)


def choose_header(grid: Grid, headings: list[int], core: np.ndarray) -> int:
    """Choose the header among rows of text: the lowest row, unless it only describes the row above."""
    header = headings[-1]
    for upper in reversed(headings[:-1]):
        names = [fold(grid.text(upper, column)) for column in np.flatnonzero(grid.kinds[upper] != EMPTY)]
        lower = grid.kinds[header] != EMPTY
        covers = (grid.kinds[upper, lower & core] != EMPTY).all() and len(set(names)) == len(names)
        if upper + 1 < header or grid.after_blank[header] or _is_detail(grid, upper):
            break
        texts = [grid.text(header, column) for column in np.flatnonzero(lower)]
        fuller = covers and len(names) > len({fold(text) for text in texts}) and grid.delimiter != " "
        if not (fuller or (gives_units(grid, header) and len(names) >= len(texts))):
            break
        header = upper
    return header


def gives_units(grid: Grid, row: int) -> bool:
    """Whether at least half of the cells are units. Names merged down from the row above are ignored."""
    filled = (grid.kinds[row] != EMPTY) & (grid.codes[row] != grid.codes[row - 1])
    texts = [grid.text(row, column) for column in np.flatnonzero(filled)]
    return sum(bool(_UNIT.fullmatch(text)) for text in texts) >= len(texts) / 2


def continues_names(grid: Grid, row: int) -> bool:
    """Whether a row holds the second line of the longer column names, and is empty below the others."""
    filled = grid.kinds[row] != EMPTY
    above = grid.kinds[row - 1] != EMPTY
    texts = [grid.text(row, column) for column in np.flatnonzero(filled)]
    brief = all(len(text.split()) < 3 for text in texts)
    section = filled[0] and filled.sum() == 1  # such as "Series A"
    return (
        brief
        and not (section or grid.after_blank[row] or gives_units(grid, row))
        and above.sum() > filled.sum()
    )


def _is_detail(grid: Grid, row: int) -> bool:
    """Whether a row reads like "Operator:, Li" or a comment."""
    first = grid.text(row, 0)
    return first.endswith((":", "：")) or (first.startswith(("#", "%")) and grid.delimiter == " ")


def is_numbered_heading(grid: Grid, row: int) -> bool:
    """Whether a row counts up, as 0, 1, 2 or a spectrum's wavelengths do, and the rows below it do not."""
    numbers = grid.numbers(slice(row, row + 3))[:, grid.kinds[row] == NUMBER]
    if numbers.shape[1] < 3:
        return False
    steps = np.diff(numbers)
    even = (steps[:, 0] != 0) & np.isclose(steps, steps[:, :1]).all(axis=1)
    steady = (
        steps.shape[1] >= _LONG_RUN and (np.abs(steps[0] - steps[0].mean()) < abs(steps[0].mean()) / 2).all()
    )
    if steady and (np.abs(np.sign(steps[1:]).mean(axis=1)) < _ONE_WAY).all():
        return True
    below = numbers[1:]
    unlike = numbers.shape[1] > 4 or (numbers[0, 0] in (0, 1) and steps[0, 0] == 1 and (below % 1 > 0).any())
    return bool(even[0] and not even[1:].any() and unlike)


def given_names(grid: Grid, header: int | None, continued: bool) -> list[str]:
    """Each column's name as the sheet gives it, or "". An empty cell takes the name just above it."""
    if header is None:
        return [""] * len(grid.columns)
    grouped = header > 0 and not grid.after_blank[header] and (grid.kinds[header - 1] == TEXT).sum() > 1
    names = []
    for column in range(len(grid.columns)):
        name = grid.text(header, column)
        if continued and grid.text(header + 1, column) != name:
            name += f" {grid.text(header + 1, column)}"
        if grouped and not name.strip() and (grid.kinds[header + 1 :, column] != EMPTY).any():
            name = grid.text(header - 1, column)
        names.append(" ".join(unicodedata.normalize("NFC", name).split()))
    return names
