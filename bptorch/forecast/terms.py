"""A forecast's linear part as one layer on the features, with the terms that its networks read."""

import numpy as np

from bptorch.forecast.coding import LagCoding
from bptorch.forecast.linear import Linear
from bptorch.model.part import Layer

_LAGS_FOR_ONE_STEP = 24
_LAGS_FOR_SEVERAL = 4
_OTHER_LAGS = 3
# A series is mean-reverting if its moving average has less than this fraction of its standard deviation.
# The networks can then learn from its level.
_MEAN_REVERTING = 0.5


class Terms:
    """``trend`` gives each step's forecasts and then further terms. ``picks`` are as in ``Trend``.

    A target's lags are taken relative to its latest level, so that a growing series stays within the
    networks' training range.
    """

    def __init__(self, coding: LagCoding, linears: list[Linear]) -> None:
        self.coding = coding
        window = coding.window
        self.width = sum(map(len, coding.features))
        self.read = self.width - window.horizon * sum(
            len(coding.column_features[name]) for name in window.calendar
        )
        self.rows: list[np.ndarray] = []  # each has the weights, followed by a bias
        steps = window.steps
        targets = list(zip(coding.targets, linears, strict=True))
        forecasts = {
            (name, step): self._forecast(name, linear, step) for step in steps for name, linear in targets
        }
        for (name, _), row in forecasts.items():
            k = coding.targets.index(name)
            self._add(row * coding.scales[k] + self._constant(coding.centres[k]))

        terms: dict[str, list[int]] = {}  # each term's position for each step
        for name in coding.targets:
            values = coding.values([name])[:, 0]
            span = max(window.season, len(values) // 5, 1)
            mean_reverting = np.convolve(values, np.ones(span) / span, "valid").std() < _MEAN_REVERTING
            level = self._of(name, np.arange(min(window.season, window.lags))).mean(axis=0)
            if mean_reverting:
                level = np.zeros_like(level)
            lags = min(window.lags, _LAGS_FOR_ONE_STEP if len(steps) == 1 else _LAGS_FOR_SEVERAL)
            for back, row in enumerate(self._of(name, np.arange(lags))):
                terms[f"{name} ({back + 1} back)"] = [self._add(row - level)] * len(steps)
            terms[f"linear forecast of {name}"] = [self._add(forecasts[name, step] - level) for step in steps]
        for name in window.series[len(targets) :]:
            for back in range(min(window.lags, _OTHER_LAGS)):
                terms |= self._features(name, f"{back + 1} back", [window.horizon + back] * len(steps))
        for name in window.known + window.calendar:
            terms |= self._features(name, "then", [window.horizon - step for step in steps])
        for name in window.known:  # its latest change, and the value that the linear forecast assumed for it
            terms |= self._features(
                name, "just before", [window.horizon - step + min(2, window.lags) for step in steps]
            )
            for k, feature in enumerate(coding.column_features[name]):
                past = self._of(name, np.arange(window.lags)[::-1], k)
                terms[f"{feature.name} (assumed)"] = [
                    self._add(linears[0].lag_weights[step - 1] @ past) for step in steps
                ]
        if len(steps) > 1:
            terms["(step)"] = [self._add(self._constant(np.log(step))) for step in steps]
        self.names = list(terms)
        self.picks = np.array(list(terms.values())).T
        self.trend = Layer(np.array(self.rows)[:, :-1], np.array(self.rows)[:, -1])

    def _add(self, row: np.ndarray) -> int:
        self.rows.append(row)
        return self.width + len(self.rows) - 1

    def _constant(self, value: float) -> np.ndarray:
        return np.append(np.zeros(self.read), value)

    def _of(self, name: str, backs: np.ndarray, feature: int = 0) -> np.ndarray:
        """Rows of weights that each select the column's value ``backs`` steps before the latest."""
        rows = np.zeros((len(backs), self.read + 1))
        rows[np.arange(len(backs)), self._places(name, backs)[:, feature]] = 1
        return rows

    def _places(self, name: str, backs: np.ndarray) -> np.ndarray:
        """The positions of the column's features, (backs, features)."""
        return np.array(
            [self.coding.places[name, self.coding.window.horizon + back] for back in backs.tolist()]
        )

    def _features(self, name: str, when: str, backs: list[int]) -> dict[str, list[int]]:
        places = np.array([self.coding.places[name, back] for back in backs]).T.tolist()
        return {
            f"{feature.name} ({when})": positions
            for feature, positions in zip(self.coding.column_features[name], places, strict=True)
        }

    def _forecast(self, name: str, linear: Linear, step: int) -> np.ndarray:
        """The weights and the bias that forecast the standardised target at this step."""
        window = self.coding.window
        row = self._constant(linear.bias[step - 1])
        past = np.arange(window.lags)[::-1]
        lag_weights = linear.lag_weights[step - 1]

        def places(names: list[str], backs: np.ndarray) -> np.ndarray:
            return np.hstack(
                [np.empty((len(backs), 0), int), *(self._places(column, backs) for column in names)]
            ).T

        row[places([name], past)] += lag_weights
        row[places(self.coding.others(name), past)] += linear.others[step - 1]
        row[places(window.known, past)] -= np.outer(linear.effects, lag_weights)
        row[places(window.known, np.array([-step]))[:, 0]] += linear.effects
        return row
