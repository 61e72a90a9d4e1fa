"""Where a stack trains: the device, the back end and the threads."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch
from threadpoolctl import ThreadpoolController

from bptorch.errors import InputError, TooLargeError, missing_extra
from bptorch.kernels.backend import CompiledBackprop
from bptorch.settings import FitSettings
from bptorch.solvers.backprop import Backprop, batch_rows
from bptorch.solvers.base import Solver
from bptorch.solvers.direct import Direct
from bptorch.solvers.immune import Immune
from bptorch.solvers.levenberg import LevenbergMarquardt
from bptorch.solvers.matrix import MatrixBackprop

_SOLVERS: dict[str, type[Solver]] = {"lm": LevenbergMarquardt, "direct": Direct, "iga": Immune}
# Multiplications in one step, past which matrix products outweigh the cost of calling torch.
_MATRIX_WORK, _MATRIX_BATCH, _MATRIX_WEIGHTS = 2_000_000, 4, 3_000
_GPU_WORK = 200_000_000
_LM_DISCOUNT = 100  # Levenberg-Marquardt works in float64 and waits for the device at every step


def _step_work(settings: FitSettings, weights: int, rows: int) -> int:
    solver = settings.solver
    reuse = {
        "bp": batch_rows(solver, rows),
        "lm": rows * weights // _LM_DISCOUNT,
        "iga": rows * solver.iga.population,
    }
    return settings.model.members * weights * reuse.get(solver.name, 0)


def wanted_device(settings: FitSettings) -> str | None:
    """The kind of device that the settings insist on, once it is sure to be there."""
    asked, backend = settings.trainer.accelerator, settings.solver.backend
    if (asked, backend) in (("gpu", "compiled"), ("cpu", "fused")):
        raise InputError(f"solver.backend={backend} cannot run with trainer.accelerator={asked}.")
    if asked == "gpu" or backend == "fused":
        if not torch.cuda.is_available():
            raise InputError(
                f"A GPU was asked for, but torch {torch.__version__} finds no CUDA GPU here. "
                "Leave trainer.accelerator and solver.backend at auto, or install a CUDA build of torch."
            )
        return "cuda"
    several = settings.trainer.processes > 1
    return "cpu" if asked == "cpu" or backend == "compiled" or several else None


def choose_device(settings: FitSettings, weights: int, rows: int) -> torch.device:
    large = _step_work(settings, weights, rows) >= _GPU_WORK
    kind = wanted_device(settings) or ("cuda" if large and torch.cuda.is_available() else "cpu")
    return torch.device("cuda", torch.cuda.current_device()) if kind == "cuda" else torch.device("cpu")


def choose_solver(
    settings: FitSettings, sizes: list[int], weights: int, rows: int, device: torch.device
) -> type[Solver]:
    solver = settings.solver
    if solver.name in _SOLVERS:
        return _SOLVERS[solver.name]
    batch = batch_rows(solver, rows)
    if solver.backend == "fused":
        from bptorch.fused.limits import unfit

        if reason := unfit(sizes, batch):
            raise TooLargeError(f"solver.backend=fused cannot train this: {reason}")
        with missing_extra("gpu", "solver.backend=fused"):
            from bptorch.fused.backend import FusedBackprop
        return FusedBackprop
    if solver.backend != "auto":
        return {"torch": Backprop, "matrix": MatrixBackprop, "compiled": CompiledBackprop}[solver.backend]
    wide = (
        batch >= _MATRIX_BATCH
        and weights > _MATRIX_WEIGHTS
        and _step_work(settings, weights, rows) >= _MATRIX_WORK
    )
    return MatrixBackprop if wide or device.type != "cpu" else CompiledBackprop


def thread_count(settings: FitSettings, device: torch.device) -> int:
    if device.type != "cpu":
        return 1
    threads = settings.trainer.threads
    return max(1, torch.get_num_threads() // settings.trainer.devices) if threads == "auto" else int(threads)


@contextmanager
def gpu_memory_explained() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise InputError(
            "The GPU ran out of memory. Lower model.members, model.hidden or solver.batch_size, "
            "or set trainer.accelerator=cpu."
        ) from error


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def library_threads(count: int) -> Iterator[None]:
    """Let torch use this many threads and NumPy one. Idle threads spin, and would slow the solver's own."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        with _libraries().limit(limits=1, user_api="blas"):
            yield
    finally:
        torch.set_num_threads(before)
