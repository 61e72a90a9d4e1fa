"""The results as rows of text, for the console and the page."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bptorch.ensembles.record import FitRecord, Search
from bptorch.evaluation.evaluate import Evaluation
from bptorch.evaluation.importance import Importance
from bptorch.evaluation.scores import Scores, of_target
from bptorch.forecast.windows import future_rows, time_labels
from bptorch.messages import listing
from bptorch.model.inputs import NumberInput
from bptorch.report.makeup import STOPS
from bptorch.report.sentences import held_out_name
from bptorch.report.text import MISSING, number, percent, ratio

_MEASURES: dict[str, tuple[str, Callable[[Any], str]]] = {
    "rmse": ("RMSE", number),
    "mae": ("MAE", number),
    "mape": ("MAPE", percent),
    "r2": ("R2", ratio),
    "sse": ("SSE", number),
    "accuracy": ("accuracy", percent),
    "balanced_accuracy": ("balanced accuracy", percent),
    "log_loss": ("log loss", ratio),
    "auc": ("AUC", ratio),
}


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    words: tuple[int, ...] = (0,)  # the columns that hold words, and so align left
    marked: int | None = None  # the row to highlight


def _groups(evaluation: Evaluation) -> dict[str, Scores]:
    baselines = evaluation.baselines_without_outliers or evaluation.baselines
    rivals = {f"{key.replace('_', ' ')} baseline": scores for key, scores in baselines.items()}
    test = held_out_name(evaluation)
    names = {"test": test, "test_without_wild": f"{test}, without outliers"}
    other = {}
    if relation := evaluation.dataset.relation:
        other[f"{'known' if relation.leads else 'new'} {relation.noun}s"] = evaluation.other_score
    every = evaluation.scores | other | rivals
    return {names.get(name, name): scores for name, scores in every.items() if scores}


def score_table(evaluation: Evaluation, target: str, sse: bool = True) -> Table:
    """One target's scores: a row for each split, then the baselines on the test rows."""
    groups = _groups(evaluation)
    parts = {name: of_target(scores, target) for name, scores in groups.items()}
    keys = [key for key in _MEASURES if any(part.get(key) is not None for part in parts.values())]
    keys = [key for key in keys if sse or key != "sse"]
    rows = [
        [name, f"{part['rows']:,}", *(_MEASURES[key][1](part[key]) for key in keys)]
        for name, part in parts.items()
    ]
    header = ["", "rows", *(_MEASURES[key][0] for key in keys)]
    test = held_out_name(evaluation)
    return Table(header, rows, marked=list(groups).index(test) if test in groups else None)


def target_table(evaluation: Evaluation, brief: bool = False) -> Table:
    """A row for each target, with its RMSEs and its R².

    If there is a test score, ``brief`` leaves out the training and validation scores.
    """
    groups = _groups(evaluation)
    split = held_out_name(evaluation) if evaluation.scores["test"] else "train"
    if brief and evaluation.scores["test"]:
        groups = {name: scores for name, scores in groups.items() if name not in ("train", "validation")}
    rows = [
        [
            name,
            *(number(of_target(scores, name)["rmse"]) for scores in groups.values()),
            ratio(of_target(groups[split], name)["r2"]),
        ]
        for name in evaluation.fit.model.targets.names
    ]
    return Table(["RMSE of", *(name.removesuffix(" baseline") for name in groups), f"{split} R2"], rows)


def class_table(scores: Scores) -> Table:
    rows = [
        [label, f"{measures['rows']:,}", *(percent(measures[key]) for key in ("precision", "recall", "f1"))]
        for label, measures in scores["per_class"].items()
    ]
    return Table(["class", "rows", "precision", "recall", "F1"], rows)


def search_table(search: Search) -> Table:
    rows = [
        [
            trial.name,
            _layers(trial.hidden),
            f"{trial.weights:,}",
            number(trial.error),
            f"{trial.share:.0%} of the blend" if trial.share else trial.outcome,
        ]
        for trial in search.trials
    ]
    chosen = next((i for i, trial in enumerate(search.trials) if trial.chosen), None)
    return Table(["candidate", "hidden", "weights", search.measure, "outcome"], rows, (0, 4), chosen)


def forecast_table(evaluation: Evaluation) -> Table:
    """The forecast beyond the last known value."""
    model = evaluation.fit.model
    heading, labels = time_labels(evaluation.dataset)
    margins = evaluation.margins
    header = [heading]
    rows = []
    for name in model.targets.names:
        header += [name, f"{evaluation.intervals['level']:.0%} interval"] if evaluation.intervals else [name]
    for row in future_rows(evaluation.dataset):
        cells = [str(labels[row])]
        for i, value in enumerate(evaluation.values[row].tolist()):
            cells.append(number(value, 5))
            if margins is not None and np.isnan(value):
                cells.append(MISSING)
            elif margins is not None:
                below, above = margins[row, i]
                cells.append(f"{number(value - below, 5)} to {number(value + above, 5)}")
        rows.append(cells)
    return Table(header, rows)


def step_table(evaluation: Evaluation) -> Table:
    """The first target's scores at each step. Of many steps, an evenly spaced selection."""
    name = evaluation.fit.model.targets.names[0]
    steps = evaluation.steps
    rows = [
        [
            str(step["step"]),
            *(number(of_target(step, name)[key]) for key in ("rmse", "mae")),
            *(number(of_target(other, name)["rmse"]) for other in step["baselines"].values()),
            percent(step["coverage"]),
        ]
        for step in (steps[k] for k in np.unique(np.linspace(0, len(steps) - 1, 12).round().astype(int)))
    ]
    rivals = [f"{key.replace('_', ' ')} RMSE" for key in steps[0]["baselines"]]
    return Table(["step", "RMSE", "MAE", *rivals, "interval coverage"], rows, ())


def column_table(evaluation: Evaluation) -> Table:
    """Each column's role, with the values of the model's inputs in the training rows."""
    values = {
        item.name: f"{item.low:.6g} to {item.high:.6g}"
        if isinstance(item, NumberInput)
        else listing(item.categories, 20)
        for item in evaluation.fit.model.inputs
    }
    rows = [
        [name, str(role), str(reason), values.get(name, "")]
        for name, role, reason in evaluation.dataset.roles
    ]
    return Table(["column", "role", "reason", "values in the training rows"], rows, (0, 1, 2, 3))


def importance_table(evaluation: Evaluation, found: Importance, target: int) -> Table:
    """The inputs by importance. With classes, the MIV is that of the class whose probability moves most."""
    model = evaluation.fit.model
    rows = []
    classes = model.targets.classes
    for position in found.order(target):
        impacts = found.miv[position]
        output = target
        if classes is not None:
            output = int(np.abs(impacts).argmax()) if len(classes) > 2 else -1
        rows.append(
            [
                model.inputs[position].name,
                number(found.permutation[position, target]),
                number(impacts[output]),
            ]
        )
        if classes is not None:
            rows[-1].append(MISSING if np.isnan(impacts[output]) else str(classes[output]))
    return Table(["input", "permutation importance", "MIV", *(["of class"] if classes else [])], rows, (0, 3))


def member_table(fit: FitRecord) -> Table:
    rows = [
        [
            str(position + 1),
            _layers(member.hidden),
            MISSING if member.fold is None else str(member.fold + 1),
            f"{member.epochs:,}",
            STOPS.get(member.stop_reason, member.stop_reason),
            "yes" if member.kept else "no",
        ]
        for position, member in enumerate(fit.members)
    ]
    return Table(["network", "hidden", "fold", "epochs", "stopped because", "kept"], rows, (4, 5))


def removal_table(fit: FitRecord) -> Table:
    rows = [
        [
            str(removal.member + 1),
            str(removal.layer + 1),
            str(removal.node + 1),
            f"{removal.epoch:,}",
            removal.rule,
        ]
        for removal in sorted(fit.removals, key=lambda removal: removal.member)
    ]
    return Table(["network", "layer", "node", "epoch", "rule"], rows, (4,))


def _layers(hidden: list[int]) -> str:
    return "-".join(map(str, hidden)) or "none"
