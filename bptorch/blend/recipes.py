"""The ensembles of the default blend. The table's shape, the task and the user's settings decide them.

Work is counted by formula and never by a clock, so that the seed fixes the result.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from bptorch.blend.candidates import Candidate
from bptorch.blend.features import Coding
from bptorch.ensembles.ensemble import MAIN
from bptorch.ensembles.recipe import Choices
from bptorch.ensembles.training_data import TrainingData, jitter_copies
from bptorch.model.shaping import Shape, has_ramps
from bptorch.nn.sizing import weight_count
from bptorch.settings import FitSettings
from bptorch.solvers.backprop.batching import STEP, small_batches
from bptorch.solvers.hyperparameters import Hyperparameters
from bptorch.solvers.registry import wanted_device

DEEP = (32, 16, 16)
_PASSED_ROWS = 150_000  # rows times epochs for each member, within the limits on epochs below
_FEWEST_EPOCHS, _MOST_EPOCHS = 75, 1_000
_LARGE_TABLE = 10_000  # above this many rows, the work grows only with their square root
_LARGE_NETWORK = 10_000  # above this many weights, the work grows only with their square root
_PATIENCE = 0.3  # as a fraction of the epochs
_FEWEST_RAMPS, _MOST_RAMPS = 3, 24  # for each input
_ALL_RAMPS = 480
_RAMP_CELLS = 20_000_000
_REFIT = 0.3
_FEW_ROWS = 3_000
_ROWS_FOR_SPARSE = 60  # with fewer rows per feature, irrelevant inputs do real harm


class Design(NamedTuple):
    """An ensemble that trains by mini-batch back-propagation. The user's settings override these values."""

    name: str  # also the key of its stage in a checkpoint
    coding: Coding | None
    hidden: Sequence[int]
    lasso: float
    decay: float
    seed: int = 0
    step: float = STEP
    init_scale: float = 0.8
    jitter: float = 0.0
    work: float = 1.0  # a factor on the epochs
    members: int | None = None


# For the residuals of another model: one small, strongly regularised ensemble.
CORRECTION = Design(MAIN, None, (24, 12), lasso=0.03, decay=0.02)


def networks_are_open(data: TrainingData, settings: FitSettings) -> bool:
    """Whether bptorch may design the networks. Any of the settings below asks for plain networks."""
    model = settings.model
    solver = settings.solver
    stop = settings.stop
    plain = (
        not (model.blend and model.scale and stop.pooled and data.can_validate),
        model.hidden != "auto" or model.output != "auto" or model.members == 1 or model.combine == "best",
        solver.name not in ("bp", "auto") or solver.start != "random" or solver.backend == "fused",
        stop.patience is None or stop.has_goal,
    )
    return not any(plain)


def usual_designs(data: TrainingData, settings: FitSettings) -> Iterator[Design]:
    """The default ensembles: flexible, smooth, sharp or noise-resistant, and for wide tables sparse."""
    count = len(data.x)
    ramps = ramp_count(data, settings, count**0.4)
    yield Design(
        "ramps" if ramps else "networks", Coding(Shape(ramps, reach=4)), DEEP, lasso=0.03, decay=0.02
    )
    smooth = Coding(Shape(log=True, reach=8), log=True, whiten=True, gain=1.5, by_relevance=True)
    yield Design("smooth", smooth, DEEP, lasso=0.02, decay=0.02, seed=1)
    if data.classifies and count < _FEW_ROWS:
        coarse = Coding(Shape(ramp_count(data, settings, 4), width=0.4, reach=4))
        yield Design("jittered", coarse, (48, 16), lasso=0.0, decay=0.3, seed=2, jitter=0.25, work=0.4)
    else:
        sharp = Coding(Shape(ramps, width=0.5, reach=4), whiten=True, gain=2)
        yield Design("sharp", sharp, (48, 24, 24), lasso=0.015, decay=0.01, seed=2, step=0.015, init_scale=1)
    if count < _ROWS_FOR_SPARSE * data.x.shape[1]:
        yield Design(
            "sparse", Coding(Shape(reach=8)), (32, 16), lasso=0.1, decay=0.01, seed=3, init_scale=0.4
        )


def ramp_count(data: TrainingData, settings: FitSettings, wanted: float) -> int:
    """The number of ramps for each input: ``wanted``, as far as the table's size allows."""
    if settings.model.ramps != "auto":
        return int(settings.model.ramps)
    inputs = _ramped_inputs(data) or 1
    count = int(min(max(wanted, 4), _MOST_RAMPS, min(_ALL_RAMPS, _RAMP_CELLS / len(data.x)) / inputs))
    return count if count >= _FEWEST_RAMPS else 0


def _ramped_inputs(data: TrainingData) -> int:
    return sum(map(has_ramps, data.schema.inputs, data.numbers.T))


def with_logs(coding: Coding, settings: FitSettings) -> Coding:
    """``model.log``, if it is set, holds for every part."""
    log = settings.model.log
    return coding if log == "auto" else coding._replace(shape=coding.shape._replace(log=log), log=log)


def backprop_candidate(data: TrainingData, settings: FitSettings, design: Design) -> Candidate:
    coding = design.coding and with_logs(design.coding, settings)
    candidate = Candidate.of(data, settings, design.name, backprop_choices(data, settings, design), coding)
    refits = settings.solver.name == "auto" and not data.classifies
    return replace(candidate, refit=_REFIT if refits else 0.0)


def backprop_choices(data: TrainingData, settings: FitSettings, design: Design) -> Choices:
    """The choices for a design. A setting that the user has given takes priority."""
    model = settings.model
    solver = settings.solver
    stop = settings.stop
    outputs = data.t.shape[1]
    jitter = solver.jitter or design.jitter
    rows = len(data.x) * (jitter_copies(len(data.x)) if jitter else 1)
    hidden = list(design.hidden)
    sizes_are_open = model.hidden in ("auto", "search")
    if sizes_are_open:
        depth = len(hidden) if model.depth == "auto" else model.depth
        hidden = [max(size, min(2 * outputs, 128)) for size in (hidden + hidden[-1:] * depth)[:depth]]
    batches = small_batches(solver, rows, model.activation, design.step, wanted_device(settings) == "cuda")
    hyperparameters = Hyperparameters.of(solver, **batches, lasso=design.lasso, decay=design.decay)
    batch = rows if hyperparameters.batch_size == "full" else hyperparameters.batch_size

    features = data.x.shape[1] + (design.coding.shape.ramps * _ramped_inputs(data) if design.coding else 0)
    weights = weight_count([features, *hidden, outputs])
    epochs = (
        min(max(_PASSED_ROWS / rows, _FEWEST_EPOCHS), _MOST_EPOCHS) * design.work * min(max(batch / 32, 1), 8)
    )
    epochs /= math.sqrt(max(rows / _LARGE_TABLE, 1) * max(weights / _LARGE_NETWORK, 1))
    patience = max(round(_PATIENCE * epochs), 3) if stop.patience == "auto" else stop.patience
    return Choices(
        solver="bp",
        hidden=hidden if sizes_are_open else None,
        members=design.members,
        init="normalised" if model.init == "auto" else None,
        init_factor=design.init_scale if model.init == "auto" else 1.0,
        hyperparameters=hyperparameters,
        jitter=jitter,
        validates=True,
        max_epochs=max(round(epochs), 3 * (patience or 0), 1),
        patience=patience,
        pruning="redundant" if settings.prune.name == "auto" else None,
        seed_offset=design.seed,
    )
