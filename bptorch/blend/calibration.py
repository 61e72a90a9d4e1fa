"""What the out-of-fold errors add to a model: intervals, calibrated probabilities, and where its rows lie."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from bptorch.ensembles.training_data import TrainingData
from bptorch.model.clusters import Clusters
from bptorch.model.core import NO_RESIDUAL, Model
from bptorch.model.inputs import encode_rows
from bptorch.model.noise import NoiseModel, sparseness
from bptorch.model.part import Layer, Part

_MOST_RESIDUALS = 1_999  # kept in the model for its intervals
_MOST_CELLS, _FEWEST_ROWS = 400_000, 500  # of the rows that the widths are fitted to
_SHARPNESS = (0.02, 2.0)  # the range of the factor on the classes' scores


@np.errstate(all="ignore")  # a held-out row may be wild
def calibrated(model: Model, rows: TrainingData, validation: np.ndarray, adaptive: bool, seed: int) -> Model:
    """The model with its region and intervals. Unless ``adaptive``, those have one width."""
    validation = model.levels(validation)
    errors = np.abs(validation - model.levels(rows.truth))
    if adaptive and not model.window and rows.groups.any():
        most = max(_MOST_CELLS // sum(len(item.features) for item in model.inputs), _FEWEST_ROWS)
        used = np.sort(np.random.default_rng([seed, 6]).permutation(len(errors))[:most])
        features = encode_rows([item.features for item in model.inputs], rows.numbers[used])
        errors = errors[used]
        _, firsts, groups = np.unique(rows.groups[used], return_index=True, return_inverse=True)
        region = model.region  # that of a saved model which goes on
        region, distances = (
            (region, region.distances(features)) if region else Clusters.fit(features, groups, seed)
        )
        model = replace(model, region=region)
        if model.task == "regression":
            errors /= sparseness(distances)
            spread = NoiseModel.fit(
                features[firsts], validation[used[firsts]], errors[firsts]
            )  # replicates err alike
            model = replace(model, spread=spread)
            errors /= spread.factors(features, validation[used])
    return replace(model, residuals=_residuals(errors)) if model.task == "regression" else model


def _residuals(errors: np.ndarray) -> np.ndarray:
    """Each target's sorted errors; of very many, evenly spaced ones."""
    each = [np.sort(one[~np.isnan(one)]) for one in errors.T]
    residuals = np.full((min(max(map(len, each)), _MOST_RESIDUALS), len(each)), NO_RESIDUAL)
    for column, sizes in zip(residuals.T, each, strict=True):
        count = min(len(sizes), _MOST_RESIDUALS)
        column[len(column) - count :] = sizes[np.arange(1, count + 1) * (len(sizes) + 1) // (count + 1) - 1]
    return residuals


def temperature_scaled(part: Part, rows: TrainingData, validation: np.ndarray) -> tuple[Part, np.ndarray]:
    """Move the classes' scores towards or away from their shares, as far as lowers the out-of-fold log loss.

    As in Platt's method, two further rows are taken to follow the shares and not the networks. So a few
    rows that are all right do not make them certain.
    """
    known = ~np.isnan(validation).any(axis=1)
    truth, weights, scores = rows.truth[known], rows.weights[known], np.log(validation[known])
    counts = rows.weights @ rows.truth + 0.5
    prior, doubt = np.log(counts / counts.sum()), 2 / (len(truth) + 4)
    soft = truth * (1 - doubt) + doubt * np.exp(prior)

    def loss(factor: float) -> float:
        return float(-weights @ (soft * log_softmax(prior + factor * (scores - prior), axis=1)).sum(axis=1))

    factor = minimize_scalar(loss, bounds=_SHARPNESS, method="bounded", options={"xatol": 1e-3}).x
    members = []
    for *hidden, (weight, bias) in part.members:
        last = Layer(
            (factor * weight).astype(weight.dtype), (prior + factor * (bias - prior)).astype(bias.dtype)
        )
        members.append([*hidden, last])
    validation = validation.copy()
    validation[known] = np.exp(log_softmax(prior + factor * (scores - prior), axis=1))
    return replace(part, members=members), validation
