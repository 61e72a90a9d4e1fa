"""The accuracy suite: each table's pooled error on one thread, as a ratio to the peers'.

python -m benchmarks.suite SUITE_FOLDER [--models bp auto distil CatBoost] [--tables wool] [--jobs 2]
"""

import argparse
import json
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from benchmarks.public_tables import print_row
from bptorch import BPClassifier, BPRegressor

OURS: dict[str, dict[str, Any]] = {
    "bp": {},
    "auto": {"solver": "auto"},
    "distil": {"overrides": {"model.combine": "distil"}},
}
PEERS = ["linear", "sklearn_mlp", "svm", "extra_trees", "gaussian_process", "catboost", "realmlp"]


def estimator(model: str, classes: bool, texts: list[str]) -> Any:
    if model in OURS:
        return (BPClassifier if classes else BPRegressor)(threads=1, **OURS[model])
    import catboost

    kind = catboost.CatBoostClassifier if classes else catboost.CatBoostRegressor
    return kind(thread_count=1, cat_features=texts, verbose=False, allow_writing_files=False)


def trial(model: str, path: Path, classes: bool, test: list[int]) -> tuple[float, float]:
    """The test rows' sum of squared errors, and the CPU seconds of the fit."""
    frame = pd.read_csv(path)
    x = frame.iloc[:, :-1]
    y = frame.iloc[:, -1]
    held = frame.index.isin(test)
    texts = list(x.select_dtypes(exclude="number"))
    x = x if model in OURS else x.fillna(dict.fromkeys(texts, ""))
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        if model in OURS:  # a process's first fit loads or compiles a kernel
            BPRegressor(max_epochs=1, threads=1).fit(np.arange(64.0)[:, None], np.arange(64.0))
        learner = estimator(model, classes, texts)
        started = time.process_time()
        learner.fit(x[~held], y[~held])
        seconds = time.process_time() - started
        if not classes:
            return float(np.square(learner.predict(x[held]) - y[held]).sum()), seconds
        probabilities = pd.DataFrame(learner.predict_proba(x[held]), y.index[held], learner.classes_)
    return float(
        np.square(probabilities.sub(pd.get_dummies(y[held], dtype=float), fill_value=0)).sum().sum()
    ), seconds


def mean_ratio(ours: pd.Series, theirs: pd.Series) -> float:
    return float(np.exp(np.log((ours / theirs).dropna().clip(0.5, 2)).mean()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+", choices=[*OURS, "CatBoost"], default=["bp", "CatBoost"])
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--folds", type=int, help="only the first few, for times; the ratios need all")
    parser.add_argument("--jobs", type=int, default=1, help="fits at once")
    arguments = parser.parse_args()
    folder = arguments.folder
    models = arguments.models
    index, peers = (pd.read_csv(folder / f"{name}.tsv", sep="\t", index_col=0) for name in ("index", "peers"))
    tables = arguments.tables or list(peers.index)
    folds = {
        table: json.loads((folder / "splits" / f"{table}.json").read_text())[: arguments.folds]
        for table in tables
    }
    results = Parallel(arguments.jobs, return_as="generator", batch_size=1)(
        delayed(trial)(model, folder / f"{table}.csv", index.task[table] == "classification", test)
        for table in tables
        for model in models
        for test in folds[table]
    )
    rivals = peers[["catboost", "realmlp", "gaussian_process"]].assign(best_peer=peers[PEERS].min(axis=1))
    errors, seconds = (pd.DataFrame(np.nan, tables, models) for _ in range(2))
    print_row("table", "rows", *models, "best peer", header=True)
    for table in tables:
        for model in models:
            squares, times = np.array([next(results) for _ in folds[table]]).T
            errors.loc[table, model] = np.sqrt(squares.sum() / sum(map(len, folds[table])))
            seconds.loc[table, model] = np.median(times)
        cells = (f"{errors.loc[table, model]:.4g} ({seconds.loc[table, model]:.2f} s)" for model in models)
        print_row(
            table,
            index.rows[table],
            *cells,
            f"{rivals.best_peer[table]:.4g} {peers.loc[table, PEERS].idxmin()}",
        )
    print()
    print_row("error over that of", *rivals, "CPU seconds", header=True)
    for model in models:
        ratios = (f"{mean_ratio(errors[model], rivals[rival]):.3f}" for rival in rivals)
        print_row(model, *ratios, f"{np.exp(np.log(seconds[model]).mean()):.2f}")


if __name__ == "__main__":
    main()
