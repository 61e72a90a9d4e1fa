"""The ensembles of the default blend. The table's shape, the task and the user's settings decide them.

Work is counted by formula and never by a clock, so that the seed fixes the result.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bptorch.blend.assembly import Fitted
from bptorch.blend.features import Coding
from bptorch.ensembles.training_data import TrainingData, jitter_copies
from bptorch.model.shaping import Shape, has_ramps
from bptorch.nn.sizing import weight_count
from bptorch.settings import FitSettings, decided
from bptorch.solvers.backprop.batching import STEP, small_batches
from bptorch.solvers.registry import wanted_device

DEEP = [32, 16, 16]
_PASSED_ROWS = 150_000  # that a member may learn from, if that makes from 75 to 1,000 epochs
_FEWEST_EPOCHS, _MOST_EPOCHS = 75, 1_000
_LARGE_TABLE = 10_000  # rows, past which the work grows only with their root
_LARGE_NETWORK = 10_000  # weights, past which it does so with theirs
_PATIENCE = 0.3  # of the epochs
_MOST_RAMPS, _FEWEST_RAMPS, _ALL_RAMPS, _RAMP_CELLS = 24, 3, 480, 20_000_000
_REFIT = 0.3
_FEW_ROWS = 3_000
_ROWS_FOR_SPARSE = 60  # for each feature, under which idle inputs do real harm
_ROWS_AN_INPUT = 10  # with fewer, what seems relevant on all folds would flatter them


class Recipe(NamedTuple):
    name: str  # also the key of its stage in a checkpoint
    coding: Coding | None  # None for the plain features
    settings: FitSettings
    refit: float = 0.0  # further epochs on all rows, as a share of those before
    discount: float = 1.0  # see ``Fitted``


def is_shaped(rows: TrainingData, settings: FitSettings) -> bool:
    return _is_left_to_us(rows, settings) and not rows.coding.window


def for_forecast(rows: TrainingData, settings: FitSettings) -> FitSettings:
    """One small, well damped ensemble, since it only corrects the linear part."""
    if not (rows.coding.window and rows.coding.window.every_step and _is_left_to_us(rows, settings)):
        return settings
    return backprop(rows, settings, "", None, [24, 12], lasso=0.03, decay=0.02).settings


def _is_left_to_us(rows: TrainingData, settings: FitSettings) -> bool:
    """Whether the networks are left to us: any of these choices asks for plain ones."""
    model, solver, stop = settings.model, settings.solver, settings.stop
    plain = (
        not (model.blend and model.scale and stop.pooled and rows.can_validate),
        model.hidden != "auto" or model.output != "auto" or model.members == 1 or model.combine == "best",
        solver.name not in ("bp", "auto") or solver.start != "random" or solver.backend == "fused",
        stop.patience is None or stop.sse is not None or stop.mse is not None or stop.milestones,
    )
    return not any(plain)


def usual_recipes(rows: TrainingData, settings: FitSettings, tried: list[Fitted]) -> Iterator[Recipe]:
    """Networks that bend, ones that stay smooth, and ones that follow fine detail or resist noise."""
    count, classes = len(rows.x), rows.coding.task == "classification"
    ramps = ramp_count(rows, settings, count**0.4)
    part = partial(backprop, rows, settings)
    yield part("ramps" if ramps else "networks", Coding(Shape(ramps, reach=4)), DEEP, lasso=0.03, decay=0.02)
    smooth = Coding(
        Shape(log=True, reach=8), log=True, whiten=True, gain=1.5, relevance=relevance(rows, tried)
    )
    yield part("smooth", smooth, DEEP, lasso=0.02, decay=0.02, seed=1)
    if classes and count < _FEW_ROWS:
        coarse = Coding(Shape(ramp_count(rows, settings, 4), width=0.4, reach=4))
        yield part("jittered", coarse, [48, 16], lasso=0.0, decay=0.3, seed=2, jitter=0.25, work=0.4)
    else:
        sharp = Coding(Shape(ramps, width=0.5, reach=4), whiten=True, gain=2)
        yield part("sharp", sharp, [48, 24, 24], lasso=0.015, decay=0.01, seed=2, step=0.015, init_scale=1)
    if count < _ROWS_FOR_SPARSE * rows.x.shape[1]:
        yield part("sparse", Coding(Shape(reach=8)), [32, 16], lasso=0.1, decay=0.01, seed=3, init_scale=0.4)


def ramp_count(rows: TrainingData, settings: FitSettings, wanted: float) -> int:
    """As many as the table's width and length leave room for."""
    if settings.model.ramps != "auto":
        return int(settings.model.ramps)
    inputs = _ramped(rows) or 1
    count = int(min(max(wanted, 4), _MOST_RAMPS, min(_ALL_RAMPS, _RAMP_CELLS / len(rows.x)) / inputs))
    return count if count >= _FEWEST_RAMPS else 0


def _ramped(rows: TrainingData) -> int:
    return sum(map(has_ramps, rows.coding.inputs, rows.numbers.T))


def best_networks(rows: TrainingData, tried: list[Fitted]) -> tuple[float, Fitted | None]:
    """The lowest validation error so far, and its part."""
    found = [(rows.error(one.validation), one) for one in tried if one.validation is not None]
    return min(found, key=lambda pair: pair[0], default=(math.inf, None))


def relevance(rows: TrainingData, tried: list[Fitted]) -> np.ndarray | None:
    """A gain for each input, from its sensitivity over the best networks so far."""
    _, best = best_networks(rows, tried)
    used = [bool(item.features) for item in rows.coding.inputs]
    if best is None or len(rows.x) < _ROWS_AN_INPUT * sum(used):
        return None
    gains = np.sqrt(best.part.sensitivity(rows.numbers) + 0.01)
    return gains / np.sqrt(np.square(gains[used]).mean())


def with_logs(coding: Coding, settings: FitSettings) -> Coding:
    """``model.log``, if it is set, holds for every part."""
    log = settings.model.log
    return coding if log == "auto" else coding._replace(shape=coding.shape._replace(log=log), log=log)


def backprop(
    rows: TrainingData,
    settings: FitSettings,
    name: str,
    coding: Coding | None,
    hidden: Any,
    *,
    lasso: float,
    decay: float,
    seed: int = 0,
    step: float = STEP,
    init_scale: float = 0.8,
    jitter: float = 0.0,
    work: float = 1.0,
) -> Recipe:
    """Back-propagation in small batches. A setting that the user has given holds."""
    model, solver, stop = settings.model, settings.solver, settings.stop
    outputs, jitter = rows.t.shape[1], solver.jitter or jitter
    count = len(rows.x) * (jitter_copies(len(rows.x)) if jitter else 1)
    if model.hidden in ("auto", "search"):
        depth = len(hidden) if model.depth == "auto" else model.depth
        hidden = [max(size, min(2 * outputs, 128)) for size in (hidden + hidden[-1:] * depth)[:depth]]
        model = replace(model, hidden=hidden)
    if model.init == "auto":
        model = replace(model, init="normalised", init_scale=init_scale * model.init_scale)

    solver = decided(
        replace(solver, name="bp", jitter=jitter),
        **small_batches(solver, count, model.activation, step, few_updates=wanted_device(settings) == "cuda"),
        lasso=lasso,
        decay=decay,
    )
    batch = count if solver.batch_size == "full" else solver.batch_size

    features = rows.x.shape[1] + (coding.shape.ramps * _ramped(rows) if coding else 0)
    epochs = min(max(_PASSED_ROWS / count, _FEWEST_EPOCHS), _MOST_EPOCHS) * work * min(max(batch / 32, 1), 8)
    epochs /= math.sqrt(
        max(count / _LARGE_TABLE, 1) * max(weight_count([features, *hidden, outputs]) / _LARGE_NETWORK, 1)
    )
    patience = max(round(_PATIENCE * epochs), 3) if stop.patience == "auto" else stop.patience
    stop = replace(
        stop, max_epochs=min(max(round(epochs), 3 * (patience or 0)), stop.max_epochs), patience=patience
    )
    prune = replace(settings.prune, name="redundant") if settings.prune.name == "auto" else settings.prune
    own = replace(
        settings, model=model, solver=solver, stop=stop, prune=prune, seed=settings.seed + (seed << 32)
    )
    refits = settings.solver.name == "auto" and rows.coding.task == "regression"
    return Recipe(name, coding and with_logs(coding, settings), own, _REFIT * refits)
