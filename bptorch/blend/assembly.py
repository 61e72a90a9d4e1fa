"""Combine trained parts into one model and the record of its fit."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bptorch.blend.calibration import calibrated
from bptorch.blend.candidates import TrainedPart
from bptorch.blend.new_groups import new_group_values
from bptorch.ensembles.context import Context
from bptorch.ensembles.ensemble import Ensemble
from bptorch.ensembles.history import side_by_side
from bptorch.ensembles.record import FitRecord, Member, Removal
from bptorch.ensembles.training_data import TrainingData
from bptorch.errors import DivergenceError
from bptorch.inference.model import Model
from bptorch.messages import Message
from bptorch.model.constraints import LinearConstraints
from bptorch.model.domain import Domain
from bptorch.model.part import Part
from bptorch.model.seen_rows import SeenRows
from bptorch.model.uncertainty import Uncertainty
from bptorch.settings import FitSettings
from bptorch.solvers.objective import NO_FOLD
from bptorch.solvers.progress import Stop
from bptorch.solvers.registry import gains_from_gpu

_KNOWN_GROUPS_ONLY = Message(
    "intervals_for_known_groups",
    "Training was cut short, so the intervals hold only for new rows of known groups.",
    warning=True,
)


def assemble(
    trained: Sequence[TrainedPart],
    settings: FitSettings,
    context: Context | None = None,
    *,
    relative: Sequence[int] | None = None,
    validation: np.ndarray | None = None,
    domain: Domain | None = None,
    data: TrainingData | None = None,
) -> FitRecord:
    """The first part must have networks. An argument that is not given is computed from the parts.

    With a ``context``, further networks may be trained to calibrate the intervals for new groups.
    """
    named = [(result.ensemble, result.part) for result in trained if result.ensemble]
    ensembles = [ensemble for ensemble, _ in named]
    data = data or ensembles[0].data
    members: list[Member] = []
    removals: list[Removal] = []
    for ensemble, part in named:
        removals += [removal._replace(member=removal.member + len(members)) for removal in ensemble.removals]
        members += _members(ensemble, set(ensemble.kept), part.name)
    if not all(result.part.members for result in trained):
        raise DivergenceError(
            "diverged",
            "Training diverged in every network, so there is no model. Lower solver.rate or "
            "solver.momentum, or use solver.adapt=guarded.",
            overrides=[{"solver.adapt": "guarded"}],
        )
    notes = data.notes + [note for ensemble in ensembles for note in ensemble.notes + ensemble.solver.notes()]
    if settings.trainer.accelerator == "gpu" and not any(map(_gains_from_gpu, ensembles)):
        notes.append(
            Message(
                "cpu_is_quicker",
                "Networks this small probably train more quickly on the CPU, with trainer.accelerator=auto.",
                overrides=[{"trainer.accelerator": "auto", "solver.backend": "auto"}],
            )
        )
    if lost := sum(member.stop_reason == "diverged" for member in members):
        notes.append(
            Message(
                "members_diverged",
                "{lost} of {total} networks diverged and were left out. A lower solver.rate may help.",
                lost=lost,
                total=len(members),
                warning=True,
            )
        )

    model = replace(
        Model.of_parts(data.schema, [result.part for result in trained]),
        uncertainty=Uncertainty(relative=list(trained[0].part.logs if relative is None else relative)),
        domain=domain or _domain(data),
    )
    new_groups = None
    if known := [
        result.part.share * result.validation for result in trained if result.validation is not None
    ]:
        validation = data.schema.targets.bounded(np.sum(known, axis=0) if validation is None else validation)
        if context and not data.classifies and data.folds_cut_groups:
            new_groups = new_group_values(trained, data, settings, context)
            notes += [_KNOWN_GROUPS_ONLY] if new_groups is None else []
        held_out = validation if new_groups is None else data.schema.targets.bounded(new_groups)
        model = calibrated(model, data, held_out, settings.model.calibrate, settings.seed)
    worked = ensembles + [ensemble.refitted for ensemble in ensembles if ensemble.refitted]
    devices = sorted({"CPU" if ensemble.recipe.device.type == "cpu" else "GPU" for ensemble in ensembles})
    method = f"{' and '.join(dict.fromkeys(map(_method, ensembles)))}, on the {' and '.join(devices)}"
    if settings.model.calibrate and trained[0].part.output == "softmax" and trained[0].validation is not None:
        method += ", with temperature scaling"
    return FitRecord(
        model=model,
        method=method,
        start_hidden=list(ensembles[0].network.sizes[1:-1]),
        members=members,
        updates=sum(int((done.progress.epochs * done.objective.train_counts).sum()) for done in worked),
        history=side_by_side([ensemble.recorder.history() for ensemble in ensembles]),
        validation=validation,
        new_groups=new_groups,
        validation_error=None if validation is None else data.error(validation),
        removals=removals,
        sensitivity=_sensitivity(
            [part for ensemble, part in named if ensemble.solver.sparsity_methods], data
        ),
        sparsity_methods=sorted(
            {name for ensemble in ensembles for name in ensemble.solver.sparsity_methods}
        ),
        snapshots=ensembles[0].snapshots,
        unseen_rows=_unseen_rows(ensembles),
        notes=list(dict.fromkeys(notes)),
    )


def assemble_one(ensemble: Ensemble, settings: FitSettings, context: Context | None = None) -> FitRecord:
    return assemble([TrainedPart.of(ensemble, settings.model.calibrate)], settings, context)


def _gains_from_gpu(ensemble: Ensemble) -> bool:
    recipe = ensemble.recipe
    rows = len(ensemble.objective.x)
    return gains_from_gpu(recipe.solver, recipe.hyperparameters, recipe.members, recipe.sizes, rows)


def _domain(data: TrainingData) -> Domain:
    inputs = data.schema.inputs
    return Domain(
        constraints=LinearConstraints.fit(inputs, data.weighted_numbers),
        seen=SeenRows.empty(inputs).with_rows(inputs, data.cells),
    )


def _sensitivity(parts: list[Part], data: TrainingData) -> np.ndarray | None:
    if not parts:
        return None
    per_part = [part.sensitivity(data.numbers) for part in parts]
    return np.average(per_part, axis=0, weights=[part.share for part in parts])


def _unseen_rows(ensembles: list[Ensemble]) -> int:
    """The number of rows in the fold that every kept network held out, or 0 if there is no such fold."""
    final = [(ensemble.refitted or ensemble, ensemble.kept) for ensemble in ensembles]
    folds = {fold for ensemble, kept in final for fold in ensemble.objective.member_fold[kept].tolist()}
    return int((ensembles[0].data.folds == folds.pop()).sum()) if len(folds) == 1 else 0


def _members(ensemble: Ensemble, kept: set[int], part: str) -> list[Member]:
    progress = ensemble.progress
    hidden = zip(*(mask.sum(1).long().tolist() for mask in ensemble.network.masks), strict=True)
    rows = zip(
        hidden,
        progress.epochs.tolist(),
        progress.stop.tolist(),
        ensemble.objective.member_fold.tolist(),
        ensemble.kept_epoch.tolist(),
        strict=True,
    )
    return [
        Member(
            list(sizes),
            epochs,
            Stop(stop).name.lower(),
            None if fold == NO_FOLD else fold,
            index in kept,
            best,
            part,
        )
        for index, (sizes, epochs, stop, fold, best) in enumerate(rows)
    ]


def _method(ensemble: Ensemble) -> str:
    label = ensemble.solver.label
    return f"{label} after an immune genetic algorithm" if ensemble.recipe.immune_start else label
