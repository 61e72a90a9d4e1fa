"""The columns that say which rows belong to one specimen, subject or batch."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from bptorch.data.column_names import (
    ID_NAME,
    LENGTH_UNITS,
    PAPER_NAME,
    PERSON_WORD,
    REPEAT_NAME,
    SPECIMEN_NAME,
    has_unit,
    spaced,
)
from bptorch.data.origins import Origins, find_origins
from bptorch.data.relations import FEWEST_GROUPS
from bptorch.data.roles import Reason, Role, Roles
from bptorch.data.screening import DESIGN_LEVELS
from bptorch.names import category_key, fold
from bptorch.tables.column import Column

# A column with fewer distinct values than these may be a category.
_FEWEST_IDS = 5
_FEWEST_PEOPLE = 3
_MOST_REPEATS = 6
_REPEAT_MARK = r"[-_ /]\d\Z|(?<=\d)[-_ /]?[a-f]\Z"  # as in S01-2 and S01b


def group_labels(
    roles: Roles, columns: Sequence[Column], rows: np.ndarray, automatic: bool
) -> tuple[pd.DataFrame, Roles]:
    """The group labels of these rows, and the roles with the label columns taken out of the inputs."""
    ids = _repeating_ids(roles, columns, rows) if automatic else roles.named_groups
    if automatic and {column.name for column in roles.inputs} <= {column.name for column in ids}:
        ids = []  # if there is no other input, the ID is used as a category
    labels = pd.DataFrame({column.name: _labels(column, rows) for column in (ids[:1] if automatic else ids)})
    if not automatic and (len(ids) != 1 or not _only_labels(ids[0], rows)):
        ids = []
    if automatic or roles.named_groups:
        ids = ids + [column for column in columns if _counts_repeats(column, rows)]
    names = [] if roles.inputs_named else [column.name for column in ids]
    return labels, roles.assigned(
        [name for name in roles.names(Role.INPUT) if name in names], Role.GROUP, Reason.GROUP_LABEL
    )


def source_column(roles: Roles, rows: np.ndarray) -> tuple[Origins | None, Roles]:
    """These rows' sources; and the roles, in which a column of many sources is no input."""
    kinds = {column.name: column.kind(rows) for column in roles.table.columns}
    taken = roles.names(Role.TARGET) + roles.names(Role.WEIGHT) + roles.names(Role.GROUP)

    every = np.arange(len(roles.table))

    def cells(column: Column) -> pd.Series:
        if kinds[column.name] == "text":
            return column.words_of(every).map(category_key, "ignore").astype(object).rename(column.name)
        return pd.Series(column.rough_numbers(), name=column.name)

    def numbers() -> pd.DataFrame:
        inputs = [column for column in roles.inputs if kinds[column.name] == "number"]
        return pd.DataFrame(
            {column.name: column.rough_numbers()[rows] for column in inputs}, range(len(rows))
        )

    free = [column for column in roles.table.columns if column.name not in taken]
    found = find_origins(
        (cells(column) for column in free if kinds[column.name] in ("text", "number")), rows, numbers
    )
    if not (found and found.only_label) or found.labels.nunique() < FEWEST_GROUPS or roles.inputs_named:
        return found, roles
    labels = [
        name
        for name in roles.names(Role.INPUT)
        if name == found.labels.name or (kinds[name] == "text" and PAPER_NAME.fullmatch(spaced(name)))
    ]
    return found, roles.assigned(
        labels if len(labels) < len(roles.inputs) else [], Role.GROUP, Reason.GROUP_LABEL
    )


def _labels(column: Column, rows: np.ndarray) -> pd.Series:
    """These rows' IDs.

    If no ID repeats, an ID may be written only in its group's first row, or end in the replicate's number.
    The first kind is filled forward, and the second loses that ending.
    """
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
    if not (named and _only_labels(column, rows)):
        return False
    return column.kind(rows) == "number" or column.words_of(rows).nunique() <= _MOST_REPEATS


def _repeating_ids(roles: Roles, columns: Sequence[Column], rows: np.ndarray) -> list[Column]:
    """The columns that are named like an ID and repeat: the one that defines the groups, then finer ones.

    If patients are nested in sites, the site defines the groups. If patients are crossed with operators,
    the patient defines them.
    """
    found = []
    taken = [column.name for column in (*roles.targets, *(roles.inputs if roles.inputs_named else []))]
    for column in columns:
        name = spaced(column.name)
        named = ID_NAME.fullmatch(name) or SPECIMEN_NAME.fullmatch(name)
        if named and column.name not in taken and not has_unit(column.name):
            words = _labels(column, rows)
            text = column.kind(rows) == "text"
            counts = words.value_counts()
            fewest = DESIGN_LEVELS + 1
            coded = all(len(word) == 1 or re.search(r"\d", word) for word in counts.index)
            if column.unit() in LENGTH_UNITS:  # a diameter
                continue
            if _are_serial(counts.index) and re.match(PERSON_WORD, name):
                fewest = _FEWEST_PEOPLE
            elif name == "donor":  # also a material, whose name may hold digits
                continue
            elif text and (coded or ID_NAME.fullmatch(name)):
                fewest = _FEWEST_IDS
            if (
                len(counts) >= fewest
                and (counts > 1).sum() > 1
                and (text or not (column.rough_numbers()[rows] % 1 > 0).any())
            ):
                found.append((len(counts), column, words))
    found.sort(key=lambda candidate: candidate[0])
    nests = [words.groupby(found[-1][2]).nunique().max() <= 1 for *_, words in found]
    return [column for _, column, _ in found[nests.index(True) :]] if found else []


def _are_serial(words: pd.Index) -> bool:
    """Whether these are codes such as 1, 2, 3 or S1, S2, S3 or A, B, C; and not names such as P3HT."""
    stems = {re.sub(r"\d+|\A.\Z", "", word) for word in words}
    return len(stems) <= max(len(words) // 2, 1)


def _only_labels(column: Column, rows: np.ndarray) -> bool:
    """Whether a group column holds no measurement: it has words, or numbers the groups 1, 2, 3."""
    if column.kind(rows) != "number":
        return True
    values = np.unique(pd.Series(column.rough_numbers()[rows]).dropna())
    return bool((values % 1 == 0).all() and np.ptp(values) < 1.5 * len(values))
