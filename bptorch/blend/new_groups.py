"""Out-of-fold values for new groups, where a model's own folds cut through groups of related rows.

The model trains on folds of rows, so that it predicts known specimens as well as it can. Its errors there
say little about a new specimen. So each part is trained again for as many epochs, on folds of whole groups.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bptorch.blend.candidates import TrainedPart
from bptorch.data.splits import folds_of
from bptorch.ensembles.context import Context
from bptorch.ensembles.ensemble import Ensemble
from bptorch.ensembles.training_data import FOLDS, TrainingData
from bptorch.settings import FitSettings


def new_group_values(
    trained: Sequence[TrainedPart], data: TrainingData, settings: FitSettings, context: Context
) -> np.ndarray | None:
    """The blend of the parts' values for groups that they did not train on; None if the fit is cut short."""
    rows = data.dataset.rows("train")
    folds = folds_of(data.dataset.as_scored, rows, FOLDS, settings.seed, None)
    context.meter.expect(sum(result.ensemble is not None for result in trained))
    total = np.zeros(data.truth.shape)
    for result in trained:
        if result.ensemble and not context.halts():
            context.train(twin := _twin(result.ensemble, folds, settings), prunes=False)
            total += result.part.share * twin.out_of_fold()
        elif result.on_folds:
            total += result.part.share * result.on_folds(folds)
    return None if context.cut_short else total


def _twin(ensemble: Ensemble, folds: np.ndarray, settings: FitSettings) -> Ensemble:
    """It does not stop early: the groups that it leaves out would then choose its weights."""
    recipe = ensemble.recipe
    epochs = max(int(ensemble.kept_epoch[ensemble.kept].median()), 1)
    stop = replace(recipe.stop, max_epochs=epochs, patience=None, milestones=[])
    members = max(FOLDS, settings.trainer.processes)
    recipe = replace(recipe, stop=stop, members=members, keeps_best=False, immune_start=None)
    return Ensemble(replace(ensemble.data, folds=folds), recipe, f"{ensemble.name}, new groups")
