"""Missing-value codes: what a logger or a form writes where there is no reading, such as -999 or 8888."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from bptorch.data.cells import Cell
from bptorch.data.screening import DESIGN_LEVELS
from bptorch.errors import InputError
from bptorch.model.inputs import MISSING_CODES, as_floats, is_missing_code, near_range
from bptorch.sampling import sample

Codes = dict[str, list[float]]  # by column

_LEAST_CODE = min(map(abs, MISSING_CODES))
_MOST_CODES = 3  # at each end of a column
_NEGATIVE_GAP = 10  # a negative code lies so many typical steps below a column with no other negative value
_MOST_ROWS = 2_000
_MOST_COLUMNS = 60
# The p-values below which other columns perhaps, or clearly, single out a value's rows.
_PERHAPS, _CLEARLY = 0.02, 0.002
_LARGE_EFFECT = 0.45  # the Kolmogorov-Smirnov distance
_SUGGESTIVE_P, _SUGGESTIVE_EFFECT = 0.1, 0.6
_DIGITS = re.compile(r"-?([1-9])\1{2,}|-[1-9]00|3276[78]|6553[56]")


def find_codes(
    frame: pd.DataFrame,
    rows: np.ndarray,
    others: Callable[[], pd.DataFrame],
    given: Sequence[float] | None,
    guard: bool,
) -> Codes:
    """Each numeric column's codes, judged by ``rows``.

    Args:
        frame: The columns to search.
        rows: The training rows.
        others: Gives the table's other columns, with the same rows.
        given: The value of ``data.missing``. If it is set, a value that is in doubt counts as real.
        guard: Whether to look for any beside the given ones.
    """
    columns = {str(name): as_floats(cells) for name, cells in frame.select_dtypes("number").items()}
    codes = {name: list(given or []) for name in columns}
    suspects = {}
    for name, values in columns.items() if guard else ():
        codes[name] += _usual_codes(
            np.where(np.isin(values, given), np.nan, values) if given else values, rows
        )
        if far := _far_repeats(_without(values[rows], codes[name])):
            suspects[name] = far
    if suspects:
        table = pd.concat([part.iloc[rows].reset_index(drop=True) for part in (others(), frame)], axis=1)
        unsure = {value for values in (*suspects.values(), *codes.values()) for value in values}
        table = table.mask(table.isin(list(unsure)))
        for name, far in suspects.items():
            for value in far:
                shared = sum(value in values for values in suspects.values()) > 1
                marked = columns[name][rows] == value
                verdict = _is_code(value, shared, *_association(table.drop(columns=name), marked))
                if verdict is None and given is None:
                    raise _doubt(name, value, int(marked.sum()))
                codes[name] += [value] if verdict else []
    return {name: values for name, values in codes.items() if values}


def code_cells(frame: pd.DataFrame, codes: Codes) -> list[Cell]:
    return [
        Cell(int(row), name, values[row])
        for name in frame.columns.intersection(list(codes))
        for values in [as_floats(frame[name])]
        for row in np.flatnonzero(np.isin(values, codes[name]))
    ]


def _without(values: np.ndarray, codes: Sequence[float]) -> np.ndarray:
    return values[~(np.isnan(values) | np.isin(values, codes))]


def _usual_codes(values: np.ndarray, rows: np.ndarray) -> list[float]:
    """The well-known codes, in any row, that lie far outside the other values. Once is enough for these."""
    if not ((np.abs(values) >= _LEAST_CODE).any() and np.isin(values, MISSING_CODES).any()):
        return []
    rest = _without(values[rows], MISSING_CODES)
    if len(rest) < 3 or rest.min() == rest.max():
        return []
    return np.unique(values[is_missing_code(values, rest.min(), rest.max())]).tolist()


def _far_repeats(values: np.ndarray) -> list[float]:
    """The values at either end that repeat, and lie far from the rest."""
    found: list[float] = []
    for extreme in (np.max, np.min):
        rest = _without(values, found) if found else values
        peeled = list[float]()
        while len(peeled) < _MOST_CODES and len(rest) and (value := float(extreme(rest))):
            if (same := rest == value).sum() < 2 or 2 * (~same).sum() < len(values):
                break
            rest = rest[~same]
            peeled.append(value)
            if _is_far(value, rest) and not _is_level(int(same.sum()), rest):
                found += peeled
                peeled = []
    return found


@np.errstate(all="ignore")
def _is_far(value: float, rest: np.ndarray) -> bool:
    lowest, highest = near_range(float(rest.min()), float(rest.max()))
    if lowest <= value <= highest or len(levels := np.unique(rest)) <= DESIGN_LEVELS:
        return False
    if value < 0 <= levels[0]:
        return value.is_integer() and levels[0] - value > _NEGATIVE_GAP * np.median(np.diff(levels))
    return True


def _is_level(count: int, rest: np.ndarray) -> bool:
    """Whether most other values stand about as often, as the levels of a design do."""
    counts = np.unique(rest, return_counts=True)[1]
    return bool((np.abs(counts - count) <= count / 4).mean() >= 0.75)


def _association(table: pd.DataFrame, marked: np.ndarray) -> tuple[float, float]:
    """How far any column singles out the marked rows: a p-value, and the size of the largest clear effect."""
    from scipy.stats import binom, ks_2samp  # slow to import, and few tables need it

    inside, outside = (sample(np.flatnonzero(side), _MOST_ROWS) for side in (marked, ~marked))
    tests = [(1.0, 0.0)]
    all_alike = 1.0  # the chance that the marked rows agree in the columns in which they do
    for _, cells in table.iloc[:, :_MOST_COLUMNS].items():
        ours, theirs = (cells.iloc[side].dropna() for side in (inside, outside))
        if len(ours) < 2 or len(theirs) < 2:
            continue
        counts = ours.value_counts()
        share = ((theirs == counts.index[0]).sum() + 1) / (len(theirs) + 1)
        if len(counts) == 1:
            all_alike *= share ** (len(ours) - 1)
        if pd.api.types.is_numeric_dtype(cells):
            test = ks_2samp(ours.to_numpy(float), theirs.to_numpy(float))
            tests.append((test.pvalue, test.statistic))
        else:
            chance = theirs.nunique() * binom.sf(counts.iloc[0] - 1, len(ours), share)
            tests.append((chance, counts.iloc[0] / len(ours) - share))
    # Few rows cannot give a low p-value, so a very large effect raises a doubt sooner.
    suggestive = any(p < _SUGGESTIVE_P and effect >= _SUGGESTIVE_EFFECT for p, effect in tests)
    tests = [(p * len(tests), effect) for p, effect in tests] + [(all_alike, 1.0)]
    largest = max((effect for p, effect in tests if p < _CLEARLY), default=0.0)
    return min(min(tests)[0], _CLEARLY if suggestive else 1.0), largest


def _is_code(value: float, shared: bool, p: float, effect: float) -> bool | None:
    """None in doubt. Digits such as 8888 or -200, or the same value in several columns, only tip a doubt."""
    tipped = shared or bool(_DIGITS.fullmatch(f"{value:.15g}".replace(".", "")))
    if effect >= _LARGE_EFFECT:
        return None if tipped else False
    return True if p >= _PERHAPS or tipped else None


def _doubt(name: str, value: float, rows: int) -> InputError:
    return InputError(
        "code_unclear",
        "Column '{name}' holds {value:.15g} in {rows:#row}, far from its other values. If that means no "
        'reading, add "data.missing=[{value:.15g}]". If it is a real value, add "data.missing=[]".',
        name=name,
        value=value,
        rows=rows,
        overrides=[{"data.missing": [value]}, {"data.missing": []}],
    )
