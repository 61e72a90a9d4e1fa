"""``model.hidden=search``: train each size that the textbook rules allow, and choose on validation error."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from bptorch.blend.assembly import assemble_one
from bptorch.blend.candidates import Candidate, within_limits
from bptorch.ensembles.context import Context
from bptorch.ensembles.ensemble import Ensemble
from bptorch.ensembles.recipe import Choices
from bptorch.ensembles.record import FitRecord, Search, Trial
from bptorch.ensembles.training_data import TrainingData
from bptorch.nn.sizing import SIZE_TIE, search_sizes
from bptorch.settings import FitSettings


def size_candidates(data: TrainingData, settings: FitSettings) -> list[Candidate]:
    makers = (
        partial(Candidate.of, data, settings, f"{size} nodes", Choices(hidden=[size], validates=True))
        for size in search_sizes(data.x.shape[1], data.t.shape[1])
    )
    return list(within_limits(makers))


def search_size(
    data: TrainingData, settings: FitSettings, context: Context, candidates: Sequence[Candidate]
) -> FitRecord:
    inputs, outputs = data.x.shape[1], data.t.shape[1]
    tried: dict[int, Ensemble] = {}
    context.meter.expect(len(candidates) + 1)
    for candidate in candidates:
        if tried and context.halts():
            break
        context.train(ensemble := candidate.ensemble(data), prunes=False)
        tried[candidate.recipe.sizes[1]] = ensemble
    errors = {size: ensemble.validation_error() for size, ensemble in tried.items()}
    best = min(errors, key=errors.__getitem__)
    chosen = min(size for size, error in errors.items() if error <= errors[best] * (1 + SIZE_TIE))
    outcomes = {best: "lowest error", chosen: "chosen"}
    trials = [
        Trial.of(f"{size} nodes", [inputs, size, outputs], errors[size], outcomes.get(size, ""))
        for size in errors
    ]
    verdict = f"{chosen} nodes had the lowest validation error."
    if chosen != best:
        verdict = f"{chosen} nodes is the smallest size within {SIZE_TIE:.0%} of the lowest validation error."
    if refused := search_sizes(inputs, outputs)[len(candidates) :]:
        verdict += f" Too large for this solver: {', '.join(map(str, refused))} nodes."
    context.prune(tried[chosen])
    return replace(
        assemble_one(tried[chosen], settings, context), search=Search("size", data.measure, trials, verdict)
    )
