"""A forecast's values at each step, the actual values, and the naive forecasts that are its baselines."""

import numpy as np

from bptorch.data.dataset import Dataset
from bptorch.forecast.linear import windows
from bptorch.model.core import CoreModel


def by_step(
    model: CoreModel, numbers: np.ndarray, level: float | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """Values, (rows, steps, targets), from the first step on; and their margins."""
    assert model.window
    values = model.values(numbers)
    order = np.argsort(model.window.steps)
    margins = None if level is None else model.margins(numbers, values, level)
    shape = (len(values), len(order), -1)
    return values.reshape(shape)[:, order], None if margins is None else margins.reshape(*shape, 2)[:, order]


def coming(
    model: CoreModel, numbers: np.ndarray, level: float | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """``by_step`` for the last row alone. A step is NaN if a known value up to its time is missing."""
    assert model.window
    values, margins = by_step(model, numbers[-1:], level)
    for (name, back), number in zip(model.window.inputs.values(), numbers[-1], strict=True):
        if name in model.window.known and back < model.window.horizon and np.isnan(number):
            values[0, model.window.horizon - back - 1 :] = np.nan
    if margins is None:
        return values[0], None
    return values[0], np.where(np.isnan(values[0, ..., None]), np.nan, margins[0])


def actual_steps(dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    """The measured values after each row's origin, (rows, steps, targets)."""
    assert dataset.series
    return windows(
        dataset.series.measured.to_numpy(float),
        rows + dataset.series.window.lags,
        dataset.series.window.horizon,
    ).swapaxes(1, 2)


def naive_steps(dataset: Dataset, rows: np.ndarray) -> dict[str, np.ndarray]:
    """The naive and the seasonal naive forecasts, each shaped as the result of ``actual_steps``."""
    assert dataset.series
    window = dataset.series.window
    steps = np.arange(window.horizon)
    origins = rows[:, None] + window.lags
    found = {"last_value": dataset.series.measured.ffill().to_numpy(float)[origins - 1 + 0 * steps]}
    if window.season > 1:
        times = origins - window.season + steps % window.season
        found["last_season"] = dataset.series.filled[list(dataset.targets)].to_numpy(float)[
            np.where(times < 0, origins - 1, times)
        ]
    return found
