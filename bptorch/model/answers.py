"""The columns that a prediction adds to a table: values, intervals or probabilities, and a warning."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from bptorch.messages import Message
from bptorch.model.core import CoreModel
from bptorch.model.inputs import NumberInput
from bptorch.model.uncertainty import LEVEL
from bptorch.names import fold

WARNING_COLUMN = "warning"


def prediction_columns(
    model: CoreModel,
    values: np.ndarray,
    margins: np.ndarray | None,
    taken: Iterable[str],
    level: float | None = LEVEL,
) -> dict[str, np.ndarray]:
    """``predicted_<target>`` with its interval or ``probability_<class>``. Names avoid those in ``taken``."""
    names = model.targets.names
    classes = model.targets.classes
    if classes is None:
        wanted = [(f"predicted_{name}", values[:, i]) for i, name in enumerate(names)]
        if level is not None and margins is not None:
            wanted += [
                (f"{side}_{100 * level:g}_{name}", values[:, i] + sign * margins[:, i, end])
                for i, name in enumerate(names)
                for side, sign, end in (("lower", -1, 0), ("upper", 1, 1))
            ]
    else:
        wanted = [(f"predicted_{names[0]}", model.answers(values))]
        wanted += [(f"probability_{label}", values[:, i]) for i, label in enumerate(classes)]
        for name, separate in (model.targets.joint or {}).items():
            probabilities = pd.DataFrame(values.T).groupby([separate[label] for label in classes]).sum()
            wanted.append(
                (f"predicted_{name}", probabilities.index.to_numpy()[probabilities.to_numpy().argmax(axis=0)])
            )
            wanted += [
                (f"probability_{name}={label}", row.to_numpy()) for label, row in probabilities.iterrows()
            ]
    return named_apart(wanted, taken)


def named_apart(wanted: Sequence[tuple[str, np.ndarray]], taken: Iterable[str]) -> dict[str, np.ndarray]:
    used = {fold(name) for name in taken}
    columns = {}
    for name, column in wanted:
        new = name
        number = 1
        while fold(new) in used:
            number += 1
            new = f"{name}_{number}"
        used.add(fold(new))
        columns[new] = column
    return columns


def source_column(model: CoreModel, name: str) -> str:
    """The table's column that an input comes from."""
    return model.window.inputs[name][0] if model.window else name


def row_warnings(
    model: CoreModel, inputs: pd.DataFrame, numbers: np.ndarray, predicted: np.ndarray
) -> tuple[np.ndarray, list[Message]]:
    """Each row's warning, and a note for each kind of warning. A lag is reported under its column's name."""
    outside: dict[str, np.ndarray] = {}
    filled: dict[str, np.ndarray] = {}
    unseen: dict[str, list[int]] = {}
    coded: dict[str, np.ndarray] = {}
    for item, values in zip(model.inputs, numbers.T, strict=True):
        name = source_column(model, item.name)
        unfamiliar = item.unfamiliar(values)
        future = (
            model.window
            and name in model.window.known
            and model.window.inputs[item.name][1] < model.window.horizon
        )
        empty = np.isnan(values) & (not future)  # a future value of a known column is never filled
        if isinstance(item, NumberInput) and empty.any():
            coded[name] = coded.get(name, False) | item.coded(inputs[item.name])
            empty &= ~coded[name]
        filled[name] = filled.get(name, False) | empty
        if not item.categories:
            outside[name] = outside.get(name, False) | unfamiliar
            continue
        for row in np.flatnonzero(unfamiliar).tolist():
            unseen.setdefault(f"'{inputs[item.name].iloc[row]}' in {name}", []).append(row)
    warnings = np.full(len(inputs), "", dtype=object)
    notes = []
    for problem, kind, template, found in (
        (
            "outside the training range",
            "outside_range",
            "Outside the training range, in {rows:#row}: {names}.",
            {name: np.flatnonzero(mask) for name, mask in outside.items()},
        ),
        (
            "missing, filled with the average",
            "cells_filled",
            "Missing, filled with the average, in {rows:#row}: {names}.",
            {name: np.flatnonzero(mask) for name, mask in filled.items()},
        ),
        (
            "missing-value code, filled with the average",
            "codes_filled",
            "A code for no reading, filled with the average, in {rows:#row}: {names}.",
            {name: np.flatnonzero(mask) for name, mask in coded.items()},
        ),
        (
            "unseen category, taken as missing",
            "category_as_missing",
            "Unseen category, taken as missing, in {rows:#row}: {names}.",
            unseen,
        ),
    ):
        warned = np.zeros(len(inputs), dtype=bool)
        for name, rows in found.items():
            lead = np.where(
                warned[rows], ", ", np.where(warnings[rows] == "", f"{problem}: ", f"; {problem}: ")
            )
            warnings[rows] += lead.astype(object) + name
            warned[rows] = True
        if warned.any():
            names = [name for name, rows in found.items() if len(rows)]
            notes.append(Message(kind, template, rows=warned.sum(), names=names))
    if (far := (warnings == "") & (model.distances(numbers) > 1)).any():
        warnings[far] = "far from all training rows, though each value is in range"
        notes.append(
            Message(
                "far_rows",
                "Far from all training rows, though each value is in range: {rows:#row}.",
                rows=far.sum(),
            )
        )
    for note, rows in model.crossings(predicted):
        warnings[rows] += np.where(warnings[rows] == "", "", "; ").astype(object) + note.values["problem"]
        notes.append(note)
    return warnings, notes
