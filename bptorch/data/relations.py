"""Related rows: the groups that a table's rows fall into, and whether the score is for new groups."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bptorch.data.dataset import Dataset, Relation
from bptorch.data.groups import (
    joined_groups,
    labelled_groups,
    on_grid,
    replicates,
    shared_values,
    without_counters,
)
from bptorch.data.near_copies import near_copies
from bptorch.data.origins import Origins
from bptorch.data.settings import NO_GROUP, RELATED_GROUPS
from bptorch.data.specimens import swept_specimens
from bptorch.errors import InputError
from bptorch.messages import Message

FEWEST_GROUPS = 9  # a 90% interval for a new group needs so many
_ROWS_CHECKED = 10_000  # the rows that are checked for repeated inputs
_KEPT = {
    "replicates_grouped": "Kept replicates (rows with identical inputs) together in every split: "
    "{rows:,} rows in {groups:#group}. data.group=none splits them.",
    "labels_grouped": "Kept rows with the same {names} together in every split: "
    "{rows:,} rows in {groups:#group}. data.group=none splits them.",
    "labels_and_replicates_grouped": "Kept rows with the same {names} and replicates (rows with identical "
    "inputs) together in every split: {rows:,} rows in {groups:#group}. data.group=none splits them.",
}
_FOUND = {
    "source": "Found {groups:#source} in the column '{names}'.",
    "specimen": "Found {groups:#specimen}: sets of rows that agree in {names}.",
    "group": "Found {groups:#group} of near copies: rows whose inputs differ very little.",
}


def with_groups(
    dataset: Dataset, labels: pd.DataFrame, sources: Origins | None, setting: str | None
) -> Dataset:
    """The dataset with its ``groups`` and its ``relation``, from the training rows.

    For each of those, ``labels`` has its IDs and ``sources`` its source. ``setting`` is ``data.group``.
    """
    rows = dataset.rows("train")
    inputs = without_counters(dataset.inputs.iloc[rows])
    searches = setting in (None, RELATED_GROUPS)
    copies = replicates(inputs) if searches else None
    if sources and sources.are_papers and not labels.empty:  # each paper numbers its own specimens
        labels = pd.concat([sources.labels, labels.reset_index(drop=True)], axis=1)
    groups, notes = _kept_together(labels, copies)
    candidates = []
    if sources is not None:
        candidates.append(
            Relation("source", [str(sources.labels.name)], labelled_groups(sources.labels.to_frame()))
        )
    if searches and labels.empty:
        if specimens := swept_specimens(inputs):
            candidates.append(Relation("specimen", specimens.described_by, specimens.groups))
        elif (near := near_copies(inputs)) is not None and not on_grid(inputs):
            candidates.append(Relation("group", [], near))
    usable = []
    for candidate in candidates:
        joined = candidate.groups if groups is None else joined_groups(candidate.groups, groups)
        finest = len(rows) if groups is None else groups.max() + 1
        if joined.max() + 1 < finest and not _are_classes(dataset, joined):
            leads = setting == RELATED_GROUPS or joined.max() + 1 >= FEWEST_GROUPS
            usable.append(candidate._replace(groups=joined, leads=bool(leads)))
    if groups is not None and not labels.empty:
        usable.append(Relation("group", list(labels), groups))
    relation = max(usable, key=lambda candidate: candidate.leads, default=None)
    if relation and relation.groups is not groups:
        notes.append(
            Message(
                "related_rows",
                _FOUND[relation.noun],
                groups=relation.groups.max() + 1,
                names=relation.columns,
                overrides=[{"data.group": NO_GROUP if relation.leads else RELATED_GROUPS}],
            )
        )
        if relation.leads and not relation.columns:  # near copies are replicates
            groups = relation.groups
    elif searches and groups is None and _has_few_distinct_rows(inputs):
        notes.append(
            Message(
                "few_distinct_rows",
                "The inputs have few distinct values, so the score is for new rows with those same values.",
            )
        )

    if relation:
        of_copies = None if copies is None else _of_every_row(copies, dataset)
        relation = relation._replace(groups=_of_every_row(relation.groups, dataset), replicates=of_copies)
    groups = None if groups is None else _of_every_row(groups, dataset)
    return replace(dataset, groups=groups, relation=relation, notes=[*dataset.notes, *notes])


def _of_every_row(groups: np.ndarray, dataset: Dataset) -> np.ndarray:
    """The training rows' groups, with a group of its own for each other row."""
    every = -1 - np.arange(len(dataset.split))
    every[dataset.rows("train")] = groups
    return every


def _kept_together(
    labels: pd.DataFrame, copies: np.ndarray | None
) -> tuple[np.ndarray | None, list[Message]]:
    """The groups that no split may cut, from the rows' IDs and their exact replicates; and a note."""
    groups = copies
    kind = "replicates_grouped"
    if not labels.empty:
        named = labelled_groups(labels)
        if not named.any():
            raise InputError(
                "single_group",
                "data.group: all rows agree in {labels}, so none can be held out.",
                labels=list(labels),
                overrides=[{"data.group": NO_GROUP}],
            )
        groups = named if copies is None else joined_groups(named, copies)
        kind = "labels_grouped" if groups is named else "labels_and_replicates_grouped"
    if groups is None:
        return None, []
    values: dict[str, Any] = {"names": list(labels), "rows": len(groups), "groups": groups.max() + 1}
    return groups, [Message(kind, _KEPT[kind], **values, overrides=[{"data.group": NO_GROUP}])]


def _are_classes(dataset: Dataset, groups: np.ndarray) -> bool:
    """Whether most rows are of a class that has only one group. A new group would be a new class."""
    if dataset.task != "classification":
        return False
    classes = pd.factorize(dataset.targets.iloc[dataset.rows("train"), 0])[0]
    return bool((pd.Series(groups).groupby(classes).transform("nunique") == 1).mean() > 0.5)


def _has_few_distinct_rows(inputs: pd.DataFrame) -> bool:
    checked = inputs.iloc[:_ROWS_CHECKED]
    return bool(shared_values(checked).max() + 1 <= len(checked) / 2)
