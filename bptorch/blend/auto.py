"""The candidates that ``solver=auto`` adds to the default blend. Each depends on the results so far."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from bptorch.blend.candidates import Candidate, TrainedPart, best_part
from bptorch.blend.features import Coding
from bptorch.blend.recipes import DEEP, Design, backprop_candidate, ramp_count, with_logs
from bptorch.ensembles.recipe import Choices, plain_hyperparameters
from bptorch.ensembles.training_data import TrainingData
from bptorch.model.shaping import Shape
from bptorch.nn.sizing import hidden_sizes, weight_count
from bptorch.settings import MOST_MEMBERS, FitSettings
from bptorch.solvers.levenberg.solver import WEIGHTS

_LARGE_TABLE = 2_000
_LITTLE_NOISE = 0.1  # the fraction of the targets' variance that is left unexplained
_PLAIN_UPDATES = 2_000_000  # for each member that trains row by row
_DIRECT_NODES = (300, 800)
_DIRECT_CELLS = 20_000_000
_DIRECT_FEATURES = 200
_DIRECT_RAMPED = 30
# The work of one Levenberg-Marquardt part, in seconds on one core as ``_epoch_work`` estimates them.
_WORK_A_ROW = 0.002
_LEAST_WORK, _MOST_WORK = 1.0, 30.0
_CLEAN_WORK = 3.0  # a factor on that work for data with little noise, where it may be the best solver
_LM_EPOCHS = 110  # the network's size is chosen so that the work allows this many epochs
_FEWEST_LM_EPOCHS = 30  # if the work allows fewer, the candidate is not tried
_RESIDUALS_A_WEIGHT = 1.5
# The ``refit`` and ``discount`` of a Levenberg-Marquardt part. With little noise, the errors of its members
# are mostly independent, so averaging removes more of them.
_CLEAN_LM = (1.0, 0.85)
_NOISY_LM = (0.4, 0.98)
_SMOOTH = 1.03  # times the lowest validation error


def further_candidates(
    data: TrainingData, settings: FitSettings, shaped: bool, trained: list[TrainedPart]
) -> Iterator[Callable[[], Candidate]]:
    """Yield a function that makes each candidate, so that one which is too large can be skipped.

    The caller adds to ``trained`` as it trains them. Unless ``shaped``, they use the plain features.
    """
    if shaped:
        for design in _backprop_designs(data, settings, trained):
            yield partial(backprop_candidate, data, settings, design)
        yield from _direct(data, settings)
    else:
        epochs = max(_PLAIN_UPDATES // len(data.x), 10)
        yield partial(Candidate.of, data, settings, "bp", _choices(data, settings, "bp", None, epochs))
        batches = Design("bp in batches", None, DEEP, lasso=0.02, decay=0.02, seed=1, work=3)
        yield partial(backprop_candidate, data, settings, batches)
    yield from _levenbergs(data, settings, shaped, trained)


def _choices(
    data: TrainingData, settings: FitSettings, solver: str, hidden: list[int] | None, epochs: int
) -> Choices:
    """The user's size is kept, if given. As sizes are chosen here, pruning needs a rule set by name."""
    return Choices(
        solver=solver,
        hidden=hidden if settings.model.hidden in ("auto", "search") else None,
        hyperparameters=replace(plain_hyperparameters(data, settings, solver), relevance=solver != "bp"),
        validates=True,
        max_epochs=epochs,
        pruning="none" if settings.prune.name in ("auto", "both") or solver == "direct" else None,
    )


def _has_little_noise(data: TrainingData, trained: list[TrainedPart]) -> bool:
    """Whether the best part leaves little unexplained. Another model's residuals count as noisy."""
    if data.classifies or data.dataset.residual:
        return False
    scale = data.spreads[0] if len(data.spreads) == 1 else 1
    return bool((best_part(data, trained)[0] / scale) ** 2 < _LITTLE_NOISE)


def _is_smooth(data: TrainingData, trained: list[TrainedPart]) -> bool:
    """Whether networks without ramps have done about as well as any."""
    without_ramps = [result for result in trained if result.part.name in ("smooth", "wide")]
    return best_part(data, without_ramps)[0] <= _SMOOTH * best_part(data, trained)[0]


def _backprop_designs(
    data: TrainingData, settings: FitSettings, trained: list[TrainedPart]
) -> Iterator[Design]:
    large = len(data.x) >= _LARGE_TABLE
    ramps = ramp_count(data, settings, 1.5 * len(data.x) ** 0.4)
    members = min(settings.model.members * (1 if large else 2), MOST_MEMBERS)
    steps = Coding(Shape(ramp_count(data, settings, len(data.x) ** 0.4), width=0.2, reach=4))
    yield Design("steps", steps, DEEP, lasso=0.02, decay=0.02, seed=4, members=members)
    focused = Coding(Shape(ramps, log=True, reach=4), log=True, by_relevance=True)
    yield Design("focused", focused, DEEP, lasso=0.03, decay=0.02, seed=5)
    if large and _is_smooth(data, trained):
        wide = Coding(Shape(reach=8), gain=1.5, by_relevance=True)
        yield Design("wide", wide, (64, 48, 32), lasso=0.01, decay=0.05, seed=7, step=0.01, work=4)
    elif large:
        fine = Coding(Shape(ramps, width=0.5, reach=4), whiten=True, gain=2, by_relevance=True)
        yield Design(
            "fine", fine, (64, 32, 32), lasso=0.01, decay=0.01, seed=6, step=0.01, init_scale=1, work=2.5
        )


def _direct(data: TrainingData, settings: FitSettings) -> Iterator[Callable[[], Candidate]]:
    count, features = data.x.shape
    nodes = min(int(np.clip(count, *_DIRECT_NODES)), _DIRECT_CELLS // count)
    if features <= _DIRECT_FEATURES and nodes >= _DIRECT_NODES[0]:
        ramps = 3 if features <= _DIRECT_RAMPED and settings.model.ramps else 0
        coding = with_logs(Coding(Shape(ramps, 0.5, log=True, reach=4)), settings)
        choices = _choices(data, settings, "direct", [nodes], 1)
        yield partial(Candidate.of, data, settings, "direct solve", choices, coding)


def _levenbergs(
    data: TrainingData, settings: FitSettings, shaped: bool, trained: list[TrainedPart]
) -> Iterator[Callable[[], Candidate]]:
    """Levenberg-Marquardt candidates: one hidden layer, and two where that may help.

    The layers are as wide as the number of rows and the work budget allow.
    """
    count, inputs = data.x.shape
    outputs = data.t.shape[1]
    clean = _has_little_noise(data, trained)
    members = settings.model.members
    sizes_are_open = settings.model.hidden in ("auto", "search")
    work = min(max(_WORK_A_ROW * count, _LEAST_WORK), _MOST_WORK)
    large = shaped and count >= _LARGE_TABLE
    if large and not (clean and _is_smooth(data, trained)):
        return
    work *= _CLEAN_WORK if clean or not shaped else 1
    if settings.stop.time_budget:
        work = settings.stop.time_budget / 4

    def affordable(hidden: list[int]) -> bool:
        sizes = [inputs, *hidden, outputs]
        cheap = _LM_EPOCHS * _epoch_work(sizes, count, members) <= work
        return cheap and weight_count(sizes) * _RESIDUALS_A_WEIGHT <= count * outputs

    def candidate(name: str, hidden: list[int], epochs: int) -> Candidate:
        choices = replace(_choices(data, settings, "lm", hidden, epochs), init_factor=len(hidden) ** 1.5)
        coding = with_logs(Coding(), settings) if shaped else None
        refit, discount = _CLEAN_LM if clean else _NOISY_LM
        return replace(Candidate.of(data, settings, name, choices, coding), refit=refit, discount=discount)

    shapes = {"lm": max(filter(affordable, ([width] for width in range(2, 25))), default=[2])}
    deep = max(filter(affordable, ([width, 2 * width // 3] for width in range(6, 49))), default=None)
    if deep and (clean or not shaped) and sizes_are_open:
        shapes = {"deep lm": deep} if large else shapes | {"deep lm": deep}
    for name, hidden in shapes.items():
        sizes = [
            inputs,
            *(hidden if sizes_are_open else hidden_sizes(settings.model, inputs, outputs)),
            outputs,
        ]
        epochs = min(int(work / _epoch_work(sizes, count, members)), 2 * _LM_EPOCHS)
        if (
            epochs >= _FEWEST_LM_EPOCHS
            and weight_count(sizes) <= WEIGHTS.most
            and sizes[-2] >= min(outputs, 8)
        ):
            yield partial(candidate, name, hidden, epochs)


def _epoch_work(sizes: list[int], rows: int, members: int) -> float:
    weights = weight_count(sizes)
    jacobian = rows * sizes[-1] * weights * (3 + weights / 40)
    return 0.005 + members * (jacobian + weights**2 * (15 + weights / 17)) * 1e-9
