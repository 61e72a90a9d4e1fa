"""Rows of totals, means and extremes, which are not samples."""

import re

import numpy as np

from bptorch.tables.grid import Grid
from bptorch.tables.spellings import EMPTY, NUMBER, TEXT

_SUBTOTAL = r"sub-?totals?|grand total|小计|合计|总计|合計"
_STATISTIC = (
    rf"{_SUBTOTAL}|totals?|totale|totaal|sum|summe|suma|gesamt|overall|mean|average|avg|mittelwert|moyenne"
    r"|promedio|median|(?:max|min)(?:imum)?|std|sd|st(?:andar)?d?\.? ?(?:dev(?:iation)?|error)|sem|rsd|cv"
    r"|var(?:iance)?|range|count|n|итого|всего|среднее|总和|求和|平均[值数]?|均值|最[大小]值?|标准偏?差|方差|中位数"
)
_LABEL = re.compile(rf"(?:{_STATISTIC})(?: values?| ?\(.*\)| ?±.*)?[.:：]?", re.I)
_RANGE_ANALYSIS = re.compile(r"(?:[Kk]|均值) ?\d|R|极差 ?R?")  # the rows below an orthogonal design


def summary_rows(grid: Grid, rows: np.ndarray, worded: np.ndarray) -> np.ndarray:
    """Which of ``rows`` sum up the others. ``worded`` marks the columns of text.

    In such a column "average" may be a category and "Max" a name, so a label there counts only at the
    table's foot or head, and only if no other row has it.
    """
    words = grid.kinds[rows] == TEXT
    column = words.argmax(axis=1)
    codes = np.where(words.any(axis=1), grid.codes[rows, column], 0)
    texts = grid.spellings.texts
    labels = [code for code in np.unique(codes) if _LABEL.fullmatch(texts[code])]
    labelled = np.isin(codes, labels)
    subtotals = [code for code in labels if re.match(_SUBTOTAL, texts[code], re.I)]
    analysis = np.isin(codes, [code for code in np.unique(codes) if _RANGE_ANALYSIS.fullmatch(texts[code])])
    summary = ((labelled | analysis) & ~worded[column] & (column == 0)) | np.isin(codes, subtotals)
    if len(rows) > 2 and not labelled.all():
        outer = np.minimum.accumulate(labelled) | np.minimum.accumulate(labelled[::-1])[::-1]
        alone = np.bincount(codes)[codes] == 1
        brief = np.isin(codes, [code for code in labels if len(texts[code]) < 3])  # SD may be a state
        summary |= outer & (alone & ~brief | ~worded[column])
        summary |= outer & alone & (summary & outer).any()
    rest = np.flatnonzero(~summary)
    if len(rest) > 3:
        summary[rest[-1]] = _adds_up(grid, rows[rest[:-1]], rows[rest[-1]])
    return summary


def _adds_up(grid: Grid, above: np.ndarray, row: int) -> bool:
    """Whether a row with no known label holds the sums or the means of the rows above it."""
    columns = np.flatnonzero(grid.kinds[row] == NUMBER)
    usual = grid.kinds[above[-1]]
    marked = ((grid.kinds[row] != usual) & (usual != EMPTY)).any()  # a label, or no ID
    if len(columns) < (1 if marked else 2):
        return False
    sums, means = True, marked and len(columns) > 1 and (usual == NUMBER)[grid.kinds[row] == EMPTY].sum() == 0
    for column in columns:
        values = grid.numbers((np.append(above, row), column))
        total, count = np.nansum(values[:-1]), max(1, (~np.isnan(values[:-1])).sum())
        sums = sums and total != 0 and abs(values[-1] - total) <= 1e-4 * abs(total)
        means = means and abs(values[-1] * count - total) <= 1e-4 * abs(total)
        if not (sums or means):
            return False
    return True
