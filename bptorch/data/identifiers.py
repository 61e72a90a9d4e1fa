"""The columns that say which rows belong to one specimen, subject or batch."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from bptorch.data.column_names import ID_NAME, PERSON_WORD, REPEAT_NAME, SPECIMEN_NAME, spaced
from bptorch.data.roles import Reason, Role, Roles
from bptorch.data.screening import DESIGN_LEVELS
from bptorch.names import category_key, fold
from bptorch.tables.column import Column

_FEWEST_IDS, _FEWEST_PEOPLE = 5, 3  # fewer distinct values may be a category
_MOST_REPEATS = 6
_REPEAT_MARK = r"[-_ /]\d\Z|(?<=\d)[-_ /]?[a-f]\Z"  # as in S01-2 and S01b


def group_labels(
    roles: Roles, columns: Sequence[Column], rows: np.ndarray, automatic: bool
) -> tuple[pd.DataFrame, Roles]:
    """These rows' labels that make the groups; and the roles, in which such columns are no inputs."""
    ids = _repeating_ids(roles, columns, rows) if automatic else roles.named_groups
    if automatic and {one.name for one in roles.inputs} <= {one.name for one in ids}:
        ids = []  # with nothing else to predict from, it is a category
    labels = pd.DataFrame({one.name: _labels(one, rows) for one in (ids[:1] if automatic else ids)})
    if not automatic and (len(ids) != 1 or not _only_labels(ids[0], rows)):
        ids = []
    if automatic or roles.named_groups:
        ids = ids + [one for one in columns if _counts_repeats(one, rows)]
    names = [] if roles.inputs_named else [one.name for one in ids]
    return labels, roles.assigned(
        [name for name in roles.names(Role.INPUT) if name in names], Role.GROUP, Reason.GROUP_LABEL
    )


def _labels(column: Column, rows: np.ndarray) -> pd.Series:
    """An ID that never repeats may stand only in its first row, or end in the number of the repeat."""
    words = column.words_of(rows).map(category_key, "ignore").astype(object)
    if not words.dropna().is_unique or not words.count():
        return words
    if words.count() <= len(words) / 2:
        return words.ffill()
    if not words.iloc[:20].str.contains(_REPEAT_MARK, na=True).all():
        return words
    stems = words.str.replace(_REPEAT_MARK, "", regex=True)
    return stems if stems.value_counts().max() <= _MOST_REPEATS else words


def _counts_repeats(column: Column, rows: np.ndarray) -> bool:
    named = REPEAT_NAME.fullmatch(name := fold(column.name)) and not name.startswith("trial")
    return bool(named) and column.words_of(rows).nunique() <= _MOST_REPEATS and _only_labels(column, rows)


def _repeating_ids(roles: Roles, columns: Sequence[Column], rows: np.ndarray) -> list[Column]:
    """Columns that are named as an ID and repeat: that which makes the groups, then any finer ones.

    Of a site and its patients, the site makes them. Of operators and patients who cross, the patients do.
    """
    found, taken = [], [one.name for one in (*roles.targets, *(roles.inputs if roles.inputs_named else []))]
    for column in columns:
        name = spaced(column.name)
        if column.name not in taken and (ID_NAME.fullmatch(name) or SPECIMEN_NAME.fullmatch(name)):
            words, text = _labels(column, rows), column.kind(rows) == "text"
            counts, fewest = words.value_counts(), DESIGN_LEVELS + 1
            coded = all(len(word) == 1 or re.search(r"\d", word) for word in counts.index)
            if coded and re.match(PERSON_WORD, name):
                fewest = _FEWEST_PEOPLE
            elif text and (coded or ID_NAME.fullmatch(name)):
                fewest = _FEWEST_IDS
            if (
                len(counts) >= fewest
                and (counts > 1).sum() > 1
                and (text or not (column.rough_numbers()[rows] % 1 > 0).any())
            ):
                found.append((len(counts), column, words))
    found.sort(key=lambda one: one[0])
    nests = [words.groupby(found[-1][2]).nunique().max() <= 1 for *_, words in found]
    return [column for _, column, _ in found[nests.index(True) :]] if found else []


def _only_labels(column: Column, rows: np.ndarray) -> bool:
    """Whether a column that names the groups holds no measurement: it has words, or numbers them 1, 2, 3."""
    if column.kind(rows) != "number":
        return True
    values = np.unique(pd.Series(column.rough_numbers()[rows]).dropna())
    return bool((values % 1 == 0).all() and np.ptp(values) < 1.5 * len(values))
