"""The public benchmark tables and their given splits, from a folder that the caller names."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn import datasets

# For each table, how many of its splits are used.
REGRESSION = {"yacht": 20, "concrete": 20, "energy": 20, "kin8nm": 3, "power": 3}
CLASSES = dict.fromkeys(
    ("iris", "wine", "breast_cancer", "digits", "ionosphere", "sonar", "vehicle", "pendigits"), 5
)


class Split(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    test_x: np.ndarray
    test_y: np.ndarray


def table(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    if hasattr(datasets, f"load_{name}"):
        return getattr(datasets, f"load_{name}")(return_X_y=True)
    frame = pd.read_csv(folder / f"{name}.csv")
    return frame.iloc[:, :-1].to_numpy(dtype=float), frame.iloc[:, -1].to_numpy()


def splits(folder: Path, name: str, most: int | None = None) -> Iterator[Split]:
    x, y = table(folder, name)
    tests = json.loads((folder / "splits" / f"{name}.json").read_text())
    for test in tests[: (REGRESSION | CLASSES)[name]][:most]:
        train = np.setdiff1d(np.arange(len(x)), test)
        yield Split(x[train], y[train], x[test], y[test])


def rmse(predicted: np.ndarray, actual: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(predicted - actual))))


def print_row(*cells: object, header: bool = False) -> None:
    """A line of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
    if header:
        print("|---" * len(cells) + "|")
