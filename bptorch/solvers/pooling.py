"""Early stopping for all members at once, on the error of their folds pooled.

A member that stops on its few validation rows overfits them, so its error on them is too optimistic.
Here the back ends only train. After each block, its validation curves decide which epoch's weights to keep.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from bptorch.solvers.progress import NEVER, Progress, Stop
from bptorch.solvers.stopping import assess_epoch

_TRAIL_VALUES = 2**24  # bounds a block, whose averaged weights and row orders may all be held at once


def train_pooled(
    progress: Progress,
    run: Callable[[int], np.ndarray],
    averages: Callable[[int], Tensor],
    epochs: int,
    rows: int,
) -> np.ndarray:
    """Call ``run`` in blocks, with pooled early stopping, and return the curves of all blocks.

    ``averages`` gives the averaged weights after an epoch of the last block.
    """
    blocks = []
    while epochs and progress.running.any():
        running = progress.running
        patience = int(progress.patience[running].min())
        waited = int(progress.wait_count[0])
        target = float(progress.target_error[running].max())
        since = int(progress.averaged[running].max())
        # A block ends wherever a stop is possible. The target is checked after 1, 2, 4, 8... epochs.
        next_check = (1 << since.bit_length()) - since if target >= 0 else NEVER
        length = min(epochs, patience - waited, next_check, _TRAIL_VALUES // max(progress.kept.numel(), rows))
        curves = run(max(length, 1))
        _keep_best(progress, curves[:, :, 1], averages)
        reached = len(curves) == next_check and progress.pool(progress.kept_error)[0] <= target
        if reached or progress.wait_count[0] >= patience:
            progress.stop[progress.running] = Stop.PATIENCE
        blocks.append(curves)
        epochs -= len(curves)
    return np.concatenate(blocks)


def _keep_best(progress: Progress, curves: np.ndarray, averages: Callable[[int], Tensor]) -> None:
    """The stopping rule, on the pooled error. A stopped member counts with its last value."""
    rule = progress.rule
    ran = np.isfinite(curves)
    errors = np.vstack([progress.latest_error.numpy(force=True), curves])
    errors = np.take_along_axis(errors, np.maximum.accumulate(ran * np.arange(1, len(ran) + 1)[:, None]), 0)
    weights = progress.fold_weight.numpy(force=True) * (
        ran | (progress.stop != Stop.DIVERGED).numpy(force=True)
    )

    def pooled(values: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return (np.where(weight > 0, values, 0) * weight).sum(axis=-1) / weight.sum(axis=-1).clip(1e-300)

    kept, best = (tensor.numpy(force=True) for tensor in (progress.kept_error, progress.best_error))
    chosen = None
    waited = int(progress.wait_count[0])
    counts = (weights > 0).sum(axis=1).tolist()
    for epoch, error in enumerate(pooled(errors, weights).tolist()):
        if not epoch or counts[epoch] != counts[epoch - 1]:  # a member that diverged leaves the pool
            kept_error, best_error = (float(pooled(values, weights[epoch])) for values in (kept, best))
        keep, gained, waited = assess_epoch(
            error, kept_error, best_error, waited, rule.early, rule.min_gain, rule.min_fall
        )
        if keep:
            chosen = epoch
            kept = errors[epoch]
            kept_error = error
        if gained:
            best, best_error = errors[epoch], error
    if chosen is not None:
        progress.kept.copy_(averages(chosen))
    progress.wait_count.fill_(waited)
    for name, values in (("kept_error", kept), ("best_error", best), ("latest_error", errors[-1])):
        progress.get_buffer(name).copy_(torch.from_numpy(values))
