"""A forecast's columns as features. All lags of a column share one scale, which may be a logarithm's."""

from dataclasses import replace

import numpy as np

from bptorch.data.dataset import Dataset
from bptorch.forecast.linear import Series, structural_of
from bptorch.forecast.structural import Structural
from bptorch.model.inputs import Feature, Input, NumberInput, encode, fit_input, mean_and_spread
from bptorch.model.shaping import Shape, has_ramps, shaped

_TIMES_FOR_RAMPS, _RAMPS = 300, 4
_CLEARLY = 1.0  # the gain in log likelihood for which a target goes on a log scale


class LagCoding:
    """From the first ``end`` times alone."""

    def __init__(self, dataset: Dataset, end: int, log: bool | str) -> None:
        assert dataset.series
        self.window, self.end, self.targets = dataset.series.window, end, list(dataset.targets)
        series, lags = (
            dataset.series.filled.iloc[:end],
            {one: name for name, (one, _) in self.window.inputs.items()},
        )
        self.items = {
            one: fit_input(series[one], date=name in dataset.dates, unit=dataset.units.get(name, ""))
            for one, name in lags.items()
        }
        self.own = {one: item.features for one, item in self.items.items()}
        self.numbers = {one: item.read(series[one]) for one, item in self.items.items()}
        for one in self.window.known:  # its effect may bend, as the weather's does
            if end >= _TIMES_FOR_RAMPS and has_ramps(self.items[one], self.numbers[one]):
                self.own[one] = [
                    feature for feature, _ in shaped(self.items[one], self.numbers[one], Shape(_RAMPS))
                ]
        self.levels = dataset.series.measured.to_numpy(float, copy=True)[:end]
        self.levels[self.levels != series[self.targets].to_numpy(float)] = np.nan  # wild values
        self.structurals: dict[str, Structural] = {}
        self.logs = np.array([self._takes_log(name, log) for name in self.targets])
        self.levels[:, self.logs] = np.log(self.levels[:, self.logs])
        self.centres, self.scales = np.array([self.own[name][0].steps[-1][1:] for name in self.targets]).T

        self.inputs: list[Input] = []
        self.features: list[list[Feature]] = []
        self.places: dict[tuple[str, int], np.ndarray] = {}  # of each column's features, so many steps back
        count = 0
        for name, (one, back) in self.window.inputs.items():
            self.inputs.append(replace(self.items[one], name=name))
            self.features.append([own._replace(name=own.name.replace(one, name, 1)) for own in self.own[one]])
            self.places[one, back] = np.arange(count, count := count + len(self.own[one]))

    def of_target(self, name: str) -> tuple[Series, Structural]:
        series = self._series(name)
        return series, self.structurals.get(name) or structural_of(series)

    def others(self, name: str) -> list[str]:
        return [one for one in self.window.series if one != name]

    def values(self, names: list[str]) -> np.ndarray:
        """(times, features)"""
        return np.hstack(
            [np.empty((self.end, 0)), *(encode(self.own[one], self.numbers[one]) for one in names)]
        )

    def _series(self, name: str) -> Series:
        target = self.values([name])[:, 0]
        measured = np.where(np.isnan(self.levels[:, self.targets.index(name)]), np.nan, target)
        return Series(
            target,
            self.values(self.others(name)),
            self.values(self.window.known),
            measured,
            self.window.season,
        )

    def _takes_log(self, name: str, log: bool | str) -> bool:
        """Whether the series is the more likely so, as where its season and its noise grow with it."""
        item, values = self.items[name], self.numbers[name]
        assert isinstance(item, NumberInput)
        if log is False or item.low <= 0:
            return False
        plain, before = structural_of(self._series(name)), self.own[name]
        logs, count = np.log(np.nan_to_num(values, nan=item.fill)), plain.scores.shape[1]
        centre, scale = mean_and_spread(logs)
        steps = [("fill", item.fill), ("log", item.low / 10), ("standardise", centre, scale)]
        self.own[name] = [Feature(name, steps)]
        bent = structural_of(self._series(name))
        gain = (
            bent.scores[:, -1].max()
            - plain.scores[:, -1].max()
            + count * np.log(item.scale / scale)
            - logs[-count:].sum()
        )
        if takes := bool(log is True or gain > _CLEARLY):
            self.structurals[name] = bent
        else:
            self.structurals[name], self.own[name] = plain, before
        return takes
