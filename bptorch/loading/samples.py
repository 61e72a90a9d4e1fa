"""The dataset of a table whose rows are samples."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bptorch.data.angles import check_not_circular
from bptorch.data.bundled import BUNDLED
from bptorch.data.cells import code_notes, emptied
from bptorch.data.codes import code_cells, find_codes
from bptorch.data.dataset import Dataset
from bptorch.data.identifiers import group_labels, source_column
from bptorch.data.leaks import leak_notes
from bptorch.data.notes import reading_notes, unit_notes
from bptorch.data.roles import Reason, Role, Roles
from bptorch.data.scheme import with_scoring, with_structure
from bptorch.data.screening import screen_inputs
from bptorch.data.settings import DataSettings
from bptorch.data.sources import Sources
from bptorch.data.splits import check_enough, fixed_split
from bptorch.data.targets import check_varies, class_labels, decide_task, idle_targets, labelled_rows
from bptorch.errors import InputError
from bptorch.forecast.timeline import sample_dates
from bptorch.loading.bounds import given_bounds
from bptorch.loading.warm_start import for_warm_start
from bptorch.messages import Message
from bptorch.model.core import CoreModel
from bptorch.tables.column import Column
from bptorch.tables.units import in_unit


def sample_dataset(
    sources: Sources, roles: Roles, settings: DataSettings, seed: int, guard: bool, start: CoreModel | None
) -> Dataset:
    bare, target_notes = _with_targets(sources, roles, settings, guard, start is not None)
    for column in roles.columns(Role.WEIGHT):
        bare = _weighted(bare, column)
    for column, unit in zip(roles.targets, (start and start.targets.units) or [], strict=False):
        in_unit(column, unit, *bare.targets[column.name].agg(["min", "max"]))  # refuses a changed unit
    rows = bare.rows("train")
    labels, roles = group_labels(roles, sources.main.columns, rows, automatic=settings.finds_groups)
    origins, roles = source_column(roles, rows) if settings.finds_groups else (None, roles)
    dates = sample_dates(sources.main, rows, list(bare.targets)) if settings.split != "random" else None

    # The split needs the replicates, which are found from the inputs. So the inputs are chosen first, and
    # again after the split, from the training rows alone.
    dataset, screened, notes = _with_inputs(bare, sources, roles, settings, guard, start)
    dataset = with_structure(dataset, labels, origins, dates, settings)
    dataset = with_scoring(for_warm_start(dataset, start) if start else dataset, settings, seed)
    if len(dataset.rows("train")) < len(rows):
        targets = dataset.targets.drop(columns=idle_targets(dataset.targets, dataset.rows("train")))
        split = np.where(targets.isna().all(axis=1), "unlabelled", dataset.split)
        dataset = replace(dataset, targets=targets, split=split)
        dataset, screened, notes = _with_inputs(dataset, sources, roles, settings, guard, start)
    rows = dataset.rows("train")
    targets = dataset.targets
    check_varies(targets, rows)
    if dataset.task == "regression" and settings.task == "auto" and settings.guess:
        check_not_circular(dataset.inputs.iloc[rows], targets.iloc[rows])
    idle = [name for name in screened.names(Role.TARGET) if name not in targets]
    roles = screened.assigned(idle, Role.UNUSED, Reason.IDLE_TARGET)
    notes = [
        *sources.notes,
        notes[0],
        *roles.notes(),
        *notes[1:],
        *target_notes,
        *dataset.notes,
        *leak_notes(dataset.inputs, targets, rows, dataset.task, roles.names(Reason.DROPPED)),
    ]
    if dates is not None and dataset.times is not None and dates.name in roles.names(Role.UNUSED):
        roles = roles.assigned([str(dates.name)], Role.TIME, Reason.ORDER)
    if dataset.task == "classification" and (
        unseen := set(targets.iloc[:, 0].dropna()) - set(targets.iloc[rows, 0])
    ):
        notes.append(
            Message(
                "unseen_classes",
                "No training row has these classes, so none is predicted: {unseen}.",
                unseen=sorted(unseen),
                warning=True,
            )
        )
    return replace(dataset, notes=notes, roles=roles.listed(), bounds=given_bounds(dataset, settings.bounds))


def _with_targets(
    sources: Sources, roles: Roles, settings: DataSettings, guard: bool, warm: bool
) -> tuple[Dataset, list[Message]]:
    """A dataset with no inputs yet, whose only test rows are those that the user chose; and notes."""
    names = [column.name for column in roles.targets]
    partial = settings.partial_targets
    labelled = [labelled_rows([table.column(name) for name in names], partial) for table in sources.tables]
    if settings.missing and len(names) == 1:  # a code is neither a class nor a sign of the task
        labelled = [
            known & ~np.isin(table.column(names[0]).rough_numbers(), settings.missing)
            for known, table in zip(labelled, sources.tables, strict=True)
        ]
    split = fixed_split(labelled, settings.test_last)
    check_enough(split, sources.main.origin.label, names, "Add the model's earlier rows." if warm else "")
    rows = np.flatnonzero(split == "train")
    asked = settings.task
    index = pd.Index(sources.row_numbers)
    if sources.name in BUNDLED and asked == "auto" and names == [BUNDLED[sources.name][0]]:
        asked = BUNDLED[sources.name][1]
    task = decide_task(roles.targets, rows, asked, settings.guess)
    codes = {}
    if task == "classification":
        labels, notes = class_labels(sources, roles.targets[0], rows, settings.labels)
        labels[split == "unlabelled"] = np.nan
        whole = all(type(label) is int and abs(label) < 2**63 for label in pd.unique(labels))
        targets = pd.DataFrame({names[0]: pd.Series(labels, dtype=np.int64 if whole else object)})
        counts = targets.iloc[rows, 0].value_counts()
        if len(single := counts.index[counts == 1]):
            notes.append(
                Message(
                    "single_row_classes",
                    "Classes with only one training row, perhaps misspelt: {single}.",
                    single=list(single),
                )
            )
    else:
        if settings.class_weight:
            raise InputError(
                "class_weight_for_quantity",
                "data.class_weight is for classes, and '{name}' is a quantity.",
                name=names[0],
                overrides=[{"data.class_weight": None}],
            )
        targets = pd.DataFrame({column.name: sources.numbers(column) for column in roles.targets})
        codes = find_codes(targets, rows, lambda: _rough_inputs(roles), settings.missing, guard)
        coded = code_cells(targets, codes)
        targets = emptied(targets, coded)
        targets = targets.drop(columns=idle_targets(targets, rows))
        notes = code_notes(coded, index)
        split[targets.isna().all(axis=1) if partial else targets.isna().any(axis=1)] = "unlabelled"
        targets.loc[split == "unlabelled"] = np.nan
        check_enough(split, sources.main.origin.label, names)
        if gaps := [
            f"{name} ({count:,})"
            for name, count in targets[split != "unlabelled"].isna().sum().items()
            if count
        ]:
            notes.append(
                Message(
                    "partial_targets",
                    "Rows that lack one target are still used to fit the others. Empty cells: {gaps}.",
                    gaps=list(gaps),
                )
            )
    if unlabelled := (split == "unlabelled").sum():
        notes.append(
            Message(
                "unlabelled_rows",
                "{rows:#row} with no target value will be predicted, and not used in training.",
                rows=unlabelled,
            )
        )
    check_varies(targets, rows)
    inputs = pd.DataFrame(index=index)
    targets = targets.set_axis(index)
    dataset = Dataset(
        sources.name,
        task,
        sources.cells(),
        inputs,
        targets,
        split,
        codes=codes,
        balanced=bool(settings.class_weight),
    )
    if dataset.balanced:
        notes.append(Message("balanced_classes", "Every class counts the same in training."))
    return dataset, notes


def _rough_inputs(roles: Roles) -> pd.DataFrame:
    """The first table's possible inputs, before any is screened."""
    return pd.DataFrame(
        {
            column.name: column.words() if column.kind() == "text" else column.rough_numbers()
            for column in roles.inputs
        }
    )


def _weighted(dataset: Dataset, column: Column) -> Dataset:
    """The dataset with this column as its sample weights. Test rows need none, as they are only scored."""
    rows = dataset.rows("train")
    weights = np.ones(len(dataset.split))
    weights[rows] = column.numbers()[rows]
    if not (usable := weights >= 0).all():
        raise column.fault(
            int(usable.argmin()),
            "not_a_weight",
            "{place}: {cell} is not a weight. Give each row a number of 0 or more.",
        )
    split = np.where(weights == 0, "unlabelled", dataset.split)
    check_enough(split, column.origin.label, list(dataset.targets), "Rows of weight 0 do not count.")
    notes = [Message("weighted_rows", "Each row counts by its '{column}' in training.", column=column.name)]
    if ignored := (weights == 0).sum():
        notes.append(
            Message("weightless_rows", "{rows:#row} of weight 0 will only be predicted.", rows=ignored)
        )
    return replace(dataset, weights=weights, split=split, notes=notes)


def _with_inputs(
    dataset: Dataset,
    sources: Sources,
    roles: Roles,
    settings: DataSettings,
    guard: bool,
    start: CoreModel | None,
) -> tuple[Dataset, Roles, list[Message]]:
    """The dataset with the inputs that its training rows select. The first note names those inputs."""
    rows = dataset.rows("train")
    names = list(dataset.targets)
    policy = settings.labels
    target = dataset.targets.iloc[rows].reset_index(drop=True)
    roles, screening_notes = (roles, []) if start else screen_inputs(roles, rows, policy, target)
    if not (kept := roles.inputs):
        raise InputError(
            "no_inputs",
            "No input is left to predict '{target}' from. {reasons} "
            "To forecast it from its own past, set data.lags.",
            target=names[0],
            reasons=" ".join(roles.notes()) or "The table has no other column.",
            overrides=[{"data.lags": "auto"}],
        )
    if start:
        read = {
            item.name: (np.concatenate(list(map(item.parse, sources.parts(column)))), list[Message]())
            for item, column in zip(start.inputs, kept, strict=True)
        }
    else:
        read = {column.name: sources.values(column, rows, target, policy) for column in kept}
    inputs = pd.DataFrame({name: values for name, (values, _) in read.items()}, copy=False)
    codes = find_codes(inputs, rows, lambda: dataset.targets, settings.missing, guard)
    coded = code_cells(inputs, codes)
    inputs = emptied(inputs, coded).set_axis(dataset.targets.index)
    values = {
        name: parsed if parsed.dtype == object else inputs[name].to_numpy()
        for name, (parsed, _) in read.items()
    }
    numeric = [column for column in kept + roles.targets if column.kind(rows) == "number"]
    notes = [
        Message(
            "predicting",
            "Predicting {names} from {inputs:#input}: {values}.",
            names=list(names),
            inputs=len(kept),
            values=list(values),
        ),
        *screening_notes,
        *unit_notes(numeric),
        *(note for _, notes in read.values() for note in notes),
        *code_notes(coded, inputs.index),
        *reading_notes(values, rows),
    ]
    dates = frozenset(column.name for column in kept if column.kind(rows) == "date")
    return (
        replace(
            dataset,
            inputs=inputs,
            dates=dates,
            codes={name: dataset.codes[name] for name in names if name in dataset.codes} | codes,
            units={column.name: column.unit() for column in numeric},
        ),
        roles,
        notes,
    )
