"""Rows of totals, means and extremes, which are not samples."""

import re

import numpy as np

from bptorch.tables.grid import Grid
from bptorch.tables.spellings import EMPTY, NUMBER, TEXT

_MOST_UNLABELLED = 5
_DESIGN_LEVELS = 5
_SUBTOTAL = r"sub-?totals?|grand total|小计|合计|总计|合計"
_STATISTIC = (
    rf"{_SUBTOTAL}|totals?|totale|totaal|sum|summe|suma|gesamt|overall|mean|average|avg|mittelwert|moyenne"
    r"|promedio|median|(?:max|min)(?:imum)?|std|sd|st(?:andar)?d?\.? ?(?:dev(?:iation)?|error)|sem|rsd|cv"
    r"|var(?:iance)?|range|count|n|итого|всего|среднее|总和|求和|平均[值数]?|均值|最[大小]值?|标准偏?差|方差|中位数"
)
_LABEL = re.compile(rf"(?:{_STATISTIC})(?: values?| ?\(.*\)| ?±.*)?[.:：]?", re.I)
_RANGE_ANALYSIS = re.compile(r"(?:[Kk]|均值) ?\d|R|极差 ?R?")  # the rows below an orthogonal design


def summary_rows(grid: Grid, rows: np.ndarray, worded: np.ndarray, only_sure: bool = False) -> np.ndarray:
    """Which of ``rows`` summarise the others. ``worded`` marks the columns of text.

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
    # The last rows may have labels in a column where the samples have no text. If one of these rows is a
    # known summary, the others are taken to be calculations too, whatever their labels.
    foot = np.minimum.accumulate((words[:, 0] & ~worded[0])[::-1])[::-1]
    summary |= foot & (np.cumsum(foot & (summary | grid.after_blank[rows])) > 0) & (summary & foot).any()
    if only_sure:
        totals = [code for code in labels if texts[code].lower().startswith("total")]
        return summary | (labelled & ~worded[column]) | (np.isin(codes, totals) & (rows == rows[-1]))
    if len(rows) > 2 and not labelled.all():
        outer = np.minimum.accumulate(labelled) | np.minimum.accumulate(labelled[::-1])[::-1]
        alone = np.bincount(codes)[codes] == 1
        brief = np.isin(codes, [code for code in labels if len(texts[code]) < 3])  # SD may be a state
        summary |= outer & (alone & ~brief | ~worded[column])
        summary |= outer & alone & (summary & outer).any()
    rest = np.flatnonzero(~summary)
    for count in range(min(_MOST_UNLABELLED, len(rest) - 3), 0, -1):
        if _ends_in_statistics(grid, rows[rest], count):
            summary[rest[-count:]] = True
            break
    return summary


def _ends_in_statistics(grid: Grid, rows: np.ndarray, count: int) -> bool:
    """Whether the last ``count`` rows, which have no known label, are statistics of the other rows."""
    kinds = grid.kinds[rows[-count:]]
    usual = grid.kinds[rows[-count - 1]]
    fits = np.ones((count, 6), dtype=bool)  # sum, mean, two standard deviations, minimum, maximum
    varies = False
    factors = 0
    for column in np.flatnonzero((kinds == NUMBER).any(axis=0)):
        values = grid.numbers((rows, column))
        above = values[:-count][~np.isnan(values[:-count])]
        if len(above) < 3:
            return False
        with np.errstate(over="ignore"):
            figures = [above.sum() or np.nan, above.mean(), above.std(), above.std(ddof=1)]
        close = np.isclose(values[-count:, None], [*figures, above.min(), above.max()], rtol=1e-4, atol=0)
        fits &= close | (kinds[:, [column]] != NUMBER)
        varies |= np.ptp(above) > 1e-2 * np.abs(above).max()
        factors += len(np.unique(above)) <= min(_DESIGN_LEVELS, len(above) / 2 + 1)
        if not fits.any(axis=1).all():
            return False
    marked = ((kinds != usual) & (usual != EMPTY)).any(axis=1)  # a label, or no ID
    if not varies or ((kinds == NUMBER).sum(axis=1) < 2 - (marked & fits[:, 0])).any():
        return False
    # In a designed experiment, the centre and corner points are real samples that equal the means and
    # extremes of the inputs, and by chance perhaps those of the target.
    whole = (kinds[:, usual == NUMBER] != EMPTY).all(axis=1) & (marked | (kinds != TEXT).all(axis=1))
    set_apart = count > 1 and grid.after_blank[rows[-count]] and whole.all()
    centre = ~marked & (factors >= max(2, (usual == NUMBER).sum() / 2)) & ~grid.after_blank[rows[-count]]
    return bool(set_apart or (fits[:, 0] | (whole & fits[:, 1] & ~centre)).any())
