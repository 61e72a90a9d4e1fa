"""What happened in a run, in the words that the console and the page share."""

import math
from collections import Counter
from collections.abc import Callable
from typing import Any

from bptorch.evaluation.evaluate import Evaluation
from bptorch.evaluation.scores import Scores
from bptorch.record import FitRecord
from bptorch.report.text import number, percent
from bptorch.tables.table import counted, listing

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
VALIDATION = "Validation rows also steer training, so theirs is not a test score."
_RIVALS = {"linear": "the linear baseline", "last_value": "repeating the last value"}
_NO_SKILL = 0.05  # a validation R² that early stopping can reach by luck


def facts(evaluation: Evaluation) -> dict[str, str]:
    """The network and its training, each under a one-word heading."""
    fit = evaluation.fit
    found = {"Network": _network(fit), "Pruning": _pruning(fit), "Method": fit.method, "Stopped": _stop(fit)}
    return {heading: text for heading, text in found.items() if text}


def _network(fit: FitRecord) -> str:
    model = fit.model

    ends = str(len(model.feature_names)), str(len(model.targets.scale))

    def shape(members: list[list[int]]) -> str:
        shapes = []
        for depth in sorted(set(map(len, members))):
            layers = zip(*(sizes for sizes in members if len(sizes) == depth), strict=True)
            hidden = [f"({min(one)} to {max(one)})" if len(set(one)) > 1 else str(one[0]) for one in layers]
            shapes.append("-".join([ends[0], *hidden, ends[1]]))
        return " and ".join(shapes)

    before, after = shape(_kept_starts(fit)), shape(model.hidden)
    size = after if before == after else f"{before}, pruned to {after}"
    if int(ends[0]) > len(model.inputs):
        size += " (each category is an input)"
    kept, trained = len(model.members), len(fit.members)
    if kept > 1:
        members = f"; average of {kept:,} networks" + (f" out of {trained:,}" if trained > kept else "")
    else:
        members = f"; best of {trained:,} networks" if trained > 1 else ""
    return f"{size}; {model.activation} nodes, {model.output} output{members}"


def _pruning(fit: FitRecord) -> str:
    rules = Counter(removal.rule for removal in fit.removals if fit.members[removal.member].kept)
    if not rules:
        return ""
    total = sum(map(sum, _kept_starts(fit)))
    each = ", ".join(f"{count:,} by {rule}" for rule, count in rules.most_common())
    return f"removed {rules.total():,} of {total:,} hidden nodes: {each}"


def _kept_starts(fit: FitRecord) -> list[list[int]]:
    return [sizes for sizes, member in zip(fit.starting_sizes, fit.members, strict=True) if member.kept]


def _stop(fit: FitRecord) -> str:
    reason = STOPS.get(fit.last.stop_reason, fit.last.stop_reason)
    if fit.last.stop_reason == "patience" and fit.validation is not None:
        reason = "the validation error stopped improving"
    if fit.last.stop_reason == "max_epochs" and fit.search and fit.search.kind == "auto":
        reason = "solver=auto gave it no more epochs"
    return f"after {counted(fit.last.epochs, 'epoch')}, because {reason}"


def of_target(scores: Scores, name: str) -> Scores:
    """One target's part of a group of scores."""
    return scores["per_target"][name] if "per_target" in scores else scores


def cross_validation(evaluation: Evaluation) -> list[str]:
    if (rounds := evaluation.cross_validation) is None:
        return []
    measure, shown = _measure(evaluation)
    lines = []
    for name in evaluation.fit.model.targets.names:
        ours, linear = of_target(rounds, name), of_target(rounds["linear"], name)
        subject = f" of {name}" if "per_target" in rounds else ""
        lines.append(
            f"Cross-validated {measure}{subject} ({counted(rounds['rounds'], 'round')}, mean +/- SD): "
            f"{shown(ours['mean'])} +/- {shown(ours['std'])}; "
            f"linear baseline {shown(linear['mean'])} +/- {shown(linear['std'])}."
        )
    return lines


def intervals(evaluation: Evaluation) -> list[str]:
    if (found := evaluation.intervals) is None:
        return []
    level, test, lines = found["level"], evaluation.scores["test"], []
    for name, half in found["half_width"].items():
        coverage = found["test_coverage"][name]
        subject = f" of {name}" if len(found["half_width"]) > 1 else ""
        check = "" if coverage is None else f", which holds {percent(coverage)} of the test rows"
        if test and coverage < level - 3 * math.sqrt(level * (1 - level) / test["rows"]):
            check += ": too narrow for new rows"
        lines.append(f"The {level:.0%} prediction interval{subject} is +/- {number(half)}{check}.")
    return lines


def warnings(evaluation: Evaluation) -> list[str]:
    """A sentence for each baseline that does as well as the network, or better, and for no skill."""
    names, test, rounds = (
        evaluation.fit.model.targets.names,
        evaluation.scores["test"],
        evaluation.cross_validation,
    )
    measure, shown = _measure(evaluation)
    contests = [
        (f"{rival} on the test rows", test, evaluation.baselines.get(key), measure.lower())
        for key, rival in _RIVALS.items()
    ]
    if rounds:
        contests.append((f"{_RIVALS['linear']} in cross-validation", rounds, rounds["linear"], "mean"))
    lines = []
    if measure == "RMSE" and (validation := evaluation.scores["validation"]):
        fits = {name: of_target(validation, name)["r2"] for name in names}
        if hopeless := [name for name, r2 in fits.items() if r2 is not None and r2 < _NO_SKILL]:
            lines.append(f"These inputs predict {listing(hopeless)} hardly better than its mean does.")
    for rival, ours, theirs, key in contests:
        if not ours or not theirs:
            continue
        pairs = {name: (of_target(ours, name)[key], of_target(theirs, name)[key]) for name in names}
        lost = [
            name
            for name, (own, other) in pairs.items()
            if other is not None and (own is None or (own >= other if measure == "RMSE" else own <= other))
        ]
        if lost and len(names) > 1:
            lines.append(f"The network does not beat {rival} for {listing(lost)}.")
        elif lost:
            own, other = pairs[lost[0]]
            figures = f"{shown(own)} for both" if own == other else f"{shown(own)} against {shown(other)}"
            lines.append(f"The network does not beat {rival}: {measure} {figures}.")
    return lines


def headline(evaluation: Evaluation) -> str:
    """The one score to quote, if there is one."""
    test, linear = evaluation.scores["test"], evaluation.baselines["linear"]
    if test is None or linear is None or "per_target" in test:
        return ""
    measure, shown = _measure(evaluation)
    return (
        f"On {counted(test['rows'], 'test row')} the network's {measure} is {shown(test[measure.lower()])}; "
        f"a linear model's is {shown(linear[measure.lower()])}."
    )


def _measure(evaluation: Evaluation) -> tuple[str, Callable[[Any], str]]:
    return ("RMSE", number) if evaluation.classes is None else ("accuracy", percent)
