"""Seeded ways to cut rows into parts: test rows, folds, and the rounds of a cross-validation."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bptorch.data.dataset import Dataset
from bptorch.errors import InputError
from bptorch.tables.table import counted, listing

FEWEST_TRAINING_ROWS = 4


def assign_folds(
    rows: int, folds: int, seed: int, classes: np.ndarray | None = None, contiguous: bool = False
) -> np.ndarray:
    """A fold number for each row. The folds' sizes, and a class's counts in them, are within one."""
    if contiguous:
        return np.arange(rows) * folds // max(rows, 1)
    order = np.random.default_rng([seed, 1]).permutation(rows)
    if classes is not None:
        order = order[np.argsort(np.asarray(classes)[order], kind="stable")]
    numbers = np.empty(rows, dtype=np.int64)
    numbers[order] = np.arange(rows) % folds
    return numbers


def fixed_split(labelled: Sequence[np.ndarray], last: int | None) -> np.ndarray:
    """Each row's split, where the test rows are a second table's or the last ones with a target."""
    split = np.where(np.concatenate(labelled), "train", "unlabelled")
    if len(labelled) > 1:
        if not labelled[1].any():
            raise InputError("No test row has a value for the target. To predict such rows, use predict.")
        split[len(labelled[0]) + np.flatnonzero(labelled[1])] = "test"
    elif last is not None:
        split[np.flatnonzero(labelled[0])[-last:]] = "test"
    return split


def check_enough(split: np.ndarray, label: str, targets: Sequence[str], advice: str = "") -> None:
    train, test = (split == "train").sum(), (split == "test").sum()
    if train < FEWEST_TRAINING_ROWS:
        raise InputError(
            f"Too few rows: training needs {FEWEST_TRAINING_ROWS} with a value for '{listing(targets)}', and "
            f"{label} leaves {train}{f' beside {test} test rows' if test else ''}. {advice}".strip()
        )


def split_notes(split: np.ndarray, fraction: float) -> list[str]:
    notes = []
    if unlabelled := (split == "unlabelled").sum():
        notes.append(f"{counted(unlabelled, 'row')} with no target value will be predicted, not learnt from.")
    if fraction > 0 and not (split == "test").any():
        notes.append("There are too few rows to hold any out for a test.")
    return notes


def held_out_count(rows: int, fraction: float) -> int:
    """How many of ``rows`` a test fraction takes: at least one, unless training would be left too few."""
    return 0 if fraction == 0 else max(0, min(max(1, round(rows * fraction)), rows - FEWEST_TRAINING_ROWS))


def draw_test_rows(rows: int, fraction: float, seed: int, classes: np.ndarray | None = None) -> np.ndarray:
    """A mask of random test rows. Each class gives its share of them, and keeps a row for training."""
    codes = np.zeros(rows, dtype=np.int64) if classes is None else np.asarray(classes)
    order = np.random.default_rng([seed, 0]).permutation(rows)
    shuffled = codes[order]
    rank = pd.Series(shuffled).groupby(shuffled).cumcount().to_numpy()
    size = np.bincount(codes)[shuffled]
    # Taking rows by how far they stand through their class shares the seats as Sainte-Laguë's method does.
    turns = np.argsort((rank + 0.5) / size, kind="stable")
    turns = turns[(rank < size - 1)[turns]]
    mask = np.zeros(rows, dtype=bool)
    mask[order[turns[: held_out_count(rows, fraction)]]] = True
    return mask


def cross_validation(dataset: Dataset, folds: int, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """(fit rows, held-out rows) for each round, as positions in the dataset, over its training rows."""
    rows = dataset.rows("train")
    if dataset.window is not None:
        # The first block only trains. A round stops where its first forecast is made, a horizon earlier.
        blocks = np.array_split(rows, folds + 1)[1:]
        rounds = [(rows[rows <= block[0] - dataset.window.horizon], block) for block in blocks if len(block)]
    else:
        classes = None
        if dataset.task == "classification":
            classes = pd.factorize(dataset.targets.iloc[rows, 0])[0]
        numbers = assign_folds(len(rows), folds, seed, classes)
        rounds = [(rows[numbers != fold], rows[numbers == fold]) for fold in np.unique(numbers)]
    if len(rounds) < folds or min(len(fit) for fit, _ in rounds) < FEWEST_TRAINING_ROWS:
        raise InputError(
            f"{len(rows)} training rows are too few for data.cross_validate={folds}: each round needs "
            f"{FEWEST_TRAINING_ROWS} rows to train on and one to score."
        )
    return rounds
