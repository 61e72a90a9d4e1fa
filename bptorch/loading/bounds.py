"""Reading ``data.bounds``."""

import numpy as np

from bptorch.data.dataset import Dataset
from bptorch.errors import InputError
from bptorch.model.schema import Schema
from bptorch.model.targets import UNBOUNDED, Targets
from bptorch.names import fold
from bptorch.optimising.expressions import Parser


def given_bounds(dataset: Dataset, text: str) -> dict[str, tuple[float, float]]:
    """The bounds of the targets that the setting names. The others' are found from the training rows."""
    names = list(dataset.targets)
    if fold(text) in ("auto", "none"):
        return dict.fromkeys(names if fold(text) == "none" else [], UNBOUNDED)
    if dataset.task == "classification":
        raise InputError(
            "bounds_of_classes",
            "data.bounds is for quantities, and '{name}' holds classes.",
            name=names[0],
            overrides=[{"data.bounds": "auto"}],
        )
    schema = Schema([], Targets(names, [0.0] * len(names), [1.0] * len(names)))
    bounds: dict[str, tuple[float, float]] = {}
    for condition in Parser(schema, "data.bounds", text).conditions():
        (*weights, constant), *more = condition.sums
        if more or np.count_nonzero(weights) != 1:
            raise InputError(
                "bound_of_sum",
                "data.bounds: '{text}' must compare one target with numbers, as in 0<={name}<=100.",
                text=condition.text,
                name=names[0],
            )
        name = names[position := int(np.flatnonzero(weights)[0])]
        ends = sorted((end - constant) / weights[position] + 0.0 for end in (condition.low, condition.high))
        low, high = bounds.get(name, UNBOUNDED)
        bounds[name] = low, high = float(max(low, ends[0])), float(min(high, ends[1]))
        values = dataset.targets[name].iloc[dataset.rows("train")].dropna()
        if low >= high or values.between(low, high).mean() < 0.5:
            raise InputError(
                "bounds_exclude_rows",
                "data.bounds: most training rows break '{text}'. {name} runs from {low:g} to {high:g}.",
                text=condition.text,
                name=name,
                low=values.min(),
                high=values.max(),
            )
    return bounds
