"""The scores of a saved model on a new table that has the target too."""

import numpy as np
import pandas as pd

from bptorch.data.cells import outlier_cells, places
from bptorch.errors import InputError
from bptorch.evaluation.scores import beyond, class_scores, regression_scores, root_mean_square
from bptorch.inference.model import Model
from bptorch.inference.tables import Predictions
from bptorch.messages import counted, listing
from bptorch.model.inputs import CategoryInput, is_missing_code
from bptorch.model.seen_rows import SeenRows
from bptorch.names import headings_for, label
from bptorch.report.text import number, percent, ratio
from bptorch.sampling import sample
from bptorch.tables.column import Column
from bptorch.tables.units import in_unit

_MOST_LOOKED_UP = 2_000
_SEEN_FRACTION = 0.1  # well above the false positive rate of ``SeenRows``


@np.errstate(all="ignore")
def score_lines(model: Model, predictions: Predictions, level: float | None) -> list[str]:
    """A line of scores for each target that the table has."""
    cells = predictions.cells
    values = predictions.values
    margins = predictions.margins
    notes = []
    headings = headings_for([*model.targets.names, *model.input_names], list(cells))
    for target, (name, found) in enumerate(zip(model.targets.names, headings, strict=False)):
        try:
            if (
                not found
                or (column := Column.of(cells.iloc[:, found[0]].rename(name), "the table")).kind() == "empty"
            ):
                continue
            if model.targets.classes is not None:
                rows, figures = _of_classes(column, model.targets.classes, values)
            else:
                actual = _numbers(column, model, target, values[:, target])
                known = ~np.isnan(actual + values[:, target])
                scores = regression_scores(actual[known, None], values[known, target, None], [name])
                rows = scores["rows"]
                figures = (
                    f"RMSE {number(scores['rmse'])}, MAE {number(scores['mae'])}, R2 {ratio(scores['r2'])}"
                )
                if rows and margins is not None and not np.isnan(margins[known, target]).any():
                    inside = (beyond(actual - values[:, target], margins[:, target]) <= 0)[known].mean()
                    figures += f"; the {100 * (level or 0):g}% interval covers {percent(inside)}"
                measured = pd.DataFrame({name: actual})
                at = np.flatnonzero(known)
                if outliers := outlier_cells(measured.iloc[:, :0], measured, at, at):
                    errors = (actual - values[:, target])[np.setdiff1d(at, [cell.row for cell in outliers])]
                    rmse = number(root_mean_square(errors))
                    named = listing(places(outliers, cells.index), separator="; ")
                    figures += f". Without the outliers in {named}, RMSE {rmse}"
            if rows:
                notes.append(f"Scores for {name} on {counted(rows, 'row')}: {figures}.")
        except InputError as error:
            notes.append(f"No scores for {name}. {error}")
    return notes


def seen_lines(model: Model, seen: SeenRows | None, predictions: Predictions) -> list[str]:
    """A warning if the scores are partly those of rows that the model has trained on."""
    inputs = predictions.inputs.iloc[sample(np.arange(len(predictions.inputs)), _MOST_LOOKED_UP, 0)]
    if seen is None or (fraction := seen.has(model.inputs, inputs).mean()) < _SEEN_FRACTION:
        return []
    share = "all" if fraction == 1 else f"about {fraction:.0%}"
    return [f"This is not a test score: the model has trained on the inputs of {share} of the rows."]


def _numbers(column: Column, model: Model, target: int, predicted: np.ndarray) -> np.ndarray:
    """The actual values in the unit used in training, with NaN for missing-value codes."""
    centre = model.targets.centre[target]
    reach = 2 * model.targets.scale[target]
    low, high = min(predicted.min(), centre - reach), max(predicted.max(), centre + reach)
    actual = (
        column.numbers()
        if (units := model.targets.units) is None
        else in_unit(column, units[target], low, high)
    )
    own = model.targets.missing[target] if model.targets.missing else []
    return np.where(is_missing_code(actual, low, high) | np.isin(actual, own), np.nan, actual)


def _of_classes(column: Column, classes: list[object], probabilities: np.ndarray) -> tuple[int, str]:
    """A label that the model does not know counts as a class that it never predicts."""
    cells = column.texts() if isinstance(classes[0], str) else column.numbers()
    positions = CategoryInput(column.name, list(map(label, classes)), []).read(pd.Series(cells, dtype=object))
    known = ~np.isnan(positions)
    actual = positions[known].astype(int) % (len(classes) + 1)
    scores = class_scores(actual, np.pad(probabilities[known], ((0, 0), (0, 1))), [*classes, None])
    text = f"accuracy {percent(scores['accuracy'])}, balanced accuracy {percent(scores['balanced_accuracy'])}"
    return scores["rows"], text
