"""The stages that one ensemble goes through."""

from dataclasses import replace

import numpy as np

from bptorch.ensembles.ensemble import Ensemble, copy_state
from bptorch.ensembles.milestones import Milestones
from bptorch.ensembles.training_data import TrainingData
from bptorch.settings import FitSettings
from bptorch.training.callbacks.pruning import Pruning
from bptorch.training.runner import MAIN, Runner


def train(training_data: TrainingData, settings: FitSettings, runner: Runner, stage: str = MAIN) -> Ensemble:
    """The main stage also prunes. Any other is a candidate, which needs folds to be judged by."""
    ensemble = Ensemble(training_data, settings, None if stage == MAIN else True)
    if settings.solver.start == "iga" and "solver.start" in ensemble.solver.uses:
        own = replace(settings, solver=replace(settings.solver, name="iga"))
        runner.run(
            immune := Ensemble(training_data, own, ensemble.objective.validates), f"{stage}, immune start"
        )
        ensemble.continue_from(ensemble.progress.running, immune.progress.kept.to(ensemble.progress.kept))
    milestones = [Milestones(settings.stop.milestones)] if settings.stop.milestones else []
    runner.run(ensemble, stage, [*milestones, *(pruning(settings) if stage == MAIN else [])])
    return ensemble


def prune(ensemble: Ensemble, runner: Runner, stage: str = "pruning") -> None:
    """For a candidate that was chosen."""
    if (callbacks := pruning(ensemble.settings)) and not runner.halts():
        runner.run(ensemble, stage, callbacks)


def refit(ensemble: Ensemble, share: float, runner: Runner) -> None:
    """Let the members learn their validation rows too, for this share of the epochs up to the best.

    Their out-of-fold values stay those from before.
    """
    if runner.halts():
        return
    progress, settings = ensemble.progress, ensemble.settings
    history = ensemble.recorder.history()
    best = np.nan_to_num(history.curves["error/validation"], nan=np.inf).mean(axis=1).argmin()
    epochs = max(1, round(share * np.nanmax(history.epochs[best])))
    stop = replace(settings.stop, max_epochs=epochs, patience=None)
    whole = Ensemble(ensemble.training_data, replace(settings, stop=stop), validates=False)
    whole.network.mask.copy_(ensemble.network.mask)
    copy_state(ensemble.solver.state(), whole.solver.state())
    whole.continue_from(whole.progress.running, progress.kept)
    runner.run(whole, f"{ensemble.stages[0].removeprefix(runner.prefix)}, all rows")
    if len(whole.healthy) == whole.network.members:
        ensemble.refitted = whole


def pruning(settings: FitSettings) -> list[Pruning]:
    own = settings.prune
    options = {"width": own.width, "significance": own.significance, "tolerance": own.tolerance}
    return [] if own.name == "none" else [Pruning(own.name, **options)]
