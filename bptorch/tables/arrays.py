"""A table made by joining the arrays of a MATLAB file. The columns of x are named x(1), x(2) and so on."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from bptorch.errors import InputError, suggestion
from bptorch.messages import Message
from bptorch.tables.blocks import Hints, may_be_spectra, row_similarity, samples_unclear
from bptorch.tables.limits import CELLS, COLUMNS
from bptorch.tables.matfile import Unreadable, variables
from bptorch.tables.table import Table

_INPUTS = (r"x|p|in|.*inputs?|features",)
# In order of preference: if a file has both t and y, then y is the output of an earlier network.
_TARGETS = (r"t|.*targets?|labels?", r"y|out|.*outputs?")
_RESULTS = r"y|e|.*outputs?|errors?"  # arrays that the scripts of MATLAB's toolbox leave behind


def listed(text: str | None) -> list[str]:
    """The items of a setting such as [a,b]."""
    return [
        item.strip() for item in re.sub(r"\A\[|\]\Z", "", (text or "").strip()).split(",") if item.strip()
    ]


def read_arrays(path: Path, sheet: str | None, hints: Hints) -> Table:
    found = variables(path)
    arrays = {
        name: value
        for name, value in found.items()
        if isinstance(value, np.ndarray) and value.ndim == 2 and value.size > 1
    }
    unreadable = {name: value.kind for name, value in found.items() if isinstance(value, Unreadable)}
    for name in [*listed(sheet), *hints.inputs, *hints.targets, *([] if arrays else unreadable)]:
        if name in unreadable:
            raise InputError(
                "matlab_object",
                "'{name}' in {file} is a MATLAB {closed}, which only MATLAB can open. Save a table "
                "with writetable({name}, 'data.xlsx'), or plain arrays with save('data.mat', 'x', "
                "'t', '-v7').",
                name=name,
                file=path.name,
                closed=unreadable[name],
            )
    held = [f"{name} ({array.shape[0]}×{array.shape[1]})" for name, array in arrays.items()]
    if not arrays:
        raise InputError(
            "no_arrays",
            "{file} holds no arrays of data. A network goes into model= or solver.start=.",
            file=path.name,
        )
    for name in (name for name in listed(sheet) if name not in arrays):
        raise InputError(
            "no_such_array",
            "{file} has no array '{name}'.{suggestion} It holds: {held:20}.",
            file=path.name,
            name=name,
            suggestion=suggestion(name, arrays),
            held=list(held),
        )
    if sheet:
        inputs = listed(sheet)
        targets = list[str]()
    elif found_inputs := _expected(arrays, hints.expected):
        inputs = found_inputs
        targets = []
    else:
        inputs, targets = _chosen(arrays, hints)
    if not inputs:
        raise InputError(
            "arrays_unclear",
            "{file} holds: {held:20}. Name the arrays to use, as in data.sheet=NAME."
            if hints.expected
            else "{file} holds: {held:20}. Name the arrays to use, as in data.inputs=x data.target=t, "
            "or one with data.sheet.",
            file=path.name,
            held=list(held),
        )
    chosen = {name: arrays[name] for name in inputs + targets}
    count, across = _samples(chosen, hints, path.name)
    CELLS.check(size := sum(array.size for array in chosen.values()), path.name)
    COLUMNS.check(size // count, path.name)
    columns: dict[str, np.ndarray] = {}
    outputs: list[str] = []
    for name, array in chosen.items():
        rows = array.T if array.shape[0] != count or (across and array.shape[1] == count) else array
        array_columns = {
            f"{name}({k})" if rows.shape[1] > 1 else name: column for k, column in enumerate(rows.T, start=1)
        }
        columns |= array_columns
        if name in targets:
            outputs += array_columns
    table = Table.of(pd.DataFrame(columns), path.name)
    note = Message(
        "arrays_taken",
        "Took {chosen}, with a sample in each column."
        if across
        else "Took {chosen}, with a sample in each row.",
        chosen=list(chosen),
    )
    unnamed = [replace(column, named=False) for column in table.columns]
    return replace(table, columns=unnamed, notes=[*table.notes, note], outputs=outputs)


def _given(arrays: dict[str, np.ndarray], columns: Collection[str]) -> list[str]:
    stems = dict.fromkeys(re.sub(r"\(\d+\)\Z", "", name) for name in columns)
    return [name for name in stems if name in arrays]


def _called(names: list[str], pattern: str) -> list[str]:
    return [name for name in names if re.fullmatch(rf"(?:.*\.)?(?:{pattern})", name, re.I)]


def _expected(arrays: dict[str, np.ndarray], columns: Collection[str]) -> list[str]:
    """The arrays that hold a model's columns: by their names, or else the only one of that width."""
    fitting = [name for name in arrays if len(columns) in arrays[name].shape]
    fitting = _called(fitting, _INPUTS[0]) or fitting
    return _given(arrays, columns) or (fitting if len(fitting) == 1 else [])


def _chosen(arrays: dict[str, np.ndarray], hints: Hints) -> tuple[list[str], list[str]]:
    """The input and target arrays: those named, or else the only ones that fit. Both are empty if unclear."""

    def beside(others: list[str]) -> list[str]:
        sides = {side for name in others for side in arrays[name].shape} - {1}
        return [
            name for name in arrays if name not in others and (not others or sides & {*arrays[name].shape})
        ]

    def fitting(others: list[str], patterns: tuple[str, ...]) -> list[str]:
        usual = (_called(beside(others), pattern) for pattern in patterns)
        found = next(filter(None, usual), beside(others) if others else [])
        return found if len(found) == 1 else []

    if len(arrays) == 1:
        return list(arrays), []
    inputs = named_inputs = _given(arrays, hints.inputs)
    targets = named_targets = _given(arrays, hints.targets)
    if not inputs and not targets:
        targets = fitting([], _TARGETS)
        inputs = [] if targets else fitting([], _INPUTS)
    if (
        len(arrays) == 2
        and not inputs
        and not targets
        and len({array.size for array in arrays.values()}) == 2
    ):
        targets = [min(arrays, key=lambda name: arrays[name].size)]
    inputs = inputs or (fitting(targets, _INPUTS) if targets else [])
    targets = [name for name in targets or fitting(inputs, _TARGETS) if name not in inputs]
    if not (inputs and targets):
        return [], []
    samples = max({*arrays[inputs[0]].shape} & {*arrays[targets[0]].shape}, default=0)
    unused = [name for name in beside(inputs + targets) if samples in arrays[name].shape]
    unclear = unused != _called(unused, _RESULTS) or not (
        named_targets or _may_be_targets(arrays[targets[0]], samples)
    )
    return ([], []) if unclear and not (named_inputs and named_targets) else (inputs, targets)


def _may_be_targets(array: np.ndarray, samples: int) -> bool:
    """Whether an array may hold the targets.

    It may not if it has more variables than samples, which suggests test rows, or if its values are evenly
    spaced, which suggests times.
    """
    steps = np.diff(np.sort(array.ravel())) if array.dtype != object and 1 in array.shape else np.zeros(1)
    evenly_spaced = len(steps) > 3 and steps[0] > 0 and np.allclose(steps, steps[0])
    return not evenly_spaced and samples == max(array.shape)


def _samples(arrays: dict[str, np.ndarray], hints: Hints, label: str) -> tuple[int, bool]:
    """The number of samples, and whether they are columns. It is usually the size common to all arrays."""
    shapes = [array.shape for array in arrays.values()]
    first = next(iter(arrays.values()))
    sides = set.intersection(*map(set, shapes))
    if hints.samples != "auto":
        sides &= {first.shape[hints.samples == "columns"]}
    elif hints.expected and len(arrays) == 1:
        sides = {first.size // side for side in sides if side == len(hints.expected)} or sides
    if not sides:
        sizes = [f"{name} is {array.shape[0]}×{array.shape[1]}" for name, array in arrays.items()]
        raise InputError(
            "array_sizes_differ",
            "The arrays of {table} do not have the same number of samples: {sizes}.",
            table=label,
            sizes=list(sizes),
        )
    count = max(sides)
    unsure = all(shape[0] == shape[1] for shape in shapes)
    if len(sides) > 1 and first.shape[0] < count and first.dtype != object:
        unsure = count < 2 * len(first) or (count < 10 * len(first) and row_similarity(first[:200, :200]) < 1)
        unsure |= may_be_spectra(first[:200, :2_000])
    if unsure and hints.samples == "auto":
        raise samples_unclear(label)
    shape = next((shape for shape in shapes if shape[0] != shape[1]), None)
    return count, hints.samples == "columns" if hints.samples != "auto" or not shape else shape[0] != count
