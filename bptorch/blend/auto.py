"""What ``solver=auto`` adds to the default's recipes."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bptorch.blend.assembly import Fitted
from bptorch.blend.features import Coding
from bptorch.blend.recipes import (
    DEEP,
    Recipe,
    backprop,
    best_networks,
    is_shaped,
    ramp_count,
    relevance,
    with_logs,
)
from bptorch.ensembles.training_data import TrainingData
from bptorch.model.shaping import Shape
from bptorch.nn.sizing import weight_count
from bptorch.settings import MOST_MEMBERS, FitSettings
from bptorch.solvers.levenberg.solver import WEIGHTS

_LARGE_TABLE = 2_000
_LITTLE_NOISE = 0.1  # the share of the targets' variance that is left unexplained
_PLAIN_UPDATES = 2_000_000  # of a member that learns row by row
_DIRECT_NODES, _DIRECT_CELLS, _DIRECT_FEATURES, _DIRECT_RAMPED = (300, 800), 20_000_000, 200, 30
# The work of one Levenberg-Marquardt part, in seconds of a present-day core by ``_epoch_work``.
_WORK_A_ROW, _LEAST_WORK, _MOST_WORK = 0.002, 1.0, 30.0
_CLEAN_WORK = 3.0  # times that, where little noise may make it the best solver
_LM_EPOCHS, _FEWEST_LM_EPOCHS = 110, 30  # that its size is chosen to allow, and without which it is not tried
_RESIDUALS_A_WEIGHT = 1.5
# Its ``refit`` and ``discount``. With little noise, its members' errors are mostly their own, and cancel.
_CLEAN_LM, _NOISY_LM = (1.0, 0.85), (0.4, 0.98)
_SMOOTH = 1.03  # times the lowest validation error


def further_recipes(rows: TrainingData, settings: FitSettings, tried: list[Fitted]) -> Iterator[Recipe]:
    if is_shaped(rows, settings):
        yield from _backprops(rows, settings, tried)
        yield from _direct(rows, settings)
    else:
        epochs = max(_PLAIN_UPDATES // len(rows.x), 10)
        yield Recipe("bp", None, _with(settings, "bp", "auto", epochs))
        yield backprop(rows, settings, "bp in batches", None, DEEP, lasso=0.02, decay=0.02, seed=1, work=3)
    yield from _levenbergs(rows, settings, tried)


def _with(
    settings: FitSettings, solver: str, hidden: Any, epochs: int, init_scale: float = 1.0
) -> FitSettings:
    """A size that the user has given holds. The sizes are chosen here, so only a named rule prunes."""
    model, prune = settings.model, settings.prune
    hidden = hidden if model.hidden in ("auto", "search") else model.hidden
    return replace(
        settings,
        model=replace(model, hidden=hidden, init_scale=init_scale * model.init_scale),
        solver=replace(settings.solver, name=solver, relevance=solver != "bp"),
        stop=replace(settings.stop, max_epochs=min(epochs, settings.stop.max_epochs)),
        prune=replace(prune, name="none") if prune.name in ("auto", "both") or solver == "direct" else prune,
    )


def _is_clean(rows: TrainingData, tried: list[Fitted]) -> bool:
    """A forecast's networks learn what is left, which is never clean."""
    spread = rows.spreads[0] if len(rows.spreads) == 1 else 1
    quantities = rows.coding.task == "regression" and not rows.coding.window
    return quantities and (best_networks(rows, tried)[0] / spread) ** 2 < _LITTLE_NOISE


def _is_smooth(rows: TrainingData, tried: list[Fitted]) -> bool:
    """Whether networks without ramps have done about as well as any."""
    plain = [one for one in tried if one.part.name in ("smooth", "wide")]
    return best_networks(rows, plain)[0] <= _SMOOTH * best_networks(rows, tried)[0]


def _backprops(rows: TrainingData, settings: FitSettings, tried: list[Fitted]) -> Iterator[Recipe]:
    large, ramps = len(rows.x) >= _LARGE_TABLE, ramp_count(rows, settings, 1.5 * len(rows.x) ** 0.4)
    part = partial(backprop, rows, settings)
    members = min(settings.model.members * (1 if large else 2), MOST_MEMBERS)
    more = replace(settings, model=replace(settings.model, members=members))
    steps = Coding(Shape(ramp_count(rows, settings, len(rows.x) ** 0.4), width=0.2, reach=4))
    yield backprop(rows, more, "steps", steps, DEEP, lasso=0.02, decay=0.02, seed=4)
    focused = Coding(Shape(ramps, log=True, reach=4), log=True, relevance=relevance(rows, tried))
    yield part("focused", focused, DEEP, lasso=0.03, decay=0.02, seed=5)
    if large and _is_smooth(rows, tried):
        wide = Coding(Shape(reach=8), gain=1.5, relevance=relevance(rows, tried))
        yield part("wide", wide, [64, 48, 32], lasso=0.01, decay=0.05, seed=7, step=0.01, work=4)
    elif large:
        fine = Coding(Shape(ramps, width=0.5, reach=4), whiten=True, gain=2, relevance=relevance(rows, tried))
        yield part(
            "fine", fine, [64, 32, 32], lasso=0.01, decay=0.01, seed=6, step=0.01, init_scale=1, work=2.5
        )


def _direct(rows: TrainingData, settings: FitSettings) -> Iterator[Recipe]:
    count, features = rows.x.shape
    nodes = min(int(np.clip(count, *_DIRECT_NODES)), _DIRECT_CELLS // count)
    if features <= _DIRECT_FEATURES and nodes >= _DIRECT_NODES[0]:
        ramps = 3 if features <= _DIRECT_RAMPED and settings.model.ramps else 0
        coding = with_logs(Coding(Shape(ramps, 0.5, log=True, reach=4)), settings)
        yield Recipe("direct solve", coding, _with(settings, "direct", [nodes], 1))


def _levenbergs(rows: TrainingData, settings: FitSettings, tried: list[Fitted]) -> Iterator[Recipe]:
    """One layer and, where that may pay, two: as wide as the rows and the work allow."""
    (count, inputs), outputs, shaped = rows.x.shape, rows.t.shape[1], is_shaped(rows, settings)
    clean, members = _is_clean(rows, tried), settings.model.members
    work = min(max(_WORK_A_ROW * count, _LEAST_WORK), _MOST_WORK)
    large = shaped and count >= _LARGE_TABLE
    if large and not (clean and _is_smooth(rows, tried)):
        return
    work *= _CLEAN_WORK if clean or not shaped else 1
    if settings.stop.time_budget:
        work = settings.stop.time_budget / 4

    def affordable(hidden: list[int]) -> bool:
        sizes = [inputs, *hidden, outputs]
        cheap = _LM_EPOCHS * _epoch_work(sizes, count, members) <= work
        return cheap and weight_count(sizes) * _RESIDUALS_A_WEIGHT <= count * outputs

    shapes = {"lm": max(filter(affordable, ([width] for width in range(2, 25))), default=[2])}
    deep = max(filter(affordable, ([width, 2 * width // 3] for width in range(6, 49))), default=None)
    if deep and (clean or not shaped) and settings.model.hidden in ("auto", "search"):
        shapes = {"deep lm": deep} if large else shapes | {"deep lm": deep}
    for name, hidden in shapes.items():
        sizes = rows.layer_sizes(_with(settings, "lm", hidden, 1))
        epochs = min(int(work / _epoch_work(sizes, count, members)), 2 * _LM_EPOCHS)
        if (
            epochs >= _FEWEST_LM_EPOCHS
            and weight_count(sizes) <= WEIGHTS.most
            and sizes[-2] >= min(outputs, 8)
        ):
            coding = with_logs(Coding(), settings) if shaped else None
            own = _with(settings, "lm", hidden, epochs, len(hidden) ** 1.5)
            yield Recipe(name, coding, own, *(_CLEAN_LM if clean else _NOISY_LM))


def _epoch_work(sizes: list[int], rows: int, members: int) -> float:
    weights = weight_count(sizes)
    jacobian = rows * sizes[-1] * weights * (3 + weights / 40)
    return 0.005 + members * (jacobian + weights**2 * (15 + weights / 17)) * 1e-9
