"""The solvers and back ends by name, and which of them a job gets on which device."""

import logging
import os
from functools import cache
from importlib.util import find_spec
from pkgutil import resolve_name

import torch

from bptorch.errors import InputError, missing_extra
from bptorch.messages import Message
from bptorch.nn.sizing import weight_count
from bptorch.settings import PLAIN, PRUNINGS, FitSettings, flattened
from bptorch.solvers.backprop.autograd import Backprop
from bptorch.solvers.backprop.matrix import MatrixBackprop
from bptorch.solvers.backprop.numba.backend import CompiledBackprop
from bptorch.solvers.backprop.triton.limits import unfit
from bptorch.solvers.base import Solver
from bptorch.solvers.devices import is_quick_in_float64, usable_gpu
from bptorch.solvers.direct import Direct
from bptorch.solvers.hyperparameters import Hyperparameters
from bptorch.solvers.immune import Immune
from bptorch.solvers.levenberg.solver import LevenbergMarquardt

SOLVERS: dict[str, type[Solver]] = {"bp": Backprop, "lm": LevenbergMarquardt, "direct": Direct, "iga": Immune}
BACKENDS = {"torch": Backprop, "matrix": MatrixBackprop, "compiled": CompiledBackprop}
# Multiplications in one step, past which matrix products outweigh the cost of calling torch.
_MATRIX_WORK = 2_000_000
_MATRIX_BATCH = 64  # the matrix back end also needs at least this many rows in a batch
_MATRIX_WEIGHTS = 3_000  # and more weights than this in a member
# The number of weights up to which the compiled kernel is faster on one core. The limit is lower for a full
# batch, for which the kernel makes a second forward pass.
_KERNEL_WEIGHTS, _FULL_KERNEL_WEIGHTS = 400_000, 50_000
_GPU_WORK = 200_000_000
# A core takes some tens of nanoseconds for a small network's row, and a program of the fused kernel is
# estimated at ten times that. So the kernel needs this many members for each core to draw level.
_FUSED_MEMBERS_A_CORE = 10
_FUSED = "bptorch.solvers.backprop.triton.backend:FusedBackprop"
_UNUSED_BY_RULE = {
    "printed": ["tolerance"],
    "multiplicative": ["adapt_step"],
    "off": ["adapt_step", "tolerance"],
}


def solver_class(settings: FitSettings, name: str | None = None) -> type[Solver]:
    """The class of the solver ``name``, by default that of the settings. ``auto`` counts as bp.

    For bp, this is the back end that the settings name, if any.
    """
    name = name or settings.solver.name
    backend = settings.solver.backend
    if name not in ("bp", "auto"):
        return SOLVERS[name]
    if backend == "fused":
        with missing_extra("gpu", "solver.backend=fused"):
            return resolve_name(_FUSED)
    return BACKENDS.get(backend, Backprop)


def solvers_of(settings: FitSettings) -> list[type[Solver]]:
    """The solvers whose settings and precision a fit needs. ``auto`` has two, with bp first."""
    return [solver_class(settings), *([LevenbergMarquardt] if settings.solver.name == "auto" else [])]


def needs_gpu(settings: FitSettings, name: str | None = None) -> bool:
    """Whether the settings ask for a GPU. Unlike ``wanted_device``, this does not open one."""
    return settings.trainer.accelerator == "gpu" or "cpu" not in solver_class(settings, name).devices


def wanted_device(settings: FitSettings, name: str | None = None) -> str | None:
    """The kind of device that the settings require, if any. Raises an error if it is not available."""
    asked = settings.trainer.accelerator
    devices = solver_class(settings, name).devices
    if asked not in ("auto", *devices):
        raise InputError(
            "backend_on_other_device",
            "solver.backend={backend} cannot run with trainer.accelerator={asked}.",
            backend=settings.solver.backend,
            asked=asked,
            overrides=[{"solver.backend": "auto"}, {"trainer.accelerator": "auto"}],
        )
    if needs_gpu(settings, name):
        if not usable_gpu():
            raise InputError(
                "no_gpu",
                "A GPU was asked for, but torch {version} finds no usable CUDA GPU here. Leave "
                "trainer.accelerator and solver.backend at auto, or install a CUDA build of torch.",
                version=torch.__version__,
                overrides=[{"trainer.accelerator": "auto", "solver.backend": "auto"}],
            )
        return "cuda"
    return "cpu" if asked == "cpu" or "gpu" not in devices or settings.trainer.processes > 1 else None


def batches_by_default(settings: FitSettings, name: str) -> bool:
    """Whether bp defaults to batches. On a GPU, even a one-row update costs dozens of kernel launches."""
    solver = settings.solver
    automatic = name == "bp" and solver.batch_size == "auto" and solver.backend != "fused"
    return automatic and wanted_device(settings) == "cuda"


def cpu_threads(settings: FitSettings) -> int:
    trainer = settings.trainer
    return max(
        1, int(torch.get_num_threads() // trainer.devices if trainer.threads == "auto" else trainer.threads)
    )


def choose_solver(
    settings: FitSettings,
    name: str,
    hyperparameters: Hyperparameters,
    members: int,
    sizes: list[int],
    output: str,
    rows: int,
) -> tuple[type[Solver], torch.device]:
    """The solver's class and device for a job.

    The number of threads must not affect the back end, because they differ in their last digits.
    """
    solver = solver_class(settings, name)
    weights = weight_count(sizes)
    work = _step_work(solver, hyperparameters, members, sizes, rows)
    kind = wanted_device(settings, name)
    gpu = usable_gpu() if kind == "cuda" or (kind is None and work >= _GPU_WORK) else None
    if gpu and kind is None and (solver.double or settings.trainer.double) and not is_quick_in_float64(gpu):
        gpu = None
    batch = hyperparameters.batch_rows(rows)
    if solver is Backprop and settings.solver.backend == "auto":
        wide = batch >= _MATRIX_BATCH and weights > _MATRIX_WEIGHTS and work >= _MATRIX_WORK
        if members > 1:  # the kernel uses one thread per member, so a single member would leave threads idle
            wide &= weights > (_KERNEL_WEIGHTS if batch < rows else _FULL_KERNEL_WEIGHTS)
        solver = MatrixBackprop if wide or gpu else CompiledBackprop
        if gpu and _fuses(settings, sizes, output, batch, gpu):
            solver = resolve_name(_FUSED)
    if gpu and batch == 1 and solver in (Backprop, MatrixBackprop) and work < _GPU_WORK:
        _warn_of_single_rows()
    return solver, gpu or torch.device("cpu")


def _step_work(
    solver: type[Solver], hyperparameters: Hyperparameters, members: int, sizes: list[int], rows: int
) -> int:
    weights = weight_count(sizes)
    return members * weights * solver.step_work(hyperparameters, weights, rows)


def gains_from_gpu(
    solver: type[Solver], hyperparameters: Hyperparameters, members: int, sizes: list[int], rows: int
) -> bool:
    """An estimate of whether a GPU trains this job more quickly than the CPU does."""
    if solver.fused and members >= _FUSED_MEMBERS_A_CORE * (os.cpu_count() or 1):
        return True
    return _step_work(solver, hyperparameters, members, sizes, rows) >= _GPU_WORK


def _fuses(settings: FitSettings, sizes: list[int], output: str, batch: int, gpu: torch.device) -> bool:
    if unfit(sizes, batch) or not find_spec("triton"):
        return False
    passes = resolve_name("bptorch.solvers.backprop.triton.trial:passes")
    dtype = torch.float64 if settings.trainer.double else torch.float32
    return bool(
        passes(tuple(sizes), settings.model.activation, output, settings.solver.adapt, batch, dtype, gpu)
    )


@cache
def _warn_of_single_rows() -> None:
    logging.getLogger("bptorch").warning(
        "Warning: without the fused kernel, training row by row is very slow on a GPU. "
        "Set solver.batch_size=auto or trainer.accelerator=cpu."
    )


def unused_settings(settings: FitSettings) -> list[Message]:
    """A sentence for each choice that leaves a changed setting with no effect."""
    defaults = flattened(FitSettings())
    given = flattened(settings)
    prune = settings.prune.name
    hidden = settings.model.hidden
    adapt = settings.solver.adapt
    used = {key for solver in solvers_of(settings) for key in solver.uses}
    used -= {"solver.relevance"} if settings.solver.name == "auto" else set()  # auto always turns it on
    if "solver.start" in used and settings.solver.start == "iga":
        used |= set(Immune.uses)
    of_pruning = {f"prune.{key}" for key in PRUNINGS["both"] if key not in PRUNINGS[prune]}
    idle = {
        f"solver={settings.solver.name}": {key for solver in SOLVERS.values() for key in solver.uses} - used,
        f"solver.adapt={adapt}": used & {f"solver.{key}" for key in _UNUSED_BY_RULE.get(adapt, [])},
        f"prune={prune}": of_pruning,
        f"model.combine={settings.model.combine}": set()
        if settings.model.combine == "distil"
        else {"model.distil_weights"},
        f"model.hidden={hidden}": {
            key for key, user in (("model.sqrt_constant", "sqrt"), ("model.depth", "auto")) if hidden != user
        },
    }
    changed = {
        key
        for key in defaults
        if given[key] not in (defaults[key], PLAIN.get(key.rpartition(".")[2], defaults[key]))
    }
    found = {choice: sorted(keys & changed) for choice, keys in idle.items()}
    return [
        Message(
            "unused_settings",
            "{choice} does not use {keys:60}.",
            choice=choice,
            keys=keys,
            overrides=[{key: defaults[key] for key in keys}],
            warning=True,
        )
        for choice, keys in found.items()
        if keys
    ]
