"""``model.hidden=search``: train each size that the textbook rules allow, and choose on validation error."""

from dataclasses import replace

from bptorch.ensembles.ensemble import Ensemble
from bptorch.ensembles.record import Search, Trial
from bptorch.ensembles.stages import train
from bptorch.ensembles.training_data import TrainingData
from bptorch.errors import TooLargeError
from bptorch.nn.sizing import SIZE_TIE, search_sizes
from bptorch.settings import FitSettings
from bptorch.training.runner import Runner


def search_size(
    training_data: TrainingData, settings: FitSettings, runner: Runner
) -> tuple[Ensemble, Search]:
    inputs, outputs = training_data.x.shape[1], training_data.t.shape[1]
    tried: dict[int, Ensemble] = {}
    refused: list[int] = []
    for size in search_sizes(inputs, outputs):
        if tried and runner.halts():
            break
        sized = replace(settings, model=replace(settings.model, hidden=[size]))
        try:
            tried[size] = train(training_data, sized, runner, f"{size} nodes")
        except TooLargeError:
            if not tried:
                raise
            refused.append(size)
    errors = {size: one.validation_error() for size, one in tried.items()}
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
    if refused:
        verdict += f" Too large for this solver: {', '.join(map(str, refused))} nodes."
    return tried[chosen], Search("size", training_data.measure, trials, verdict)
