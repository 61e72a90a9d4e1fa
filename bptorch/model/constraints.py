"""Linear constraints that the training rows satisfy, such as a mixture's total. They store no row."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from bptorch.model.inputs import Input, NumberInput
from bptorch.sampling import sample

_MOST_COLUMNS = 256
_MOST_PAIRED = 48
_MOST_SUBSETS = 12
_MOST_TOTALS = 32
_MOST_PAIRS = 192
_MOST_CELLS = 200_000
_FEWEST_ROWS = 2_000
_WIDENING_ROWS = 20_000
_THIN = 0.5  # a direction is thin below this fraction of the variance that independent inputs would give
_SLIGHT = 0.05  # an input with a smaller weight is not named as part of a limit
_CONSTANT = 0.005  # a total with a narrower range counts as constant
_CUT = 0.02  # of an input's range: an empty corner that is smaller than this gets no limit


def unit_rows(inputs: Sequence[Input], numbers: np.ndarray) -> np.ndarray:
    """A column for each plain feature: a number's place in its training range, or 1 for a row's category."""
    columns = [np.empty((len(numbers), 0))]
    for item, values in zip(inputs, numbers.T[:, :, None], strict=True):
        if not isinstance(item, NumberInput):
            columns.append(1.0 * (values == np.arange(len(item.categories))))
        elif item.features:
            columns.append((values / 2 - item.low / 2) / (item.high / 2 - item.low / 2))
    return np.hstack(columns)


def owners(inputs: Sequence[Input]) -> np.ndarray:
    """The position of the input that each plain feature comes from."""
    return np.repeat(np.arange(len(inputs)), [len(item.features) for item in inputs])


class LinearConstraints(NamedTuple):
    """``low <= unit_rows[:, columns] @ weights.T <= high``. Each limit's absolute weights add up to 1."""

    columns: np.ndarray
    weights: np.ndarray  # (limits, columns)
    low: np.ndarray
    high: np.ndarray
    totals: np.ndarray  # (): how many of the limits are plain sums of inputs; these come first

    @classmethod
    @np.errstate(all="ignore")
    def fit(cls, inputs: Sequence[Input], numbers: np.ndarray) -> Self | None:
        """Find sums and directions in which the rows hardly vary, and empty corners of pairs of inputs."""
        owner = owners(inputs)
        numeric = np.array([isinstance(inputs[i], NumberInput) for i in owner])
        columns = np.flatnonzero(numeric | (len(owner) <= _MOST_PAIRED))
        if len(columns) > _MOST_COLUMNS:
            return None
        numbers = sample(numbers, max(_MOST_CELLS // len(owner), _FEWEST_ROWS))
        rows = unit_rows(inputs, numbers)[:, columns]
        numeric = numeric[columns]
        complete = rows[np.isfinite(rows).all(axis=1)]
        if 2 * len(complete) >= len(rows):  # an imputed cell would make its row's total wrong
            rows = complete
        rows = np.where(np.isnan(rows), np.nansum(rows, axis=0) / np.isfinite(rows).sum(axis=0).clip(1), rows)

        items = [item for item in inputs if isinstance(item, NumberInput) and item.features]
        spans = np.array([item.high / 2 - item.low / 2 for item in items])
        centred = (rows - rows.mean(0))[:, numeric]
        covariance = centred.T @ centred / len(rows)
        totals = _totals(covariance, spans / spans.max(initial=0))
        axes = _thin_axes(covariance)
        weights = np.vstack(
            [np.vstack([totals, axes]) @ np.eye(len(columns))[numeric], _pairs(rows, owner[columns])]
        )
        weights /= np.abs(weights).sum(axis=1, keepdims=True)
        values = rows @ weights.T
        for total in values.T[: len(totals)]:  # one mistyped row must not loosen a mixture's total
            low, middle, high = np.quantile(total, [0.1, 0.5, 0.9])
            total[(total < low - 3 * (high - low) - 1e-9) | (total > high + 3 * (high - low) + 1e-9)] = middle
        return cls(columns, weights, values.min(axis=0), values.max(axis=0), np.array(len(totals)))

    def widened(self, before: Sequence[Input], inputs: Sequence[Input], numbers: np.ndarray) -> Self:
        """The same directions, for inputs whose ranges have grown, with bounds that hold these rows too."""
        ends = np.array(
            [[getattr(item, end, k) for item in before] for k, end in enumerate(("low", "high"))], float
        )
        start, stop = unit_rows(inputs, ends)[:, self.columns]
        numeric = np.array([isinstance(inputs[i], NumberInput) for i in owners(inputs)[self.columns]], bool)
        weights = self.weights / np.where(numeric, stop - start, 1)
        shift = weights @ (start * numeric)
        sizes = np.abs(weights).sum(axis=1)
        values = unit_rows(inputs, sample(numbers, _WIDENING_ROWS))[:, self.columns] @ weights.T
        low, high = np.fmin.reduce([self.low + shift, *values]), np.fmax.reduce([self.high + shift, *values])
        return self._replace(weights=weights / sizes[:, None], low=low / sizes, high=high / sizes)

    def excess(self, units: np.ndarray) -> np.ndarray:
        """(rows, limits): how far ``unit_rows`` lie past each limit. At most 0 is within it."""
        values = units[:, self.columns] @ self.weights.T
        return np.maximum(self.low - values, values - self.high)

    def summed(self, inputs: Sequence[Input], limit: int) -> tuple[list[int], float, float]:
        """The inputs that a limit involves and, if it is a total, its bounds in the inputs' units."""
        used = np.flatnonzero(np.abs(self.weights[limit]) > (0 if limit < self.totals else _SLIGHT))
        positions = list(dict.fromkeys(owners(inputs)[self.columns[used]].tolist()))
        if limit >= self.totals:
            return positions, np.nan, np.nan
        low, high = (sum(getattr(inputs[i], end) for i in positions) for end in ("low", "high"))
        return positions, low + (high - low) * self.low[limit], low + (high - low) * self.high[limit]

    def mixture(self, inputs: Sequence[Input]) -> tuple[list[int], float]:
        """The inputs whose total is nearly constant, and that total. There may be no such inputs."""
        widths = (self.high - self.low)[: self.totals]
        if not (widths < _CONSTANT).any():
            return [], 0.0
        positions, low, high = self.summed(inputs, int(widths.argmin()))
        return positions, (low + high) / 2


def _totals(covariance: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """The weights of the sums of inputs that vary least.

    With many inputs, only two kinds of sum are tried: of adjacent inputs, and of all inputs but one.
    """
    count = len(spans)
    places = np.arange(len(spans))
    if count <= _MOST_SUBSETS:
        subsets = np.arange(2**count)[:, None] >> places & 1
    else:
        first, last = np.triu_indices(count, 1)
        scaled = covariance * np.outer(spans, spans)
        sums = np.pad(scaled.cumsum(0).cumsum(1), (1, 0))
        alone = np.pad(scaled.diagonal().cumsum(), (1, 0))
        variances = sums[last + 1, last + 1] + sums[first, first] - 2 * sums[first, last + 1]
        best = np.argsort(variances / (alone[last + 1] - alone[first]))[:_MOST_TOTALS]
        subsets = np.vstack([(first[best, None] <= places) & (places <= last[best, None]), 1 - np.eye(count)])
    weights = subsets[subsets.sum(axis=1) > 1] * spans
    ratios = ((weights @ covariance) * weights).sum(axis=1) / (np.square(weights) @ covariance.diagonal())
    thinnest = np.argsort(ratios, kind="stable")[:_MOST_TOTALS]
    return weights[thinnest[ratios[thinnest] < _THIN]]


def _thin_axes(covariance: np.ndarray) -> np.ndarray:
    """The principal components of the correlation matrix that have little variance."""
    stds = np.sqrt(covariance.diagonal()).clip(1e-9)
    variances, axes = np.linalg.eigh(covariance / np.outer(stds, stds))
    return axes.T[variances < _THIN] / stds


def _pairs(rows: np.ndarray, owner: np.ndarray) -> np.ndarray:
    """Sums and differences of two inputs' columns. Those that cut the most off a corner come first."""
    paired = owner if len(owner) <= _MOST_PAIRED else owner[:0]
    first, second = np.nonzero(owner[:, None] < paired)
    identity = np.eye(len(owner))
    weights = np.vstack([identity[first] + identity[second], identity[first] - identity[second]])
    cuts = 2 - np.ptp(rows @ weights.T, axis=0)
    deepest = np.argsort(-cuts, kind="stable")[:_MOST_PAIRS]
    return weights[deepest[cuts[deepest] > _CUT]]
