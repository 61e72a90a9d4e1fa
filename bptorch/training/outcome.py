"""What trained stacks add up to: one model, and the record of how it came about."""

from dataclasses import replace

import numpy as np

from bptorch.errors import DivergenceError
from bptorch.model.fitted import Layer
from bptorch.solvers.problem import NO_FOLD
from bptorch.solvers.progress import Stop
from bptorch.training.history import side_by_side
from bptorch.training.record import Fit, Member, Removal, Search
from bptorch.training.stack import Stack
from bptorch.training.stages import Trained

_MOST_RESIDUALS = 1_999  # kept in the model for its intervals


def outcome(parts: list[Trained], search: Search | None, notes: list[str]) -> Fit:
    examples = parts[0].stack.examples
    layers: list[list[Layer]] = []
    judged: list[list[Layer]] = []  # the weights that have not seen their validation rows
    members: list[Member] = []
    removals: list[Removal] = []
    for part in parts:
        kept = part.kept
        judged += part.stack.layers(kept)
        layers += (part.refitted or part.stack).layers(kept)
        removals += [removal._replace(member=removal.member + len(members)) for removal in part.removals]
        members += _members(part.stack, set(kept))
    if not layers:
        raise DivergenceError(
            "Training diverged in every network, so there is no model. Lower solver.rate or "
            "solver.momentum, or use solver.adapt=guarded."
        )
    notes = [*notes, *(note for part in parts for note in (*part.notes, *part.stack.solver.notes()))]
    if lost := sum(member.stop_reason == "diverged" for member in members):
        notes.append(
            f"{lost} of {len(members)} networks diverged and were left out. A lower solver.rate may help."
        )

    model, validation = examples.model(layers), None
    if folds := [member.fold for member in members if member.kept and member.fold is not None]:
        validation = examples.out_of_fold(judged, folds)
        if model.task == "regression":
            model = replace(model, residuals=_residuals(validation, examples.truth))
    stacks = [part.stack for part in parts]
    worked = [*stacks, *(part.refitted for part in parts if part.refitted)]
    return Fit(
        model=model,
        method=" and ".join(dict.fromkeys(map(_method, stacks))),
        start_hidden=list(stacks[0].network.sizes[1:-1]),
        members=members,
        updates=sum(int((stack.progress.epochs * stack.problem.train_counts).sum()) for stack in worked),
        history=side_by_side([stack.recorder.history() for stack in stacks]),
        validation=validation,
        validation_error=None if validation is None else examples.error(validation),
        removals=removals,
        search=search,
        snapshots=parts[0].snapshots,
        notes=list(dict.fromkeys(notes)),
    )


def _members(stack: Stack, kept: set[int]) -> list[Member]:
    progress = stack.progress
    hidden = zip(*(mask.sum(1).long().tolist() for mask in stack.network.masks), strict=True)
    rows = zip(
        hidden,
        progress.epochs.tolist(),
        progress.stop.tolist(),
        stack.problem.member_fold.tolist(),
        strict=True,
    )
    return [
        Member(list(sizes), epochs, Stop(stop).name.lower(), None if fold == NO_FOLD else fold, index in kept)
        for index, (sizes, epochs, stop, fold) in enumerate(rows)
    ]


def _method(stack: Stack) -> str:
    solver = stack.settings.solver
    start = " from an immune start" if solver.start == "iga" and solver.name in ("bp", "lm") else ""
    return f"{stack.solver.label}{start}, on the {'CPU' if stack.problem.x.is_cpu else 'GPU'}"


def _residuals(validation: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Sorted sizes of the out-of-fold errors; of very many, evenly spaced ones."""
    sizes = np.sort(np.abs(validation - truth)[~np.isnan(validation).any(axis=1)], axis=0)
    count = min(len(sizes), _MOST_RESIDUALS)
    return sizes[np.arange(1, count + 1) * (len(sizes) + 1) // (count + 1) - 1]
