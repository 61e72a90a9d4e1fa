"""The column that names each row's source: its paper, laboratory, batch or case."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from bptorch.data.column_names import BATCH_NAME, PAPER_NAME, spaced

_FEWEST_PAPERS = 3
_FEWEST_BATCHES = 5  # fewer are the levels of a factor
_FEWEST_UNNAMED = 9
_MOST_INPUTS = 40
_MOST_ROWS = 5_000
_MOST_READ = 200  # distinct labels
_CLUSTERED = 0.5  # the share of an input's variance that lies between the sources
_CITATION = r"(?i)\bet\.? al\b|\A\[\d+\]\Z|\b10\.\d{4,}/"
_NAME_AND_YEAR = r"(.*[^\W\d_]{2})\W{0,3}(?:19|20)\d\d[a-z]?\W*\Z"
_DITTO = ["", '"', "''", "”", "“", "〃", "ditto", "do", "ibid", "idem", "same", "as above", "同上"]


class Origins(NamedTuple):
    labels: pd.Series  # under the column's name
    are_papers: bool
    only_label: bool  # false for names, such as those of materials, which a model can use


def find_origins(
    columns: Iterable[pd.Series], rows: np.ndarray, numbers: Callable[[], pd.DataFrame]
) -> Origins | None:
    """The sources of these ``rows``, if a column names them. ``numbers`` gives those rows' numeric inputs.

    Citations are sources under any name, and so is numbered text such as S01, S02. Other numbers need a name
    that suggests it. Other words also need inputs that cluster by them, unless the name means a paper: so
    "Source" in a factorial design is a factor.
    """
    found = []
    for cells in columns:
        name = spaced(str(cells.name))
        text = not pd.api.types.is_numeric_dtype(cells)
        paper, batch = (bool(names.fullmatch(name)) for names in (PAPER_NAME, BATCH_NAME))
        if not (text or ((paper or batch) and not (cells % 1 > 0).any())):
            continue
        labels = _filled_down(cells).iloc[rows].reset_index(drop=True)
        sizes = labels.value_counts().loc[lambda sizes: sizes > 0]
        if len(sizes) < _FEWEST_PAPERS or sizes[sizes > 1].sum() < len(labels) / 2:
            continue
        words = pd.Series(sizes.index[:_MOST_READ]).astype(str).str.removesuffix(".0")
        if text and (paper or are_citations(words)):
            return Origins(labels, True, True)
        if not (paper or batch):
            if len(sizes) >= _FEWEST_UNNAMED and _are_numbered(words):
                found.append(Origins(labels, False, False))
        elif len(sizes) >= (_FEWEST_PAPERS if paper else _FEWEST_BATCHES):
            coded = not text or _are_numbered(words)
            if (coded and _stand_in_blocks(labels)) or _clusters(
                numbers().drop(columns=cells.name, errors="ignore"), labels
            ):
                found.append(Origins(labels, paper, coded))
    return max(found, key=lambda sources: (sources.are_papers, sources.only_label), default=None)


def are_citations(words: pd.Series) -> bool:
    """Smith et al., [12] or a DOI; or many names with a year each, unlike AA 2024 or Spring 2020."""
    names = words.str.extract(_NAME_AND_YEAR, expand=False)
    return bool(words.str.contains(_CITATION).mean() > 0.5 or names.nunique() > max(len(words) / 2, 4))


def _are_numbered(words: pd.Series) -> bool:
    """Whether they are 1, 2, 3 or S01, S02, S03, with few gaps."""
    parts = words.str.extract(r"\A(\D*)(\d{1,6})\Z")
    if parts[1].isna().any() or parts[0].nunique() > 1:
        return False
    return bool(len(words) == _MOST_READ or parts[1].astype(int).max() <= 1.5 * len(words))


def _stand_in_blocks(labels: pd.Series) -> bool:
    return bool((labels != labels.shift()).sum() == labels.nunique())


def _filled_down(cells: pd.Series) -> pd.Series:
    """A source may stand only in its first row, with nothing or a ditto mark below it."""
    if not pd.api.types.is_numeric_dtype(cells):
        dittos = [
            cell for cell in cells.dropna().unique() if re.sub(r"[-–.]", "", str(cell).lower()) in _DITTO
        ]
        cells = cells.mask(cells.isin(dittos))
    repeats = (cells == cells.shift()).fillna(False).any()
    return cells.ffill() if pd.notna(cells.iloc[0]) and not repeats else cells


def _clusters(numbers: pd.DataFrame, labels: pd.Series) -> bool:
    """Whether any input varies more between the labels than within them, by its ranks."""
    ranks = numbers.iloc[:_MOST_ROWS, :_MOST_INPUTS].rank()
    groups = ranks.groupby(labels.to_numpy()[:_MOST_ROWS])
    freedom = (groups.count() - 1).clip(lower=0)
    within = (groups.var() * freedom).sum() / freedom.sum()
    return bool((within < (1 - _CLUSTERED) * ranks.var()).any())
