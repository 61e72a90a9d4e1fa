"""The callback that keeps a stack's weights at several error goals, to draw how the fit improves."""

from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from torch import Tensor

from bptorch.solvers.progress import Stop
from bptorch.training.record import Snapshot
from bptorch.training.stack import Stack


class Milestones(Callback):
    """Each milestone is the goal for a while. Once every member has stopped, those that reached it go on."""

    def __init__(self, stack: Stack, milestones: list[float]) -> None:
        self.stack, self.goals = stack, sorted(milestones, reverse=True)
        progress = stack.progress
        self.final_goal, self.passed = progress.goal.clone(), torch.tensor(0)
        self.weights = progress.kept.repeat(1 + len(milestones), 1, 1)  # the first are the starting weights
        self.epochs = torch.full_like(progress.epochs, -1).repeat(1 + len(milestones), 1)
        self.epochs[0] = 0
        self._aim()

    def state(self) -> dict[str, Tensor]:
        return {"passed": self.passed, "weights": self.weights, "epochs": self.epochs}

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        stack, progress = self.stack, self.stack.progress
        while self.passed < len(self.goals) and not progress.running.any():
            error = stack.problem.train_sse(stack.network, progress.kept)
            reached = progress.stop == Stop.GOAL
            stage = reached & (error <= self._milestone() * (1 + 1e-4))
            self.passed += 1
            self.weights[self.passed, stage], self.epochs[self.passed, stage] = (
                progress.kept[stage],
                progress.epochs[stage],
            )
            onward = reached & (progress.goal > self.final_goal) & (error > self.final_goal)
            self._aim()
            progress.revive(onward)

    def snapshots(self, member: int) -> list[Snapshot]:
        """Call this before pruning, which changes what the weights mean."""
        network, examples = self.stack.network, self.stack.examples
        return [
            Snapshot(goal, int(epochs[member]), examples.model([network.member(member, weights)]))
            for goal, epochs, weights in zip([None, *self.goals], self.epochs, self.weights, strict=True)
            if epochs[member] >= 0
        ]

    def _milestone(self) -> float:
        unit = self.stack.examples.unit
        return self.goals[self.passed] / unit / unit if self.passed < len(self.goals) else -1.0

    def _aim(self) -> None:
        self.stack.progress.goal.copy_(self.final_goal.clamp(min=self._milestone()))
