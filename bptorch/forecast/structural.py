"""The best linear forecast from a window, for a series that is a level, a slope, a season and noise.

How fast each of those changes is not known. So a fixed set of guesses is averaged, each by its likelihood:
Bayesian model averaging over structural time series models. Exponential smoothing and the airline model are
of this family.
"""

from functools import lru_cache

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular

_GUESSES = 96
_FEWEST_GUESSES = 32
_LATEST = 200  # the likelihood is that of so many latest values,
_SEASONS = 3  # or of so many seasons if that is more
_TEMPERING = 0.6  # the power of the likelihood, since none of the guesses is the truth
_LEAST_WEIGHT = 0.01
_PARAMETERS = 7  # of a guess
_UNKNOWN = 1e5  # the variance of the first level


def _guesses(count: int) -> np.ndarray:
    """Points that fill a unit cube evenly."""
    from scipy.stats import qmc  # slow to import

    return qmc.Halton(_PARAMETERS, scramble=False).random(count + 1)[1:]  # the first is a corner


def _covariance(guess: np.ndarray, length: int, season: int) -> np.ndarray:
    """Of the values of a series whose noise has a variance of 1."""
    times = np.arange(length)
    apart = np.abs(times[:, None] - times)
    earlier = np.minimum(times[:, None], times)
    level = 10 ** (3.5 * guess[0] - 2.5)
    memory = (0, 0, 0.5, 0.8)[int(4 * guess[1])]
    slope = 10 ** (4 * guess[2] - 5)
    damping = 0.8 + 0.18 * guess[3]
    drift = (0, 0.02, 0.3)[int(3 * guess[4])] / season
    slopes = slope / (1 - damping**2) * (damping**times)[apart]
    shape = slopes.cumsum(0).cumsum(1) + drift * np.outer(times, times) + _UNKNOWN
    if season > 1:
        size = (0.03, 1, 10, 100)[int(4 * guess[6])]
        change = 10 ** (2.8 * guess[5] - 2.3)
        day = season // 7 if season % 7 == 0 and season > 14 else season  # a week of hours holds its days
        for cycle, weight in {season: (0.02, 0.5)[int(8 * guess[1]) % 2], day: 1}.items():
            shape += (
                weight
                * ((times % cycle == 0) - 1 / cycle)[apart]
                * (size + change * min(size, 1) * earlier / cycle)
            )
    return (memory**times)[apart] + level * earlier + (1 + level) * shape


class Structural:
    """The guesses for one series, scored on each of its beginnings."""

    def __init__(self, values: np.ndarray, season: int) -> None:
        span = min(len(values), max(_LATEST, _SEASONS * season))
        self.season = season
        self.skipped = len(values) - span
        self.guesses = _guesses(_GUESSES if span <= 2 * _LATEST else _FEWEST_GUESSES)
        latest = values[-span:] - values[-span]
        counts = np.arange(1, span)
        scores = []
        for guess in self.guesses:
            root = cho_factor(_covariance(guess, span, season), lower=True, check_finite=False)[0]
            squares = np.square(solve_triangular(root, latest, lower=True, check_finite=False)[1:]).cumsum()
            scores.append(
                -counts / 2 * np.log(squares / counts + 1e-24) - np.log(root.diagonal()[1:]).cumsum()
            )
        self.scores = np.array(scores)  # (guesses, values less 1): the log likelihood so far

    def weights(self, end: int, lags: int, steps: int) -> np.ndarray:
        """(steps, lags), oldest lag first, by what the values before ``end`` show."""
        scores = self.scores[:, np.clip(end - self.skipped - 2, min(_LATEST // 2, self.skipped), None)]
        posterior = np.exp(_TEMPERING * (scores - scores.max()))
        posterior *= posterior > _LEAST_WEIGHT
        filters = [_filter(tuple(guess), lags, steps, self.season) for guess in self.guesses[posterior > 0]]
        return np.average(filters, axis=0, weights=posterior[posterior > 0])


@lru_cache(_GUESSES)
def _filter(guess: tuple[float, ...], lags: int, steps: int, season: int) -> np.ndarray:
    used = min(lags, max(_LATEST, _SEASONS * season))
    covariance = _covariance(np.array(guess), used + steps, season)
    weights = cho_solve(cho_factor(covariance[:used, :used]), covariance[:used, used:]).T
    weights[:, -1] += 1 - weights.sum(axis=1)  # so that a shift of the series shifts the forecast exactly
    return np.pad(weights, ((0, 0), (lags - used, 0)))
