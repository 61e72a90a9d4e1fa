"""Mean test error and median fit time on the given splits, beside scikit-learn's models.

python -m benchmarks.accuracy DATA_FOLDER [--models bp auto] [--tables yacht] [--splits 3] [--jobs 2]
"""

import argparse
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from sklearn import ensemble, neural_network
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks.public_tables import CLASSES, REGRESSION, Split, print_row, rmse, splits
from bptorch import BPClassifier, BPRegressor


def _ours(**options: Any) -> Callable[[bool, int], Any]:
    return lambda classes, seed: (BPClassifier if classes else BPRegressor)(random_state=seed, **options)


def _peer(module: Any, name: str, **options: Any) -> Callable[[bool, int], Any]:
    """A factory for a scikit-learn model that trains on standardised inputs and targets."""

    def make(classes: bool, seed: int) -> Any:
        model = getattr(module, name + ("Classifier" if classes else "Regressor"))(
            random_state=seed, **options
        )
        scaled = make_pipeline(StandardScaler(), model)
        return scaled if classes else TransformedTargetRegressor(scaled, transformer=StandardScaler())

    return make


MODELS: dict[str, Callable[[bool, int], Any]] = {
    "bp": _ours(),
    "auto": _ours(solver="auto"),
    "MLP": _peer(neural_network, "MLP"),
    "MLP-L-BFGS": _peer(neural_network, "MLP", solver="lbfgs", activation="tanh", max_iter=1000),
    "HistGradientBoosting": _peer(ensemble, "HistGradientBoosting"),
    "ExtraTrees": _peer(ensemble, "ExtraTrees"),
    "SVC": lambda classes, seed: make_pipeline(StandardScaler(), SVC(C=10)) if classes else None,
}


def trial(model: str, classes: bool, seed: int, split: Split) -> tuple[float, float, float]:
    """The test score, the seconds of the fit, and the fraction of test rows inside their 90% interval."""
    estimator = MODELS[model](classes, seed)
    started = time.perf_counter()
    covered = np.nan
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        estimator.fit(split.x, split.y)
    seconds = time.perf_counter() - started
    predicted = estimator.predict(split.test_x)
    if isinstance(estimator, BPRegressor):
        low, high = estimator.predict_interval(split.test_x)
        covered = float(np.mean((low <= split.test_y) & (split.test_y <= high)))
    score = 100 * np.mean(predicted == split.test_y) if classes else rmse(predicted, split.test_y)
    return float(score), seconds, covered


def compare(folder: Path, tables: list[str], models: list[str], most: int | None, jobs: int) -> None:
    classes = tables[0] in CLASSES
    cases = {table: list(splits(folder, table, most)) for table in tables}
    results = Parallel(jobs, return_as="generator", batch_size=1)(
        delayed(trial)(model, classes, seed, split)
        for table in tables
        for model in models
        for seed, split in enumerate(cases[table])
    )
    print_row("test accuracy, %" if classes else "test RMSE", *models, header=True)
    scores = []
    for table in tables:
        cells = []
        for _ in models:
            trials = np.array([next(results) for _ in cases[table]])
            score, _, covered = trials.mean(axis=0)
            coverage = "" if np.isnan(covered) else f", {covered:.1%}"
            cells.append(
                f"{score:{'.1f' if classes else '#.3g'}} ({np.median(trials[:, 1]):.1f} s{coverage})"
            )
            scores.append(score)
        print_row(table, *cells)
    if classes:
        print_row("mean", *(f"{mean:.2f}" for mean in np.reshape(scores, (len(tables), -1)).mean(axis=0)))
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    everything = [*REGRESSION, *CLASSES]
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+", choices=list(MODELS), default=list(MODELS))
    parser.add_argument("--tables", nargs="+", choices=everything, default=everything)
    parser.add_argument("--splits", type=int, help="use only the first few")
    parser.add_argument("--jobs", type=int, default=1, help="fits at once, which divide the cores among them")
    arguments = parser.parse_args()
    for group in (REGRESSION, CLASSES):
        models = [name for name in arguments.models if MODELS[name](group is CLASSES, 0) is not None]
        if tables := [name for name in group if name in arguments.tables]:
            compare(arguments.folder, tables, models, arguments.splits, arguments.jobs)


if __name__ == "__main__":
    main()
