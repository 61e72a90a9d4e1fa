"""The solvers and back ends by name, and which of them a job gets on which device."""

import logging
from functools import cache
from importlib.util import find_spec
from pkgutil import resolve_name

import torch

from bptorch.errors import InputError, missing_extra
from bptorch.nn.sizing import weight_count
from bptorch.settings import PLAIN, PRUNINGS, FitSettings, flattened
from bptorch.solvers.backprop.autograd import Backprop, batch_rows
from bptorch.solvers.backprop.matrix import MatrixBackprop
from bptorch.solvers.backprop.numba.backend import CompiledBackprop
from bptorch.solvers.backprop.triton.limits import unfit
from bptorch.solvers.base import Solver
from bptorch.solvers.devices import usable_gpu
from bptorch.solvers.direct import Direct
from bptorch.solvers.immune import Immune
from bptorch.solvers.levenberg.solver import LevenbergMarquardt

SOLVERS: dict[str, type[Solver]] = {"bp": Backprop, "lm": LevenbergMarquardt, "direct": Direct, "iga": Immune}
BACKENDS = {"torch": Backprop, "matrix": MatrixBackprop, "compiled": CompiledBackprop}
# Multiplications in one step, past which matrix products outweigh the cost of calling torch.
_MATRIX_WORK, _MATRIX_BATCH, _MATRIX_WEIGHTS = 2_000_000, 64, 3_000
# The weights up to which the kernel is quicker on a core. For a full batch, it makes a second forward pass.
_KERNEL_WEIGHTS, _FULL_KERNEL_WEIGHTS = 400_000, 50_000
_GPU_WORK = 200_000_000
_FUSED = "bptorch.solvers.backprop.triton.backend:FusedBackprop"
_UNUSED_BY_RULE = {
    "printed": ["tolerance"],
    "multiplicative": ["adapt_step"],
    "off": ["adapt_step", "tolerance"],
}


def solvers_of(settings: FitSettings) -> list[type[Solver]]:
    """The solver that the settings name, as its back end if they name that. ``auto`` has two, bp first."""
    solvers, backend = SOLVERS, settings.solver.backend
    if backend == "fused":
        with missing_extra("gpu", "solver.backend=fused"):
            solvers = solvers | {"bp": resolve_name(_FUSED)}
    elif backend != "auto":
        solvers = solvers | {"bp": BACKENDS[backend]}
    names = ["bp", "lm"] if settings.solver.name == "auto" else [settings.solver.name]
    return [solvers[name] for name in names]


def wanted_device(settings: FitSettings) -> str | None:
    """The kind of device that the settings insist on, once it is sure to be there."""
    asked, devices = settings.trainer.accelerator, solvers_of(settings)[0].devices
    if asked not in ("auto", *devices):
        raise InputError(
            f"solver.backend={settings.solver.backend} cannot run with trainer.accelerator={asked}."
        )
    if asked == "gpu" or "cpu" not in devices:
        if not usable_gpu():
            raise InputError(
                f"A GPU was asked for, but torch {torch.__version__} finds no usable CUDA GPU here. "
                "Leave trainer.accelerator and solver.backend at auto, or install a CUDA build of torch."
            )
        return "cuda"
    return "cpu" if asked == "cpu" or "gpu" not in devices or settings.trainer.processes > 1 else None


def batches_by_default(settings: FitSettings) -> bool:
    """On a GPU, every update costs dozens of launches, however few its rows."""
    solver = settings.solver
    left_to_us = solver.name == "bp" and solver.batch_size == "auto" and solver.backend != "fused"
    return left_to_us and wanted_device(settings) == "cuda"


def cpu_threads(settings: FitSettings) -> int:
    trainer = settings.trainer
    return max(
        1, int(torch.get_num_threads() // trainer.devices if trainer.threads == "auto" else trainer.threads)
    )


def choose_solver(
    settings: FitSettings, sizes: list[int], output: str, rows: int
) -> tuple[type[Solver], torch.device]:
    solver, weights = solvers_of(settings)[0], weight_count(sizes)
    work = settings.model.members * weights * solver.step_work(settings.solver, weights, rows)
    kind = wanted_device(settings) or ("cuda" if work >= _GPU_WORK else "cpu")
    gpu = usable_gpu() if kind == "cuda" else None
    batch = batch_rows(settings.solver, rows)
    if solver is Backprop and settings.solver.backend == "auto":
        wide = batch >= _MATRIX_BATCH and weights > _MATRIX_WEIGHTS and work >= _MATRIX_WORK
        busy = 2 * settings.model.members > cpu_threads(settings)  # the kernel gives a member one thread
        wide &= not (busy and weights <= (_KERNEL_WEIGHTS if batch < rows else _FULL_KERNEL_WEIGHTS))
        solver = MatrixBackprop if wide or gpu else CompiledBackprop
        if gpu and batch == 1 and _fuses(settings, sizes, output, gpu):
            solver = resolve_name(_FUSED)
    if gpu and batch == 1 and solver in (Backprop, MatrixBackprop) and work < _GPU_WORK:
        _warn_of_single_rows()
    return solver, gpu or torch.device("cpu")


def _fuses(settings: FitSettings, sizes: list[int], output: str, gpu: torch.device) -> bool:
    if unfit(sizes, 1) or not find_spec("triton"):
        return False
    passes = resolve_name("bptorch.solvers.backprop.triton.trial:passes")
    dtype = torch.float64 if settings.trainer.double else torch.float32
    return bool(passes(tuple(sizes), settings.model.activation, output, dtype, gpu))


@cache
def _warn_of_single_rows() -> None:
    logging.getLogger("bptorch").warning(
        "Warning: without the fused kernel, learning row by row is very slow on a GPU. "
        "Set solver.batch_size=auto or trainer.accelerator=cpu."
    )


def unused_settings(settings: FitSettings) -> list[str]:
    """A sentence for each choice that leaves a changed setting with no effect."""
    defaults, given = flattened(FitSettings()), flattened(settings)
    prune, hidden, adapt = settings.prune.name, settings.model.hidden, settings.solver.adapt
    used = {key for solver in solvers_of(settings) for key in solver.uses}
    used -= {"solver.relevance"} if settings.solver.name == "auto" else set()  # which always turns it on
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
    return [f"{choice} does not use {', '.join(keys)}." for choice, keys in found.items() if keys]
