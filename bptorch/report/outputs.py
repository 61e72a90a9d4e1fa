"""The results for other programs: metrics.json and predictions.csv."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bptorch.data.dataset import WITHIN
from bptorch.evaluation.evaluate import Evaluation
from bptorch.evaluation.scores import finite
from bptorch.files import write_atomically
from bptorch.model.answers import named_apart, prediction_columns
from bptorch.tables.writing import write_csv


def write_results(folder: Path, scores: dict[str, Any], rows: pd.DataFrame) -> None:
    """Write what ``metrics`` and ``predictions`` return."""
    text = json.dumps(scores, indent=2, ensure_ascii=False, allow_nan=False)
    write_atomically(folder / "metrics.json", f"{text}\n".encode(errors="backslashreplace"))
    write_csv(folder / "predictions.csv", rows)


def metrics(evaluation: Evaluation) -> dict[str, Any]:
    dataset = evaluation.dataset
    fit = evaluation.fit
    model = evaluation.saved
    return _plain(
        {
            "data": dataset.name,
            "task": dataset.task,
            "inputs": model.input_names,
            "targets": model.targets.names,
            "classes": model.targets.classes,
            "columns": dataset.roles,
            "evaluation": evaluation.kind,
            "rows": {split: len(dataset.rows(split)) for split in ("train", "test", "unlabelled")},
            "seed": evaluation.seed,
            "method": fit.method,
            "start_hidden": fit.start_hidden,
            "hidden": model.hidden,
            "epochs": fit.last.epochs,
            "stop_reason": fit.last.stop_reason,
            "updates": fit.updates,
            **evaluation.scores,
            **_group_scores(evaluation),
            "baselines": evaluation.baselines,
            "baselines_without_wild": evaluation.baselines_without_outliers or None,
            "intervals": evaluation.intervals,
            "cross_validation": evaluation.cross_validation,
            "steps": evaluation.steps or None,
            "notes": evaluation.notes,
            "search": fit.search,
            "members": fit.members,
            "snapshots": [{"goal": snapshot.goal, "epoch": snapshot.epoch} for snapshot in fit.snapshots],
            "removals": fit.removals,
        }
    )


def _group_scores(evaluation: Evaluation) -> dict[str, Any]:
    """With related rows, ``test`` is the score on new groups, whichever score is the headline."""
    dataset = evaluation.dataset
    if not (relation := dataset.relation):
        return {WITHIN: None, "headline": "test", "groups": None}
    count = len(np.unique(relation.groups[relation.groups >= 0]))
    groups = {"kind": relation.noun, "count": count, "columns": relation.columns}
    if relation.leads or not evaluation.other_score:
        return {WITHIN: evaluation.other_score, "headline": "test", "groups": groups}
    scores = {"test": evaluation.other_score, WITHIN: evaluation.scores["test"]}
    return scores | {"headline": WITHIN, "groups": groups}


def _plain(value: Any) -> Any:
    """The value in JSON's own types, with records as objects and None for NaN."""
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, str):
        return str(value)
    return finite(value) if isinstance(value, float) else value


def predictions(evaluation: Evaluation) -> pd.DataFrame:
    """The user's columns, which hold the actual values, and then the predictions."""
    cells = evaluation.dataset.cells.reset_index(drop=True)
    model = evaluation.fit.model
    outputs = len(evaluation.fit.model.targets.scale)
    split = named_apart([("split", evaluation.split)], cells.columns)
    added = prediction_columns(model, evaluation.values[:, :outputs], evaluation.margins, cells.columns)
    others = []
    if evaluation.kind == "cross_validation":
        fitted = model.answers(evaluation.fitted).reshape(len(cells), -1).T
        others = [
            (f"fitted_{name}", column) for name, column in zip(model.targets.names, fitted, strict=True)
        ]
    elif model.targets.classes and evaluation.fit.validation is not None:
        probabilities = np.full((len(cells), outputs), np.nan)
        probabilities[evaluation.dataset.rows("train")] = evaluation.fit.validation
        others = [
            (f"validation_probability_{label}", probabilities[:, i])
            for i, label in enumerate(model.targets.classes)
        ]
    return pd.concat([cells, pd.DataFrame(split | added | named_apart(others, [*cells, *added]))], axis=1)
