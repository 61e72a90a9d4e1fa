"""The rows of a warm start. Rows that the saved model has trained on cannot be test rows."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bptorch.data.dataset import SPLIT_TYPE, Dataset
from bptorch.data.roles import Reason, Role, Roles
from bptorch.data.screening import screen_inputs
from bptorch.data.settings import DataSettings
from bptorch.data.splits import check_enough
from bptorch.errors import InputError
from bptorch.inference.model import Model, load
from bptorch.messages import Message
from bptorch.model.core import CoreModel
from bptorch.model.file import model_file
from bptorch.model.inputs import CategoryInput, suits
from bptorch.model.seen_rows import SeenRows
from bptorch.names import label
from bptorch.settings import SolverSettings
from bptorch.tables.column import Column
from bptorch.tables.table import Table


def saved_start(settings: SolverSettings) -> Model | None:
    if not (path := settings.saved_start):
        return None
    try:
        start = load(path, settings.network)
        return replace(start, domain=start.domain._replace(seen=SeenRows.load(model_file(path))))
    except InputError as error:
        raise InputError(
            "unusable_start",
            "solver.start takes random, iga, or a saved model. {error}",
            error=error,
            overrides=[{"solver.start": "random"}],
        ) from error


def settings_for(start: CoreModel, table: Table, settings: DataSettings) -> DataSettings:
    if start.window or settings.lags is not None:
        raise InputError(
            "warm_start_of_forecast",
            "A forecast fits its whole series anew, so it takes no saved solver.start.",
            overrides=[{"solver.start": "random"}],
        )
    count = len(start.targets.names)
    target = settings.target
    if target is None and all(map(table.find, start.targets.names)):
        target = f"[{','.join(start.targets.names)}]"
    elif target is None and not (start.schema.named or table.outputs) and 1 < count < len(table.columns):
        target = f"{len(table.columns) - count + 1}:end"
    return replace(settings, task=start.task, target=target)


def columns_for(
    start: CoreModel, table: Table, roles: Roles, settings: DataSettings
) -> tuple[CoreModel, Roles]:
    """The model, renamed to the table's spelling of its columns, and the roles of just those columns."""
    if not start.schema.named and not all(map(table.find, start.input_names)):
        inputs = roles.inputs
        if len(inputs) > len(start.inputs):
            inputs = screen_inputs(roles, np.arange(len(table)), settings.labels)[0].inputs
        if (len(inputs), len(roles.targets)) != (len(start.inputs), len(start.targets.names)):
            raise InputError(
                "start_has_other_columns",
                "The network has {inputs:#input} and {targets:#target}, but the table has "
                "{input_count} and {target_count}. Name them, in the network's order, with "
                "data.inputs and data.target.",
                inputs=len(start.inputs),
                targets=len(start.targets.names),
                input_count=len(inputs),
                target_count=len(roles.targets),
            )
        for item, column in zip(start.inputs, inputs, strict=True):
            if not (roles.inputs_named or suits(item, column)):
                raise InputError(
                    "start_input_out_of_range",
                    "'{column}' lies outside the range of the network's input {other_column}. Name the "
                    "columns, in the network's order, with data.inputs and data.target.",
                    column=column.name,
                    other_column=item.name,
                )
        start = start.renamed([column.name for column in inputs], [column.name for column in roles.targets])
        roles = _only(roles, Role.INPUT, inputs)
    if missing := [name for name in (*start.input_names, *start.targets.names) if not table.find(name)]:
        raise InputError(
            "start_columns_missing",
            "The model of solver.start needs {missing}, which {table} lacks.",
            missing=list(missing),
            table=table.origin.label,
        )
    inputs, targets = (list(map(table.column, names)) for names in (start.input_names, start.targets.names))
    for key, given, expected in (("target", roles.targets, targets), ("inputs", roles.inputs, inputs)):
        names = [column.name for column in expected]
        if getattr(settings, key) and {column.name for column in given} != set(names):
            raise InputError(
                "start_keeps_columns",
                "The model of solver.start keeps its own {key}: {names}. Leave data.{key} out.",
                key=key,
                names=names,
                overrides=[{f"data.{key}": None}],
            )
    if dropped := [column.name for column in inputs + targets if column.name in roles.names(Reason.DROPPED)]:
        raise InputError(
            "start_columns_dropped",
            "The model of solver.start needs {dropped}, so data.drop cannot have it.",
            dropped=list(dropped),
        )
    start = start.renamed([column.name for column in inputs], [column.name for column in targets])
    roles = _only(_only(roles, Role.TARGET, targets), Role.INPUT, inputs)
    return start, replace(roles, inputs_named=True)


def _only(roles: Roles, role: Role, columns: list[Column]) -> Roles:
    without = roles.assigned(roles.names(role), Role.UNUSED, Reason.NOT_NAMED)
    return without.assigned([column.name for column in columns], role, Reason.START_MODEL)


def for_warm_start(dataset: Dataset, start: CoreModel) -> Dataset:
    """The dataset with the classes of ``start``, and with no test row that ``start`` has trained on."""
    if (
        list(dataset.inputs) != start.input_names
        or dataset.task != start.task
        or dataset.targets.shape[1] != len(start.targets.names)
    ):
        raise InputError(
            "start_for_other_task",
            "The model of the warm start is for the {task} of {names} from {input_names}. It "
            "needs rows with values of just those.",
            task=start.task,
            names=list(start.targets.names),
            input_names=list(start.input_names),
        )
    start = start.renamed(start.input_names, list(dataset.targets))
    if dataset.relation and dataset.cuts_relation:
        note = Message(
            "start_may_know_groups",
            "The saved model may know any {noun} already. So the score is for new rows of known {noun}s, and "
            "the model keeps its intervals.",
            noun=dataset.relation.noun,
        )
        dataset = replace(
            dataset, relation=dataset.relation._replace(leads=False), notes=[*dataset.notes, note]
        )
    labelled = dataset.split != "unlabelled"
    split = dataset.split
    check_enough(split, dataset.name, start.targets.names, "Add the model's earlier rows.")
    if start.domain.seen is None:
        seen = split == "train"
        notes = [
            Message(
                "start_rows_unknown",
                "Only a run's own folder records which rows its model has trained on, so none is held out. "
                "If some rows are sure to be new to it, name them with data.test_path or data.test_last.",
            )
        ]
    else:
        seen = labelled & start.domain.seen.has(start.inputs, dataset.inputs)
        if dataset.groups is not None:
            seen = np.isin(dataset.groups, dataset.groups[seen])
        notes = [
            Message(
                "start_rows_seen",
                "The saved model has trained on {count:,} of these rows, or their replicates. Only "
                "the other {rows:#row} can be held out for a score.",
                count=seen.sum(),
                rows=(labelled & ~seen).sum(),
            )
        ]
        if moved := (seen & (split == "test")).sum():
            notes.append(
                Message(
                    "test_rows_seen",
                    "So {moved:,} of your test rows became training rows.",
                    moved=moved,
                    warning=True,
                )
            )
    targets = (
        dataset.targets if start.targets.classes is None else _in_classes(dataset, start.targets.classes)
    )
    split = np.where(seen, "train", split).astype(SPLIT_TYPE)
    return replace(dataset, targets=targets, split=split, seen=seen, notes=[*dataset.notes, *notes])


def _in_classes(dataset: Dataset, classes: list[object]) -> pd.DataFrame:
    labels = dataset.targets.iloc[:, 0]
    positions = CategoryInput("", list(map(label, classes)), []).read(labels.astype(object))
    if (positions < 0).any():
        unknown = labels[positions < 0].unique()
        raise InputError(
            "start_lacks_class",
            "The model of the warm start has no output for the class {unknown}. Train a new one.",
            unknown=list(unknown),
        )
    model_labels = np.array([*classes, np.nan], object)[np.nan_to_num(positions, nan=-1).astype(int)]
    return pd.DataFrame({labels.name: model_labels}, labels.index, dtype=object)
