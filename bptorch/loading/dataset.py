"""From the ``data.*`` settings to a dataset."""

from dataclasses import replace
from os import PathLike, fspath
from typing import Any

import numpy as np
import pandas as pd

from bptorch.data.bundled import BUNDLED
from bptorch.data.cells import code_cells, code_notes, emptied
from bptorch.data.choosing import Choice, choose_columns
from bptorch.data.dataset import Dataset
from bptorch.data.functions import FUNCTIONS
from bptorch.data.identifiers import group_labels
from bptorch.data.joint import joined_targets
from bptorch.data.leaks import leak_notes
from bptorch.data.notes import reading_notes, unit_notes
from bptorch.data.scheme import arrange
from bptorch.data.screening import screen_inputs
from bptorch.data.settings import COLUMN_SETTINGS, TEXT_SETTINGS, DataSettings
from bptorch.data.sources import Sources, read_sources
from bptorch.data.splits import check_enough, fixed_split
from bptorch.data.targets import check_varies, class_labels, decide_task, labelled_rows, learnable
from bptorch.errors import InputError
from bptorch.forecast.dataset import forecast_dataset
from bptorch.forecast.layouts import as_one_series, dated
from bptorch.forecast.timeline import sample_dates
from bptorch.loading.warm_start import columns_for, settings_for, with_warm_start
from bptorch.messages import counted, listing
from bptorch.model.core import Model
from bptorch.settings import check_choice
from bptorch.tables.column import Column
from bptorch.tables.spellings import GAP
from bptorch.tables.table import Table
from bptorch.tables.units import in_unit


def as_typed(source: Any, values: dict[str, Any]) -> tuple[dict[str, Any], pd.DataFrame | None]:
    """From Python's arguments to the ``data.*`` settings as the command has them; and any data frame."""
    values = dict(values)
    for name in values.keys() & {*COLUMN_SETTINGS, *TEXT_SETTINGS}:
        if pd.api.types.is_list_like(value := values[name]):
            values[name] = f"[{','.join(map(str, value))}]"
        elif value is not None:
            values[name] = str(value)
    if isinstance(source, pd.DataFrame):
        return values, source
    if not isinstance(source, str | PathLike):
        raise InputError(f"The table must be a file or a data frame, not {type(source).__name__}.")
    return values | {"name" if source in (*BUNDLED, *FUNCTIONS) else "path": fspath(source)}, None


def load_dataset(
    settings: DataSettings,
    seed: int,
    frame: pd.DataFrame | None = None,
    guard: bool = True,
    start: Model | None = None,
) -> Dataset:
    """The rows of a run, from ``frame`` if it is given. Test rows that the user chose inform no decision.

    ``guard`` reads missing-value codes as empty cells. A ``start`` is a model whose columns these are.
    """
    if frame is None and settings.path is None and settings.name not in BUNDLED:
        check_choice("data", settings.name, [*BUNDLED, *FUNCTIONS])
        return with_warm_start(replace(FUNCTIONS[settings.name](), start=start))
    settings.check_together()
    sources = read_sources(settings, dated(frame) if settings.lags and frame is not None else frame)
    if settings.lags and settings.every_step and not sources.main.find(settings.target or ""):
        sources = replace(sources, tables=list(map(as_one_series, sources.tables)))
    if start:
        settings = settings_for(start, sources.main, settings)
    choice = choose_columns(sources.main, settings)
    if settings.lags is not None:
        return forecast_dataset(sources, choice, settings)
    if settings.guess and (trimmed := _without_bare_targets(sources, choice, settings.labels)):
        sources, choice = trimmed, choose_columns(trimmed.main, settings)
    sources, choice, joint = joined_targets(
        sources, choice, settings, numbered=bool(start and not start.named)
    )
    if start:
        start, choice = columns_for(start, sources.main, choice, settings)
    return replace(_sample_dataset(sources, choice, settings, seed, guard, start), joint=joint or None)


def _without_bare_targets(sources: Sources, choice: Choice, policy: str) -> Sources | None:
    """A row with no input is no sample, but a mean or a remark. None if there is no such row."""

    def gaps(table: Table, columns: list[Column]) -> np.ndarray:
        return ~labelled_rows([table.column(one.name) for one in columns], partial=True)

    if not any((one.kinds <= GAP).any() for table in sources.tables for one in table.columns):
        return None
    rows = np.flatnonzero(labelled_rows(choice.targets, partial=True))
    inputs, tables = screen_inputs(choice, rows, policy)[0] if len(rows) > 1 else [], []
    for table in sources.tables if inputs else ():
        if (bare := gaps(table, inputs) & ~gaps(table, choice.targets)).any() and not bare.all():
            note = f"Left out, having a target but no input: row {listing(table.origin.rows[bare])}."
            table = replace(table.without(bare), notes=[*table.notes, note])
        tables.append(table)
    return (
        replace(sources, tables=tables)
        if sum(map(len, tables)) not in (0, len(sources.row_numbers))
        else None
    )


def _sample_dataset(
    sources: Sources, choice: Choice, settings: DataSettings, seed: int, guard: bool, start: Model | None
) -> Dataset:
    bare, target_notes = _with_targets(sources, choice, settings, guard, start is not None)
    bare = replace(bare if choice.weight is None else _weighted(bare, choice.weight), start=start)
    for column, unit in zip(choice.targets, (start and start.targets.units) or [], strict=False):
        in_unit(column, unit, *bare.targets[column.name].agg(["min", "max"]))  # refuses a changed unit
    rows = bare.rows("train")
    labels, names = group_labels(choice, sources.main.columns, rows, automatic=settings.group is None)
    if names:
        choice = replace(choice, inputs=[one for one in choice.inputs if one.name not in names])
        target_notes.append(
            f"Left out as labels of groups or repeats: {listing(names)}. data.inputs can name them."
        )
    dates = sample_dates(sources.main, rows, list(bare.targets)) if settings.split != "random" else None

    # The inputs show the replicates, which the split needs. Then the training rows alone choose the inputs.
    dataset, notes = _with_inputs(bare, sources, choice, settings.labels, guard)
    dataset = arrange(dataset, labels, dates, settings, seed)
    if len(dataset.rows("train")) < len(rows):
        targets, idle = learnable(dataset.targets, dataset.rows("train"))
        split = np.where(targets.isna().all(axis=1), "unlabelled", dataset.split)
        dataset, target_notes = replace(dataset, targets=targets, split=split), target_notes + idle
        dataset, notes = _with_inputs(dataset, sources, choice, settings.labels, guard)
    rows, targets = dataset.rows("train"), dataset.targets
    check_varies(targets, rows)
    notes = [
        *sources.notes,
        *notes,
        *target_notes,
        *dataset.notes,
        *leak_notes(dataset.inputs, targets, rows, dataset.task),
    ]
    if dataset.task == "classification" and (
        unseen := set(targets.iloc[:, 0].dropna()) - set(targets.iloc[rows, 0])
    ):
        notes.append(f"No training row has these classes, so none is predicted: {listing(sorted(unseen))}.")
    return replace(dataset, notes=notes)


def _with_targets(
    sources: Sources, choice: Choice, settings: DataSettings, guard: bool, goes_on: bool
) -> tuple[Dataset, list[str]]:
    """A dataset with no inputs yet, whose only test rows are those that the user chose; and notes."""
    names, partial = [column.name for column in choice.targets], settings.partial_targets
    labelled = [labelled_rows([table.column(name) for name in names], partial) for table in sources.tables]
    split = fixed_split(labelled, settings.test_last)
    check_enough(split, sources.main.origin.label, names, "Add the model's earlier rows." * goes_on)
    rows, asked, index = np.flatnonzero(split == "train"), settings.task, pd.Index(sources.row_numbers)
    if sources.name in BUNDLED and asked == "auto" and names == [BUNDLED[sources.name][0]]:
        asked = BUNDLED[sources.name][1]
    task = decide_task(choice.targets, rows, asked, settings.guess)
    if task == "classification":
        labels, notes = class_labels(sources, choice.targets[0], rows, settings.labels)
        whole = all(type(label) is int and abs(label) < 2**63 for label in pd.unique(labels))
        targets = pd.DataFrame({names[0]: pd.Series(labels, dtype=np.int64 if whole else object)})
        counts = targets.iloc[rows, 0].value_counts()
        if len(single := counts.index[counts == 1]):
            notes.append(f"Classes with only one training row, perhaps misspelt: {listing(single)}.")
    else:
        if settings.class_weight:
            raise InputError(f"data.class_weight is for classes, and '{names[0]}' is a quantity.")
        targets = pd.DataFrame({column.name: sources.numbers(column) for column in choice.targets})
        codes = code_cells(targets, rows) if guard else []
        targets, notes = learnable(emptied(targets, codes), rows)
        notes += code_notes(codes, index)
        split[targets.isna().all(axis=1) if partial else targets.isna().any(axis=1)] = "unlabelled"
        targets.loc[split == "unlabelled"] = np.nan
        check_enough(split, sources.main.origin.label, names)
        if gaps := [
            f"{name} ({count:,})"
            for name, count in targets[split != "unlabelled"].isna().sum().items()
            if count
        ]:
            notes.append(f"Rows that lack one target still teach the others. Empty cells: {listing(gaps)}.")
    if unlabelled := (split == "unlabelled").sum():
        notes.append(f"{counted(unlabelled, 'row')} with no target value will be predicted, not learnt from.")
    check_varies(targets, rows)
    inputs, targets = pd.DataFrame(index=index), targets.set_axis(index)
    dataset = Dataset(
        sources.name, task, sources.cells(), inputs, targets, split, balanced=bool(settings.class_weight)
    )
    return dataset, notes + ["Every class counts the same in training."] * dataset.balanced


def _weighted(dataset: Dataset, column: Column) -> Dataset:
    """Test rows need no weight, as they are only scored."""
    rows, weights = dataset.rows("train"), np.ones(len(dataset.split))
    weights[rows] = column.numbers()[rows]
    if not (usable := weights >= 0).all():
        raise column.fault(int(usable.argmin()), "is not a weight. Give each row a number of 0 or more.")
    split = np.where(weights == 0, "unlabelled", dataset.split)
    check_enough(split, column.origin.label, list(dataset.targets), "Rows of weight 0 do not count.")
    note = f"Each row counts by its '{column.name}' in training."
    if ignored := (weights == 0).sum():
        note += f" {counted(ignored, 'row')} of weight 0 will only be predicted."
    return replace(dataset, weights=weights, split=split, notes=[note])


def _with_inputs(
    dataset: Dataset, sources: Sources, choice: Choice, policy: str, guard: bool
) -> tuple[Dataset, list[str]]:
    """The dataset with the inputs that its training rows call for; and notes."""
    rows, names = dataset.rows("train"), list(dataset.targets)
    target = dataset.targets.iloc[rows].reset_index(drop=True)
    kept, left_out = (choice.inputs, []) if dataset.start else screen_inputs(choice, rows, policy, target)
    if not kept:
        problem = f"No input is left to predict '{names[0]}' from."
        raise InputError(" ".join([problem, *left_out, "To forecast it from its own past, set data.lags."]))
    if dataset.start:
        read = {
            item.name: (np.concatenate(list(map(item.parse, sources.parts(column)))), list[str]())
            for item, column in zip(dataset.start.inputs, kept, strict=True)
        }
    else:
        read = {column.name: sources.values(column, rows, target, policy) for column in kept}
    inputs = pd.DataFrame({name: values for name, (values, _) in read.items()}, copy=False)
    inputs = emptied(inputs, codes := code_cells(inputs, rows) if guard else []).set_axis(
        dataset.targets.index
    )
    values = {
        name: one if one.dtype == object else inputs[name].to_numpy() for name, (one, _) in read.items()
    }
    numeric = [one for one in kept + choice.targets if one.kind(rows) == "number"]
    notes = [
        f"Predicting {listing(names)} from {counted(len(kept), 'input')}: {listing(values)}.",
        *left_out,
        *unit_notes(numeric),
        *(note for _, notes in read.values() for note in notes),
        *code_notes(codes, inputs.index),
        *reading_notes(values, rows),
    ]
    dates = frozenset(column.name for column in kept if column.kind(rows) == "date")
    return replace(
        dataset, inputs=inputs, dates=dates, units={one.name: one.unit() for one in numeric}
    ), notes
