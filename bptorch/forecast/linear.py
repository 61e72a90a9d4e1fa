"""A forecast's linear part: the effect of the known columns, and four forecasts of what that leaves.

Each of the four is a matrix from a window to every step. Their shares come from rolling origins.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bptorch.forecast.structural import Structural
from bptorch.model.ridge import ridge_through_origin

_MOST_ORIGINS, _REFITS, _ROLLING_SHARE = 4_000, 5, 0.7
_RECENT, _MOST_OTHERS = 26, 200  # lags that a regression always has; and those of all other series
_PRIORS = np.array([0.74, 0.09, 0.13, 0.04])  # in the order of ``_candidates``
_SHARPNESS, _SHARPEST = 1.5, 6.0


class Linear(NamedTuple):
    """Lags run oldest first. The forecast is of the target less the known columns' effect."""

    own: np.ndarray  # (steps, lags)
    others: np.ndarray  # (steps, series, lags)
    bias: np.ndarray  # (steps,)
    effects: np.ndarray  # (known,)

    def forecast(self, series: "Series", origins: np.ndarray) -> np.ndarray:
        """(origins, steps). An origin is the number of values that are known."""
        (steps, lags), effect = self.own.shape, series.known @ self.effects
        own, others = (windows(one, origins - lags, lags) for one in (series.target - effect, series.others))
        return (
            own @ self.own.T
            + np.tensordot(others, self.others.transpose(1, 2, 0))
            + self.bias
            + windows(effect, origins, steps)
        )


class Series(NamedTuple):
    """All are standardised, and have no gaps."""

    target: np.ndarray  # (times,)
    others: np.ndarray  # (times, series): those whose past is known
    known: np.ndarray  # (times, known): those whose future is known too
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
    """Also the errors from the latest origins, (origins, steps), each of a fit to the values before it."""
    count = len(series.target)
    origins = np.arange(max(lags, count - _MOST_ORIGINS // 2, round((1 - _ROLLING_SHARE) * count)), count)
    errors = np.concatenate(
        [
            [
                windows(series.measured, some, steps) - one.forecast(series, some)
                for one in _candidates(series.before(some[0]), structural, lags, steps)
            ]
            for some in np.array_split(origins, min(_REFITS, len(origins)))
        ],
        axis=1,
    )
    shares = _shares(errors)
    candidates = _candidates(series, structural, lags, steps)
    own, others, bias, effects = (np.tensordot(shares, parts, 1) for parts in zip(*candidates, strict=True))
    return Linear(own, others, bias, effects), np.tensordot(shares, errors, 1)


def _shares(errors: np.ndarray) -> np.ndarray:
    """The more origins there are for their steps, the more a lower error counts."""
    sizes = np.ma.masked_invalid(np.abs(errors)).mean(axis=1)
    ratios = np.exp(np.ma.log(sizes + 1e-12).mean(axis=1).filled(0))
    count = errors.shape[1] / errors.shape[2]
    sharpness = min(_SHARPNESS * count, _SHARPEST * (1 + count / 50))
    shares = _PRIORS * (ratios.min() / ratios) ** sharpness
    return shares / shares.sum()


def _candidates(series: Series, structural: Structural, lags: int, steps: int) -> list[Linear]:
    effects = _effects(series)
    rest = series._replace(target=series.target - series.known @ effects)
    none = np.zeros((steps, series.others.shape[1], lags))
    own = structural.weights(len(rest.target), lags, steps)
    smooth = Linear(own, none, _unseen_slope(rest, structural, own), effects)
    return [smooth, _returning(rest, smooth), _direct(rest, smooth), _anchored(rest, smooth)]


def _unseen_slope(series: Series, structural: Structural, own: np.ndarray) -> np.ndarray:
    """A window of one season cannot tell a slope from the season. Add what a longer one would follow."""
    (steps, lags), values, season = own.shape, series.target, series.season
    longer = min(len(values), 3 * season)
    if lags >= min(longer, 2 * season) or longer <= season:
        return np.zeros(steps)
    slope = (values[season - longer :] - values[-longer:-season]).mean() / season
    weights = structural.weights(len(values), longer, steps)
    return slope * (weights @ np.arange(-longer, 0) - own @ np.arange(-lags, 0))


def _effects(series: Series) -> np.ndarray:
    """By regression on the values themselves or on their changes, whichever leaves the least."""
    both, season = np.column_stack([series.known, series.measured]), series.season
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
    """Counted from the end: the recent ones, and those a whole number of seasons before a step."""
    back = np.arange(1, most + 1)
    return -back[
        (back <= max(_RECENT, min(season, 60) + 2)) | ((-back) % season < steps) | (back % season == 1)
    ][:150]


def _returning(series: Series, like: Linear) -> Linear:
    """An autoregression about the mean, which follows cycles. Each step feeds the next."""
    (steps, lags), values, season = like.own.shape, series.target[-_MOST_ORIGINS:], series.season
    order = min(lags, max(2 * season + 2, 12), len(values) // 3)
    if order < 1:
        return like
    mean, used, weights = values.mean(), _some_lags(order, season, 1), np.zeros(lags + 1)
    rows = sliding_window_view(values - mean, order + 1)
    weights[used - 1] = ridge_through_origin(rows[:, used - 1], rows[:, -1:])[:, 0]
    table = np.vstack([np.eye(lags), np.zeros((steps, lags))])
    for step in range(steps):
        table[lags + step] = weights[used - 1] @ table[lags + step + used]
    own = table[lags:]
    return like._replace(own=own, bias=mean * (1 - own.sum(axis=1))) if np.abs(own).max() < 1e3 else like


def _direct(series: Series, like: Linear) -> Linear:
    """For each step, a regression of the change since last season on the window less its level."""
    (steps, lags), values, season = like.own.shape, series.target, series.season
    season, count = season if season <= lags else 1, series.others.shape[1]
    width = min(lags, max(min(max(3 * season, 12), (len(values) - steps) // 3), season))
    starts = np.arange(len(values) - width - steps + 1)[-_MOST_ORIGINS:]
    if len(starts) < 4:
        return like
    each = np.eye(width)
    centring = (each - each[-season:].mean(axis=0))[_some_lags(width, season, steps)]
    base, size = each[width - season + np.arange(steps) % season], np.diff(values).std() or 1.0
    depth = min(width, max(_MOST_OTHERS // max(count, 1), 1), max(len(starts) // (4 * count or 1), 1))
    own, others = windows(values, starts, width), windows(series.others, starts + width - depth, depth)
    others = others.reshape(len(starts), -1)
    centres = others.mean(axis=0)
    x = np.column_stack([own @ centring.T, size * (others - centres), np.full(len(starts), size)])
    recency = 0.5 ** ((starts[-1] - starts) / max(8 * season, 40, len(starts) / 4))
    weights = ridge_through_origin(x, windows(values, starts + width, steps) - own @ base.T, recency).T
    of_own, of_others = weights[:, : len(centring)], size * weights[:, len(centring) : -1]
    return like._replace(
        own=np.pad(base + of_own @ centring, ((0, 0), (lags - width, 0))),
        others=np.pad(of_others.reshape(steps, count, depth), ((0, 0), (0, 0), (lags - depth, 0))),
        bias=size * weights[:, -1] - of_others @ centres,
    )


def _anchored(series: Series, like: Linear) -> Linear:
    """For each step, a regression about the mean. It follows a cycle that is far longer than the window."""
    (steps, lags), mean = like.own.shape, series.target.mean()
    values, width = series.target - mean, min(lags, _MOST_OTHERS)
    starts = np.arange(len(values) - width - steps + 1)[-_MOST_ORIGINS:]
    if len(starts) < 2 * width:
        return like
    own = ridge_through_origin(windows(values, starts, width), windows(values, starts + width, steps)).T
    return like._replace(own=np.pad(own, ((0, 0), (lags - width, 0))), bias=mean * (1 - own.sum(axis=1)))
