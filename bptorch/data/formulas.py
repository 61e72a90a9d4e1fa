"""Whether a target is computed from a few inputs, by sums, products or ratios."""

from collections.abc import Iterator
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
import pandas as pd

from bptorch.sampling import sample

_MOST_ROWS = 300
_MOST_INPUTS = 24
_MOST_NAMED = 10
_FEWEST_ROWS = 12
_ROWS_PER_INPUT = 3
_SET_LEVELS = 12  # a column with so few values was set, and so is exact
_MOST_DECIMALS = 8
_SLIPS = 0.05  # the share of rows that may be mistyped
_TRIED = 3  # the best forms, which are fitted again without those rows
# A formula's residuals are this many times those of rounding at most, and within these shares of the spread.
_ROUNDING = 2.0
_EXACT, _LOOSEST = 1e-3, 0.05


class _Form(NamedTuple):
    """With ``logs``, a power law. Otherwise a weighted sum over ``factor``, or with it as a term."""

    factor: tuple[tuple[int, int], ...] = ()  # a product of inputs: each one's position and power
    is_term: bool = False
    logs: bool = False

    def product(self, x: np.ndarray) -> np.ndarray:
        return np.prod([x[:, i] ** power for i, power in self.factor] or [np.ones(len(x))], axis=0)

    def regression(self, x: np.ndarray, y: np.ndarray, used: list[int]) -> tuple[np.ndarray, np.ndarray]:
        """Terms and a response, scaled so that the residuals are in the target's unit."""
        terms = np.column_stack([np.ones(len(x)), np.log(x[:, used]) if self.logs else x[:, used]])
        if self.logs:
            return terms * y[:, None], np.log(y) * y
        if self.is_term:
            return np.column_stack([terms, self.product(x)]), y
        return terms / self.product(x)[:, None], y


@np.errstate(all="ignore")
def formula_inputs(inputs: pd.DataFrame, target: pd.Series) -> list[str]:
    """The inputs from which the target follows to within their rounding, or none."""
    known = sample(np.flatnonzero(target.notna()), _MOST_ROWS)
    inputs, target = inputs.iloc[known], target.iloc[known]
    inputs = inputs.loc[:, inputs.notna().mean() > 0.8]
    if inputs.shape[1] > (most := min(_MOST_INPUTS, len(known) // _ROWS_PER_INPUT)):
        ranks = np.nan_to_num(inputs.rank().to_numpy() - (len(known) + 1) / 2)
        inputs = inputs.iloc[:, np.sort(np.argsort(-np.abs(target.rank().to_numpy() @ ranks))[:most])]
    table = np.column_stack([inputs.to_numpy(float), target.to_numpy(float)])
    table = np.unique(table[np.isfinite(table).all(axis=1)], axis=0)
    if len(table) < max(_FEWEST_ROWS, 2 * table.shape[1]) or table.shape[1] < 3:
        return []
    blur = np.random.default_rng(0).uniform(-0.5, 0.5, table.shape) * list(map(_last_digit, table.T))
    sizes = np.abs(table).max(axis=0).clip(1e-300)
    table, blur = table / sizes, blur / sizes
    for form in _likely_forms(table[:, :-1], table[:, -1]):
        used = [i for i in range(table.shape[1] - 1) if not form.logs or table[:, i].min() > 0]
        if not _holds(form, table, blur, used):
            continue
        for i in list(used):
            if _holds(form, table, blur, fewer := [other for other in used if other != i]):
                used = fewer
        used = sorted({*used, *(i for i, _ in form.factor)})
        return list(inputs.columns[used]) if 1 < len(used) <= _MOST_NAMED else []
    return []


def _last_digit(values: np.ndarray) -> float:
    if len(np.unique(values)) > _SET_LEVELS:
        for decimals in range(_MOST_DECIMALS):
            if np.allclose(values.round(decimals), values, rtol=1e-12, atol=0):
                return 10.0**-decimals
    return 0.0


def _likely_forms(x: np.ndarray, y: np.ndarray) -> Iterator[_Form]:
    """A sum and a power law, and then the few other forms that leave least unexplained."""
    yield _Form()
    if y.min() > 0:
        yield _Form(logs=True)
    powers = [(i, power) for i in range(x.shape[1]) for power in (1, -1) if power > 0 or x[:, i].all()]
    factors = [(power,) for power in powers] + list(combinations_with_replacement(powers, 2))
    products = np.column_stack([_Form(factor).product(x) for factor in factors])
    basis = np.linalg.qr(np.column_stack([np.ones(len(x)), x]))[0]

    def unexplained(columns: np.ndarray) -> np.ndarray:
        return columns - basis @ (basis.T @ columns)

    divided = unexplained(products * y[:, None]) / products
    terms, rest = unexplained(products), unexplained(y)
    added = rest[:, None] - terms * (rest @ terms) / np.square(terms).sum(axis=0)
    errors = np.nan_to_num(np.abs(np.hstack([divided, added])).mean(axis=0), nan=np.inf)
    for best in np.argsort(errors, kind="stable")[:_TRIED]:
        yield _Form(factors[best % len(factors)], is_term=best >= len(factors))


def _holds(form: _Form, table: np.ndarray, blur: np.ndarray, used: list[int]) -> bool:
    terms, response = form.regression(table[:, :-1], table[:, -1], used)
    if not (np.isfinite(terms).all() and np.isfinite(response).all()):
        return False
    kept = np.arange(len(table))
    for _ in range(3):
        weights = np.linalg.lstsq(terms[kept], response[kept])[0]
        residuals = response - terms @ weights
        kept = np.argsort(np.abs(residuals))[: len(table) - int(_SLIPS * len(table))]
    blurred_terms, blurred = form.regression((table + blur)[:, :-1], (table + blur)[:, -1], used)
    rounding = np.nanstd(blurred - blurred_terms @ weights - residuals)
    error = np.sqrt(np.square(residuals[kept]).sum() / max(len(kept) - len(weights), 1))
    spread = table[kept, -1].std()
    return bool(error < np.clip(_ROUNDING * rounding, _EXACT * spread, _LOOSEST * spread))
