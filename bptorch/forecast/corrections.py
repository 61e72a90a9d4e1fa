"""A forecast as a fit: its linear part first, and then rows from which networks learn what that misses.

Each row is one step from one origin, so all steps share the networks.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bptorch.data.dataset import Dataset
from bptorch.data.splits import folds_of
from bptorch.forecast.coding import Coding
from bptorch.forecast.intervals import step_residuals
from bptorch.forecast.linear import fit_linear, windows
from bptorch.forecast.terms import Terms
from bptorch.model.core import Model
from bptorch.model.inputs import encode_inputs, encode_rows, fit_inputs, read_rows
from bptorch.model.part import Layer, Part
from bptorch.model.ridge import ridge_layer
from bptorch.settings import FitSettings

_MOST_ROWS, _MOST_CELLS = 12_000, 10_000_000  # that the networks learn; of the features of their origins
_BLOCKS = 8
_LEAST_SHARE = 0.02
# Origins that do not overlap. With few, a fold's neighbours have shown the networks most of its values.
_ORIGINS_TO_TRUST = (15, 45)
Finish = Callable[[Model, np.ndarray | None], tuple[Model, np.ndarray | None]]


@dataclass(frozen=True)
class Corrections(Dataset):
    """``finish`` turns a model of these rows, with its out-of-fold values, into those of the ``source``."""

    source: Dataset | None = None
    finish: Finish | None = None

    @property
    def fingerprint(self) -> str:
        assert self.source
        return self.source.fingerprint


def corrections(dataset: Dataset, settings: FitSettings) -> Corrections:
    assert dataset.window
    inputs, targets, finish = (_of_steps if dataset.window.every_step else _of_last_step)(dataset, settings)
    rows = np.full(len(inputs), "train")
    own = Corrections(
        dataset.name, "regression", inputs, inputs, targets, rows, source=dataset, finish=finish
    )
    return replace(own, window=dataset.window, dates=dataset.dates, units=dataset.units)


def _of_steps(dataset: Dataset, settings: FitSettings) -> tuple[pd.DataFrame, pd.DataFrame, Finish]:
    window, rows, stop = dataset.window, dataset.rows("train"), settings.stop
    assert window
    has_goal = stop.sse is not None or stop.mse is not None or bool(stop.milestones)  # which is in real units
    coding = Coding(
        dataset, rows[-1] + window.lags + window.horizon, False if has_goal else settings.model.log
    )
    fits = [fit_linear(*coding.of_target(name), window.lags, window.horizon) for name in dataset.targets]
    terms, order = Terms(coding, [linear for linear, _ in fits]), np.array(window.steps) - 1
    # (origins, steps, targets), on the targets' own scale or their logarithm's
    errors = np.stack([errors for _, errors in fits], axis=-1)[:, order] * coding.scales

    used = rows[-min(_MOST_ROWS // 2, max(_MOST_CELLS // terms.width, 100)) :]
    share = (_MOST_ROWS - len(used)) / max(len(used) * (len(order) - 1), 1)
    drawn = np.random.default_rng([settings.seed, 9]).uniform(size=(len(used), len(order))) < share
    drawn[:, 0] = True
    actual = windows(coding.levels, used + window.lags, window.horizon).swapaxes(1, 2)[:, order]
    origin, step = np.nonzero(drawn & ~np.isnan(actual).any(axis=-1))
    features = encode_rows(coding.features, read_rows(coding.inputs, dataset.inputs.iloc[used]))
    pool = np.hstack([features, terms.trend.outputs("linear", features[:, : terms.trend.weight.shape[1]])])
    linear = pool[:, terms.width :][:, : actual[0].size].reshape(actual.shape)
    inputs = pd.DataFrame(pool[origin[:, None], terms.picks[step]], columns=terms.names)
    targets = pd.DataFrame((actual - linear)[origin, step], columns=dataset.targets.columns)
    place = used[origin] + window.lags - (coding.end - len(errors))  # of each row among the rolling origins

    def finish(inner: Model, validation: np.ndarray | None) -> tuple[Model, np.ndarray | None]:
        untested = 1.0 if has_goal or len(used) >= _ORIGINS_TO_TRUST[0] * window.horizon else _LEAST_SHARE
        shares, left, corrected = np.full(len(coding.scales), untested), errors, errors.copy()
        if validation is not None and (judged := (place >= 0) & ~np.isnan(validation).any(axis=1)).any():
            cells = place[judged], step[judged]
            if not has_goal:
                trust = np.interp(len(np.unique(cells[0])) / window.horizon, _ORIGINS_TO_TRUST, (0, 1))
                shares = np.array(list(map(_share, errors[cells].T, validation[judged].T)))
                shares = (trust * shares).clip(_LEAST_SHARE, 1)
            corrected[cells] -= shares * validation[judged]
            sizes = (np.abs(one[cells]).mean(axis=0).clip(1e-300) for one in (corrected, errors))
            left = errors * np.divide(*sizes).clip(max=2)
        kept = [terms.names.index(item.name) for item in inner.inputs if item.features]
        model = Model(
            coding.inputs,
            inner.targets,
            [_on_picks(part, coding, shares) for part in inner.parts],
            terms.trend,
            window,
            step_residuals(left, np.array(window.steps)),
            relative=np.flatnonzero(np.tile(coding.logs, len(order))).tolist(),
            picks=terms.picks[:, kept],
        )
        places = rows + window.lags - (coding.end - len(errors))
        values = coding.levels[rows + window.lags + window.horizon - 1] - np.where(
            places[:, None] >= 0, corrected[places.clip(0), 0], np.nan
        )
        values[:, coding.logs] = np.exp(values[:, coding.logs])
        return model if window.horizon > 1 else model.at_horizon, values

    return inputs, targets, finish


def _share(errors: np.ndarray, corrections: np.ndarray) -> float:
    """How much of the networks' correction to take: what lowers the error, less its doubt."""
    size = corrections @ corrections
    if not size or (share := errors @ corrections / size) <= 0:
        return 0.0
    blocks = [block.sum() for block in np.array_split((errors - share * corrections) * corrections, _BLOCKS)]
    return float(share - 4 * np.square(blocks).sum() / size**2 / share)


def _on_picks(part: Part, coding: Coding, shares: np.ndarray) -> Part:
    """From networks that read standardised terms to those that read the terms themselves."""
    centres, scales = np.array([one.steps[1][1:] for own in part.features for one in own]).T
    members = [[Layer(w / scales, b - w @ (centres / scales)), *rest] for (w, b), *rest in part.members]
    results = [
        [("rescale", share * scale, share * centre)]
        for ((_, scale, centre),), share in zip(part.results, shares.tolist(), strict=True)
    ]
    return replace(part, members=members, features=coding.features, results=results)


def _of_last_step(dataset: Dataset, settings: FitSettings) -> tuple[pd.DataFrame, pd.DataFrame, Finish]:
    """Ridge regression on the lags, which the networks read too."""
    rows = dataset.rows("train")
    inputs, truth = dataset.inputs.iloc[rows], dataset.targets.iloc[rows]
    coded, size = (
        fit_inputs(inputs, settings.model.scale, dataset.dates, dataset.units),
        truth.abs().max().to_numpy(),
    )
    x, folds = encode_inputs(coded, inputs), folds_of(dataset, rows, _BLOCKS, settings.seed, None)

    def trend(some: np.ndarray) -> Layer:
        weight, bias = ridge_layer(x[some], truth.to_numpy()[some] / size)
        return Layer(weight * size[:, None], bias * size)

    def finish(inner: Model, validation: np.ndarray | None) -> tuple[Model, np.ndarray | None]:
        names = [one.name for item in coded for one in item.features]
        widen = np.eye(len(names))[
            list(map(names.index, inner.feature_names))
        ]  # input selection may drop some
        features = [item.features for item in coded]
        parts = [
            replace(
                part,
                features=features,
                members=[[Layer(w @ widen, b), *rest] for (w, b), *rest in part.members],
            )
            for part in inner.parts
        ]
        model = replace(inner, inputs=coded, parts=parts, trend=whole)
        if validation is None:
            return model, None
        validation = validation.copy()
        for held in (folds == fold for fold in np.unique(folds)):  # which the trend must not have seen either
            validation[held] += trend(~held).outputs("linear", x[held])
        return replace(
            model, residuals=np.sort((truth - validation).abs().dropna().to_numpy()[-1_999:], axis=0)
        ), validation

    whole = trend(folds >= 0)
    return inputs, truth - whole.outputs("linear", x), finish
