"""Sentences about a run, which both the console and the report page use."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from bptorch.data.cells import places
from bptorch.data.dataset import Scoring
from bptorch.data.leaks import LEAK_KINDS
from bptorch.data.relations import FEWEST_GROUPS
from bptorch.data.settings import NO_GROUP, RELATED_GROUPS
from bptorch.evaluation.evaluate import Evaluation
from bptorch.evaluation.scorer import Comparison
from bptorch.evaluation.scores import of_target
from bptorch.evaluation.trees import ROWS_FOR_BOOSTING, uses_boosting
from bptorch.messages import Message, counted, listing
from bptorch.report.text import number, percent, ratio

VALIDATION = (
    "For the validation score, each training row is predicted by the networks that left it out. Those rows "
    "also decide when training stops, so it is not a test score."
)
_PLAIN_RIVALS = {
    "linear": "the linear baseline",
    "last_value": "repeating the last value",
    "last_season": "the same time last season",
}
_NAIVE = ("last_value", "last_season")
_COSTLY = 1.15  # warn if a distilled network's RMSE is more than this many times the blend's
_MISSED = 0.5  # warn about a class with this recall or less
_RARE = 0.75  # a class is rare if it has less than this fraction of the mean class size


def distilled(evaluation: Evaluation) -> str:
    """The size of a distilled network, and its score beside the blend's."""
    if (teacher := evaluation.fit.teacher) is None:
        return ""
    text = f"{evaluation.fit.model.weight_count:,} weights in place of {teacher.weight_count:,}"
    ours, theirs = evaluation.scores["test"], evaluation.baselines.get("blend")
    if not ours or not theirs:
        return f"{text}; without test rows, the cost in error is not known"
    measure, shown = _measure(evaluation)
    costs = []
    for name in teacher.targets.names:
        after, before = (of_target(scores, name)[measure.lower()] for scores in (ours, theirs))
        change = f" ({after / before - 1:+.1%})" if measure == "RMSE" and after and before else ""
        subject = f" of {name}" if len(teacher.targets.names) > 1 else ""
        costs.append(f"{measure}{subject} {shown(after)} against the blend's {shown(before)}{change}")
    return f"{text}; {held_out_name(evaluation)} {', '.join(costs)}"


def held_out_name(evaluation: Evaluation) -> str:
    return "cross-validated" if evaluation.kind == "cross_validation" else "test"


def scoring(evaluation: Evaluation) -> list[str]:
    """How the scores were computed, and which rows the saved model was trained on."""
    dataset = evaluation.dataset
    rounds = evaluation.cross_validation
    lines = []
    if evaluation.scores["test"] is None:
        return ["There are no test rows, so none of these is a test score."]
    unseen = evaluation.unseen_rows
    saved = "The saved model trained on every row."
    if unseen:
        saved = f"The saved model trained on all but {counted(unseen, 'row')}, which it kept for validation."
    if evaluation.kind == "cross_validation" and rounds:
        lines.append(
            f"The score is from cross-validation: {rounds['rounds']} rounds of the whole fit, each "
            f"predicting rows that it had not seen. {saved}"
        )
    if dataset.scoring is Scoring.LATEST_ROWS:
        lines.append(f"After scoring, the fit was repeated with the test rows. {saved}")
    return lines


def outliers(evaluation: Evaluation) -> list[str]:
    if not (cells := [cell for cell in evaluation.outliers if cell.row in evaluation.held]):
        return []
    named = listing(places(cells, evaluation.dataset.inputs.index), separator="; ")
    return [
        f"Scored with and without the rows that have outliers: {named}. The other baselines and the plots "
        "leave them out."
    ]


def cross_validation(evaluation: Evaluation) -> list[str]:
    if (rounds := evaluation.cross_validation) is None:
        return []
    measure, shown = _measure(evaluation)
    valid = evaluation.scores.get("test_without_wild") if evaluation.kind == "cross_validation" else None
    lines = []
    for name in evaluation.fit.model.targets.names:
        ours = of_target(rounds, name)
        linear = of_target(rounds["linear"], name)
        subject = f" of {name}" if "per_target" in rounds else ""
        rest = f"linear baseline {shown(linear['mean'])} +/- {shown(linear['standard_error'])}"
        if valid:
            without = of_target(valid, name)
            rest = (
                f"without outliers {shown(without[measure.lower()])} +/- {shown(without['standard_error'])}"
            )
        lines.append(
            f"Cross-validated {measure}{subject} ({counted(rounds['rounds'], 'round')} pooled, "
            f"+/- standard error): {shown(ours['mean'])} +/- {shown(ours['standard_error'])}; {rest}."
        )
    return lines


def intervals(evaluation: Evaluation) -> list[str]:
    if (found := evaluation.intervals) is None:
        return []
    level = found["level"]
    lines = []
    count = evaluation.dataset.as_scored.groups_of(evaluation.held).max(initial=0) + 1
    # A forecast's intervals are not conformal. They are weighted quantiles of errors from rolling origins.
    kind = "rolling-origin" if evaluation.dataset.window else "conformal"
    rows = "held-out" if evaluation.kind == "cross_validation" else "test"
    for name, half in found["half_width"].items():
        coverage = found["test_coverage"][name]
        low, high = found["half_width_range"][name]
        subject = f" of {name}" if len(found["half_width"]) > 1 else ""
        size = (
            f"+/- {number(half)}"
            if math.isclose(low or 0, high or 0, rel_tol=1e-3)
            else f"typically +/- {number(half)} (+/- {number(low, 3)} to +/- {number(high, 3)}, by row)"
        )
        model = evaluation.fit.model
        if (
            evaluation.margins is not None
            and (target := model.targets.names.index(name)) in model.uncertainty.relative
        ):
            below, above = np.nanmedian(
                evaluation.margins[:, target] / evaluation.values[:, [target]], axis=0
            )
            size = f"typically from {percent(below)} below the prediction to {percent(above)} above"
        cut_short = any(note.kind == "intervals_for_known_groups" for note in evaluation.fit.notes)
        if (relation := evaluation.dataset.relation) and relation.leads and not cut_short:
            subject += f" for a new {relation.noun}"
        check = "" if coverage is None else f", which covers {percent(coverage)} of the {rows} rows"
        if coverage is not None and coverage < level - 3 * math.sqrt(level * (1 - level) / count):
            check += ": too narrow for new rows"
        if half is not None:
            lines.append(f"The {level:.0%} {kind} prediction interval{subject} is {size}{check}.")
    return lines


def warnings(evaluation: Evaluation) -> list[Message]:
    """Warnings for no skill, a missed class and a simple baseline that wins, and the warning notes."""
    found = evaluation.saved.cautions
    if any(
        comparison.rival == "blend" and _is_costly(comparison, evaluation)
        for comparison in evaluation.comparisons
    ):
        found.append(
            Message(
                "distilling_costly",
                "The distilled network is much less accurate than the blend. Raise model.distil_weights, "
                "or leave model.combine=distil out.",
                overrides=[{"model.combine": "average"}],
                warning=True,
            )
        )
    others = [*rivals(evaluation), *evaluation.notes]
    return found + _missed_classes(evaluation) + [message for message in others if message.warning]


def _is_costly(comparison: Comparison, evaluation: Evaluation) -> bool:
    ours, theirs = math.inf if comparison.ours is None else comparison.ours, comparison.theirs
    return ours > _COSTLY * theirs if evaluation.classes is None else comparison.clear


def _missed_classes(evaluation: Evaluation) -> list[Message]:
    """Classes with low recall. Validation rows count too, as a rare class may have few test rows."""
    names = ["test"] if evaluation.kind == "cross_validation" else ["test", "validation"]
    parts = [
        scores["per_class"] for name in names if (scores := evaluation.scores[name]) and evaluation.classes
    ]
    missed = []
    rare = False
    total = sum(counts["rows"] for part in parts for counts in part.values())
    for label in map(str, classes := evaluation.fit.model.targets.classes or []):
        rows = sum(part[label]["rows"] for part in parts)
        found = round(sum(part[label]["rows"] * (part[label]["recall"] or 0) for part in parts))
        if rows > 1 and found <= _MISSED * rows:
            missed.append(f"'{label}' (found {found:,} of {rows:,})")
            rare |= rows < _RARE * total / len(classes) and not evaluation.dataset.balanced
    where = "cross-validation" if len(names) == 1 else "the validation and test rows"
    if rare:
        return [
            Message(
                "rare_class_missed",
                "The model often misses the class {missed} in {where}. Set "
                "data.class_weight=balanced, or choose a lower threshold from the held-out "
                "probabilities in predictions.csv.",
                missed=list(missed),
                where=where,
                overrides=[{"data.class_weight": "balanced"}],
                warning=True,
            )
        ]
    if missed:
        return [
            Message(
                "class_missed",
                "The model often misses the class {missed} in {where}. Find inputs that tell it "
                "apart, or choose a lower threshold from the held-out probabilities in "
                "predictions.csv.",
                missed=list(missed),
                where=where,
                warning=True,
            )
        ]
    return []


def rivals(evaluation: Evaluation) -> list[Message]:
    """A message for each baseline that wins.

    It is a warning if a naive forecast wins, or if the linear baseline wins clearly.
    """
    measure, shown = _measure(evaluation)
    measure = f"balanced {measure}" if evaluation.dataset.balanced else measure
    where = "in cross-validation" if evaluation.kind == "cross_validation" else "on the test rows"
    where += ", without outliers" if "test_without_wild" in evaluation.scores else ""
    strong = {"quadratic": "a quadratic model", "trees": f"scikit-learn's {_tree_method(evaluation)}"}
    found = []
    for key, rival in (_PLAIN_RIVALS | strong).items():
        plain = key in _PLAIN_RIVALS
        losses = [
            comparison
            for comparison in evaluation.comparisons
            if comparison.rival == key and (plain or comparison.ours != comparison.theirs)
        ]
        if not losses:
            continue
        clear = any(comparison.clear for comparison in losses)
        tied = losses[0].ours == losses[0].theirs
        if len(evaluation.fit.model.targets.names) > 1:
            kind = "baseline_wins_targets"
            template = "The model does not beat {rival} {where} for {targets}. {caveat}"
        elif tied:
            kind = "baseline_ties"
            template = "The model does not beat {rival} {where}: the {measure} is the same."
        else:
            kind = "baseline_wins"
            template = (
                "The model does not beat {rival} {where}; that baseline's {measure} is {theirs}. {caveat}"
            )
        found.append(
            Message(
                kind,
                template,
                rival=rival,
                where=where,
                targets=[comparison.target for comparison in losses],
                measure=measure,
                theirs=shown(losses[0].theirs),
                caveat="" if clear or tied else "The difference may be due to chance.",
                warning=key in _NAIVE or (plain and clear),
            )
        )
    return found


def other_scores(evaluation: Evaluation) -> list[str]:
    """The line after the ``headline``: further measures, and the other baselines."""
    measure, shown = _measure(evaluation)
    test = evaluation.scores["test"] or {}
    valid = evaluation.scores.get("test_without_wild")
    if evaluation.classes:
        further = f"Balanced accuracy {percent(test['balanced_accuracy'])}, AUC {ratio(test['auc'], 3)}."
    else:
        further = f"R2 {ratio(test['r2'], 3)}, MAE {number(test['mae'])}."
    if valid:
        further += f" Without outliers, the {measure} is {shown(valid[measure.lower()])}."
    baselines = evaluation.baselines_without_outliers or evaluation.baselines
    names = {"trees": _tree_method(evaluation)}
    others = [
        f"{names.get(key, key.replace('_', ' '))} {shown(scores[measure.lower()])}"
        for key, scores in baselines.items()
        if scores and (valid or key != "linear") and key != "blend"
    ]
    return [f"{further} The {measure} of other baselines: {', '.join(others)}."]


def baseline_methods(evaluation: Evaluation) -> list[str]:
    """The method behind each fitted baseline."""
    if evaluation.classes:
        lines = ["The linear baseline is logistic regression."]
    else:
        lines = ["The linear baseline is least squares, or ridge regression if there are few rows per input."]
    if evaluation.baselines.get("quadratic"):
        lines.append("The quadratic baseline adds all squares and products of the numeric inputs.")
    if evaluation.baselines.get("trees"):
        lines.append(f"The trees baseline is scikit-learn's {_tree_method(evaluation)}, not tuned.")
    return lines


def _tree_method(evaluation: Evaluation) -> str:
    """Both methods are named where the choice may differ between targets or cross-validation rounds."""
    dataset = evaluation.dataset
    if len(dataset.fit_rows) < ROWS_FOR_BOOSTING:
        return "extra trees"
    rows = evaluation.valid(dataset.fit_rows)
    if dataset.weights is not None:
        rows = rows[dataset.weights[rows] > 0]
    fewest_rows = dataset.targets.iloc[rows].count().min()
    outputs = len(evaluation.fit.model.targets.scale)
    if evaluation.kind == "test_rows":
        if uses_boosting(fewest_rows, outputs):
            return "gradient boosting"
        if evaluation.classes and not uses_boosting(len(dataset.fit_rows), outputs):
            return "extra trees"
    return "extra trees or gradient boosting"


def headline(evaluation: Evaluation) -> str:
    """The one score to quote, if there is one."""
    test = evaluation.scores["test"]
    linear = evaluation.baselines["linear"]
    if test is None or linear is None or "per_target" in test:
        return ""
    measure, shown = _measure(evaluation)
    error = f" (standard error {shown(test['standard_error'])})" if test["standard_error"] else ""
    return (
        f"On {_scored_rows(evaluation)} the model's {measure} is {shown(test[measure.lower()])}{error}; "
        f"a linear model's is {shown(linear[measure.lower()])}. {computed(evaluation)}"
    ).strip()


def _scored_rows(evaluation: Evaluation) -> str:
    rows = counted(len(evaluation.held), f"{held_out_name(evaluation)} row")
    if not ((relation := evaluation.dataset.relation) and relation.scores_both):
        return rows
    return f"{rows} of {'new' if relation.leads else 'known'} {relation.noun}s"


def computed(evaluation: Evaluation) -> str:
    """What the headline adds about target leakage."""
    return " ".join(
        f"But {note.values['target']} can be computed from {listing(note.values['names'], 10)}."
        for note in evaluation.notes
        if note.kind in LEAK_KINDS
    )


def group_scores(evaluation: Evaluation) -> list[str]:
    """Which question about related rows the headline answers, and the answer to the other one."""
    relation = evaluation.dataset.relation
    if not (relation and relation.scores_both and evaluation.scores["test"]):
        return []
    noun = relation.noun
    measure, shown = _measure(evaluation)
    if relation.leads:
        lines = [f"Quote that score for new {noun}s, of which the model has seen no row."]
        subject, setting = f"new rows of known {noun}s", NO_GROUP
    else:
        lines = [f"That score is for {noun}s that the model knows, as there are under {FEWEST_GROUPS}."]
        subject, setting = f"rows of new {noun}s", RELATED_GROUPS
    if scores := evaluation.other_score:
        names = evaluation.fit.model.targets.names
        figures = [
            shown(part[measure.lower()])
            + (f" for {name}" if len(names) > 1 else "")
            + ("" if evaluation.classes else f" (R2 {ratio(part['r2'], 3)})")
            for name in names
            for part in [of_target(scores, name)]
        ]
        lines.append(
            f"On {scores['rows']:,} {subject} the {measure} is {listing(figures)}; "
            f"data.group={setting} makes that the headline."
        )
    return [" ".join(lines)]


def target_heading(evaluation: Evaluation) -> list[str]:
    """What the table of several targets shows."""
    if evaluation.scores["test"] is None:
        return []
    rows = _scored_rows(evaluation)
    return [f"On {rows}, the model's RMSE for each target, and then those of the baselines:"]


def _measure(evaluation: Evaluation) -> tuple[str, Callable[[Any], str]]:
    return ("RMSE", number) if evaluation.classes is None else ("accuracy", percent)
