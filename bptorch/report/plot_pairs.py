"""Contours over pairs of the most important inputs, for a model with too many to draw at once."""

from collections.abc import Iterator
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bptorch.evaluation.evaluate import Evaluation
from bptorch.evaluation.importance import Importance
from bptorch.inference.model import Model
from bptorch.model.inputs import NumberInput
from bptorch.report.figures import in_units, panels
from bptorch.report.plot import MOST_TARGETS, Plot, for_target, portion
from bptorch.report.plot_function import is_drawn_whole
from bptorch.sampling import sample

_INPUTS = 3
_POINTS = 31
_MOST_ROWS = 300


def pair_plots(evaluation: Evaluation, found: Importance) -> Iterator[Plot]:
    model = evaluation.fit.model
    train = evaluation.dataset.rows("train")
    if is_drawn_whole(model) or model.window:
        return
    rows = sample(evaluation.valid(train), _MOST_ROWS, evaluation.seed)
    numbers = model.read(evaluation.dataset.inputs.iloc[rows])
    caption = "The other inputs stay at their median or their commonest category"
    if _mixture(model)[0]:
        caption += ", except that a mixture keeps its total"
    caption += ". The dots are training rows, and a contour far from them is an extrapolation."
    caption += portion(_MOST_ROWS, len(train), "rows")
    for target in range(min(len(model.targets.names), MOST_TARGETS)):
        order = [i for i in found.order(target) if model.inputs[i].kind == "number"][:_INPUTS]
        if pairs := list(combinations(order, 2)):
            output = _rarest(evaluation) if evaluation.classes else target
            draw = partial(_contours, model, numbers, pairs, output)
            plot = Plot("contours", "Contours of the strongest pairs", caption, draw, wide=len(pairs) > 1)
            yield for_target(plot, model.targets.names, target)


def _rarest(evaluation: Evaluation) -> int:
    counts = np.bincount(evaluation.actual[evaluation.dataset.rows("train")])
    return int(np.where(counts, counts, np.inf).argmin())


def _mixture(model: Model) -> tuple[list[int], float]:
    return model.domain.constraints.mixture(model.inputs) if model.domain.constraints else ([], 0.0)


def _grid(model: Model, numbers: np.ndarray, pair: tuple[int, int]) -> np.ndarray:
    """Rows as ``Model.read`` gives them. A row is NaN where a mixture cannot keep its total."""
    ends = np.array(
        [(item.low, item.high) if isinstance(item, NumberInput) else (0, 0) for item in model.inputs]
    )
    usual = [
        np.argmax(item.shares) if not isinstance(item, NumberInput) else median
        for item, median in zip(model.inputs, pd.DataFrame(numbers).median(), strict=True)
    ]
    grid = np.tile(np.array(usual, float), (_POINTS**2, 1))
    grid[:, pair] = np.reshape(
        np.meshgrid(*(np.linspace(ends[i, 0], ends[i, 1], _POINTS) for i in pair)), (2, -1)
    ).T
    mixed, total = _mixture(model)
    if others := [i for i in mixed if i not in pair]:
        # The other components restore the total, each in proportion to the room left in its range.
        lacking = total - grid[:, mixed].sum(axis=1, keepdims=True)
        room = np.where(lacking > 0, ends[others, 1], ends[others, 0]) - grid[:, others]
        fractions = np.nan_to_num(lacking / room.sum(axis=1, keepdims=True))
        grid[:, others] += np.where(np.abs(fractions) <= 1 + 1e-9, fractions * room, np.nan)
    return grid


def _contours(
    model: Model, numbers: np.ndarray, pairs: list[tuple[int, int]], output: int, figure: Figure
) -> pd.DataFrame:
    grids = [_grid(model, numbers, pair) for pair in pairs]
    classes = model.targets.classes
    values = np.array(
        [
            np.where(np.isnan(grid[:, _mixture(model)[0]]).any(axis=1), np.nan, model.values(grid)[:, output])
            for grid in grids
        ]
    )
    unit, label = in_units(
        f"probability of {classes[output]}" if classes else model.targets.names[output], values, 26
    )
    levels = MaxNLocator(12, steps=[1, 2, 5, 10]).tick_values(
        np.nanmin(values) / unit, np.nanmax(values) / unit
    )
    size = (1.6, 1.7) if len(pairs) > 1 else (3.1, 2.8)
    frames = []
    made = panels(figure, len(pairs), len(pairs), size, left=0.68, right=0.95, gap=0.72)
    for axes, pair, grid, z in zip(made, pairs, grids, values, strict=True):
        units, labels = zip(*(in_units(model.inputs[i].name, grid[:, i], 26) for i in pair), strict=True)
        mesh = (grid[:, pair] / units).T.reshape(2, _POINTS, _POINTS)
        filled = axes.contourf(*mesh, z.reshape(_POINTS, _POINTS) / unit, levels)
        dot = 3.5 if len(numbers) < 60 else 1.5
        axes.plot(
            *(numbers[:, pair] / units).T, "o", c="white", mec="black", mew=dot / 8, ms=dot, clip_on=False
        )
        axes.set(xlabel=labels[0], ylabel=labels[1])
        names = {"across": model.inputs[pair[0]].name, "up": model.inputs[pair[1]].name}
        frames.append(pd.DataFrame(names | {"x": grid[:, pair[0]], "y": grid[:, pair[1]], "predicted": z}))
    figure.colorbar(filled, made[-1].inset_axes((1 + 0.12 / size[0], 0, 0.12 / size[0], 1)), label=label)
    return pd.concat(frames)
