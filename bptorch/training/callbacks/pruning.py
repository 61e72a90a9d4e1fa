"""The pruning callback."""

import warnings
from enum import IntEnum
from typing import Any

import numpy as np
import torch
from lightning import Callback, Trainer
from torch import Tensor

from bptorch.ensembles.ensemble import Ensemble, cloned, copy_state
from bptorch.ensembles.nodes import Thinning
from bptorch.ensembles.record import Removal
from bptorch.ensembles.redundancy import probes, without_redundant
from bptorch.errors import InputError
from bptorch.model.part import Layer
from bptorch.settings import PruneSettings
from bptorch.solvers.progress import Stop, stored

MOST_NODES = 300  # in a layer: removing them one at a time costs the fourth power of their number
_MOST_ROWS = 10_000  # for the statistics
_NOISY_FOLD = 128  # validation rows, up to which the whole tolerance applies
_ROUND = 2**32  # each round's row orders start at a multiple of this, whatever other members have done
_RETRAINING = 0.25  # the patience of a retraining, as a share of the first training's
_SIGNIFICANT_SHARE = 8  # past the F test, a round takes at most one in so many nodes
RULES = ("", "dead zone", "F test", "validation", "redundancy")
_DEAD_ZONE, _F_TEST, _VALIDATION, _REDUNDANCY = 1, 2, 3, 4
_REDUNDANT_SHARE = 0.25  # of the tolerance, that the one round of "redundant" aims at


class Phase(IntEnum):
    DEAD_ZONE = 0
    STEPWISE = 1
    LAST_TRAINING = 2
    DONE = 3
    REDUNDANT = -1


class Pruning(Callback):
    """Removes the hidden nodes that a ``BPModule``'s networks can spare.

    It acts in rounds, each time that every member has stopped. A member loses its weakest nodes, whose work
    passes to the others, and trains on until its validation error is back within the tolerance of its best.
    If that fails, the removal is taken back and one of half the size is tried. A last training follows.
    Where the members stop together, their removals are judged together too, on the pooled folds.
    If the Trainer ends first, the remaining rounds are made at once, with no training between them.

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
        self.slack = 0.0  # a further rise in validation error that the removals may cost
        self.ensemble: Any = None
        self._loaded: dict[str, Tensor] = {}
        self._unfinished: dict[str, Tensor] = {}  # the state before the end, from which training goes on

    def attach(self, ensemble: Ensemble) -> None:
        self.ensemble, progress, mask = ensemble, ensemble.progress, ensemble.network.mask
        self.obstacle = ""
        if not ensemble.objective.validates:
            self.obstacle = "Pruning stepped aside: there are no validation rows to judge a removal by."
        elif max(ensemble.network.sizes[1:-1]) > MOST_NODES:
            self.obstacle = f"Pruning stepped aside: it takes layers of up to {MOST_NODES} nodes."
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

    def state_dict(self) -> dict[str, Any]:
        return {"tensors": cloned(self.tensors()), "unfinished": self._unfinished} if self.ensemble else {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._loaded, self._unfinished = state_dict["tensors"], state_dict["unfinished"]

    def on_fit_start(self, trainer: Trainer, module: Any) -> None:
        if not isinstance(ensemble := getattr(module, "ensemble", None), Ensemble):
            raise InputError(f"Pruning works on a BPModule, not on {type(module).__name__}.")
        if ensemble is not self.ensemble:
            self._unfinished = self._unfinished if self._loaded else {}
            self.attach(ensemble)
            if self.obstacle:
                warnings.warn(self.obstacle, stacklevel=1)
        copy_state(self._loaded, self.tensors())
        self._loaded = {}

    def on_train_start(self, *_: Any) -> None:
        if self._unfinished.get("elapsed") == self.ensemble.elapsed:  # unless it has been trained since
            copy_state(self._unfinished, self.ensemble.state() | self.tensors())
        self._unfinished = {}

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        if not self.ensemble.progress.running.any():
            self._advance(retrain=True)
        if trainer.current_epoch + 1 == trainer.max_epochs or trainer.global_step == trainer.max_steps:
            self.on_train_end()  # now, so that the last metrics and checkpoint are of the pruned networks

    def on_train_end(self, *_: Any) -> None:
        """Make the remaining rounds without training, and leave the record of them with the ensemble."""
        ensemble, progress = self.ensemble, self.ensemble.progress
        if self._has_more:
            state = ensemble.state() | self.tensors()  # the rates are left to any scheduler
            self._unfinished = cloned({key: one for key, one in state.items() if not key.endswith("rate")})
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
        few = "Stepwise pruning stepped aside: its F test needs more training rows than hidden nodes."
        ensemble.notes = [few] if self.too_few_rows.any() else [self.obstacle] if self.obstacle else []

    @property
    def _has_more(self) -> bool:
        return bool((self.phase != Phase.DONE).any() or self.on_trial.any())

    def _advance(self, retrain: bool) -> None:
        """Make rounds until one needs training, or none is left."""
        with self.ensemble.threads():
            self._settle()
            while self._has_more and not self.ensemble.halts():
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
        progress.patience[self.on_trial] = max(1, round(_RETRAINING * ensemble.patience))
        # A member that had reached a goal must reach it again, however good its validation error.
        finishing = (self.phase == Phase.DONE) & (self.settings.name != "redundant")
        target_error = self._limit().masked_fill(finishing | (self.stop == Stop.GOAL), -1)
        ensemble.continue_from(self.on_trial, flat, target_error)

    def _remove_redundant(self, members: list[int], flat: Tensor) -> None:
        network = self.ensemble.network
        x = probes(self.ensemble.objective.x.numpy(force=True))
        # Eq. 4 is half a sum of squares. The cross-entropy is about as large as the whole.
        allowed = _REDUNDANT_SHARE * (self._limit() - self.best) * (1 if network.output == "softmax" else 2)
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
            max(1, sum(map(len, thinning.grams)) // _SIGNIFICANT_SHARE),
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
        rows = (objective.row_fold != objective.member_fold[member]).nonzero()[:, 0]
        rows = rows[:: -(-len(rows) // _MOST_ROWS)]
        x, t = (values[rows].double().numpy(force=True) for values in (objective.x, objective.t))
        layers = [
            Layer(weight.astype(float), bias.astype(float)) for weight, bias in network.member(member, flat)
        ]
        return Thinning(layers, network.activation, network.output, x, t)
