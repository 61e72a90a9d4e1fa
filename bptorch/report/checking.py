"""The scores of a saved model on a new table that has the target too."""

import numpy as np
import pandas as pd

from bptorch.errors import InputError
from bptorch.evaluation.scores import class_scores, regression_scores
from bptorch.model.fitted import Model
from bptorch.model.inputs import CategoryInput
from bptorch.names import fold, label
from bptorch.predictions import Predictions
from bptorch.report.text import number, percent, ratio
from bptorch.tables.column import Column
from bptorch.tables.table import counted


@np.errstate(all="ignore")
def score_lines(model: Model, predictions: Predictions, level: float | None) -> list[str]:
    """One for each target that the table has."""
    cells, values, margins = predictions.cells, predictions.values, predictions.margins
    notes = []
    for target, name in enumerate(model.targets.names):
        try:
            found = [name] if name in cells else [one for one in cells if fold(one) == fold(name)]
            if not found or (column := Column.of(cells[found[0]], "the table")).kind() == "empty":
                continue
            if model.targets.classes is not None:
                rows, figures = _of_classes(column, model.targets.classes, values)
            else:
                actual = column.numbers()
                known = ~np.isnan(actual + values[:, target])
                scores = regression_scores(actual[known, None], values[known, target, None], [name])
                rows, figures = (
                    scores["rows"],
                    f"RMSE {number(scores['rmse'])}, MAE {number(scores['mae'])}, R2 {ratio(scores['r2'])}",
                )
                if rows and margins is not None and not np.isnan(margins[known, target]).any():
                    inside = (np.abs(actual - values[:, target]) <= margins[:, target])[known].mean()
                    figures += f"; the {100 * (level or 0):g}% interval holds {percent(inside)}"
            unit = f" in {column.unit()}" if column.unit() else ""
            notes += [f"Scores for {name}{unit} on {counted(rows, 'row')}: {figures}."] * bool(rows)
        except InputError as error:
            notes.append(f"No scores for {name}. {error}")
    return notes


def _of_classes(column: Column, classes: list[object], chances: np.ndarray) -> tuple[int, str]:
    """A label that the model does not know counts as a class that it never predicts."""
    cells = column.texts() if isinstance(classes[0], str) else column.numbers()
    positions = CategoryInput(column.name, list(map(label, classes)), []).read(pd.Series(cells, dtype=object))
    known = ~np.isnan(positions)
    actual = positions[known].astype(int) % (len(classes) + 1)
    scores = class_scores(actual, np.pad(chances[known], ((0, 0), (0, 1))), [*classes, None])
    return scores[
        "rows"
    ], f"accuracy {percent(scores['accuracy'])}, balanced accuracy {percent(scores['balanced_accuracy'])}"
