"""The column that names each row's source: its paper, laboratory, batch or case."""

from collections.abc import Callable, Iterable

import pandas as pd

from bptorch.data.column_names import BATCH_NAME, COUNTER_NAME, PAPER_NAME, has_unit, spaced

_FEWEST_SOURCES = 3
_FEWEST_BATCHES = 5  # fewer, under a name that need not mean a paper, are the levels of a factor
_MOST_INPUTS = 40
_MOST_ROWS = 5_000
_CLUSTERED = 0.5  # the share of an input's variance that lies between the sources
# Smith et al.; Smith, 2004; [12]; a DOI.
_CITATION = r"(?i)\bet\.? al\b|[^\W\d_]{2}\W{1,3}(?:19|20)\d\d[a-z]?\W*\Z|\A\[\d+\]\Z|\b10\.\d{4,}/"


def source_labels(columns: Iterable[pd.Series], numbers: Callable[[], pd.DataFrame]) -> pd.Series | None:
    """Each row's source, under the column's name; or None if no column names sources.

    Citations are sources under any name. Other labels need a name that suggests it and, unless that name
    means a paper, inputs that cluster by them. So "carbon source" in a factorial design is a factor.
    ``numbers`` gives the numeric inputs.
    """
    found = []
    for cells in columns:
        name = spaced(str(cells.name))
        text = not pd.api.types.is_numeric_dtype(cells)
        paper = PAPER_NAME.fullmatch(name)
        named = (paper or BATCH_NAME.fullmatch(name) or COUNTER_NAME.fullmatch(name)) and not has_unit(name)
        if not (text or (named and not (cells % 1 > 0).any())):
            continue
        cited = (
            text and pd.Series(cells.dropna().unique()[:50], dtype=str).str.contains(_CITATION).mean() > 0.5
        )
        if not (cited or named):
            continue
        labels = _filled_down(cells)
        sizes = labels.value_counts()
        if len(sizes) < _FEWEST_SOURCES or sizes[sizes > 1].sum() < len(labels) / 2:
            continue
        if cited or (paper and text):
            return labels
        if len(sizes) < _FEWEST_BATCHES and not paper:
            continue
        if _clusters(numbers().drop(columns=cells.name, errors="ignore"), labels):
            found.append(labels)
    return max(found, key=lambda labels: bool(PAPER_NAME.fullmatch(spaced(labels.name))), default=None)


def _filled_down(cells: pd.Series) -> pd.Series:
    """A source may stand only in its first row, as in merged cells."""
    repeats = (cells == cells.shift()).fillna(False).any()
    return cells.ffill() if pd.notna(cells.iloc[0]) and not repeats else cells


def _clusters(numbers: pd.DataFrame, labels: pd.Series) -> bool:
    """Whether any input varies more between the labels than within them, by its ranks."""
    ranks = numbers.iloc[:_MOST_ROWS, :_MOST_INPUTS].rank()
    groups = ranks.groupby(labels.to_numpy()[:_MOST_ROWS])
    freedom = (groups.count() - 1).clip(lower=0)
    within = (groups.var() * freedom).sum() / freedom.sum()
    return bool((within < (1 - _CLUSTERED) * ranks.var()).any())
