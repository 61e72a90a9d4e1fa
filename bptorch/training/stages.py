"""The stages that one stack goes through."""

from dataclasses import dataclass, field, replace

from bptorch.settings import FitSettings
from bptorch.training.examples import Examples
from bptorch.training.milestones import Milestones
from bptorch.training.plan import build_stack, usual_patience
from bptorch.training.pruning import MOST_NODES, Pruning
from bptorch.training.record import Removal, Snapshot
from bptorch.training.runner import Runner
from bptorch.training.stack import Stack

MAIN = "training"  # the stage whose curves are the run's own


@dataclass
class Trained:
    stack: Stack
    removals: list[Removal] = field(default_factory=list)
    snapshots: list[Snapshot] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    refitted: Stack | None = None  # the same members, after further training on all rows

    @property
    def kept(self) -> list[int]:
        """The members that go into the model."""
        stack, sound = self.stack, self.stack.sound
        if not sound or stack.settings.model.combine == "average":
            return sound
        errors = stack.problem.train_error(stack.network, stack.progress.kept)
        return [sound[int(errors[sound].argmin())]]


def train(
    examples: Examples,
    settings: FitSettings,
    runner: Runner,
    stage: str = MAIN,
    validates: bool | None = None,
) -> Trained:
    stack = build_stack(examples, settings, validates)
    if settings.solver.start == "iga" and settings.solver.name in ("bp", "lm"):
        immune = build_stack(
            examples, replace(settings, solver=replace(settings.solver, name="iga")), stack.problem.validates
        )
        runner.run(immune, f"{stage}, immune start")
        stack.continue_from(stack.progress.running, immune.progress.kept.to(stack.progress.kept))
    milestones = Milestones(stack, settings.stop.milestones) if settings.stop.milestones else None
    runner.run(stack, stage, milestones)
    trained = Trained(stack)
    if milestones and trained.kept:
        trained.snapshots = milestones.snapshots(trained.kept[0])
    return trained


def prune(trained: Trained, runner: Runner, stage: str) -> None:
    stack = trained.stack
    settings = stack.settings
    if settings.prune.name == "none" or runner.halts():
        return
    if not stack.problem.validates:
        trained.notes.append("Pruning stepped aside: there are no validation rows to judge a removal by.")
        return
    if max(stack.network.sizes[1:-1]) > MOST_NODES:
        trained.notes.append(f"Pruning stepped aside: it takes layers of up to {MOST_NODES} nodes.")
        return
    pruning = Pruning(stack, settings.prune, usual_patience(len(stack.problem.x), settings))
    runner.run(stack, stage, pruning)
    stack.recorder.set_nodes(stack.nodes)
    trained.removals = pruning.removals()
    trained.notes += pruning.notes()
