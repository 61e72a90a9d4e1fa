"""An ensemble's curves, in memory that grows only with the logarithm of its epochs."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from bptorch.ensembles.record import History

_POINTS_PER_OCTAVE = 32


def thinned_epochs(limit: int) -> np.ndarray:
    """The epochs to record, up to at least ``limit``: all at first, then a fixed number per doubling."""
    first = np.arange(1, _POINTS_PER_OCTAVE + 1)
    doublings = range(((min(limit, 2**48) - 1) // _POINTS_PER_OCTAVE).bit_length())
    return np.concatenate([first, *((first + _POINTS_PER_OCTAVE) << doubling for doubling in doublings)])


class Recorder:
    """Records the members' curves at the thinned epochs.

    Each point holds a member's latest epoch within the point's interval, so a curve includes its last epoch.
    """

    def __init__(self, names: Sequence[str], members: int, max_epochs: int) -> None:
        self.names = list(names)
        self.ends = thinned_epochs(max_epochs)
        self.epochs = np.zeros((members, len(self.ends)), np.int64)
        self.values = np.full((members, len(self.ends), len(names)), np.nan, np.float32)

    def state(self) -> dict[str, Tensor]:
        return {"epochs": torch.from_numpy(self.epochs), "values": torch.from_numpy(self.values)}

    def add(self, before: np.ndarray, after: np.ndarray, curves: np.ndarray, nodes: np.ndarray) -> None:
        """Record a block of ``curves``, (epochs, members, curves).

        ``before`` and ``after`` are each member's epoch counts at the start and the end of the block.
        """
        first, last = np.searchsorted(self.ends, [before.min() + 1, after.max()])
        ends = self.ends[first : last + 1]
        starts = np.append(0, self.ends)[first : last + 1]
        latest = np.minimum(ends, after[:, None])
        member, point = np.nonzero((latest > before[:, None]) & (latest > starts))
        epoch = latest[member, point]
        self.epochs[member, first + point] = epoch
        values = np.column_stack([curves[epoch - before[member] - 1, member], nodes[member]])
        self.values[member, first + point] = values.clip(-1e38, 1e38)

    def set_nodes(self, nodes: np.ndarray) -> None:
        """Update the latest node counts, for removals that were made after the last epoch."""
        self.values[np.arange(len(self.epochs)), self.epochs.argmax(axis=1), -1] = nodes

    def latest(self) -> np.ndarray:
        """Each member's latest values, (members, curves)."""
        return self.values[np.arange(len(self.epochs)), self.epochs.argmax(axis=1)]

    def history(self) -> History:
        used = int(self.epochs.any(axis=0).sum())
        epochs = np.where(self.epochs > 0, self.epochs, np.nan)[:, :used].T
        return History(epochs, dict(zip(self.names, self.values[:, :used].T, strict=True)))


def side_by_side(histories: Sequence[History]) -> History:
    """Join several ensembles' histories, as if all members were in one ensemble."""
    points = max(len(history.epochs) for history in histories)

    def joined(name: str | None) -> np.ndarray:
        parts = [
            history.epochs if name is None else history.curves.get(name, history.epochs * np.nan)
            for history in histories
        ]
        return np.hstack(
            [np.pad(part, ((0, points - len(part)), (0, 0)), constant_values=np.nan) for part in parts]
        )

    names = dict.fromkeys(name for history in histories for name in history.curves)
    return History(joined(None), {name: joined(name) for name in names})
