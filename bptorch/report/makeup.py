"""What a model is made of, a line for each thing that it has beyond one plain ensemble."""

from collections.abc import Callable

import numpy as np

from bptorch.ensembles.record import FitRecord
from bptorch.messages import counted, listing
from bptorch.model.core import Model
from bptorch.model.inputs import Feature

_SILENT = 0.05  # of the strongest input's sensitivity over the networks
_NAMED = 6


def makeup(fit: FitRecord) -> dict[str, str]:
    model = fit.model
    shares = (f"{part.name} {part.share:.0%}" for part in sorted(model.parts, key=lambda part: -part.share))
    return {
        "Blend": ", ".join(shares) * (len(model.parts) > 1),
        "Ramps": _ramps(model),
        "Log": _logs(model),
        "Lasso": _silenced(fit),
        "Linear": _polynomials(model),
    }


def _with(model: Model, wanted: Callable[[str, Feature], bool]) -> dict[str, int]:
    """For each input that has such features, the most in any part."""
    names = model.input_names
    each = [
        [
            sum(wanted(name, feature) for feature in own)
            for name, own in zip(names, part.features, strict=True)
        ]
        for part in model.parts
    ]
    return {name: count for name, count in zip(names, np.max(each, axis=0).tolist(), strict=True) if count}


def _ramps(model: Model) -> str:
    if not (ramps := _with(model, lambda name, feature: feature.name.startswith(f"{name}, ramp "))):
        return ""
    return f"up to {max(ramps.values())} an input, on {counted(len(ramps), 'input')}, for sharp bends"


def _logs(model: Model) -> str:
    targets = sorted({target for part in model.parts for target in part.logs})
    inputs = _with(model, lambda _, feature: any(step[0] == "log" for step in feature.steps))
    if not (names := [*(model.targets.names[target] for target in targets), *inputs]):
        return ""
    return f"a log scale{' in part of the blend' * (len(model.parts) > 1)} for {listing(names, _NAMED)}"


def _silenced(fit: FitRecord) -> str:
    if fit.sensitivity is None:
        return ""
    inputs = zip(fit.model.inputs, fit.sensitivity, strict=True)
    idle = [item.name for item, sensitivity in inputs if item.features and sensitivity < _SILENT]
    return f"the networks hardly use {listing(idle, _NAMED)}" if idle else "the networks use every input"


def _polynomials(model: Model) -> str:
    share = sum(part.share for part in model.parts if not part.networks)
    return f"{share:.0%} of the blend is linear or quadratic least squares, not networks" if share else ""
