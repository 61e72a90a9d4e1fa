"""Mean test error and fit time on the given splits, beside scikit-learn's models.

python -m benchmarks.accuracy DATA_FOLDER [--models bp auto] [--tables yacht] [--splits 3]
"""

import argparse
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import ensemble, neural_network
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks.public_tables import CLASSES, REGRESSION, print_row, rmse, splits
from bptorch import BPClassifier, BPRegressor


def _ours(**options: Any) -> Callable[[bool, int], Any]:
    return lambda classes, seed: (BPClassifier if classes else BPRegressor)(random_state=seed, **options)


def _peer(module: Any, name: str, **options: Any) -> Callable[[bool, int], Any]:
    """On standardised inputs and targets."""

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


def measure(folder: Path, table: str, model: str, most: int | None) -> tuple[float, str]:
    """The mean score, and its cell: with the mean time of a fit, and the coverage of 90% intervals."""
    scores, seconds, covered = [], [], []
    for seed, split in enumerate(splits(folder, table, most)):
        estimator, started = MODELS[model](table in CLASSES, seed), time.perf_counter()
        estimator.fit(split.x, split.y)
        seconds.append(time.perf_counter() - started)
        predicted = estimator.predict(split.test_x)
        scores.append(
            100 * np.mean(predicted == split.test_y) if table in CLASSES else rmse(predicted, split.test_y)
        )
        if isinstance(estimator, BPRegressor):
            low, high = estimator.predict_interval(split.test_x)
            covered += list((low <= split.test_y) & (split.test_y <= high))
    score = float(np.mean(scores))
    coverage = f", {np.mean(covered):.1%}" if covered else ""
    return score, f"{score:{'.1f' if table in CLASSES else '#.3g'}} ({np.mean(seconds):.1f} s{coverage})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+", choices=list(MODELS), default=list(MODELS))
    parser.add_argument(
        "--tables", nargs="+", choices=[*REGRESSION, *CLASSES], default=[*REGRESSION, *CLASSES]
    )
    parser.add_argument("--splits", type=int, help="use only the first few")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    for title, group in (("test RMSE", REGRESSION), ("test accuracy, %", CLASSES)):
        tables = [name for name in group if name in arguments.tables]
        models = [name for name in arguments.models if MODELS[name](group is CLASSES, 0) is not None]
        if not tables:
            continue
        print_row(title, *models, header=True)
        scores = []
        for table in tables:
            results = [measure(arguments.folder, table, model, arguments.splits) for model in models]
            scores.append([score for score, _ in results])
            print_row(table, *(cell for _, cell in results))
        if group is CLASSES:
            print_row("mean", *(f"{mean:.2f}" for mean in np.mean(scores, axis=0)))
        print()


if __name__ == "__main__":
    main()
