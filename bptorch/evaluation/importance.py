"""Permutation importance, mean impact value (MIV) and partial dependence of each input."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bptorch.evaluation.evaluate import Evaluation
from bptorch.evaluation.probe import Probe
from bptorch.evaluation.scores import mean, root_mean_square
from bptorch.inference.model import Model
from bptorch.model.inputs import NumberInput
from bptorch.sampling import sample

SHUFFLES = 5
MIV_STEP = 0.1
MOST_CATEGORIES = 10
_FEWEST_TEST_ROWS = 20
_WORK = 30_000_000  # node outputs to spend on the importance of all inputs
# With more inputs than this, fewer rows are used, and the weakest inputs get a first-order approximation.
_WIDE = 200
_RESPONSE_ROWS = 100
_RESPONSE_POINTS = 25


class Importance(NamedTuple):
    permutation: np.ndarray  # (inputs, targets): rise in RMSE, or fall in the true class's probability
    miv: np.ndarray  # (inputs, outputs); NaN for a category, which cannot grow by a tenth
    split: str  # the split whose rows were shuffled
    shuffled_rows: int
    miv_rows: int

    def order(self, target: int) -> np.ndarray:
        """The inputs' positions, the largest effect first."""
        return np.argsort(-np.abs(self.permutation[:, target]), kind="stable")


class Response(NamedTuple):
    settings: Any  # the input's values, or its commonest categories
    values: np.ndarray  # (settings, outputs), each the mean over a sample of training rows


@np.errstate(all="ignore")
def importance(evaluation: Evaluation) -> Importance:
    dataset = evaluation.dataset
    model = evaluation.fit.model
    nodes = sum(len(layer.bias) for member in model.members for layer in member)
    fewest = max(200 * min(_WIDE / len(model.inputs), 1), 30)
    most = int(np.clip(_WORK // (nodes * len(model.inputs) * (SHUFFLES + 2)), fewest, 2000))
    split = "test" if len(dataset.rows("test")) >= _FEWEST_TEST_ROWS else "train"
    rows, train = (
        sample(evaluation.valid(dataset.rows(name)), most, evaluation.seed) for name in (split, "train")
    )
    miv = _mean_impact(model, dataset.inputs.iloc[train])
    return Importance(_permutation(evaluation, rows), miv, split, len(rows), len(train))


def _permutation(evaluation: Evaluation, rows: np.ndarray) -> np.ndarray:
    """Permutation importance: how much worse the predictions are when an input is shuffled."""
    model = evaluation.fit.model
    frame = evaluation.dataset.inputs.iloc[rows]
    probe = Probe(model, frame, _WIDE)
    rng = np.random.default_rng(evaluation.seed)
    actual = model.targets.values(evaluation.dataset.targets.iloc[rows])
    orders = np.array([rng.permutation(len(rows)) for _ in range(SHUFFLES)])

    def error(values: np.ndarray) -> np.ndarray:
        if model.targets.classes is not None:
            return np.array([-(values * actual).sum(axis=-1).mean()])
        columns = zip((values - actual).T, ~np.isnan(actual.T), strict=True)
        return np.array(
            [root_mean_square(errors[known]) if known.any() else np.nan for errors, known in columns]
        )

    unshuffled = error(evaluation.fitted[rows, : actual.shape[1]])
    return np.array(
        [error(probe.values(i, probe.rows[orders, i])) - unshuffled for i in range(len(model.inputs))]
    )


def _mean_impact(model: Model, frame: pd.DataFrame) -> np.ndarray:
    """Mean impact value: the mean change in each output between x - |x| / 10 and x + |x| / 10."""
    probe = Probe(model, frame, _WIDE)
    impacts = np.full((len(model.inputs), len(model.targets.scale)), np.nan)
    for i, item in enumerate(model.inputs):
        if isinstance(item, NumberInput):
            filled = np.nan_to_num(probe.rows[:, i], nan=item.fill)
            raised, lowered = probe.values(i, filled + np.outer([MIV_STEP, -MIV_STEP], np.abs(filled)))
            impacts[i] = [mean(changes) for changes in (raised - lowered).T]
    return impacts


@np.errstate(all="ignore")
def responses(evaluation: Evaluation, positions: np.ndarray) -> list[Response]:
    """The partial dependence on each of these inputs, across its training range."""
    dataset = evaluation.dataset
    model = evaluation.fit.model
    rows = sample(evaluation.valid(dataset.rows("train")), _RESPONSE_ROWS, evaluation.seed)
    probe = Probe(model, dataset.inputs.iloc[rows])
    found = []
    settings: Any
    for position in positions:
        item = model.inputs[position]
        if isinstance(item, NumberInput):
            settings = np.linspace(item.low, item.high, _RESPONSE_POINTS)
        else:
            commonest = np.argsort(-np.array(item.shares), kind="stable")[:MOST_CATEGORIES]
            settings = [item.categories[i] for i in sorted(commonest)]
        values = probe.values(position, item.read(pd.Series(settings))[:, None])
        found.append(Response(settings, (values / len(rows)).sum(axis=1)))
    return found
