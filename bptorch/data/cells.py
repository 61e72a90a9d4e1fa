"""Outliers: values that were typed far too large or too small."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bptorch.messages import Message
from bptorch.model.inputs import as_floats

_FEWEST_ROWS = 10
_ROWS_PER_OUTLIER = 50
_MOST_OUTLIERS = 20
# Typing errors can explain outliers in this many rows, or in this fraction of the rows.
_FEW_TYPOS = 3
_TYPO_FRACTION = 0.06
_JUMP = 4.0  # an outlier is at least this many times as far from the median as any valid value
_LOG_JUMP = 2.5
_AGREEING = 2.0  # two far values agree if neither is this many times as far as the other
_NEIGHBOURS = 2
_UNGUARDED = {"model.guard": False}


class Cell(NamedTuple):
    row: int  # a position in the frame
    column: str
    value: float


def outlier_cells(
    inputs: pd.DataFrame, targets: pd.DataFrame, rows: np.ndarray, judged: np.ndarray
) -> list[Cell]:
    """The cells of the ``judged`` rows that are outliers, compared with the values of ``rows``.

    A row that is extreme in both an input and a target counts as valid, and so does one that others confirm.
    If many rows are extreme in the inputs, or many in the targets, those rows count as valid too.
    """
    found: list[list[Cell]] = [[], []]
    for cells, frame in zip(found, (inputs, targets), strict=True):
        for name, column in frame.select_dtypes("number").items():
            values = as_floats(column)
            median, threshold = _outlier_threshold(values[rows])
            far = judged[np.abs(values[judged] - median) > threshold]
            if 0 < len(far) <= _MOST_OUTLIERS:
                others = inputs.drop(columns=[name], errors="ignore")
                far = far[~_confirmed(others, (values - median) / threshold, far, rows)]
            cells += [Cell(int(row), str(name), values[row]) for row in far]
    valid_rows = {cell.row for cell in found[0]} & {cell.row for cell in found[1]}
    found = [[cell for cell in cells if cell.row not in valid_rows] for cells in found]
    most = max(_FEW_TYPOS, _TYPO_FRACTION * len(judged))
    return [cell for cells in found if len({cell.row for cell in cells}) <= most for cell in cells]


@np.errstate(all="ignore")
def _confirmed(others: pd.DataFrame, offsets: np.ndarray, far: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Which ``far`` rows have a category of their own, or in ``rows`` an equal value or a like one nearby.

    ``offsets`` are the distances from the median, as multiples of the threshold for an outlier.
    """
    confirmed = np.zeros(len(far), bool)
    ordinary = rows[np.abs(offsets[rows]) <= 1]
    distances = np.zeros((len(far), len(rows)))
    for _, cells in others.items():
        codes, levels = pd.factorize(cells)
        if pd.api.types.is_numeric_dtype(cells) and len(levels) > 2:
            ranks = cells.rank(pct=True).fillna(0.5).to_numpy(float)
            distances += np.square(ranks[far, None] - ranks[rows])
        else:
            distances += codes[far, None] != codes[rows]
            confirmed |= (codes[far] >= 0) & ~np.isin(codes[far], codes[ordinary])
    distances[far[:, None] == rows] = np.inf
    confirmed |= ((offsets[far, None] == offsets[rows]) & (far[:, None] != rows)).any(axis=1)
    ratios = offsets[far, None] / offsets[rows]
    agrees = (ratios > 1 / _AGREEING) & (ratios < _AGREEING)
    nearest = np.where(agrees, distances, np.inf).min(axis=1, keepdims=True)
    # Rows that are just as near count too: among many equal rows, two far ones confirm nothing.
    return confirmed | ((~agrees & (distances <= nearest)).sum(axis=1) < _NEIGHBOURS)


def _outlier_threshold(values: np.ndarray) -> tuple[float, float]:
    """The median, and the distance from it beyond which a value is an outlier.

    A heavier tail gives a larger distance.
    """
    values = np.sort(values[~np.isnan(values)])
    if (count := len(values)) < _FEWEST_ROWS:
        return 0.0, np.inf
    median = float(values[(count - 1) // 2] / 2 + values[count // 2] / 2)
    distances = np.sort(np.abs(values - median))
    most = min(max(1 + count // _ROWS_PER_OUTLIER, min(count // _FEWEST_ROWS, _FEW_TYPOS)), _MOST_OUTLIERS)
    if (upper_quartile := distances[3 * count // 4]) == 0:
        return median, np.inf
    tail = distances[-most - 1 :]
    with np.errstate(over="ignore"):
        thresholds = tail * np.maximum(_JUMP, 2 * tail / upper_quartile)
        if values[0] > 0:  # it must stand out on a log scale too
            thresholds = np.maximum(thresholds, median * ((1 + tail / median) ** _LOG_JUMP - 1))
    return median, float(thresholds[np.append(tail[1:] > thresholds[:-1], True).argmax()])


def emptied(frame: pd.DataFrame, cells: list[Cell]) -> pd.DataFrame:
    """The frame with these cells set to NaN. Cells of columns that it lacks are ignored."""
    frame = frame.copy(deep=False) if cells else frame
    for name in {cell.column for cell in cells} & set(frame.columns):
        values = frame[name].to_numpy(float, na_value=np.nan, copy=True)
        values[[cell.row for cell in cells if cell.column == name]] = np.nan
        frame[name] = values
    return frame


def code_notes(cells: list[Cell], index: pd.Index) -> list[Message]:
    template = (
        "Taken as codes for a missing value: {cells:;}. "
        "To use every cell as it stands, set model.guard=false."
    )
    note = Message(
        "missing_value_codes", template, cells=places(cells, index), overrides=[_UNGUARDED], warning=True
    )
    return [note] if cells else []


def outlier_notes(cells: list[Cell], index: pd.Index) -> list[Message]:
    template = (
        "Left out of training as outliers, far from all other values: {cells:;}. "
        "To use every cell as it stands, set model.guard=false."
    )
    note = Message("outliers", template, cells=places(cells, index), overrides=[_UNGUARDED], warning=True)
    return [note] if cells else []


def places(cells: list[Cell], index: pd.Index) -> list[str]:
    return [f"row {index[row]}, column '{column}' ({value:g})" for row, column, value in sorted(cells)]
