"""Multicollinearity: find inputs that the others explain, by the variance inflation factor (VIF)."""

from typing import NamedTuple

import numpy as np

INFLATED = 10.0  # the usual threshold for the VIF: the others explain 90% of the input
EXACT = 1e6  # above this VIF, an input is a linear combination of others, up to the rounding of its values
_JITTER = 1e-10


class Redundancy(NamedTuple):
    column: int
    inflation: float
    explained_by: list[int]  # the largest coefficient first

    @property
    def exact(self) -> bool:
        return self.inflation > EXACT


def redundancies(x: np.ndarray) -> list[Redundancy]:
    """The columns of ``x`` that can be dropped, in order. Of duplicate columns, the first is kept.

    With no more rows than columns, any column is a combination of the rest, so only duplicates are found.
    """
    varying = np.flatnonzero(np.ptp(x, axis=0) > 0)
    if len(varying) < 2:
        return []
    correlation = np.corrcoef(x[:, varying], rowvar=False)
    found: dict[int, Redundancy] = {}
    for later, first in np.argwhere(np.tril(1 - correlation**2 < 1 / EXACT, -1)):
        found.setdefault(later, Redundancy(int(varying[later]), np.inf, [int(varying[first])]))
    remaining = [column for column in range(len(varying)) if column not in found]
    while 1 < len(remaining) < len(x) - 1:
        inverse = np.linalg.inv(correlation[np.ix_(remaining, remaining)] + _JITTER * np.eye(len(remaining)))
        factors = np.diag(inverse)  # 1 / (1 - R²) of each column's regression on the others
        if factors.max() <= INFLATED:
            break
        worst = np.flatnonzero(factors >= min(EXACT, 0.9 * factors.max()))[-1]
        slopes = np.abs(inverse[worst] / inverse[worst, worst])
        slopes[worst] = 0
        others = [int(varying[remaining[i]]) for i in np.argsort(-slopes) if slopes[i] > 0.05 * slopes.max()]
        column = remaining.pop(worst)
        found[column] = Redundancy(int(varying[column]), float(factors[worst]), others)
    return list(found.values())
