"""The solvers and back ends by name, and which of them a job gets on which device."""

from pkgutil import resolve_name

import torch

from bptorch.errors import InputError, missing_extra
from bptorch.nn.sizing import weight_count
from bptorch.settings import PLAIN, PRUNINGS, FitSettings, flattened
from bptorch.solvers.backprop.autograd import Backprop, batch_rows
from bptorch.solvers.backprop.matrix import MatrixBackprop
from bptorch.solvers.backprop.numba.backend import CompiledBackprop
from bptorch.solvers.base import Solver
from bptorch.solvers.direct import Direct
from bptorch.solvers.immune import Immune
from bptorch.solvers.levenberg.solver import LevenbergMarquardt

SOLVERS: dict[str, type[Solver]] = {"bp": Backprop, "lm": LevenbergMarquardt, "direct": Direct, "iga": Immune}
BACKENDS = {"torch": Backprop, "matrix": MatrixBackprop, "compiled": CompiledBackprop}
# Multiplications in one step, past which matrix products outweigh the cost of calling torch.
_MATRIX_WORK, _MATRIX_BATCH, _MATRIX_WEIGHTS = 2_000_000, 64, 3_000
_GPU_WORK = 200_000_000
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
            solvers = solvers | {"bp": resolve_name("bptorch.solvers.backprop.triton.backend:FusedBackprop")}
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
        if not torch.cuda.is_available():
            raise InputError(
                f"A GPU was asked for, but torch {torch.__version__} finds no CUDA GPU here. "
                "Leave trainer.accelerator and solver.backend at auto, or install a CUDA build of torch."
            )
        return "cuda"
    return "cpu" if asked == "cpu" or "gpu" not in devices or settings.trainer.processes > 1 else None


def choose_solver(settings: FitSettings, sizes: list[int], rows: int) -> tuple[type[Solver], torch.device]:
    solver, weights = solvers_of(settings)[0], weight_count(sizes)
    work = settings.model.members * weights * solver.step_work(settings.solver, weights, rows)
    kind = wanted_device(settings) or ("cuda" if work >= _GPU_WORK and torch.cuda.is_available() else "cpu")
    if solver is Backprop and settings.solver.backend == "auto":
        batched = batch_rows(settings.solver, rows) >= _MATRIX_BATCH
        wide = batched and weights > _MATRIX_WEIGHTS and work >= _MATRIX_WORK
        solver = MatrixBackprop if wide or kind == "cuda" else CompiledBackprop
    return solver, torch.device(f"cuda:{torch.cuda.current_device()}" if kind == "cuda" else "cpu")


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
