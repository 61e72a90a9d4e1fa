"""The pruning callback."""

from enum import IntEnum
from typing import Any

import numpy as np
import torch
from lightning import Callback, LightningModule, Trainer
from torch import Tensor

from bptorch.model.fitted import Layer
from bptorch.settings import PruneSettings
from bptorch.solvers.progress import Stop
from bptorch.structure.nodes import Thinning
from bptorch.training.record import Removal
from bptorch.training.stack import Stack

MOST_NODES = 300  # in a layer: removing them one at a time costs the fourth power of their number
_MOST_ROWS = 10_000  # for the statistics
_NOISY_FOLD = 128  # validation rows, up to which the whole tolerance applies
_ROUND = 2**32  # each round's row orders start at a multiple of this, whatever other members have done
_RETRAINING = 0.25  # the patience of a retraining, as a share of the first training's
_BITE = 8  # past the F test, a round takes at most this fraction of the nodes
RULES = ("", "dead zone", "F test", "validation")
_DEAD_ZONE, _F_TEST, _VALIDATION = 1, 2, 3


class Phase(IntEnum):
    DEAD_ZONE = 0
    STEPWISE = 1
    POLISH = 2
    DONE = 3


class Pruning(Callback):
    """Acts in rounds, each time that every member has stopped.

    A member loses its weakest nodes, whose work passes to the survivors, and trains on until its validation
    error is back within the tolerance of its best. If that fails, the removal is taken back and one of half
    the size is tried; a single node that cannot go ends the rule. A last training follows.
    """

    def __init__(self, stack: Stack, settings: PruneSettings, patience: int) -> None:
        self.stack, self.settings, self.patience = stack, settings, max(1, round(_RETRAINING * patience))
        progress, mask = stack.progress, stack.network.mask
        first = Phase.STEPWISE if settings.name == "stepwise" else Phase.DEAD_ZONE
        self.round = torch.tensor(0)
        self.phase = torch.full_like(progress.stop, first)
        self.bite = torch.full_like(progress.stop, mask.shape[1])  # the most nodes that a round may take
        self.on_trial = torch.zeros_like(progress.running)
        self.too_few_rows = torch.zeros_like(progress.running)
        self.rule = torch.zeros_like(mask, dtype=torch.int64)  # (members, nodes): what removed each node
        self.epoch = torch.zeros_like(self.rule)
        self.best = progress.kept_error.clone()
        # The last accepted network, to go back to.
        self.weights, self.mask = progress.kept.clone(), mask.clone()
        self.error, self.stop = progress.kept_error.clone(), progress.stop.clone()

    def state(self) -> dict[str, Tensor]:
        return {name: value for name, value in vars(self).items() if isinstance(value, Tensor)}

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        if not self.stack.progress.running.any():
            self.settle()
            if self.has_more:
                self._next_round()

    @property
    def has_more(self) -> bool:
        return bool((self.phase != Phase.DONE).any() or self.on_trial.any())

    def settle(self) -> None:
        """Accept each removal that is on trial, or take it back."""
        network, progress = self.stack.network, self.stack.progress
        if self.round == 0:
            self.stop.copy_(progress.stop)
            self.best.copy_(progress.kept_error)
            self.phase[progress.stop == Stop.DIVERGED] = Phase.DONE
            self._accept(torch.ones_like(self.on_trial))
        holds = (progress.kept_error <= self._limit()) & (progress.stop != Stop.DIVERGED)
        if (bound := self.on_trial & (self.stop == Stop.GOAL)).any():
            holds &= ~bound | self._at_goal()
        self._accept(self.on_trial & holds)

        failed, taken = self.on_trial & ~holds, (self.mask - network.mask).sum(1).long()
        self.bite[failed] = (taken // 2)[failed]
        network.mask[failed], progress.kept[failed] = self.mask[failed], self.weights[failed]
        progress.kept_error[failed] = self.error[failed]
        self.rule[network.mask > 0] = 0
        progress.stop[self.on_trial] = self.stop[self.on_trial]
        self.on_trial.zero_()

    def removals(self) -> list[Removal]:
        layers = zip(*map(self.stack.network.split_mask, (self.rule, self.epoch)), strict=True)
        found = [
            Removal(member, depth, node, int(epoch[member, node]), RULES[rule[member, node]])
            for depth, (rule, epoch) in enumerate(layers)
            for member, node in rule.nonzero().tolist()
        ]
        return sorted(found, key=lambda removal: (removal.member, removal.epoch))

    def notes(self) -> list[str]:
        note = "Stepwise pruning stepped aside: its F test needs more training rows than hidden nodes."
        return [note] if self.too_few_rows.any() else []

    def _accept(self, members: Tensor) -> None:
        progress = self.stack.progress
        self.weights[members], self.mask[members] = progress.kept[members], self.stack.network.mask[members]
        self.error[members] = progress.kept_error[members]
        self.best[members] = torch.minimum(self.best, self.error)[members]

    def _limit(self) -> Tensor:
        # A large fold tells small losses from noise, so it forgives less.
        noise = (_NOISY_FOLD / self.stack.problem.held_counts.double()).sqrt().clamp(max=1)
        return self.best * (1 + noise * self.settings.tolerance) ** 2 + self.stack.progress.rule.min_fall

    def _at_goal(self) -> Tensor:
        stack = self.stack
        return stack.problem.train_sse(stack.network, stack.progress.kept) <= stack.progress.goal

    def _next_round(self) -> None:
        stack, progress = self.stack, self.stack.progress
        self.round += 1
        progress.clock.fill_(int(self.round) * _ROUND)
        stack.network.assign(progress.kept)
        for member in (self.phase != Phase.DONE).nonzero()[:, 0].tolist():
            self.on_trial[member] = self._propose(member)
        if not self.on_trial.any():
            return
        error = stack.continue_from(self.on_trial, stack.network.flatten())
        progress.patience[self.on_trial] = self.patience
        # A member that had reached a goal must reach it again, however good its validation error.
        enough = self._limit().masked_fill((self.phase == Phase.DONE) | (self.stop == Stop.GOAL), -1)
        progress.enough[self.on_trial] = enough[self.on_trial]
        progress.stop[self.on_trial & (error <= enough)] = Stop.PATIENCE

    def _propose(self, member: int) -> bool:
        """Move the member on to its next removal or its last training, if it has either left."""
        network = self.stack.network
        living, thinning = network.living(member)[1:-1], self._thinning(member)
        while (phase := int(self.phase[member])) < Phase.POLISH:
            if removed := self._remove(thinning, member, phase):
                starts = np.cumsum([0, *network.sizes[1:-2]])
                for depth, node, rule in removed:
                    place = int(starts[depth] + living[depth][node])
                    living[depth] = np.delete(living[depth], node)
                    network.mask[member, place], self.rule[member, place] = 0, rule
                    self.epoch[member, place] = self.stack.progress.epochs[member]
                network.put_member(member, thinning.layers)
                return True
            self.phase[member] = Phase.POLISH if self.settings.name == "dead_zone" else phase + 1
            self.bite[member] = network.mask.shape[1]
        self.phase[member] = Phase.DONE
        return bool(self.rule[member].any() and self.stop[member] != Stop.GOAL)

    def _remove(self, thinning: Thinning, member: int, phase: int) -> list[tuple[int, int, int]]:
        """Take out nodes that one rule picks. Returns each one's layer, position at the time, and rule."""
        removed: list[tuple[int, int, int]] = []
        bite, small_bite = int(self.bite[member]), max(1, sum(map(len, thinning.grams)) // _BITE)
        if phase == Phase.STEPWISE and thinning.freedom < 1:
            self.too_few_rows[member] = True
            return []
        while len(removed) < bite:
            if phase == Phase.DEAD_ZONE and (dead := thinning.dead_node(self.settings.width)):
                (depth, node), rule = dead, _DEAD_ZONE
            elif phase == Phase.STEPWISE and (weakest := thinning.weakest()):
                depth, node = weakest.depth, weakest.node
                rule = _F_TEST if weakest.p > self.settings.significance else _VALIDATION
            else:
                break
            if rule == _VALIDATION and len(removed) >= small_bite:
                break
            thinning.remove(depth, node)
            removed.append((depth, node, rule))
        return removed

    def _thinning(self, member: int) -> Thinning:
        network, problem = self.stack.network, self.stack.problem
        rows = (problem.row_fold != problem.member_fold[member]).nonzero()[:, 0]
        rows = rows[:: -(-len(rows) // _MOST_ROWS)]
        x, t = (values[rows].double().numpy(force=True) for values in (problem.x, problem.t))
        layers = [Layer(weight.astype(float), bias.astype(float)) for weight, bias in network.member(member)]
        return Thinning(layers, network.activation, network.output, x, t)
