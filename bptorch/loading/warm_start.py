"""Rows for a saved model to go on learning from. Those that it has learnt before can test nothing."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bptorch.data.choosing import Choice
from bptorch.data.dataset import Dataset
from bptorch.data.screening import screen_inputs
from bptorch.data.settings import DataSettings
from bptorch.data.splits import check_enough
from bptorch.errors import InputError
from bptorch.messages import counted, listing
from bptorch.model.core import Model, load, model_file
from bptorch.model.inputs import CategoryInput, suits
from bptorch.model.seen_rows import SeenRows
from bptorch.names import label
from bptorch.settings import SolverSettings
from bptorch.tables.table import Table


def saved_start(settings: SolverSettings) -> Model | None:
    if not (path := settings.saved_start):
        return None
    try:
        return replace(load(path, settings.network), learnt=SeenRows.load(model_file(path)))
    except InputError as error:
        raise InputError(f"solver.start takes random, iga, or a saved model. {error}") from error


def settings_for(start: Model, table: Table, settings: DataSettings) -> DataSettings:
    if start.window or settings.lags is not None:
        raise InputError("A forecast learns its whole series anew, so it takes no saved solver.start.")
    count, target = len(start.targets.names), settings.target
    if target is None and all(map(table.find, start.targets.names)):
        target = f"[{','.join(start.targets.names)}]"
    elif target is None and not (start.named or table.outputs) and 1 < count < len(table.columns):
        target = f"{len(table.columns) - count + 1}:end"
    return replace(settings, task=start.task, target=target)


def columns_for(start: Model, table: Table, choice: Choice, settings: DataSettings) -> tuple[Model, Choice]:
    """The model's own columns, and the model under the table's spelling of their names."""
    if not start.named and not all(map(table.find, start.input_names)):
        inputs = choice.inputs
        if len(inputs) > len(start.inputs):
            inputs = screen_inputs(choice, np.arange(len(table)), settings.labels)[0]
        if (len(inputs), len(choice.targets)) != (len(start.inputs), len(start.targets.names)):
            raise InputError(
                f"The network has {counted(len(start.inputs), 'input')} and "
                f"{counted(len(start.targets.names), 'target')}, but the table has {len(inputs)} and "
                f"{len(choice.targets)}. Name them, in the network's order, with data.inputs and data.target."
            )
        for item, column in zip(start.inputs, inputs, strict=True):
            if not (choice.inputs_named or suits(item, column)):
                raise InputError(
                    f"'{column.name}' lies outside the range of the network's input {item.name}. "
                    "Name the columns, in the network's order, with data.inputs and data.target."
                )
        start = start.renamed([one.name for one in inputs], [one.name for one in choice.targets])
        choice = replace(choice, inputs=inputs)
    if missing := [name for name in (*start.input_names, *start.targets.names) if not table.find(name)]:
        raise InputError(
            f"The model of solver.start needs {listing(missing)}, which {table.origin.label} lacks."
        )
    inputs, targets = (list(map(table.column, names)) for names in (start.input_names, start.targets.names))
    for key, given, own in (("target", choice.targets, targets), ("inputs", choice.inputs, inputs)):
        if getattr(settings, key) and {one.name for one in given} != {one.name for one in own}:
            names = listing(one.name for one in own)
            raise InputError(f"The model of solver.start keeps its own {key}: {names}. Leave data.{key} out.")
    if dropped := [one.name for one in inputs + targets if one.name in choice.dropped]:
        raise InputError(f"The model of solver.start needs {listing(dropped)}, so data.drop cannot have it.")
    start = start.renamed([one.name for one in inputs], [one.name for one in targets])
    return start, replace(choice, targets=targets, inputs=inputs, inputs_named=True)


def with_warm_start(dataset: Dataset) -> Dataset:
    """With the classes of its ``start``, and with the rows that this has learnt kept out of the test."""
    if (start := dataset.start) is None:
        return dataset
    if (
        list(dataset.inputs) != start.input_names
        or dataset.task != start.task
        or dataset.targets.shape[1] != len(start.targets.names)
    ):
        raise InputError(
            f"The model to go on from is for the {start.task} of {listing(start.targets.names)} from "
            f"{listing(start.input_names)}. It needs rows with values of just those."
        )
    start = start.renamed(start.input_names, list(dataset.targets))
    labelled, split = dataset.split != "unlabelled", dataset.split
    check_enough(split, dataset.name, start.targets.names, "Add the model's earlier rows.")
    if start.learnt is None:
        learnt = split == "train"
        note = (
            "Only a run's own folder records which rows its model has learnt, so none is held out. If some "
            "rows are sure to be new to it, name them with data.test_path or data.test_last."
        )
    else:
        learnt = labelled & start.learnt.has(start.inputs, dataset.inputs)
        if dataset.groups is not None:
            learnt = np.isin(dataset.groups, dataset.groups[learnt])
        note = (
            f"The saved model has learnt {learnt.sum():,} of these rows, or their replicates. Only the other "
            f"{counted((labelled & ~learnt).sum(), 'row')} can be held out for a score."
        )
        if moved := (learnt & (split == "test")).sum():
            note += f" So {moved:,} of your test rows became training rows."
    targets = (
        dataset.targets if start.targets.classes is None else _in_classes(dataset, start.targets.classes)
    )
    split = np.where(learnt, "train", split).astype("U10")
    return replace(
        dataset, start=start, targets=targets, split=split, learnt=learnt, notes=[*dataset.notes, note]
    )


def _in_classes(dataset: Dataset, classes: list[object]) -> pd.DataFrame:
    labels = dataset.targets.iloc[:, 0]
    positions = CategoryInput("", list(map(label, classes)), []).read(labels.astype(object))
    if (positions < 0).any():
        unknown = listing(labels[positions < 0].unique())
        raise InputError(f"The model to go on from has no output for the class {unknown}. Train a new one.")
    own = np.array([*classes, np.nan], object)[np.nan_to_num(positions, nan=-1).astype(int)]
    return pd.DataFrame({labels.name: own}, labels.index, dtype=object)
