"""Target leakage: inputs that give the target away, such as a scaled copy or the terms of its formula."""

import numpy as np
import pandas as pd

from bptorch.data.formulas import formula_inputs
from bptorch.messages import Message
from bptorch.model.targets import Task
from bptorch.sampling import sample

LEAK_KINDS = ("target_leakage", "computed_target")
_MOST_TARGETS = 20
_FEWEST_ROWS = 8
_MOST_ROWS = 5_000
_CORRELATION = 0.9995


def leak_notes(
    inputs: pd.DataFrame, targets: pd.DataFrame, rows: np.ndarray, task: Task, dropped: list[str]
) -> list[Message]:
    """A note for each input that alone determines a target in these rows, or else for a formula of several.

    The input is kept, because it may be a real measurement. ``dropped`` is what ``data.drop`` names already.
    """
    if inputs.shape[1] < 2:
        return []
    rows = sample(rows, _MOST_ROWS)
    inputs, targets = (frame.iloc[rows].reset_index(drop=True) for frame in (inputs, targets))
    numbers = inputs.select_dtypes("number")
    if task == "regression":
        inputs = inputs.drop(columns=_uncorrelated(numbers, targets))
    notes = [
        Message(
            "target_leakage",
            "'{name}' alone determines '{target}', which may be target leakage. If it is worked "
            "out from the target, use data.drop.",
            name=name,
            names=[name],
            target=target,
            overrides=[{"data.drop": [*dropped, name]}],
            warning=True,
        )
        for name, column in inputs.items()
        for target, values in targets.items()
        if _determines(column, values, task)
    ]
    explained = [note.values["target"] for note in notes]
    return notes + [
        Message(
            "computed_target",
            "'{target}' is computed from {names:10}, to within their rounding. The score only shows how well "
            "the model repeats that formula. If one of them is itself a result, leave it out with data.drop.",
            target=target,
            names=names,
            overrides=[{"data.drop": [*dropped, name]} for name in names],
            warning=True,
        )
        for target, values in targets.iloc[:, :_MOST_TARGETS].items()
        if task == "regression" and target not in explained and (names := formula_inputs(numbers, values))
    ]


def _uncorrelated(numbers: pd.DataFrame, targets: pd.DataFrame) -> pd.Index:
    """The columns without gaps whose Pearson and Spearman correlations with every target are too low.

    This is a quick filter that tests all columns at once.
    """

    def standardised(frame: pd.DataFrame) -> np.ndarray:
        values = frame.to_numpy(float) / np.abs(frame.to_numpy(float)).max(axis=0)
        values -= values.mean(axis=0)
        return values / np.linalg.norm(values, axis=0)

    with np.errstate(all="ignore"):
        correlations = [
            standardised(x).T @ standardised(y)
            for x, y in ((numbers, targets), (numbers.rank(), targets.rank()))
        ]
    return numbers.columns[(np.abs(correlations) < _CORRELATION - 0.01).all(axis=(0, 2))]


def _determines(column: pd.Series, target: pd.Series, task: Task) -> bool:
    both = column.notna() & target.notna()
    column, target = column[both], target[both]
    if len(column) < _FEWEST_ROWS or column.nunique() < 2 or target.nunique() < 2:
        return False
    numeric = pd.api.types.is_numeric_dtype(column)
    if numeric and task == "regression":
        pairs = [(column / column.abs().max(), target / target.abs().max()), (column.rank(), target.rank())]
        return any(abs(x.corr(y)) > _CORRELATION for x, y in pairs)
    if column.nunique() <= len(column) / 4:
        return bool((target.groupby(column).nunique() == 1).all())
    if not numeric:
        return False
    # If the classes are bins of this column, each class is one unbroken run when the rows are sorted by it.
    codes = pd.factorize(target)[0][np.argsort(column.to_numpy())]
    return len(column) >= 10 * target.nunique() and np.count_nonzero(np.diff(codes)) == codes.max()
