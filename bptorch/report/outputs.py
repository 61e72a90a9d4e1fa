"""The results for other programs: metrics.json and predictions.csv."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bptorch.data.predictions import prediction_columns
from bptorch.files import write_atomically
from bptorch.names import fold
from bptorch.report.results import Results
from bptorch.report.scores import finite
from bptorch.tables.writing import write_csv


def write_results(folder: str | Path, results: Results) -> None:
    text = json.dumps(metrics(results), indent=2, ensure_ascii=False, allow_nan=False)
    write_atomically(Path(folder) / "metrics.json", f"{text}\n".encode(errors="backslashreplace"))
    write_csv(Path(folder) / "predictions.csv", _predictions(results))


def metrics(results: Results) -> dict[str, Any]:
    dataset, fit, model = results.dataset, results.fit, results.fit.model
    return _plain(
        {
            "data": dataset.name,
            "task": dataset.task,
            "inputs": model.input_names,
            "targets": model.targets.names,
            "classes": model.targets.classes,
            "rows": {split: len(dataset.rows(split)) for split in ("train", "test", "unlabelled")},
            "seed": results.seed,
            "method": fit.method,
            "start_hidden": fit.start_hidden,
            "hidden": model.hidden,
            "epochs": fit.last.epochs,
            "stop_reason": fit.last.stop_reason,
            "updates": fit.updates,
            **results.scores,
            "baselines": results.baselines,
            "intervals": results.intervals,
            "cross_validation": results.cross_validation,
            "notes": [*dataset.notes, *fit.notes],
            "search": fit.search,
            "members": fit.members,
            "snapshots": [{"goal": one.goal, "epoch": one.epoch} for one in fit.snapshots],
            "removals": fit.removals,
        }
    )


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
    return finite(value) if isinstance(value, float) else value


def _predictions(results: Results) -> pd.DataFrame:
    """The user's own columns, which hold the actual values, and then ours."""
    cells = results.dataset.cells.reset_index(drop=True)
    taken = {fold(name) for name in cells.columns}
    names = ("split", *(f"split_{number}" for number in range(2, len(taken) + 2)))
    split = next(name for name in names if name not in taken)
    added = prediction_columns(results.fit.model, results.values, cells.columns)
    return pd.concat([cells, pd.DataFrame({split: results.dataset.split, **added})], axis=1)
