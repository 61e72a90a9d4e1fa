"""A forecast's scores at each step, from the origins of the test rows."""

import numpy as np

from bptorch.data.dataset import Dataset
from bptorch.evaluation.scores import Scores, beyond, finite, regression_scores
from bptorch.forecast.steps import actual_steps, by_step, naive_steps
from bptorch.inference.model import Model
from bptorch.model.uncertainty import LEVEL


def step_scores(dataset: Dataset, model: Model, rows: np.ndarray) -> list[Scores]:
    values, margins = by_step(model, model.read(dataset.inputs.iloc[rows]), LEVEL)
    actual, naive, found = actual_steps(dataset, rows), naive_steps(dataset, rows), []
    for step in range(values.shape[1]):
        own, *others = (
            regression_scores(actual[:, step], one[:, step], model.targets.names)
            for one in (values, *naive.values())
        )
        known, coverage = ~np.isnan(actual[:, step]), None
        if margins is not None and not np.isnan(margins[:, step]).any() and known.any():
            coverage = finite(
                (beyond(actual[:, step] - values[:, step], margins[:, step])[known] <= 0).mean()
            )
        found.append(
            {
                "step": step + 1,
                **own,
                "coverage": coverage,
                "baselines": dict(zip(naive, others, strict=True)),
            }
        )
    return found
