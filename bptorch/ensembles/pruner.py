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

MOST_NODES = 300  # in a layer; the cost of removing nodes one at a time grows as their fourth power
_MOST_ROWS = 10_000  # the most rows that the pruning statistics use
_NOISY_FOLD = 128  # a fold of up to this many validation rows gets the full tolerance
_ROUND = 2**32  # each round's row orders start at a multiple of this, whatever other members have done
_RETRAINING = 0.25  # the patience of a retraining, as a fraction of the first training's
_NODES_PER_REMOVAL = 8  # a round removes at most one significant node for this many nodes
RULES = ("", "dead zone", "F test", "validation", "redundancy")
_DEAD_ZONE, _F_TEST, _VALIDATION, _REDUNDANCY = 1, 2, 3, 4
_REDUNDANT_FRACTION = 0.25  # the fraction of the tolerance that prune=redundant aims to use


class Phase(IntEnum):
    DEAD_ZONE = 0
    STEPWISE = 1
    LAST_TRAINING = 2
    DONE = 3
    REDUNDANT = -1


class Pruner:
    """Backward elimination of hidden nodes, with retraining. The ``Pruning`` callback describes the method.

    Args:
        ensemble: The ensemble to prune.
        settings: The pruning rules and their limits.
        halts: Returns whether to skip the remaining rounds.
        slack: An extra rise in validation error that is allowed on top of the tolerance.
    """

    def __init__(
        self,
        ensemble: Ensemble,
        settings: PruneSettings,
        halts: Callable[[], bool] = bool,
        slack: float = 0.0,
    ) -> None:
        self.ensemble = ensemble
        self.settings = settings
        self.halts = halts
        self.slack = slack
        progress = ensemble.progress
        mask = ensemble.network.mask
        self.obstacle: Message | None = None
        if not ensemble.objective.validates:
            self.obstacle = Message(
                "no_rows_to_prune_by",
                "Pruning was skipped: there are no validation rows to evaluate a removal.",
            )
        elif max(ensemble.network.sizes[1:-1]) > MOST_NODES:
            self.obstacle = Message(
                "too_wide_to_prune",
                "Pruning was skipped: it takes layers of up to {most_nodes} nodes.",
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
        # The last accepted networks, which are restored if a removal is rejected.
        self.weights = progress.kept.clone()
        self.mask = mask.clone()
        self.error = progress.kept_error.clone()
        self.stop = progress.stop.clone()
        self.kept_epoch = ensemble.kept_epoch.clone()

    def tensors(self) -> dict[str, Tensor]:
        keys = "round phase on_trial too_few_rows rule epoch best weights mask error stop kept_epoch"
        return stored(self, "pruning.", keys, bite="most_removals")

    def after_block(self) -> None:
        if not self.ensemble.progress.running.any():
            self._advance(retrain=True)

    def finish(self) -> None:
        """Run the remaining rounds without training, and store the removals and notes in the ensemble."""
        ensemble = self.ensemble
        progress = self.ensemble.progress
        if self.has_more:
            self._advance(retrain=False)
            if self.round > 0:
                ensemble.continue_from(progress.running, progress.kept)
        ensemble.recorder.set_nodes(ensemble.nodes)
        layers = zip(*map(ensemble.network.split_mask, (self.rule, self.epoch)), strict=True)
        removals = [
            Removal(member, depth, node, epoch, RULES[rule])
            for depth, (rules, epochs) in enumerate(layers)
            for (member, node), epoch, rule in zip(
                rules.nonzero().tolist(), epochs[rules > 0].tolist(), rules[rules > 0].tolist(), strict=True
            )
        ]
        ensemble.removals = sorted(removals, key=lambda removal: (removal.member, removal.epoch))
        too_few = Message(
            "too_few_rows_to_prune",
            "Stepwise pruning was skipped: its F test needs more training rows than hidden nodes.",
        )
        ensemble.notes = [too_few] if self.too_few_rows.any() else [self.obstacle] if self.obstacle else []

    @property
    def has_more(self) -> bool:
        return bool((self.phase != Phase.DONE).any() or self.on_trial.any())

    def _advance(self, retrain: bool) -> None:
        """Run rounds until a round needs training, or no round is left."""
        with self.ensemble.threads():
            self._resolve_trials()
            while self.has_more and not self.halts():
                self._next_round()
                if retrain and self.ensemble.progress.running.any():
                    return
                self._resolve_trials()

    def _resolve_trials(self) -> None:
        """Accept or undo each removal that is on trial."""
        network = self.ensemble.network
        progress = self.ensemble.progress
        if self.round == 0:
            self.stop.copy_(progress.stop)
            self.best.copy_(progress.pool(progress.kept_error))
            self.phase[progress.stop == Stop.DIVERGED] = Phase.DONE
            self._accept(torch.ones_like(self.on_trial))
        accepted = (progress.pool(progress.kept_error) <= self._limit()) & (progress.stop != Stop.DIVERGED)
        if progress.pooled and not accepted.any():
            accepted = self._acceptable_members()
        if (had_goal := self.on_trial & (self.stop == Stop.GOAL)).any():
            accepted &= ~had_goal | (
                self.ensemble.objective.train_sse(network, progress.kept) <= progress.goal
            )
        self._accept(self.on_trial & accepted)

        failed = self.on_trial & ~accepted
        removed_counts = (self.mask - network.mask).sum(1).long()
        self.most_removals[failed] = (removed_counts // 2)[failed]
        network.mask[failed] = self.mask[failed]
        progress.kept[failed] = self.weights[failed]
        progress.kept_error[failed] = self.error[failed]
        self.ensemble.kept_epoch[failed] = self.kept_epoch[failed]
        self.rule[network.mask > 0] = 0
        progress.stop[self.on_trial] = self.stop[self.on_trial]
        self.on_trial.zero_()

    def _acceptable_members(self) -> Tensor:
        """The members on trial whose removals the pooled validation error allows.

        Removals are undone member by member, starting with the largest rise in training error.
        """
        objective = self.ensemble.objective
        network = self.ensemble.network
        progress = self.ensemble.progress
        rises = objective.train_error(network, progress.kept) - objective.train_error(
            network, self.weights, self.mask
        )
        accepted = self.on_trial & (progress.stop != Stop.DIVERGED)
        for member in rises.argsort(descending=True).tolist():
            accepted[member] = False
            if (progress.pool(progress.kept_error.where(accepted, self.error)) <= self._limit()).all():
                break
        return accepted

    def _accept(self, members: Tensor) -> None:
        progress = self.ensemble.progress
        self.weights[members] = progress.kept[members]
        self.mask[members] = self.ensemble.network.mask[members]
        self.error[members] = progress.kept_error[members]
        self.kept_epoch[members] = self.ensemble.kept_epoch[members]
        torch.minimum(self.best, progress.pool(self.error), out=self.best)

    def _limit(self) -> Tensor:
        # A large fold can distinguish a small rise in error from noise, so its tolerance is smaller.
        noise = (_NOISY_FOLD / self.ensemble.objective.held_counts.double()).sqrt().clamp(max=1)
        return (
            self.best * (1 + noise * self.settings.tolerance) ** 2
            + self.ensemble.progress.rule.min_fall
            + self.slack
        )

    def _next_round(self) -> None:
        ensemble = self.ensemble
        progress = self.ensemble.progress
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
        # Eq. 4 is half the sum of squared errors. The cross-entropy is about equal to the whole sum.
        allowed = (
            _REDUNDANT_FRACTION * (self._limit() - self.best) * (1 if network.output == "softmax" else 2)
        )
        for member in members:
            living = network.living(member)[1:-1]
            layers = network.member(member, flat)
            layers, removed = without_redundant(
                layers, network.activation, network.output, x, float(allowed[member])
            )
            starts = np.cumsum([0, *network.sizes[1:-2]])
            places = np.concatenate(
                [start + nodes[gone] for start, nodes, gone in zip(starts, living, removed, strict=True)]
            )
            self._mark(member, torch.as_tensor(places, device=flat.device), _REDUNDANCY)
            network.put_member(member, layers, flat)
            self.on_trial[member] = len(places) > 0
            self.phase[member] = Phase.DONE

    def _mark(self, member: int, places: int | Tensor, rule: int) -> None:
        self.ensemble.network.mask[member, places] = 0
        self.rule[member, places] = rule
        self.epoch[member, places] = self.ensemble.progress.epochs[member]

    def _propose(self, member: int, flat: Tensor) -> bool:
        """Make the member's next trial removal. Returns whether there was one to make."""
        network = self.ensemble.network
        living = network.living(member)[1:-1]
        thinning = self._thinning(member, flat)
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
        """Remove the nodes that this phase selects. Returns the layer, position and rule of each.

        A position counts the nodes that remain at the time of that removal.
        """
        removed: list[tuple[int, int, int]] = []
        most = int(self.most_removals[member])
        most_significant = max(1, sum(map(len, thinning.grams)) // _NODES_PER_REMOVAL)
        if phase == Phase.STEPWISE and thinning.freedom < 1:
            self.too_few_rows[member] = True
            return []
        while len(removed) < most:
            if phase == Phase.DEAD_ZONE and (dead := thinning.dead_node(self.settings.width)):
                depth, node = dead
                rule = _DEAD_ZONE
            elif phase == Phase.STEPWISE and (weakest := thinning.weakest()):
                depth, node = weakest.depth, weakest.node
                rule = _F_TEST if weakest.p > self.settings.significance else _VALIDATION
            else:
                break
            if rule == _VALIDATION and len(removed) >= most_significant:
                break
            thinning.remove(depth, node)
            removed.append((depth, node, rule))
        return removed

    def _thinning(self, member: int, flat: Tensor) -> Thinning:
        network = self.ensemble.network
        objective = self.ensemble.objective
        trains = (objective.row_fold != objective.member_fold[member]).numpy(force=True)
        rows = torch.from_numpy(sample(np.flatnonzero(trains), _MOST_ROWS))
        x, t = (values[rows].double().numpy(force=True) for values in (objective.x, objective.t))
        layers = [layer.astype(float) for layer in network.member(member, flat)]
        return Thinning(layers, network.activation, network.output, x, t)
