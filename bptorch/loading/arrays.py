"""The dataset of an estimator: inputs and targets that the caller has chosen already."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bptorch.data.cells import code_notes, emptied
from bptorch.data.codes import code_cells, find_codes
from bptorch.data.dataset import Dataset, Relation
from bptorch.data.origins import find_origins
from bptorch.data.relations import with_groups
from bptorch.data.scheme import is_drifting
from bptorch.data.settings import NO_GROUP, DataSettings
from bptorch.loading.bounds import given_bounds

_STRETCHES = 12


def prepared(dataset: Dataset, groups: pd.DataFrame | None, settings: DataSettings, guard: bool) -> Dataset:
    """The dataset with its codes emptied, its bounds and its related rows, by the command's rules.

    The caller cannot be asked, so a value that may or may not be a code counts as real.
    """
    inputs, targets = dataset.inputs, dataset.targets
    rows = dataset.rows("train")
    quantities = targets if dataset.task == "regression" else targets.iloc[:, :0]
    given = settings.missing or []
    codes = find_codes(inputs, rows, lambda: targets, given, guard)
    codes |= find_codes(quantities, rows, lambda: inputs, given, guard)
    coded = code_cells(inputs, codes) + code_cells(quantities, codes)
    inputs = emptied(inputs, coded)
    dataset = replace(dataset, inputs=inputs, targets=emptied(targets, coded), codes=codes)
    dataset = replace(dataset, bounds=given_bounds(dataset, settings.bounds))
    searches = groups is None and settings.finds_groups
    sources = None
    if searches:
        columns = (cells for _, cells in inputs.items())
        sources = find_origins(columns, rows, lambda: inputs.select_dtypes("number"))
    # With one label for all rows, there is nothing to hold out but rows.
    labels = pd.DataFrame() if groups is None or len(groups.drop_duplicates()) < 2 else groups
    dataset = with_groups(dataset, labels, sources, settings.group_word if searches else NO_GROUP)
    if searches and dataset.task == "regression" and is_drifting(dataset, None):
        # The intervals are then for a new stretch of time.
        _, firsts, own = np.unique(dataset.groups_of(rows), return_index=True, return_inverse=True)
        dataset = replace(dataset, relation=Relation("group", [], firsts[own] * _STRETCHES // len(rows)))
    found = [note for note in dataset.notes if note.kind == "related_rows"]
    return replace(dataset, notes=code_notes(coded, inputs.index) + found)
