"""A forecast's columns as features. All lags of a column share one scaling, which may be on a log scale."""

from dataclasses import replace

import numpy as np

from bptorch.data.dataset import Dataset
from bptorch.forecast.linear import Series, structural_of
from bptorch.forecast.structural import Structural
from bptorch.model.inputs import Feature, Input, NumberInput, encode, fit_input, mean_and_std
from bptorch.model.shaping import Shape, has_ramps, shaped

_TIMES_FOR_RAMPS = 300
_RAMPS = 4
_LEAST_LOG_GAIN = 1.0  # a target goes on a log scale if that raises the log likelihood by more than this


class LagCoding:
    """The coding of a forecast's inputs, fitted to only the first ``end`` times."""

    def __init__(self, dataset: Dataset, end: int, log: bool | str) -> None:
        assert dataset.series
        self.window = dataset.series.window
        self.end = end
        self.targets = list(dataset.targets)
        series = dataset.series.filled.iloc[:end]
        lags = {column: name for name, (column, _) in self.window.inputs.items()}
        self.items = {
            column: fit_input(series[column], date=name in dataset.dates, unit=dataset.units.get(name, ""))
            for column, name in lags.items()
        }
        self.column_features = {column: item.features for column, item in self.items.items()}
        self.numbers = {column: item.read(series[column]) for column, item in self.items.items()}
        for column in self.window.known:  # its effect may be non-linear, like that of the weather
            if end >= _TIMES_FOR_RAMPS and has_ramps(self.items[column], self.numbers[column]):
                self.column_features[column] = [
                    feature for feature, _ in shaped(self.items[column], self.numbers[column], Shape(_RAMPS))
                ]
        self.levels = dataset.series.measured.to_numpy(float, copy=True)[:end]
        self.levels[self.levels != series[self.targets].to_numpy(float)] = np.nan  # outliers
        self.structurals: dict[str, Structural] = {}
        self.logs = np.array([self._takes_log(name, log) for name in self.targets])
        self.levels[:, self.logs] = np.log(self.levels[:, self.logs])
        self.centres, self.scales = np.array(
            [self.column_features[name][0].steps[-1][1:] for name in self.targets]
        ).T

        self.inputs: list[Input] = []
        self.features: list[list[Feature]] = []
        # For a column and a number of steps back, the positions of its features.
        self.places: dict[tuple[str, int], np.ndarray] = {}
        count = 0
        for name, (column, back) in self.window.inputs.items():
            self.inputs.append(replace(self.items[column], name=name))
            self.features.append(
                [
                    feature._replace(name=feature.name.replace(column, name, 1))
                    for feature in self.column_features[column]
                ]
            )
            self.places[column, back] = np.arange(count, count := count + len(self.column_features[column]))

    def of_target(self, name: str) -> tuple[Series, Structural]:
        series = self._series(name)
        return series, self.structurals.get(name) or structural_of(series)

    def others(self, name: str) -> list[str]:
        return [column for column in self.window.series if column != name]

    def values(self, names: list[str]) -> np.ndarray:
        """The features of these columns, (times, features)."""
        return np.hstack(
            [
                np.empty((self.end, 0)),
                *(encode(self.column_features[column], self.numbers[column]) for column in names),
            ]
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
        """Whether the target goes on a log scale. If so, this also changes its features.

        Unless ``log`` decides, the scale with the higher likelihood is chosen. A log scale suits a series
        whose season and noise grow with its level.
        """
        item = self.items[name]
        values = self.numbers[name]
        assert isinstance(item, NumberInput)
        if log is False or item.low <= 0:
            return False
        plain = structural_of(self._series(name))
        before = self.column_features[name]
        logs = np.log(np.nan_to_num(values, nan=item.fill))
        count = plain.scores.shape[1]
        centre, scale = mean_and_std(logs)
        steps = [("fill", item.fill), ("log", item.low / 10), ("standardise", centre, scale)]
        self.column_features[name] = [Feature(name, steps)]
        logged = structural_of(self._series(name))
        gain = (
            logged.scores[:, -1].max()
            - plain.scores[:, -1].max()
            + count * np.log(item.scale / scale)
            - logs[-count:].sum()
        )
        if takes := bool(log is True or gain > _LEAST_LOG_GAIN):
            self.structurals[name] = logged
        else:
            self.structurals[name] = plain
            self.column_features[name] = before
        return takes
