"""What happened in a run, in the words that the console and the page share."""

import math
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from bptorch.data.cells import places
from bptorch.ensembles.record import FitRecord
from bptorch.evaluation.evaluate import Evaluation
from bptorch.evaluation.scorer import Comparison
from bptorch.evaluation.scores import Scores
from bptorch.messages import counted, listing
from bptorch.report.makeup import makeup
from bptorch.report.text import number, percent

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
_RIVALS = {
    "linear": "the linear baseline",
    "last_value": "repeating the last value",
    "last_season": "the same time last season",
    "quadratic": "A quadratic model does",
    "trees": "scikit-learn's trees do",
}
_COSTLY = 1.15  # times the RMSE of the blend, for the network that imitates it
_MISSED = 0.5  # a recall below which a class is named
_RARE = 0.75  # of an equal share of the rows
_NO_SKILL = 0.05  # a validation R² that early stopping can reach by luck


def facts(evaluation: Evaluation) -> dict[str, str]:
    """The network and its training, each under a one-word heading."""
    fit = evaluation.fit
    found = {
        "Network": _network(fit),
        **({} if fit.model.window else makeup(fit)),
        "Pruning": _pruning(fit),
        "Method": fit.method,
    }
    if fit.model.window:
        logs = listing(fit.model.targets.names[k] for k in fit.model.relative)
        share = fit.model.parts[0].results[0][0][1] / fit.model.targets.scale[0]
        found = {
            "Forecast": f"a linear part, and {share:.0%} of the networks' correction to it"
            + f"; a log scale for {logs}" * bool(logs)
        } | found
    found |= {"Stopped": _stop(fit), "Distil": _distilled(evaluation)}
    return {heading: text for heading, text in found.items() if text}


def _network(fit: FitRecord) -> str:
    model = fit.model
    if fit.search and fit.search.kind != "size" and not fit.teacher:
        shapes = dict.fromkeys("-".join(map(str, sizes)) for sizes in _kept_starts(fit))
        count = counted(len(model.members), f"{model.activation} network")
        return f"{count}, with hidden layers of {listing(shapes)}" + " before pruning" * bool(fit.removals)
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
    if any(item.categories for item in model.inputs):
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
    if set(rules) == {"redundancy"}:
        return f"removed {rules.total():,} of {total:,} hidden nodes, whose work the others took over"
    each = ", ".join(f"{count:,} by {rule}" for rule, count in rules.most_common())
    return f"removed {rules.total():,} of {total:,} hidden nodes: {each}"


def _kept_starts(fit: FitRecord) -> list[list[int]]:
    return [sizes for sizes, member in zip(fit.starting_sizes, fit.members, strict=True) if member.kept]


def _stop(fit: FitRecord) -> str:
    reason = STOPS.get(fit.last.stop_reason, fit.last.stop_reason)
    if fit.last.stop_reason == "patience" and fit.validation is not None:
        reason = "the validation error stopped improving"
    if fit.last.stop_reason == "max_epochs" and fit.search and fit.search.kind != "size":
        reason = "the epoch limit of its part was reached"
    return f"after {counted(fit.last.epochs, 'epoch')}, because {reason}"


def _distilled(evaluation: Evaluation) -> str:
    """The size of a distilled network, and what it costs."""
    if (teacher := evaluation.fit.teacher) is None:
        return ""
    own, whole = evaluation.fit.model.weight_count, teacher.weight_count
    text = f"{own:,} weights in place of {whole:,}"
    ours, theirs = evaluation.scores["test"], evaluation.baselines.get("blend")
    if not ours or not theirs:
        return f"{text}; without test rows, the cost in error is not known"
    measure, shown = _measure(evaluation)
    costs = []
    for name in teacher.targets.names:
        after, before = (of_target(scores, name)[measure.lower()] for scores in (ours, theirs))
        change = f" ({after / before - 1:+.1%})" if measure == "RMSE" and after and before else ""
        subject = f" of {name}" * (len(teacher.targets.names) > 1)
        costs.append(f"{measure}{subject} {shown(after)} against the blend's {shown(before)}{change}")
    return f"{text}; {held_out_name(evaluation)} {', '.join(costs)}"


def held_out_name(evaluation: Evaluation) -> str:
    return "cross-validated" if evaluation.kind == "cross_validation" else "test"


def scoring(evaluation: Evaluation) -> list[str]:
    """How the scores came about."""
    dataset, test, rounds = evaluation.dataset, evaluation.scores["test"], evaluation.cross_validation
    if test is None:
        return ["There are no test rows, so none of these is a test score."]
    lines = [VALIDATION] * (evaluation.scores["validation"] is not None)
    if evaluation.kind == "cross_validation" and rounds:
        lines.append(
            f"The {'new rows are few' if dataset.start else 'table is small'}, so the saved model learnt "
            "every row. "
            f"For the score, the whole fit was repeated in {counted(rounds['rounds'], 'round')}, "
            "each predicting rows that it had not seen."
        )
    if dataset.relearns:
        lines.append("After scoring, the fit was repeated on every row. That is the saved model.")
    if wild := [cell for cell in evaluation.wild if cell.row in evaluation.held]:
        lines.append(
            f"Scored with and without the wild {places(wild, dataset.inputs.index)}. "
            "The baselines above and the plots leave such rows out."
        )
    return lines


def of_target(scores: Scores, name: str) -> Scores:
    """One target's part of a group of scores."""
    return scores["per_target"][name] if "per_target" in scores else scores


def cross_validation(evaluation: Evaluation) -> list[str]:
    if (rounds := evaluation.cross_validation) is None:
        return []
    measure, shown = _measure(evaluation)
    lines, sound = (
        [],
        evaluation.scores.get("test_without_wild") if evaluation.kind == "cross_validation" else None,
    )
    for name in evaluation.fit.model.targets.names:
        ours, linear = of_target(rounds, name), of_target(rounds["linear"], name)
        subject = f" of {name}" if "per_target" in rounds else ""
        rest = f"linear baseline {shown(linear['mean'])} +/- {shown(linear['standard_error'])}"
        if sound:
            own = of_target(sound, name)
            rest = f"without wild rows {shown(own[measure.lower()])} +/- {shown(own['standard_error'])}"
        lines.append(
            f"Cross-validated {measure}{subject} ({counted(rounds['rounds'], 'round')} pooled, "
            f"+/- standard error): {shown(ours['mean'])} +/- {shown(ours['standard_error'])}; {rest}."
        )
    return lines


def intervals(evaluation: Evaluation) -> list[str]:
    if (found := evaluation.intervals) is None:
        return []
    level, lines = found["level"], []
    count = evaluation.dataset.groups_of(evaluation.held).max(initial=0) + 1
    rows = "held-out" if evaluation.kind == "cross_validation" else "test"
    for name, half in found["half_width"].items():
        coverage, (low, high) = found["test_coverage"][name], found["half_width_range"][name]
        subject = f" of {name}" if len(found["half_width"]) > 1 else ""
        size = (
            f"+/- {number(half)}"
            if low == high
            else f"typically +/- {number(half)} (+/- {number(low, 3)} to +/- {number(high, 3)}, by row)"
        )
        model = evaluation.fit.model
        if evaluation.margins is not None and (target := model.targets.names.index(name)) in model.relative:
            below, above = np.nanmedian(
                evaluation.margins[:, target] / evaluation.values[:, [target]], axis=0
            )
            size = f"typically from {percent(below)} below the prediction to {percent(above)} above"
        check = "" if coverage is None else f", which holds {percent(coverage)} of the {rows} rows"
        if coverage is not None and coverage < level - 3 * math.sqrt(level * (1 - level) / count):
            check += ": too narrow for new rows"
        if half is not None:
            lines.append(f"The {level:.0%} prediction interval{subject} is {size}{check}.")
    return lines


def warnings(evaluation: Evaluation) -> list[str]:
    """A sentence for no skill, for a class that is missed, and for a plain baseline that clearly wins."""
    lines, validation = [], evaluation.scores["validation"]
    if evaluation.classes is None and validation:
        fits = {name: of_target(validation, name)["r2"] for name in evaluation.fit.model.targets.names}
        if hopeless := [name for name, r2 in fits.items() if r2 is not None and r2 < _NO_SKILL]:
            lines.append(f"These inputs predict {listing(hopeless)} hardly better than its mean does.")
    if any(one.rival == "blend" and _is_costly(one, evaluation) for one in evaluation.comparisons):
        lines.append(
            "The distilled network is much less accurate than the blend. Raise model.distil_weights, or "
            "leave model.combine=distil out."
        )
    return lines + _missed_classes(evaluation) + rivals(evaluation, alarming=True)


def _is_costly(comparison: Comparison, evaluation: Evaluation) -> bool:
    ours, theirs = math.inf if comparison.ours is None else comparison.ours, comparison.theirs
    return ours > _COSTLY * theirs if evaluation.classes is None else comparison.clear


def _missed_classes(evaluation: Evaluation) -> list[str]:
    """Judged on the test rows and, as those may hold few of a rare class, on the validation rows."""
    names = ["test"] if evaluation.kind == "cross_validation" else ["test", "validation"]
    parts = [
        scores["per_class"] for name in names if (scores := evaluation.scores[name]) and evaluation.classes
    ]
    missed, rare, total = [], False, sum(one["rows"] for part in parts for one in part.values())
    for label in map(str, classes := evaluation.fit.model.targets.classes or []):
        rows = sum(part[label]["rows"] for part in parts)
        found = round(sum(part[label]["rows"] * (part[label]["recall"] or 0) for part in parts))
        if rows > 1 and found <= _MISSED * rows:
            missed.append(f"'{label}' (found {found:,} of {rows:,})")
            rare |= rows < _RARE * total / len(classes) and not evaluation.dataset.balanced
    where = "cross-validation" if len(names) == 1 else "the validation and test rows"
    remedy = "Set data.class_weight=balanced" if rare else "Find inputs that tell it apart"
    remedy += ", or choose a lower threshold from the held-out probabilities in predictions.csv."
    return [f"The network often misses the class {listing(missed)} in {where}. {remedy}"] if missed else []


def rivals(evaluation: Evaluation, alarming: bool = False) -> list[str]:
    """A sentence for each baseline that wins. The last value, or a clear win of the line, is alarming."""
    measure, shown = _measure(evaluation)
    measure = "balanced " * evaluation.dataset.balanced + measure
    where = "in cross-validation" if evaluation.kind == "cross_validation" else "on the test rows"
    where += ", without wild rows" * ("test_without_wild" in evaluation.scores)
    lines = []
    for key, rival in _RIVALS.items():
        plain = key in ("linear", "last_value", "last_season")
        lost = [
            one for one in evaluation.comparisons if one.rival == key and (plain or one.ours != one.theirs)
        ]
        clear = any(one.clear for one in lost)
        if not lost or alarming != (key.startswith("last_") or (plain and clear)):
            continue
        verdict = (
            f"The network does not beat {rival} {where}"
            if plain
            else f"{rival} better than the network {where}"
        )
        pair = (lost[0].ours, lost[0].theirs)[:: 1 if plain else -1]
        if len(evaluation.fit.model.targets.names) > 1:
            verdict += f" for {listing(one.target for one in lost)}"
        else:
            verdict += f": {measure} {shown(pair[0])} " + (
                "for both" if pair[0] == pair[1] else f"against {shown(pair[1])}"
            )
        lines.append(
            f"{verdict}." + " The difference may be due to chance." * (not clear and pair[0] != pair[1])
        )
    return lines


def headline(evaluation: Evaluation) -> str:
    """The one score to quote, if there is one."""
    test, linear = evaluation.scores["test"], evaluation.baselines["linear"]
    if test is None or linear is None or "per_target" in test:
        return ""
    measure, shown = _measure(evaluation)
    rows = counted(
        test["rows"], "cross-validated row" if evaluation.kind == "cross_validation" else "test row"
    )
    error = f" (standard error {shown(test['standard_error'])})" if test["standard_error"] else ""
    return (
        f"On {rows} the network's {measure} is {shown(test[measure.lower()])}{error}; "
        f"a linear model's is {shown(linear[measure.lower()])}."
    )


def _measure(evaluation: Evaluation) -> tuple[str, Callable[[Any], str]]:
    return ("RMSE", number) if evaluation.classes is None else ("accuracy", percent)
