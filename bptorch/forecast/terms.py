"""A forecast's linear part as one layer on the features, with the terms that its networks read."""

import numpy as np

from bptorch.forecast.coding import LagCoding
from bptorch.forecast.linear import Linear
from bptorch.model.part import Layer

_LAGS_FOR_ONE_STEP, _LAGS_FOR_SEVERAL, _OTHER_LAGS = 24, 4, 3
_RETURNS = (
    0.5  # a series whose long-run mean moves by less than this share of its spread has a level to learn
)


class Terms:
    """``trend`` gives each step's forecasts and then further terms. ``picks`` are as in ``Model``.

    A target's lags count from its latest level, so that a series which grows stays familiar.
    """

    def __init__(self, coding: LagCoding, linears: list[Linear]) -> None:
        self.coding, window = coding, coding.window
        self.width = sum(map(len, coding.features))
        self.read = self.width - window.horizon * sum(len(coding.own[one]) for one in window.calendar)
        self.rows: list[np.ndarray] = []  # weights, and last a bias
        steps, targets = window.steps, list(zip(coding.targets, linears, strict=True))
        forecasts = {
            (name, step): self._forecast(name, linear, step) for step in steps for name, linear in targets
        }
        for (name, _), row in forecasts.items():
            k = coding.targets.index(name)
            self._add(row * coding.scales[k] + self._constant(coding.centres[k]))

        terms: dict[str, list[int]] = {}  # each one's place for each step
        for name in coding.targets:
            values = coding.values([name])[:, 0]
            span = max(window.season, len(values) // 5, 1)
            returns = np.convolve(values, np.ones(span) / span, "valid").std() < _RETURNS
            level = self._of(name, np.arange(min(window.season, window.lags))).mean(axis=0) * (not returns)
            lags = min(window.lags, _LAGS_FOR_ONE_STEP if len(steps) == 1 else _LAGS_FOR_SEVERAL)
            for back, row in enumerate(self._of(name, np.arange(lags))):
                terms[f"{name} ({back + 1} back)"] = [self._add(row - level)] * len(steps)
            terms[f"linear forecast of {name}"] = [self._add(forecasts[name, step] - level) for step in steps]
        for name in window.series[len(targets) :]:
            for back in range(min(window.lags, _OTHER_LAGS)):
                terms |= self._features(name, f"{back + 1} back", [window.horizon + back] * len(steps))
        for name in window.known + window.calendar:
            terms |= self._features(name, "then", [window.horizon - step for step in steps])
        for name in window.known:  # what the linear forecast has assumed of it, and how it has just moved
            terms |= self._features(
                name, "just before", [window.horizon - step + min(2, window.lags) for step in steps]
            )
            for k, feature in enumerate(coding.own[name]):
                past = self._of(name, np.arange(window.lags)[::-1], k)
                terms[f"{feature.name} (assumed)"] = [
                    self._add(linears[0].own[step - 1] @ past) for step in steps
                ]
        if len(steps) > 1:
            terms["(step)"] = [self._add(self._constant(np.log(step))) for step in steps]
        self.names, self.picks = list(terms), np.array(list(terms.values())).T
        self.trend = Layer(np.array(self.rows)[:, :-1], np.array(self.rows)[:, -1])

    def _add(self, row: np.ndarray) -> int:
        self.rows.append(row)
        return self.width + len(self.rows) - 1

    def _constant(self, value: float) -> np.ndarray:
        return np.append(np.zeros(self.read), value)

    def _of(self, name: str, backs: np.ndarray, feature: int = 0) -> np.ndarray:
        """A row for the column's value so many steps before the latest."""
        rows = np.zeros((len(backs), self.read + 1))
        rows[np.arange(len(backs)), self._places(name, backs)[:, feature]] = 1
        return rows

    def _places(self, name: str, backs: np.ndarray) -> np.ndarray:
        """(backs, features)"""
        return np.array(
            [self.coding.places[name, self.coding.window.horizon + back] for back in backs.tolist()]
        )

    def _features(self, name: str, when: str, backs: list[int]) -> dict[str, list[int]]:
        places = np.array([self.coding.places[name, back] for back in backs]).T.tolist()
        return {f"{one.name} ({when})": own for one, own in zip(self.coding.own[name], places, strict=True)}

    def _forecast(self, name: str, linear: Linear, step: int) -> np.ndarray:
        """Of the standardised target."""
        window, row = self.coding.window, self._constant(linear.bias[step - 1])
        past, own = np.arange(window.lags)[::-1], linear.own[step - 1]

        def places(names: list[str], backs: np.ndarray) -> np.ndarray:
            return np.hstack([np.empty((len(backs), 0), int), *(self._places(one, backs) for one in names)]).T

        row[places([name], past)] += own
        row[places(self.coding.others(name), past)] += linear.others[step - 1]
        row[places(window.known, past)] -= np.outer(linear.effects, own)
        row[places(window.known, np.array([-step]))[:, 0]] += linear.effects
        return row
