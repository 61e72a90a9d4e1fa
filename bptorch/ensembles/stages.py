"""A stage: one ensemble that trains until it has stopped. A fit is a fixed sequence of stages."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from bptorch.ensembles.ensemble import Ensemble
from bptorch.ensembles.milestones import Milestones
from bptorch.ensembles.pruner import Pruner


@dataclass(frozen=True)
class Stage:
    name: str  # its key in a checkpoint
    ensemble: Ensemble
    milestones: Milestones | None = None
    pruner: Pruner | None = None

    @property
    def hooks(self) -> list[Milestones | Pruner]:
        """The hooks that run between two blocks, in order. Each may restart stopped members."""
        return [hook for hook in (self.milestones, self.pruner) if hook]

    @cached_property
    def recipe_digest(self) -> Tensor:
        """A hash of the settings that control training. It leaves out the device and the threads."""
        recipe = self.ensemble.recipe
        text = repr([recipe.solver_name, recipe.hyperparameters, recipe.stop, recipe.prune, recipe.jitter])
        return torch.tensor(list(hashlib.sha256(text.encode()).digest()), dtype=torch.uint8)

    def tensors(self) -> dict[str, Tensor]:
        """Every live tensor that the rest of the stage depends on."""
        tensors = self.ensemble.state()
        for hook in self.hooks:
            tensors |= hook.tensors()
        return tensors

    @property
    def fraction_done(self) -> float:
        """An estimate only, because early stopping may end the stage at any time."""
        progress = self.ensemble.progress
        stopped = 1 - float(progress.running.numpy(force=True).mean())
        return min(max(stopped, int(self.ensemble.elapsed) / progress.rule.max_epochs), 1.0)


# Trains a stage block by block, and then finishes its hooks. After each block, it calls its second argument
# to ask whether to continue.
Loop = Callable[[Stage, Callable[[], bool]], None]


def plain_loop(stage: Stage, proceeds: Callable[[], bool]) -> None:
    """The same steps as in a Trainer, for a fit with no callback or logger."""
    ensemble = stage.ensemble
    while True:
        if not ensemble.idle:
            ensemble.train(ensemble.solver.optimiser.step, ensemble.recipe.epochs_per_step)
        for hook in stage.hooks:
            hook.after_block()
        if not proceeds():
            break
    for hook in stage.hooks:
        hook.finish()
