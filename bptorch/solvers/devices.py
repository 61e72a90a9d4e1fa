"""Finding a GPU to train on."""

from functools import cache
from timeit import repeat

import torch

_SIDE = 1_024  # of the matrices that are timed
_CLEAR_GAIN = 2.0  # so that the noise of a timing seldom changes the device, and with it the last digits


def usable_gpu() -> torch.device | None:
    """The current CUDA device, unless this build of torch has no code for it."""
    if not torch.cuda.is_available():
        return None
    device = torch.device("cuda", torch.cuda.current_device())
    return device if _computes(device) else None


@cache
def _computes(device: torch.device) -> bool:
    try:
        return bool(torch.ones(2, device=device).sum() == 2)
    except RuntimeError:
        return False


@cache
def is_quick_in_float64(gpu: torch.device) -> bool:
    """Whether the GPU clearly beats the CPU. Most cards are built for float32 only."""
    return _CLEAR_GAIN * _product_seconds(gpu) < _product_seconds(torch.device("cpu"))


def _product_seconds(device: torch.device) -> float:
    matrix = torch.ones(_SIDE, _SIDE, dtype=torch.float64, device=device)
    return min(repeat(lambda: (matrix @ matrix)[0, 0].item(), number=1, repeat=3))  # ``item`` waits for a GPU
