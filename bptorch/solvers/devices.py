"""Finding a GPU to train on."""

from functools import cache

import torch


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
