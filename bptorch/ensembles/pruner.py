"""Pruning an ensemble's hidden nodes in rounds, between its blocks of training."""

from collections.abc import Callable
from enum import IntEnum

import numpy as np
import torch
from torch import Tensor

from bptorch.ensembles.ensemble import Ensemble
from bptorch.ensembles.nodes import Thinning
from bptorch.ensembles.record import Removal
from bptorch.ensembles.redundancy import probes, without_redundant
from bptorch.messages import Message
from bptorch.sampling import sample
from bptorch.settings import PruneSettings
from bptorch.solvers.progress import Stop, stored

MOST_NODES = 300  # in a layer: removing them one at a time costs the fourth power of their number
_MOST_ROWS = 10_000  # for the statistics
_NOISY_FOLD = 128  # validation rows, up to which the whole tolerance applies
_ROUND = 2**32  # each round's row orders start at a multiple of this, whatever other members have done
_RETRAINING = 0.25  # the patience of a retraining, as a fraction of the first training's
_NODES_A_REMOVAL = 8  # past the F test, a round takes at most one in so many nodes
RULES = ("", "dead zone", "F test", "validation", "redundancy")
_DEAD_ZONE, _F_TEST, _VALIDATION, _REDUNDANCY = 1, 2, 3, 4
_REDUNDANT_FRACTION = 0.25  # of the tolerance, that the one round of "redundant" aims at


class Phase(IntEnum):
    DEAD_ZONE = 0
    STEPWISE = 1
    LAST_TRAINING = 2
    DONE = 3
    REDUNDANT = -1


class Pruner:
    """The ``Pruning`` callback describes the method.

    Args:
        ensemble: Whose nodes to remove.
        settings: The rules.
        halts: Whether further rounds must be left undone.
        slack: A further rise in validation error that the removals may cost.
    """

    def __init__(
        self,
        ensemble: Ensemble,
        settings: PruneSettings,
        halts: Callable[[], bool] = bool,
        slack: float = 0.0,
    ) -> None:
        self.ensemble, self.settings, self.halts, self.slack = ensemble, settings, halts, slack
        progress, mask = ensemble.progress, ensemble.network.mask
        self.obstacle: Message | None = None
        if not ensemble.objective.validates:
            self.obstacle = Message(
                "no_rows_to_prune_by",
                "Pruning stepped aside: there are no validation rows to judge a removal by.",
            )
        elif max(ensemble.network.sizes[1:-1]) > MOST_NODES:
            self.obstacle = Message(
                "too_wide_to_prune",
                "Pruning stepped aside: it takes layers of up to {most_nodes} nodes.",
                most_nodes=MOST_NODES,
            )
        first = {"stepwise": Phase.STEPWISE, "redundant": Phase.REDUNDANT, "none": Phase.DONE}
        self.round = torch.tensor(0)
        self.phase = torch.full_like(
            progress.stop, Phase.DONE if self.obstacle else first.get(self.settings.name, Phase.DEAD_ZONE)
        )
        self.most_removals = torch.full_like(progress.stop, mask.shape[1])  # in one round
        self.on_trial = torch.zeros_like(progress.running)
        self.too_few_rows = torch.zeros_like(progress.running)
        self.rule = torch.zeros_like(mask, dtype=torch.int64)  # (members, nodes): what removed each node
        self.epoch = torch.zeros_like(self.rule)
        self.best = progress.kept_error.clone()
        # The last accepted network, to go back to.
        self.weights, self.mask = progress.kept.clone(), mask.clone()
        self.error, self.stop = progress.kept_error.clone(), progress.stop.clone()
        self.kept_epoch = ensemble.kept_epoch.clone()

    def tensors(self) -> dict[str, Tensor]:
        keys = "round phase on_trial too_few_rows rule epoch best weights mask error stop kept_epoch"
        return stored(self, "pruning.", keys, bite="most_removals")

    def after_block(self) -> None:
        if not self.ensemble.progress.running.any():
            self._advance(retrain=True)

    def finish(self) -> None:
        """Make the remaining rounds without training, and leave the record of them with the ensemble."""
        ensemble, progress = self.ensemble, self.ensemble.progress
        if self.has_more:
            self._advance(retrain=False)
            if self.round > 0:
                ensemble.continue_from(progress.running, progress.kept)
        ensemble.recorder.set_nodes(ensemble.nodes)
        layers = zip(*map(ensemble.network.split_mask, (self.rule, self.epoch)), strict=True)
        removals = [
            Removal(member, depth, node, when, RULES[why])
            for depth, (rule, epoch) in enumerate(layers)
            for (member, node), when, why in zip(
                rule.nonzero().tolist(), epoch[rule > 0].tolist(), rule[rule > 0].tolist(), strict=True
            )
        ]
        ensemble.removals = sorted(removals, key=lambda removal: (removal.member, removal.epoch))
        few = Message(
            "too_few_rows_to_prune",
            "Stepwise pruning stepped aside: its F test needs more training rows than hidden nodes.",
        )
        ensemble.notes = [few] if self.too_few_rows.any() else [self.obstacle] if self.obstacle else []

    @property
    def has_more(self) -> bool:
        return bool((self.phase != Phase.DONE).any() or self.on_trial.any())

    def _advance(self, retrain: bool) -> None:
        """Make rounds until one needs training, or none is left."""
        with self.ensemble.threads():
            self._settle()
            while self.has_more and not self.halts():
                self._next_round()
                if retrain and self.ensemble.progress.running.any():
                    return
                self._settle()

    def _settle(self) -> None:
        """Accept each removal that is on trial, or take it back."""
        network, progress = self.ensemble.network, self.ensemble.progress
        if self.round == 0:
            self.stop.copy_(progress.stop)
            self.best.copy_(progress.pool(progress.kept_error))
            self.phase[progress.stop == Stop.DIVERGED] = Phase.DONE
            self._accept(torch.ones_like(self.on_trial))
        holds = (progress.pool(progress.kept_error) <= self._limit()) & (progress.stop != Stop.DIVERGED)
        if progress.pooled and not holds.any():
            holds = self._least_harmed()
        if (had_goal := self.on_trial & (self.stop == Stop.GOAL)).any():
            holds &= ~had_goal | (self.ensemble.objective.train_sse(network, progress.kept) <= progress.goal)
        self._accept(self.on_trial & holds)

        failed, taken = self.on_trial & ~holds, (self.mask - network.mask).sum(1).long()
        self.most_removals[failed] = (taken // 2)[failed]
        network.mask[failed], progress.kept[failed] = self.mask[failed], self.weights[failed]
        progress.kept_error[failed] = self.error[failed]
        self.ensemble.kept_epoch[failed] = self.kept_epoch[failed]
        self.rule[network.mask > 0] = 0
        progress.stop[self.on_trial] = self.stop[self.on_trial]
        self.on_trial.zero_()

    def _least_harmed(self) -> Tensor:
        """As many of the members on trial as the pooled error allows, by the rise in their training error."""
        objective, network, progress = self.ensemble.objective, self.ensemble.network, self.ensemble.progress
        rises = objective.train_error(network, progress.kept) - objective.train_error(
            network, self.weights, self.mask
        )
        holds = self.on_trial & (progress.stop != Stop.DIVERGED)
        for member in rises.argsort(descending=True).tolist():
            holds[member] = False
            if (progress.pool(progress.kept_error.where(holds, self.error)) <= self._limit()).all():
                break
        return holds

    def _accept(self, members: Tensor) -> None:
        progress = self.ensemble.progress
        self.weights[members], self.mask[members] = (
            progress.kept[members],
            self.ensemble.network.mask[members],
        )
        self.error[members] = progress.kept_error[members]
        self.kept_epoch[members] = self.ensemble.kept_epoch[members]
        torch.minimum(self.best, progress.pool(self.error), out=self.best)

    def _limit(self) -> Tensor:
        # A large fold tells small losses from noise, so it forgives less.
        noise = (_NOISY_FOLD / self.ensemble.objective.held_counts.double()).sqrt().clamp(max=1)
        return (
            self.best * (1 + noise * self.settings.tolerance) ** 2
            + self.ensemble.progress.rule.min_fall
            + self.slack
        )

    def _next_round(self) -> None:
        ensemble, progress = self.ensemble, self.ensemble.progress
        self.round += 1
        progress.clock.fill_(int(self.round) * _ROUND)
        flat = progress.kept.clone()
        if len(redundant := (self.phase == Phase.REDUNDANT).nonzero()[:, 0]):
            self._remove_redundant(redundant.tolist(), flat)
        for member in (self.phase < Phase.LAST_TRAINING).nonzero()[:, 0].tolist():
            self.on_trial[member] = self._propose(member, flat)
        ensemble.network.assign(flat)
        if not (progress.pooled and self.on_trial.any()):  # members that stop together also finish together
            last = self.phase == Phase.LAST_TRAINING
            self.phase[last] = Phase.DONE
            self.on_trial |= last & self.rule.any(1) & (self.stop != Stop.GOAL)
        if not self.on_trial.any():
            return
        progress.patience[self.on_trial] = max(1, round(_RETRAINING * ensemble.recipe.patience))
        # A member that had reached a goal must reach it again, however good its validation error.
        finishing = (self.phase == Phase.DONE) & (self.settings.name != "redundant")
        target_error = self._limit().masked_fill(finishing | (self.stop == Stop.GOAL), -1)
        ensemble.continue_from(self.on_trial, flat, target_error)

    def _remove_redundant(self, members: list[int], flat: Tensor) -> None:
        network = self.ensemble.network
        x = probes(self.ensemble.objective.x.numpy(force=True))
        # Eq. 4 is half a sum of squares. The cross-entropy is about as large as the whole.
        allowed = (
            _REDUNDANT_FRACTION * (self._limit() - self.best) * (1 if network.output == "softmax" else 2)
        )
        for member in members:
            living, layers = network.living(member)[1:-1], network.member(member, flat)
            layers, removed = without_redundant(
                layers, network.activation, network.output, x, float(allowed[member])
            )
            starts = np.cumsum([0, *network.sizes[1:-2]])
            places = np.concatenate(
                [start + own[gone] for start, own, gone in zip(starts, living, removed, strict=True)]
            )
            self._mark(member, torch.from_numpy(places), _REDUNDANCY)
            network.put_member(member, layers, flat)
            self.on_trial[member], self.phase[member] = len(places) > 0, Phase.DONE

    def _mark(self, member: int, places: int | Tensor, rule: int) -> None:
        self.ensemble.network.mask[member, places], self.rule[member, places] = 0, rule
        self.epoch[member, places] = self.ensemble.progress.epochs[member]

    def _propose(self, member: int, flat: Tensor) -> bool:
        """Move the member on to its next removal, if it has one left."""
        network = self.ensemble.network
        living, thinning = network.living(member)[1:-1], self._thinning(member, flat)
        while (phase := int(self.phase[member])) < Phase.LAST_TRAINING:
            if removed := self._remove(thinning, member, phase):
                starts = np.cumsum([0, *network.sizes[1:-2]])
                for depth, node, rule in removed:
                    self._mark(member, int(starts[depth] + living[depth][node]), rule)
                    living[depth] = np.delete(living[depth], node)
                network.put_member(member, thinning.layers, flat)
                return True
            self.phase[member] = Phase.LAST_TRAINING if self.settings.name == "dead_zone" else phase + 1
            self.most_removals[member] = network.mask.shape[1]
        return False

    def _remove(self, thinning: Thinning, member: int, phase: int) -> list[tuple[int, int, int]]:
        """Take out nodes that one rule picks. Returns each one's layer, position at the time, and rule."""
        removed: list[tuple[int, int, int]] = []
        most, few = (
            int(self.most_removals[member]),
            max(1, sum(map(len, thinning.grams)) // _NODES_A_REMOVAL),
        )
        if phase == Phase.STEPWISE and thinning.freedom < 1:
            self.too_few_rows[member] = True
            return []
        while len(removed) < most:
            if phase == Phase.DEAD_ZONE and (dead := thinning.dead_node(self.settings.width)):
                (depth, node), rule = dead, _DEAD_ZONE
            elif phase == Phase.STEPWISE and (weakest := thinning.weakest()):
                depth, node = weakest.depth, weakest.node
                rule = _F_TEST if weakest.p > self.settings.significance else _VALIDATION
            else:
                break
            if rule == _VALIDATION and len(removed) >= few:
                break
            thinning.remove(depth, node)
            removed.append((depth, node, rule))
        return removed

    def _thinning(self, member: int, flat: Tensor) -> Thinning:
        network, objective = self.ensemble.network, self.ensemble.objective
        trains = (objective.row_fold != objective.member_fold[member]).numpy(force=True)
        rows = torch.from_numpy(sample(np.flatnonzero(trains), _MOST_ROWS))
        x, t = (values[rows].double().numpy(force=True) for values in (objective.x, objective.t))
        layers = [layer.astype(float) for layer in network.member(member, flat)]
        return Thinning(layers, network.activation, network.output, x, t)
