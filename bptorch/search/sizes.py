"""``model.hidden=search``: train each size that the textbook rules allow, and choose on validation error."""

from dataclasses import replace

from bptorch.errors import TooLargeError
from bptorch.nn.sizing import SIZE_TIE, search_sizes
from bptorch.record import Search, Trial
from bptorch.settings import FitSettings
from bptorch.training.ensemble import Ensemble
from bptorch.training.runner import Runner
from bptorch.training.stages import train
from bptorch.training.training_set import TrainingSet


def search_size(training_set: TrainingSet, settings: FitSettings, runner: Runner) -> tuple[Ensemble, Search]:
    inputs, outputs = training_set.x.shape[1], training_set.t.shape[1]
    tried: dict[int, Ensemble] = {}
    refused: list[int] = []
    for size in search_sizes(inputs, outputs):
        if tried and runner.halts():
            break
        sized = replace(settings, model=replace(settings.model, hidden=[size]))
        try:
            tried[size] = train(training_set, sized, runner, f"{size} nodes")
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
    return tried[chosen], Search("size", training_set.measure, trials, verdict)
