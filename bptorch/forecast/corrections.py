"""A forecast's linear part, and the training rows on which networks learn to correct its errors."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bptorch.data.dataset import Dataset
from bptorch.data.splits import folds_of
from bptorch.forecast.coding import LagCoding
from bptorch.forecast.intervals import step_residuals
from bptorch.forecast.linear import fit_linear, windows
from bptorch.forecast.terms import Terms
from bptorch.model.core import CoreModel
from bptorch.model.domain import Domain
from bptorch.model.inputs import encode_inputs, encode_rows, fit_inputs, read_rows
from bptorch.model.part import Layer, Part
from bptorch.model.predictor import Predictor, Trend
from bptorch.model.ridge import ridge_layer
from bptorch.model.schema import Schema
from bptorch.model.uncertainty import Uncertainty
from bptorch.settings import FitSettings

_MOST_ROWS = 12_000  # that the networks train on
_MOST_CELLS = 10_000_000  # in the features of those rows' origins
_BLOCKS = 8
_LEAST_WEIGHT = 0.02
# Over this range of non-overlapping origins, the correction's largest weight rises from 0 to 1. With few
# origins, the neighbouring folds leak most of a fold's values to the networks.
_ORIGINS_FOR_WEIGHT = (15, 45)
_MOST_RESIDUALS = 1_999


class EveryStep:
    """Each row of ``inputs`` and ``targets`` is one step from one origin, so all steps share the networks."""

    def __init__(self, dataset: Dataset, settings: FitSettings) -> None:
        assert dataset.window
        self.window = window = dataset.window
        self.rows = rows = dataset.rows("train")
        self.has_goal = settings.stop.has_goal  # a goal is in the targets' units, so it rules out logs
        log = False if self.has_goal else settings.model.log
        self.coding = coding = LagCoding(dataset, rows[-1] + window.lags + window.horizon, log)
        fits = [fit_linear(*coding.of_target(name), window.lags, window.horizon) for name in dataset.targets]
        self.terms = terms = Terms(coding, [linear for linear, _ in fits])
        order = np.array(window.steps) - 1
        # (origins, steps, targets), in the targets' units or on their log scale
        self.errors = np.stack([errors for _, errors in fits], axis=-1)[:, order] * coding.scales

        self.used = used = rows[-min(_MOST_ROWS // 2, max(_MOST_CELLS // terms.width, 100)) :]
        fraction = (_MOST_ROWS - len(used)) / max(len(used) * (len(order) - 1), 1)
        drawn = np.random.default_rng([settings.seed, 9]).uniform(size=(len(used), len(order))) < fraction
        drawn[:, 0] = True
        actual = windows(coding.levels, used + window.lags, window.horizon).swapaxes(1, 2)[:, order]
        origin, self.step = np.nonzero(drawn & ~np.isnan(actual).any(axis=-1))
        features = encode_rows(coding.features, read_rows(coding.inputs, dataset.inputs.iloc[used]))
        pool = np.hstack(
            [features, terms.trend.outputs("linear", features[:, : terms.trend.weight.shape[1]])]
        )
        linear = pool[:, terms.width :][:, : actual[0].size].reshape(actual.shape)
        self.inputs = pd.DataFrame(pool[origin[:, None], terms.picks[self.step]], columns=terms.names)
        self.targets = pd.DataFrame((actual - linear)[origin, self.step], columns=dataset.targets.columns)
        self.place = self._among_origins(used[origin])

    def forecast[AnyModel: CoreModel](
        self, networks: AnyModel, validation: np.ndarray | None
    ) -> tuple[AnyModel, np.ndarray | None]:
        """Turn networks that were trained on these rows into a model of the series.

        ``validation`` holds the networks' out-of-fold values. Those of the series are returned too.
        """
        window = self.window
        coding = self.coding
        errors = self.errors
        enough = self.has_goal or len(self.used) >= _ORIGINS_FOR_WEIGHT[0] * window.horizon
        weights = np.full(len(coding.scales), 1.0 if enough else _LEAST_WEIGHT)
        remaining = errors
        corrected = errors.copy()
        if validation is not None and (known := (self.place >= 0) & ~np.isnan(validation).any(axis=1)).any():
            cells = self.place[known], self.step[known]
            if not self.has_goal:
                most = np.interp(len(np.unique(cells[0])) / window.horizon, _ORIGINS_FOR_WEIGHT, (0, 1))
                weights = np.array(list(map(_correction_weight, errors[cells].T, validation[known].T)))
                weights = (most * weights).clip(_LEAST_WEIGHT, 1)
            corrected[cells] -= weights * validation[known]
            after, before = (np.abs(array[cells]).mean(axis=0).clip(1e-300) for array in (corrected, errors))
            remaining = errors * (after / before).clip(max=2)
        kept = [self.terms.names.index(item.name) for item in networks.inputs if item.features]
        logs = np.flatnonzero(np.tile(coding.logs, len(window.steps))).tolist()
        model = replace(
            networks,
            schema=Schema(coding.inputs, replace(networks.targets, measured=None), window),
            predictor=Predictor(
                [_on_picks(part, coding, weights) for part in networks.parts],
                trend=Trend(self.terms.trend, self.terms.picks[:, kept], tuple(logs)),
            ),
            uncertainty=Uncertainty(step_residuals(remaining, np.array(window.steps)), relative=logs),
            domain=Domain(),
        )
        places = self._among_origins(self.rows)
        residuals = np.where(places[:, None] >= 0, corrected[places.clip(0), 0], np.nan)
        values = coding.levels[self.rows + window.lags + window.horizon - 1] - residuals
        values[:, coding.logs] = np.exp(values[:, coding.logs])
        return model if window.horizon > 1 else model.at_horizon, values

    def _among_origins(self, rows: np.ndarray) -> np.ndarray:
        """Each row's position in ``errors``; negative if it lies before the rolling origins."""
        return rows + self.window.lags - (self.coding.end - len(self.errors))


def _correction_weight(errors: np.ndarray, corrections: np.ndarray) -> float:
    """The weight of the networks' correction: the least-squares slope, with shrinkage for its variance."""
    size = corrections @ corrections
    if not size or (slope := errors @ corrections / size) <= 0:
        return 0.0
    blocks = [block.sum() for block in np.array_split((errors - slope * corrections) * corrections, _BLOCKS)]
    return float(slope - 4 * np.square(blocks).sum() / size**2 / slope)


def _on_picks(part: Part, coding: LagCoding, weights: np.ndarray) -> Part:
    """Fold the standardisation into the networks, so that they read the terms unscaled."""
    centres, scales = np.array([feature.steps[1][1:] for features in part.features for feature in features]).T
    results = [
        [("rescale", weight * scale, weight * centre)]
        for ((_, scale, centre),), weight in zip(part.results, weights.tolist(), strict=True)
    ]
    return replace(part.after(1 / scales, -centres / scales), features=coding.features, results=results)


class LastStep:
    """A forecast of only the last step: ridge regression on the lags, which the networks read too."""

    def __init__(self, dataset: Dataset, settings: FitSettings) -> None:
        rows = dataset.rows("train")
        self.window = dataset.window
        self.inputs = dataset.inputs.iloc[rows]
        self.truth = dataset.targets.iloc[rows]
        self.coded = fit_inputs(self.inputs, settings.model.scale, dataset.dates, dataset.units)
        self.x = encode_inputs(self.coded, self.inputs)
        self.folds = folds_of(dataset, rows, _BLOCKS, settings.seed, None)
        self.trend = self._ridge(self.folds >= 0)
        self.targets = self.truth - self.trend.outputs("linear", self.x)

    def forecast[AnyModel: CoreModel](
        self, networks: AnyModel, validation: np.ndarray | None
    ) -> tuple[AnyModel, np.ndarray | None]:
        """As ``EveryStep.forecast``."""
        schema = Schema(self.coded, replace(networks.targets, measured=None), self.window)
        names = [feature.name for features in schema.features for feature in features]
        # The networks may have dropped some of the features.
        selection = np.eye(len(names))[:, list(map(names.index, networks.feature_names))]
        parts = [replace(part.after(selection), features=schema.features) for part in networks.parts]
        residuals = None
        if validation is not None:
            validation = validation.copy()
            for fold in np.unique(self.folds):  # the trend's values must be out-of-fold too
                held = self.folds == fold
                validation[held] += self._ridge(~held).outputs("linear", self.x[held])
            residuals = np.sort(
                (self.truth - validation).abs().dropna().to_numpy()[-_MOST_RESIDUALS:], axis=0
            )
        predictor = Predictor(parts, trend=Trend(self.trend))
        model = replace(
            networks, schema=schema, predictor=predictor, uncertainty=Uncertainty(residuals), domain=Domain()
        )
        return model, validation

    def _ridge(self, rows: np.ndarray) -> Layer:
        size = self.truth.abs().max().to_numpy()
        weight, bias = ridge_layer(self.x[rows], self.truth.to_numpy()[rows] / size)
        return Layer(weight * size[:, None], bias * size)
