"""A forecast's linear part: the effect of the known columns, and four forecasts of the remainder.

Each of the four is a matrix from a window to every step. Their stacking weights come from the errors at
rolling origins.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bptorch.forecast.structural import Structural
from bptorch.model.ridge import ridge_through_origin

_MOST_ORIGINS = 4_000
_REFITS = 5
_ROLLING_FRACTION = 0.7
_RECENT = 26  # the latest lags, which a regression always has
_MOST_OTHERS = 200  # the most lags of all other series together
_PRIORS = np.array([0.74, 0.09, 0.13, 0.04])  # prior weights, in the order of ``_candidates``
_SHARPNESS = 1.5
_SHARPEST = 6.0


class Linear(NamedTuple):
    """Lags run oldest first. The weights forecast the target minus the known columns' effect."""

    lag_weights: np.ndarray  # (steps, lags): on the target
    others: np.ndarray  # (steps, series, lags)
    bias: np.ndarray  # (steps,)
    effects: np.ndarray  # (known,)

    def forecast(self, series: "Series", origins: np.ndarray) -> np.ndarray:
        """(origins, steps). An origin is the number of values that are known."""
        steps, lags = self.lag_weights.shape
        effect = series.known @ self.effects
        lagged = windows(series.target - effect, origins - lags, lags)
        others = windows(series.others, origins - lags, lags)
        return (
            lagged @ self.lag_weights.T
            + np.tensordot(others, self.others.transpose(1, 2, 0))
            + self.bias
            + windows(effect, origins, steps)
        )


class Series(NamedTuple):
    """A target with the columns that help to forecast it. All are standardised, and gaps are filled."""

    target: np.ndarray  # (times,)
    others: np.ndarray  # (times, series): columns of which only the past is known
    known: np.ndarray  # (times, known): columns whose future is known too
    measured: np.ndarray  # (times,): the target, with NaN where it was filled
    season: int

    def before(self, end: int) -> Self:
        return type(self)(
            self.target[:end], self.others[:end], self.known[:end], self.measured[:end], self.season
        )


def windows(values: np.ndarray, starts: np.ndarray, length: int) -> np.ndarray:
    """So many values from each start, along a new last axis; NaN past the end."""
    padded = np.concatenate([values, np.full((length, *values.shape[1:]), np.nan)])
    return sliding_window_view(padded, length, axis=0)[starts]


def structural_of(series: Series) -> Structural:
    return Structural(series.target - series.known @ _effects(series), series.season)


def fit_linear(series: Series, structural: Structural, lags: int, steps: int) -> tuple[Linear, np.ndarray]:
    """The linear part, and its rolling-origin errors, (origins, steps), for the latest origins.

    Each error comes from a fit to only the values before its origin.
    """
    count = len(series.target)
    origins = np.arange(max(lags, count - _MOST_ORIGINS // 2, round((1 - _ROLLING_FRACTION) * count)), count)
    errors = np.concatenate(
        [
            [
                windows(series.measured, block, steps) - candidate.forecast(series, block)
                for candidate in _candidates(series.before(block[0]), structural, lags, steps)
            ]
            for block in np.array_split(origins, min(_REFITS, len(origins)))
        ],
        axis=1,
    )
    weights = _stacking_weights(errors)
    candidates = _candidates(series, structural, lags, steps)
    lag_weights, others, bias, effects = (
        np.tensordot(weights, parts, 1) for parts in zip(*candidates, strict=True)
    )
    return Linear(lag_weights, others, bias, effects), np.tensordot(weights, errors, 1)


def _stacking_weights(errors: np.ndarray) -> np.ndarray:
    """The candidates' weights: their priors, moved towards the lowest mean absolute error.

    The more origins there are per step, the more a lower error counts.
    """
    sizes = np.ma.masked_invalid(np.abs(errors)).mean(axis=1)
    ratios = np.exp(np.ma.log(sizes + 1e-12).mean(axis=1).filled(0))
    count = errors.shape[1] / errors.shape[2]
    sharpness = min(_SHARPNESS * count, _SHARPEST * (1 + count / 50))
    weights = _PRIORS * (ratios.min() / ratios) ** sharpness
    return weights / weights.sum()


def _candidates(series: Series, structural: Structural, lags: int, steps: int) -> list[Linear]:
    effects = _effects(series)
    rest = series._replace(target=series.target - series.known @ effects)
    none = np.zeros((steps, series.others.shape[1], lags))
    lag_weights = structural.weights(len(rest.target), lags, steps)
    smooth = Linear(lag_weights, none, _unseen_slope(rest, structural, lag_weights), effects)
    return [smooth, _autoregression(rest, smooth), _direct(rest, smooth), _direct_about_mean(rest, smooth)]


def _unseen_slope(series: Series, structural: Structural, lag_weights: np.ndarray) -> np.ndarray:
    """A bias for each step that adds the slope which a longer window would follow.

    A window of one season cannot tell a slope from the season.
    """
    steps, lags = lag_weights.shape
    values = series.target
    season = series.season
    longer = min(len(values), 3 * season)
    if lags >= min(longer, 2 * season) or longer <= season:
        return np.zeros(steps)
    slope = (values[season - longer :] - values[-longer:-season]).mean() / season
    weights = structural.weights(len(values), longer, steps)
    return slope * (weights @ np.arange(-longer, 0) - lag_weights @ np.arange(-lags, 0))


def _effects(series: Series) -> np.ndarray:
    """The known columns' coefficients, by ridge regression.

    It uses the values, their differences or their seasonal differences: whichever leaves the least variance.
    """
    both = np.column_stack([series.known, series.measured])
    season = series.season
    if not series.known.size:
        return np.zeros(0)
    forms = [both, np.diff(both, axis=0), both[season:] - both[:-season]]
    fits = [(np.inf, np.zeros(series.known.shape[1]))]
    for form in (form[~np.isnan(form[:, -1])] for form in forms):
        if len(form) > 2:
            form = form - form.mean(axis=0)
            effects = ridge_through_origin(form[:, :-1], form[:, -1:])[:, 0]
            fits.append((np.var(form[:, -1] - form[:, :-1] @ effects), effects))
    return min(fits, key=lambda fit: fit[0])[1]


def _some_lags(most: int, season: int, steps: int) -> np.ndarray:
    """The lags to use, as negative indices: the recent ones, and the seasonal lags of each step."""
    back = np.arange(1, most + 1)
    return -back[
        (back <= max(_RECENT, min(season, 60) + 2)) | ((-back) % season < steps) | (back % season == 1)
    ][:150]


def _autoregression(series: Series, fallback: Linear) -> Linear:
    """A recursive forecast by an autoregression about the mean, which follows cycles."""
    steps, lags = fallback.lag_weights.shape
    values = series.target[-_MOST_ORIGINS:]
    season = series.season
    order = min(lags, max(2 * season + 2, 12), len(values) // 3)
    if order < 1:
        return fallback
    mean = values.mean()
    used = _some_lags(order, season, 1)
    weights = np.zeros(lags + 1)
    rows = sliding_window_view(values - mean, order + 1)
    weights[used - 1] = ridge_through_origin(rows[:, used - 1], rows[:, -1:])[:, 0]
    table = np.vstack([np.eye(lags), np.zeros((steps, lags))])
    for step in range(steps):
        table[lags + step] = weights[used - 1] @ table[lags + step + used]
    lag_weights = table[lags:]
    return (
        fallback._replace(lag_weights=lag_weights, bias=mean * (1 - lag_weights.sum(axis=1)))
        if np.abs(lag_weights).max() < 1e3
        else fallback
    )


def _direct(series: Series, fallback: Linear) -> Linear:
    """A direct forecast: each step's change since last season, regressed on the window minus its level."""
    steps, lags = fallback.lag_weights.shape
    values = series.target
    season = series.season
    season = season if season <= lags else 1
    count = series.others.shape[1]
    width = min(lags, max(min(max(3 * season, 12), (len(values) - steps) // 3), season))
    starts = np.arange(len(values) - width - steps + 1)[-_MOST_ORIGINS:]
    if len(starts) < 4:
        return fallback
    identity = np.eye(width)
    centring = (identity - identity[-season:].mean(axis=0))[_some_lags(width, season, steps)]
    base = identity[width - season + np.arange(steps) % season]
    size = np.diff(values).std() or 1.0
    depth = min(width, max(_MOST_OTHERS // max(count, 1), 1), max(len(starts) // (4 * count or 1), 1))
    lagged = windows(values, starts, width)
    others = windows(series.others, starts + width - depth, depth)
    others = others.reshape(len(starts), -1)
    centres = others.mean(axis=0)
    x = np.column_stack([lagged @ centring.T, size * (others - centres), np.full(len(starts), size)])
    recency = 0.5 ** ((starts[-1] - starts) / max(8 * season, 40, len(starts) / 4))
    weights = ridge_through_origin(x, windows(values, starts + width, steps) - lagged @ base.T, recency).T
    target_weights = weights[:, : len(centring)]
    other_weights = size * weights[:, len(centring) : -1]
    return fallback._replace(
        lag_weights=np.pad(base + target_weights @ centring, ((0, 0), (lags - width, 0))),
        others=np.pad(other_weights.reshape(steps, count, depth), ((0, 0), (0, 0), (lags - depth, 0))),
        bias=size * weights[:, -1] - other_weights @ centres,
    )


def _direct_about_mean(series: Series, fallback: Linear) -> Linear:
    """A direct forecast: a regression about the mean for each step.

    It follows a cycle that is far longer than the window.
    """
    steps, lags = fallback.lag_weights.shape
    mean = series.target.mean()
    values = series.target - mean
    width = min(lags, _MOST_OTHERS)
    starts = np.arange(len(values) - width - steps + 1)[-_MOST_ORIGINS:]
    if len(starts) < 2 * width:
        return fallback
    lag_weights = ridge_through_origin(
        windows(values, starts, width), windows(values, starts + width, steps)
    ).T
    return fallback._replace(
        lag_weights=np.pad(lag_weights, ((0, 0), (lags - width, 0))),
        bias=mean * (1 - lag_weights.sum(axis=1)),
    )
