"""A forecast's scores at each step, from the origins of the test rows."""

import numpy as np

from bptorch.data.dataset import Dataset
from bptorch.evaluation.scores import Scores, beyond, finite, regression_scores
from bptorch.forecast.steps import actual_steps, by_step, naive_steps
from bptorch.inference.model import Model
from bptorch.model.uncertainty import LEVEL


def step_scores(dataset: Dataset, model: Model, rows: np.ndarray) -> list[Scores]:
    values, margins = by_step(model, model.read(dataset.inputs.iloc[rows]), LEVEL)
    actual = actual_steps(dataset, rows)
    naive = naive_steps(dataset, rows)
    found = []
    for step in range(values.shape[1]):
        scores, *others = (
            regression_scores(actual[:, step], predicted[:, step], model.targets.names)
            for predicted in (values, *naive.values())
        )
        known = ~np.isnan(actual[:, step])
        coverage = None
        if margins is not None and not np.isnan(margins[:, step]).any() and known.any():
            coverage = finite(
                (beyond(actual[:, step] - values[:, step], margins[:, step])[known] <= 0).mean()
            )
        found.append(
            {
                "step": step + 1,
                **scores,
                "coverage": coverage,
                "baselines": dict(zip(naive, others, strict=True)),
            }
        )
    return found
