"""Inputs that the other inputs explain, by multiple regression."""

from typing import NamedTuple

import numpy as np

INFLATED = 10.0  # the usual bar for a variance inflation factor: the others explain 90% of the input
EXACT = 1e6  # past this an input is a combination of others, up to the rounding of its values
_JITTER = 1e-10


class Redundancy(NamedTuple):
    column: int
    inflation: float
    explained_by: list[int]  # the weightiest first

    @property
    def exact(self) -> bool:
        return self.inflation > EXACT


def redundancies(x: np.ndarray) -> list[Redundancy]:
    """The columns of ``x`` that can go, in the order of going. Of columns that are alike, the first stays.

    With no more rows than columns any column is a combination of the rest, so only copies are found.
    """
    varying = np.flatnonzero(np.ptp(x, axis=0) > 0)
    if len(varying) < 2:
        return []
    correlation = np.corrcoef(x[:, varying], rowvar=False)
    found: dict[int, Redundancy] = {}
    for later, first in np.argwhere(np.tril(1 - correlation**2 < 1 / EXACT, -1)):
        found.setdefault(later, Redundancy(int(varying[later]), np.inf, [int(varying[first])]))
    left = [column for column in range(len(varying)) if column not in found]
    while 1 < len(left) < len(x) - 1:
        inverse = np.linalg.inv(correlation[np.ix_(left, left)] + _JITTER * np.eye(len(left)))
        factors = np.diag(inverse)  # 1 / (1 - R²) of each column's regression on the others
        if factors.max() <= INFLATED:
            break
        worst = np.flatnonzero(factors >= min(EXACT, 0.9 * factors.max()))[-1]
        slopes = np.abs(inverse[worst] / inverse[worst, worst])
        slopes[worst] = 0
        others = [int(varying[left[i]]) for i in np.argsort(-slopes) if slopes[i] > 0.05 * slopes.max()]
        column = left.pop(worst)
        found[column] = Redundancy(int(varying[column]), float(factors[worst]), others)
    return list(found.values())
