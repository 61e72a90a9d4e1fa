"""``model.hidden=search``: train each size that the textbook rules allow, and choose on validation error."""

from dataclasses import replace

import numpy as np

from bptorch.errors import TooLargeError
from bptorch.settings import FitSettings
from bptorch.structure.sizing import SIZE_TIE, search_sizes
from bptorch.training.examples import Examples
from bptorch.training.plan import weight_count
from bptorch.training.record import Search, Trial
from bptorch.training.runner import Runner
from bptorch.training.stages import Trained, train


def search_size(examples: Examples, settings: FitSettings, runner: Runner) -> tuple[Trained, Search]:
    inputs, outputs = examples.x.shape[1], examples.t.shape[1]
    tried: dict[int, Trained] = {}
    refused: list[int] = []
    for size in search_sizes(inputs, outputs):
        if tried and runner.halts():
            break
        sized = replace(settings, model=replace(settings.model, hidden=[size]))
        try:
            tried[size] = train(examples, sized, runner, f"{size} nodes", validates=True)
        except TooLargeError:
            if not tried:
                raise
            refused.append(size)
    errors = {size: trained.stack.validation_error() for size, trained in tried.items()}
    best = min(errors, key=errors.__getitem__)
    chosen = min(size for size, error in errors.items() if error <= errors[best] * (1 + SIZE_TIE))
    outcomes = {best: "lowest error", chosen: "chosen"}
    trials = [
        Trial(
            name=f"{size} nodes",
            hidden=[size],
            weights=weight_count([inputs, size, outputs]),
            error=error if np.isfinite(error) else np.nan,
            outcome=outcomes.get(size, ""),
            chosen=size == chosen,
        )
        for size, error in errors.items()
    ]
    verdict = f"{chosen} nodes had the lowest validation error."
    if chosen != best:
        verdict = f"{chosen} nodes is the smallest size within {SIZE_TIE:.0%} of the lowest validation error."
    if refused:
        verdict += f" Too large for this solver: {', '.join(map(str, refused))} nodes."
    return tried[chosen], Search("size", examples.measure, trials, verdict)
