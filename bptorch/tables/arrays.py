"""A table from the arrays of a MATLAB file, side by side. x's columns are x(1), x(2) and so on."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from bptorch.errors import InputError, suggestion
from bptorch.messages import Message
from bptorch.tables.blocks import Hints, row_likeness
from bptorch.tables.limits import CELLS, COLUMNS
from bptorch.tables.matfile import Unreadable, variables
from bptorch.tables.table import Table

_INPUTS = (r"x|p|in|.*inputs?|features",)
_TARGETS = (r"t|.*targets?|labels?", r"y|out|.*outputs?")  # beside a t, y is what a network once gave
_RESULTS = r"y|e|.*outputs?|errors?"  # of the toolbox's own scripts


def listed(text: str | None) -> list[str]:
    """The items of a setting such as [a,b]."""
    return [
        item.strip() for item in re.sub(r"\A\[|\]\Z", "", (text or "").strip()).split(",") if item.strip()
    ]


def read_arrays(path: Path, sheet: str | None, hints: Hints) -> Table:
    found = variables(path)
    arrays = {
        name: one
        for name, one in found.items()
        if isinstance(one, np.ndarray) and one.ndim == 2 and one.size > 1
    }
    closed = {name: one.kind for name, one in found.items() if isinstance(one, Unreadable)}
    for name in [*listed(sheet), *hints.inputs, *hints.targets, *([] if arrays else closed)]:
        if name in closed:
            raise InputError(
                "matlab_object",
                "'{name}' in {file} is a MATLAB {closed}, which only MATLAB can open. Save a table "
                "with writetable({name}, 'data.xlsx'), or plain arrays with save('data.mat', 'x', "
                "'t', '-v7').",
                name=name,
                file=path.name,
                closed=closed[name],
            )
    held = [f"{name} ({one.shape[0]}×{one.shape[1]})" for name, one in arrays.items()]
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
        inputs, targets = listed(sheet), list[str]()
    elif found_inputs := _expected(arrays, hints.expected):
        inputs, targets = found_inputs, []
    else:
        inputs, targets = _chosen(arrays, hints)
    if not inputs:
        example = (
            "data.sheet=NAME" if hints.expected else "data.inputs=x data.target=t, or one with data.sheet"
        )
        raise InputError(
            "arrays_unclear",
            "{file} holds: {held:20}. Name the arrays to use, as in {example}.",
            file=path.name,
            held=list(held),
            example=example,
        )
    chosen = {name: arrays[name] for name in inputs + targets}
    count, across = _samples(chosen, hints, path.name)
    CELLS.check(size := sum(one.size for one in chosen.values()), path.name)
    COLUMNS.check(size // count, path.name)
    columns, outputs = dict[str, np.ndarray](), list[str]()
    for name, array in chosen.items():
        rows = array.T if array.shape[0] != count or (across and array.shape[1] == count) else array
        own = {f"{name}({k})" if rows.shape[1] > 1 else name: one for k, one in enumerate(rows.T, start=1)}
        columns |= own
        outputs += own if name in targets else []
    table = Table.of(pd.DataFrame(columns), path.name)
    side = "column" if across else "row"
    note = Message(
        "arrays_taken", "Took {chosen}, with a sample in each {side}.", chosen=list(chosen), side=side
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
    """The inputs and the targets: those that are named, or else the only ones that fit. None, if in doubt."""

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
    inputs, targets = named = _given(arrays, hints.inputs), _given(arrays, hints.targets)
    if not inputs and not targets:
        targets = fitting([], _TARGETS)
        inputs = [] if targets else fitting([], _INPUTS)
    if len(arrays) == 2 and not inputs and not targets and len({one.size for one in arrays.values()}) == 2:
        targets = [min(arrays, key=lambda name: arrays[name].size)]
    inputs = inputs or (fitting(targets, _INPUTS) if targets else [])
    targets = [name for name in targets or fitting(inputs, _TARGETS) if name not in inputs]
    if not (inputs and targets):
        return [], []
    samples = max({*arrays[inputs[0]].shape} & {*arrays[targets[0]].shape}, default=0)
    unused = [name for name in beside(inputs + targets) if samples in arrays[name].shape]
    doubt = unused != _called(unused, _RESULTS) or not (
        named[1] or _may_be_targets(arrays[targets[0]], samples)
    )
    return ([], []) if doubt and not all(named) else (inputs, targets)


def _may_be_targets(array: np.ndarray, samples: int) -> bool:
    """Not if they outnumber the samples, as test rows would, or only count them, as times do."""
    steps = np.diff(np.sort(array.ravel())) if array.dtype != object and 1 in array.shape else np.zeros(1)
    counts = len(steps) > 3 and steps[0] > 0 and np.allclose(steps, steps[0])
    return not counts and samples == max(array.shape)


def _samples(arrays: dict[str, np.ndarray], hints: Hints, label: str) -> tuple[int, bool]:
    """How many there are, mostly by the side that all arrays share; and whether they are the columns."""
    shapes, first = [one.shape for one in arrays.values()], next(iter(arrays.values()))
    sides = set.intersection(*map(set, shapes))
    if hints.samples != "auto":
        sides &= {first.shape[hints.samples == "columns"]}
    elif hints.expected and len(arrays) == 1:
        sides = {first.size // side for side in sides if side == len(hints.expected)} or sides
    if not sides:
        sizes = [f"{name} is {one.shape[0]}×{one.shape[1]}" for name, one in arrays.items()]
        raise InputError(
            "array_sizes_differ",
            "The arrays of {table} do not have the same number of samples: {sizes}.",
            table=label,
            sizes=list(sizes),
        )
    count, unsure = max(sides), all(shape[0] == shape[1] for shape in shapes)
    if len(sides) > 1 and first.shape[0] < count and first.dtype != object:
        unsure = count < 2 * len(first) or (count < 10 * len(first) and row_likeness(first[:200, :200]) < 1)
    if unsure and hints.samples == "auto":
        raise InputError(
            "samples_unclear",
            "The samples of {table} could be rows or columns. Add data.samples=rows or data.samples=columns.",
            table=label,
            overrides=[{"data.samples": "rows"}, {"data.samples": "columns"}],
        )
    shape = next((shape for shape in shapes if shape[0] != shape[1]), None)
    return count, hints.samples == "columns" if hints.samples != "auto" or not shape else shape[0] != count
