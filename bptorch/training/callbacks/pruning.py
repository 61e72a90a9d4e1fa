"""The pruning callback."""

import warnings
from typing import Any, Self

from lightning import Callback, Trainer
from torch import Tensor

from bptorch.ensembles.ensemble import Ensemble, cloned, copy_state
from bptorch.ensembles.pruner import Pruner
from bptorch.errors import InputError
from bptorch.settings import PruneSettings


class Pruning(Callback):
    """Removes the hidden nodes that a ``BPModule``'s networks do not need, by backward elimination.

    A round starts whenever all members have stopped. It removes a member's weakest nodes, and refits the
    next layer by least squares. The member then trains until its validation error is within the tolerance
    of its best. If that fails, the removal is undone and one of half the size is tried. A final training
    follows the last round.

    If the members stop together, their removals are evaluated together too, on the pooled folds.
    If the Trainer ends first, the remaining rounds run at once, with no training between them.

    Args:
        method: "dead_zone", "stepwise", or "both" in that order. Or "redundant": one quick round.
        width: A node is in the dead zone if its outgoing weights and its threshold lie within ±width.
        significance: The level of the stepwise F test.
        tolerance: The rise in validation RMSE, over the best seen, that the removals may cost.
    """

    def __init__(
        self,
        method: str = "both",
        *,
        width: float = PruneSettings.width,
        significance: float = PruneSettings.significance,
        tolerance: float = PruneSettings.tolerance,
    ) -> None:
        self.settings = PruneSettings(method, width, significance, tolerance)
        self.pruner: Pruner | None = None
        self._loaded: dict[str, Tensor] = {}
        self._unfinished: dict[str, Tensor] = {}  # the state before the final rounds; a resumed fit uses it

    @classmethod
    def of(cls, pruner: Pruner) -> Self:
        """The callback for a stage of a fit that has its pruner already."""
        callback = cls()
        callback.settings = pruner.settings
        callback.pruner = pruner
        return callback

    def state_dict(self) -> dict[str, Any]:
        return (
            {"tensors": cloned(self.pruner.tensors()), "unfinished": self._unfinished} if self.pruner else {}
        )

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._loaded = state_dict["tensors"]
        self._unfinished = state_dict["unfinished"]

    def on_fit_start(self, trainer: Trainer, module: Any) -> None:
        if not isinstance(ensemble := getattr(module, "ensemble", None), Ensemble):
            raise InputError(
                "pruning_needs_bpmodule",
                "Pruning works on a BPModule, not on {given}.",
                given=type(module).__name__,
            )
        if self.pruner is None or ensemble is not self.pruner.ensemble:
            self._unfinished = self._unfinished if self._loaded else {}
            self.pruner = Pruner(ensemble, self.settings)
            if self.pruner.obstacle:
                warnings.warn(self.pruner.obstacle, stacklevel=1)
        copy_state(self._loaded, self.pruner.tensors())
        self._loaded = {}

    def on_train_start(self, *_: Any) -> None:
        assert self.pruner
        ensemble = self.pruner.ensemble
        if self._unfinished.get("elapsed") == ensemble.elapsed:  # it has not been trained since
            copy_state(self._unfinished, ensemble.state() | self.pruner.tensors())
        self._unfinished = {}

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        assert self.pruner
        self.pruner.after_block()
        if trainer.current_epoch + 1 == trainer.max_epochs or trainer.global_step == trainer.max_steps:
            self.on_train_end()  # now, so that the last metrics and checkpoint are of the pruned networks

    def on_train_end(self, *_: Any) -> None:
        assert self.pruner
        if self.pruner.has_more:
            state = self.pruner.ensemble.state() | self.pruner.tensors()
            # The rates are left to any scheduler.
            self._unfinished = cloned(
                {key: tensor for key, tensor in state.items() if not key.endswith("rate")}
            )
        self.pruner.finish()
