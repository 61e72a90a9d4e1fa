"""What trained ensembles add up to: one model, and the record of how it came about."""

from collections.abc import Sequence

from bptorch.errors import DivergenceError
from bptorch.model.fitted import Layer
from bptorch.record import FitRecord, Member, Removal, Search
from bptorch.solvers.objective import NO_FOLD
from bptorch.solvers.progress import Stop
from bptorch.training.calibration import calibrated
from bptorch.training.ensemble import Ensemble
from bptorch.training.history import side_by_side


def assemble(ensembles: list[Ensemble], search: Search | None = None, notes: Sequence[str] = ()) -> FitRecord:
    training_set = ensembles[0].training_set
    layers: list[list[Layer]] = []
    judged: list[list[Layer]] = []  # the weights that have not seen their validation rows
    members: list[Member] = []
    removals: list[Removal] = []
    for one in ensembles:
        kept = one.kept
        judged += one.layers(kept)
        layers += (one.refitted or one).layers(kept)
        removals += [removal._replace(member=removal.member + len(members)) for removal in one.removals]
        members += _members(one, set(kept))
    if not layers:
        raise DivergenceError(
            "Training diverged in every network, so there is no model. Lower solver.rate or "
            "solver.momentum, or use solver.adapt=guarded."
        )
    notes = [
        *training_set.notes,
        *notes,
        *(note for one in ensembles for note in (*one.notes, *one.solver.notes())),
    ]
    if lost := sum(member.stop_reason == "diverged" for member in members):
        notes.append(
            f"{lost} of {len(members)} networks diverged and were left out. A lower solver.rate may help."
        )

    model, validation = training_set.model(layers), None
    if folds := [member.fold for member in members if member.kept and member.fold is not None]:
        validation = training_set.out_of_fold(judged, folds)
        settings = ensembles[0].settings
        model, validation = calibrated(
            model, training_set, validation, settings.model.calibrate, settings.seed
        )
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
        validation_error=None if validation is None else training_set.error(validation),
        removals=removals,
        search=search,
        snapshots=ensembles[0].snapshots,
        notes=list(dict.fromkeys(notes)),
    )


def _members(ensemble: Ensemble, kept: set[int]) -> list[Member]:
    progress = ensemble.progress
    hidden = zip(*(mask.sum(1).long().tolist() for mask in ensemble.network.masks), strict=True)
    rows = zip(
        hidden,
        progress.epochs.tolist(),
        progress.stop.tolist(),
        ensemble.objective.member_fold.tolist(),
        strict=True,
    )
    return [
        Member(list(sizes), epochs, Stop(stop).name.lower(), None if fold == NO_FOLD else fold, index in kept)
        for index, (sizes, epochs, stop, fold) in enumerate(rows)
    ]


def _method(ensemble: Ensemble) -> str:
    immune = ensemble.settings.solver.start == "iga" and "solver.start" in ensemble.solver.uses
    return ensemble.solver.label + " from an immune start" * immune
