"""What a model is made of, and how it was trained, in a few words each."""

from collections import Counter

import numpy as np

from bptorch.ensembles.record import FitRecord
from bptorch.inference.model import Model
from bptorch.messages import counted, listing

_IDLE = 0.05  # an input is hardly used if it has less than this fraction of the highest sensitivity
_NAMED = 6
STOPS = {
    "goal": "the error goal was reached",
    "patience": "the error stopped improving",
    "max_epochs": "the epoch limit was reached",
    "converged": "the solver converged",
    "stalled": "no step lowered the error",
    "diverged": "training diverged",
    "time_budget": "the time budget ran out",
    "interrupted": "training was interrupted",
    "callback": "a callback asked for it",
}


def facts(fit: FitRecord) -> dict[str, str]:
    """Short facts about the model and its training, each under a one-word heading."""
    model = fit.model
    found = {"Forecast": _forecast(model), "Network": _network(fit)}
    if not model.window:
        found |= {
            "Stacking": _stacking_weights(model),
            "Ramps": _ramps(model),
            "Log": _logs(model),
            "Sparsity": _sparsity(fit),
            "Linear": _polynomials(model),
        }
    found |= {"Pruning": _pruning(fit), "Method": fit.method, "Stopped": _stop(fit)}
    return {heading: text for heading, text in found.items() if text}


def brief_facts(fit: FitRecord) -> dict[str, str]:
    """The same as ``facts``, in about three lines."""
    model = fit.model
    details = []
    if not model.window and (ramps := _ramp_counts(model)):
        details.append(f"ramps on {counted(len(ramps), 'input')}")
    if sparsity := _sparsity(fit):
        details.append(sparsity)
    if removed := _removals(fit).total():
        details.append(f"pruning removed {removed:,} of {_starting_nodes(fit):,} hidden nodes")
    networks = counted(len(model.members), f"{model.activation} network")
    weights = "" if model.window else _stacking_weights(model)
    found = {
        "Forecast": _forecast(model),
        "Model": f"a blend with {networks}; stacking weights: {weights}" if weights else _network(fit),
        "Details": "; ".join(details),
        "Training": f"{fit.method}; stopped {_stop(fit)}",
    }
    return {heading: text for heading, text in found.items() if text}


def _forecast(model: Model) -> str:
    if not model.window:
        return ""
    weight = model.parts[0].results[0][0][1] / model.targets.scale[0]
    text = f"a linear part, and {weight:.0%} of the networks' correction to it"
    logs = [model.targets.names[target] for target in model.uncertainty.relative]
    return f"{text}; a log scale for {listing(logs)}" if logs else text


def _stacking_weights(model: Model) -> str:
    parts = sorted(model.parts, key=lambda part: -part.share) if len(model.parts) > 1 else []
    return ", ".join(f"{part.name} {part.share:.0%}" for part in parts)


def _ramp_counts(model: Model) -> list[int]:
    """For each input with ramps, its most ramps in any part. They are its tanh features after the first."""
    counts = [
        [sum(feature.steps[-1] == ("tanh",) for feature in features[1:]) for features in part.features]
        for part in model.parts
    ]
    return [count for count in np.max(counts, axis=0).tolist() if count]


def _ramps(model: Model) -> str:
    if not (ramps := _ramp_counts(model)):
        return ""
    inputs = counted(len(ramps), "input")
    return f"up to {max(ramps)} tanh basis functions per input, on {inputs}, for sharp bends"


def _logs(model: Model) -> str:
    targets = sorted({target for part in model.parts for target in part.logs})
    inputs = [
        name
        for i, name in enumerate(model.input_names)
        if any(
            step[0] == "log" for part in model.parts for feature in part.features[i] for step in feature.steps
        )
    ]
    if not (names := [*(model.targets.names[target] for target in targets), *inputs]):
        return ""
    where = " in part of the blend" if len(model.parts) > 1 else ""
    return f"a log scale{where} for {listing(names, _NAMED)}"


def _sparsity(fit: FitRecord) -> str:
    if fit.sensitivity is None:
        return ""
    methods = " and ".join(fit.sparsity_methods)
    inputs = zip(fit.model.inputs, fit.sensitivity, strict=True)
    if idle := [item.name for item, sensitivity in inputs if item.features and sensitivity < _IDLE]:
        return f"with {methods}, the networks hardly use {listing(idle, _NAMED)}"
    return f"{methods} kept every input"


def polynomial_weight(model: Model) -> float:
    return sum(part.share for part in model.parts if not part.networks)


def _polynomials(model: Model) -> str:
    weight = polynomial_weight(model)
    return (
        f"{weight:.0%} of the blend is linear or quadratic ridge regression, not networks" if weight else ""
    )


def _removals(fit: FitRecord) -> Counter[str]:
    return Counter(removal.rule for removal in fit.removals if fit.members[removal.member].kept)


def _starting_nodes(fit: FitRecord) -> int:
    return sum(map(sum, _kept_starts(fit)))


def _network(fit: FitRecord) -> str:
    model = fit.model
    if fit.search and fit.search.kind != "size" and not fit.teacher:
        shapes = dict.fromkeys("-".join(map(str, sizes)) for sizes in _kept_starts(fit))
        count = counted(len(model.members), f"{model.activation} network")
        when = " before pruning" if fit.removals else ""
        return f"{count}, with hidden layers of {listing(shapes)}{when}"
    ends = str(len(model.feature_names)), str(len(model.targets.scale))

    def shape(members: list[list[int]]) -> str:
        shapes = []
        for depth in sorted(set(map(len, members))):
            layers = zip(*(sizes for sizes in members if len(sizes) == depth), strict=True)
            hidden = [
                f"({min(widths)} to {max(widths)})" if len(set(widths)) > 1 else str(widths[0])
                for widths in layers
            ]
            shapes.append("-".join([ends[0], *hidden, ends[1]]))
        return " and ".join(shapes)

    before, after = shape(_kept_starts(fit)), shape(model.hidden)
    size = after if before == after else f"{before}, pruned to {after}"
    if any(item.categories for item in model.inputs):
        size += " (each category is an input)"
    kept = len(model.members)
    trained = len(fit.members)
    if kept > 1:
        members = f"; average of {kept:,} networks" + (f" out of {trained:,}" if trained > kept else "")
    else:
        members = f"; best of {trained:,} networks" if trained > 1 else ""
    return f"{size}; {model.activation} nodes, {model.output} output{members}"


def _pruning(fit: FitRecord) -> str:
    if not (rules := _removals(fit)):
        return ""
    total = _starting_nodes(fit)
    if set(rules) == {"redundancy"}:
        return f"removed {rules.total():,} of {total:,} hidden nodes, which were redundant"
    by_rule = ", ".join(f"{count:,} by {rule}" for rule, count in rules.most_common())
    return f"removed {rules.total():,} of {total:,} hidden nodes: {by_rule}"


def _kept_starts(fit: FitRecord) -> list[list[int]]:
    return [sizes for sizes, member in zip(fit.starting_sizes, fit.members, strict=True) if member.kept]


def _stop(fit: FitRecord) -> str:
    reason = STOPS.get(fit.last.stop_reason, fit.last.stop_reason)
    if fit.last.stop_reason == "patience" and fit.validation is not None:
        reason = "the validation error stopped improving"
    if fit.last.stop_reason == "max_epochs" and fit.search and fit.search.kind != "size":
        reason = "the networks reached their epoch limit"
    return f"after {counted(fit.last.epochs, 'epoch')}, because {reason}"
