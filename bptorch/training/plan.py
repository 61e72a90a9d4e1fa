"""From settings to a stack that is ready to train: every ``auto`` is decided here, by the job's size."""

import math
from itertools import pairwise

import torch

from bptorch.errors import TooLargeError
from bptorch.network import MLP
from bptorch.settings import FitSettings
from bptorch.solvers.backprop import batch_rows
from bptorch.solvers.distributed import over_processes
from bptorch.solvers.progress import Progress, StopRule
from bptorch.structure.sizing import hidden_sizes
from bptorch.training.examples import Examples
from bptorch.training.hardware import choose_device, choose_solver, thread_count
from bptorch.training.stack import Stack

MOST_WEIGHTS = 50_000_000  # over all members, and all antibodies of the immune algorithm
MOST_LM_WEIGHTS = 3_000  # of one member: each epoch factorises a square matrix of this size
MOST_DIRECT_NODES, MOST_DIRECT_VALUES = 5_000, 200_000_000
NEVER = 2**62

_FORECAST_SCALE = 0.5
_PATIENT_UPDATES = 150_000  # back-propagation waits about this long for a gain
_PATIENCE = {"lm": 40, "iga": 100, "direct": 1}


def weight_count(sizes: list[int]) -> int:
    return sum((inputs + 1) * nodes for inputs, nodes in pairwise(sizes))


def layer_sizes(examples: Examples, settings: FitSettings) -> list[int]:
    (rows, inputs), outputs = examples.x.shape, examples.t.shape[1]
    if settings.solver.name == "direct" and settings.model.hidden == "auto":  # fixed nodes must be many
        return [inputs, min(max(rows // 2, 2), 200), outputs]
    return [inputs, *hidden_sizes(settings.model, inputs, outputs), outputs]


def solves_exactly(examples: Examples, settings: FitSettings) -> bool:
    """Whether this is the direct solve with as many unknowns as rows, which needs every row."""
    return settings.solver.name == "direct" and layer_sizes(examples, settings)[-2] + 1 == len(examples.x)


def needs_folds(examples: Examples, settings: FitSettings) -> bool:
    wanted = settings.stop.patience is not None or settings.prune.name != "none"
    return wanted and examples.can_validate and not solves_exactly(examples, settings)


def usual_patience(rows: int, settings: FitSettings) -> int:
    """``stop.patience`` if it is a number, or else the epochs that suit the solver and the table."""
    if not isinstance(settings.stop.patience, str | None):
        return int(settings.stop.patience)
    if settings.solver.name in _PATIENCE:
        return _PATIENCE[settings.solver.name]
    updates = math.ceil(rows / batch_rows(settings.solver, rows))
    return min(max(_PATIENT_UPDATES // updates, 20), 2_000)


def check_size(sizes: list[int], rows: int, settings: FitSettings) -> None:
    weights, solver = weight_count(sizes), settings.solver
    shape = "-".join(map(str, sizes))
    copies = settings.model.members * (solver.iga.population if solver.name == "iga" else 1)
    if weights * copies > MOST_WEIGHTS:
        raise TooLargeError(
            f"{copies:,} networks of shape {shape} have {weights * copies:,} weights; the limit is "
            f"{MOST_WEIGHTS:,}. Lower model.hidden or model.members."
        )
    if solver.name == "lm" and weights > MOST_LM_WEIGHTS:
        raise TooLargeError(
            f"A {shape} network has {weights:,} weights, and solver=lm takes at most {MOST_LM_WEIGHTS:,}. "
            "Use solver=bp or solver=auto, or lower model.hidden."
        )
    widest = max(sizes[1:-1])
    if solver.name == "direct" and (widest > MOST_DIRECT_NODES or widest * rows > MOST_DIRECT_VALUES):
        raise TooLargeError(
            f"{widest:,} nodes on {rows:,} rows are too much memory for solver=direct: its limits are "
            f"{MOST_DIRECT_NODES:,} nodes and {MOST_DIRECT_VALUES:,} for nodes times rows. "
            "Lower model.hidden, or use solver=bp."
        )


def build_stack(examples: Examples, settings: FitSettings, validates: bool | None = None) -> Stack:
    model, solver, stop = settings.model, settings.solver, settings.stop
    sizes, rows = layer_sizes(examples, settings), len(examples.x)
    check_size(sizes, rows, settings)
    dtype = torch.float64 if settings.trainer.double or solver.name in ("lm", "direct") else torch.float32
    forecasts = examples.blank.trend is not None
    network = MLP(
        sizes,
        model.activation,
        examples.blank.output,
        members=model.members,
        init=model.init,
        init_scale=model.init_scale * (_FORECAST_SCALE if forecasts else 1),
        seed=settings.seed,
        dtype=dtype,
    )
    if forecasts:  # start as the linear trend: what a random start adds would show beyond the training range
        network.weights[-1].detach().zero_()
    validates = needs_folds(examples, settings) if validates is None else validates
    problem = examples.jittered(solver.jitter, settings.seed).problem(model.members, validates, dtype)
    rows = len(problem.x)

    goal = torch.full((model.members,), -1.0, dtype=torch.float64)
    for value, count in (
        (stop.sse, rows // len(examples.x)),
        (stop.mse, problem.train_counts.double() * sizes[-1]),
    ):
        if value is not None:
            goal = goal.clamp(min=value / examples.unit / examples.unit * count)
    rule = StopRule(
        max_epochs=int(
            min(stop.max_epochs, solver.iga.generations) if solver.name == "iga" else stop.max_epochs
        ),
        early=stop.patience is not None,
        min_gain=float(stop.min_gain),
        min_fall=1e-4 if examples.blank.task == "classification" else 1e-7,
        average=float(solver.average if solver.name == "bp" else 0),
    )
    patience = NEVER if stop.patience is None else usual_patience(rows, settings)
    progress = Progress(network, problem, rule, patience, goal)
    progress.has_goal |= bool(stop.milestones)

    device = choose_device(settings, weight_count(sizes), rows)
    parts = network.to(device), problem.to(device), progress.to(device)
    kind = choose_solver(settings, sizes, weight_count(sizes), rows, device)
    built = kind(*parts, solver, settings.seed, thread_count(settings, device))
    return Stack(examples, over_processes(built), settings).to(device)
