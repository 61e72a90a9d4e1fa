"""What trained ensembles add up to: one model, and the record of how it came about."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from bptorch.blend.calibration import calibrated, temperature_scaled
from bptorch.data.dataset import Dataset
from bptorch.ensembles.ensemble import Ensemble
from bptorch.ensembles.history import side_by_side
from bptorch.ensembles.record import FitRecord, Member, Removal, Search
from bptorch.errors import DivergenceError
from bptorch.evaluation.scores import finite
from bptorch.forecast.corrections import Corrections
from bptorch.model.part import Part
from bptorch.solvers.objective import NO_FOLD
from bptorch.solvers.progress import Stop


class Fitted(NamedTuple):
    part: Part
    validation: np.ndarray | None  # its out-of-fold values; NaN where there are none
    ensemble: Ensemble | None = None  # if it has networks
    # Validation sees one network a row, and their average does better. This is the part's error in use over
    # its validation error, where that of back-propagation's ensembles is 1.
    discount: float = 1.0

    @classmethod
    def of(cls, ensemble: Ensemble, name: str = "") -> Self:
        rows, kept = ensemble.training_data, ensemble.kept
        part = replace(rows.part((ensemble.refitted or ensemble).layers(kept)), name=name)
        if not (kept and ensemble.objective.validates):
            return cls(part, None, ensemble)
        validation = rows.out_of_fold(ensemble.layers(kept), ensemble.objective.member_fold[kept].tolist())
        if ensemble.settings.model.calibrate and part.output == "softmax":
            part, validation = temperature_scaled(part, rows, validation)
        return cls(part, validation, ensemble)


def assemble(
    fitted: Sequence[Fitted],
    search: Search | None = None,
    notes: Sequence[str] = (),
    relative: Sequence[int] | None = None,
    validation: np.ndarray | None = None,
) -> FitRecord:
    """The first part must have networks. ``relative`` and ``validation`` otherwise follow from the parts."""
    ensembles = [one.ensemble for one in fitted if one.ensemble]
    training_data, settings = ensembles[0].training_data, ensembles[0].settings
    members: list[Member] = []
    removals: list[Removal] = []
    for one, name in ((one.ensemble, one.part.name) for one in fitted if one.ensemble):
        removals += [removal._replace(member=removal.member + len(members)) for removal in one.removals]
        members += _members(one, set(one.kept), name)
    if not all(one.part.members for one in fitted):
        raise DivergenceError(
            "Training diverged in every network, so there is no model. Lower solver.rate or "
            "solver.momentum, or use solver.adapt=guarded."
        )
    notes = [
        *training_data.notes,
        *notes,
        *(note for one in ensembles for note in (*one.notes, *one.solver.notes())),
    ]
    if lost := sum(member.stop_reason == "diverged" for member in members):
        notes.append(
            f"{lost} of {len(members)} networks diverged and were left out. A lower solver.rate may help."
        )

    relative = fitted[0].part.logs if relative is None else list(relative)
    model = replace(training_data.coding, parts=[one.part for one in fitted], relative=relative)
    if known := [one.part.share * one.validation for one in fitted if one.validation is not None]:
        validation = np.sum(known, axis=0) if validation is None else validation
        model = calibrated(model, training_data, validation, settings.model.calibrate, settings.seed)
    held = [one.part for one in fitted if one.ensemble and one.ensemble.solver.induces_sparsity]
    sensitivities = [part.sensitivity(training_data.numbers) for part in held]
    worked = [*ensembles, *(one.refitted for one in ensembles if one.refitted)]
    places = sorted({"CPU" if one.device.type == "cpu" else "GPU" for one in ensembles})
    return FitRecord(
        model=model,
        method=f"{' and '.join(dict.fromkeys(map(_method, ensembles)))}, on the {' and '.join(places)}",
        start_hidden=list(ensembles[0].network.sizes[1:-1]),
        members=members,
        updates=sum(int((one.progress.epochs * one.objective.train_counts).sum()) for one in worked),
        history=side_by_side([ensemble.recorder.history() for ensemble in ensembles]),
        validation=validation,
        validation_error=None if validation is None else training_data.error(validation),
        removals=removals,
        search=search,
        sensitivity=np.average(sensitivities, axis=0, weights=[part.share for part in held])
        if sensitivities
        else None,
        snapshots=ensembles[0].snapshots,
        notes=list(dict.fromkeys(notes)),
    )


def finished(record: FitRecord, dataset: Dataset) -> FitRecord:
    """From the record of a forecast's networks to that of the whole forecast. Any other is as it was."""
    if not (isinstance(dataset, Corrections) and dataset.finish and (source := dataset.source)):
        return record
    model, validation = dataset.finish(record.model, record.validation)
    error = None
    if validation is not None:
        truth = source.targets.iloc[source.rows("train")]
        errors = np.square((truth - validation) / truth.std()).stack().mean() ** 0.5
        error = finite(errors * (truth.iloc[:, 0].std() if truth.shape[1] == 1 else 1))
    return replace(
        record,
        model=model,
        validation=validation,
        validation_error=error,
        sensitivity=None,
        snapshots=[
            one._replace(model=dataset.finish(one.model, None)[0].at_horizon) for one in record.snapshots
        ],
        teacher=record.teacher and dataset.finish(record.teacher, record.validation)[0],
    )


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
    immune = ensemble.settings.solver.start == "iga" and "solver.start" in ensemble.solver.uses
    return ensemble.solver.label + " from an immune start" * immune
