"""Keeping an ensemble's weights at several error goals, to draw how the fit improves."""

import torch
from torch import Tensor

from bptorch.ensembles.ensemble import Ensemble
from bptorch.ensembles.record import Snapshot
from bptorch.model.part import Layer
from bptorch.solvers.progress import Stop, stored


class Milestones:
    """Makes each milestone the error goal in turn.

    When every member has stopped, those that reached the milestone continue towards the next one.
    """

    def __init__(self, ensemble: Ensemble) -> None:
        self.goals = sorted(ensemble.recipe.stop.milestones, reverse=True)
        self.ensemble = ensemble
        progress = ensemble.progress
        self.final_goal = progress.goal.clone()
        self.passed = torch.tensor(0)
        self.weights = progress.kept.repeat(1 + len(self.goals), 1, 1)  # the first are the starting weights
        self.epochs = torch.full_like(progress.epochs, -1).repeat(1 + len(self.goals), 1)
        self.epochs[0] = 0
        progress.goal.clamp_(min=self._milestone())

    def tensors(self) -> dict[str, Tensor]:
        return stored(self, "milestones.", "passed weights epochs")

    def after_block(self) -> None:
        ensemble = self.ensemble
        progress = self.ensemble.progress
        while self.passed < len(self.goals) and not progress.running.any():
            error = ensemble.objective.train_sse(ensemble.network, progress.kept)
            stopped = progress.stop == Stop.GOAL
            reached = stopped & (error <= self._milestone() * (1 + 1e-4))
            self.passed += 1
            self.weights[self.passed, reached] = progress.kept[reached]
            self.epochs[self.passed, reached] = progress.epochs[reached]
            continuing = stopped & (progress.goal > self.final_goal) & (error > self.final_goal)
            progress.goal.copy_(self.final_goal.clamp(min=self._milestone()))
            progress.revive(continuing)

    def finish(self) -> None:
        """Store the snapshots of the model's first member in the ensemble. They are from before pruning."""
        ensemble = self.ensemble
        ensemble.snapshots = []
        for member in ensemble.kept[:1]:
            for goal, epochs, flat in zip([None, *self.goals], self.epochs, self.weights.cpu(), strict=True):
                layers = [
                    Layer(weight[member].numpy(), bias[member].numpy())
                    for weight, bias in ensemble.network.layers(flat)
                ]
                if epochs[member] >= 0:
                    ensemble.snapshots.append(
                        Snapshot(goal, int(epochs[member]), ensemble.data.model([layers]))
                    )

    def _milestone(self) -> float:
        if self.passed == len(self.goals):
            return -1.0
        copies = len(self.ensemble.objective.x) // len(self.ensemble.data.x)
        return self.ensemble.data.scaled_sse(self.goals[self.passed]) * copies
