"""Seeded ways to cut rows into parts: test rows, folds, and the rounds of a cross-validation."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bptorch.data.dataset import Dataset
from bptorch.errors import InputError

FEWEST_TRAINING_ROWS = 4
_TURNS = 20  # so a twentieth of the rows score the known groups, which costs the other score little
_FEWEST_GROUPS = 3  # for folds inside a fit; with fewer, the groups are split


def assign_folds(rows: int, folds: int, seed: int, classes: np.ndarray | None = None) -> np.ndarray:
    """A fold number for each row, for k-fold cross-validation that is stratified by ``classes``.

    The folds' sizes differ by at most one, and so do their counts of each class.
    """
    order = np.random.default_rng([seed, 1]).permutation(rows)
    if classes is not None:
        order = order[np.argsort(np.asarray(classes)[order], kind="stable")]
    numbers = np.empty(rows, dtype=np.int64)
    numbers[order] = np.arange(rows) % folds
    return numbers


def folds_of(
    dataset: Dataset,
    rows: np.ndarray,
    most: int,
    seed: int,
    classes: np.ndarray | None,
    fewest: int = _FEWEST_GROUPS,
) -> np.ndarray:
    """The fold of each of these rows, from 0: blocks of time, or else stratified group k-fold."""
    if dataset.order_in_time is not None:
        times = dataset.order_in_time[rows]
        blocks = np.searchsorted(np.sort(times), times) * min(most, len(rows)) // len(rows)
        if len((found := np.unique(blocks, return_inverse=True))[0]) >= fewest:
            return found[1]
    groups = dataset.groups_of(rows)
    if dataset.groups is None or groups.max() + 1 < fewest:
        return assign_folds(len(rows), most, seed, classes)
    sizes = np.bincount(groups)
    firsts = np.unique(groups, return_index=True)[1]
    # Stratify the groups by their approximate size and by their class.
    strata = -np.log2(sizes).round() + (0 if classes is None else 100 * classes[firsts])
    return assign_folds(len(sizes), most, seed, strata)[groups]


def fixed_split(labelled: Sequence[np.ndarray], last: int | None) -> np.ndarray:
    """Each row's split, where the test rows are a second table's or the last ones with a target."""
    split = np.where(np.concatenate(labelled), "train", "unlabelled")
    if len(labelled) > 1:
        if not labelled[1].any():
            raise InputError(
                "no_test_targets",
                "No test row has a value for the target. To predict such rows, use predict.",
            )
        split[len(labelled[0]) + np.flatnonzero(labelled[1])] = "test"
    elif last is not None:
        split[np.flatnonzero(labelled[0])[-last:]] = "test"
    return split


def check_enough(split: np.ndarray, label: str, targets: Sequence[str], advice: str = "") -> None:
    train, test = (split == "train").sum(), (split == "test").sum()
    if train < FEWEST_TRAINING_ROWS:
        template = (
            "Too few rows: training needs {fewest} with a value for '{targets}', and {table} leaves "
            "{train}. {advice}"
        )
        if test:
            template = (
                "Too few rows: training needs {fewest} with a value for '{targets}', and {table} leaves "
                "{train} beside {test} test rows. {advice}"
            )
        raise InputError(
            "too_few_rows",
            template,
            fewest=FEWEST_TRAINING_ROWS,
            targets=list(targets),
            table=label,
            train=train,
            test=test,
            advice=advice,
        )


def held_out_count(rows: int, fraction: float, fewest: int = FEWEST_TRAINING_ROWS) -> int:
    """How many of ``rows`` a test fraction takes: at least one, unless training would be left too few."""
    return 0 if fraction == 0 else max(0, min(max(1, round(rows * fraction)), rows - fewest))


def draw_test_rows(
    rows: int,
    fraction: float,
    seed: int,
    classes: np.ndarray | None = None,
    fewest: int = FEWEST_TRAINING_ROWS,
) -> np.ndarray:
    """A mask of random test rows, stratified by class. Each class keeps a row for training."""
    codes = np.zeros(rows, dtype=np.int64) if classes is None else np.asarray(classes)
    order = np.random.default_rng([seed, 0]).permutation(rows)
    shuffled = codes[order]
    rank = pd.Series(shuffled).groupby(shuffled).cumcount().to_numpy()
    size = np.bincount(codes)[shuffled]
    # Taking rows by their relative rank in their class divides the test rows by the Sainte-Laguë method.
    turns = np.argsort((rank + 0.5) / size, kind="stable")
    turns = turns[(rank < size - 1)[turns]]
    mask = np.zeros(rows, dtype=bool)
    mask[order[turns[: held_out_count(rows, fraction, fewest)]]] = True
    return mask


def hold_out(dataset: Dataset, fraction: float, seed: int) -> np.ndarray:
    """The rows to hold out: this fraction of the training rows, the latest or else random whole groups."""
    dataset = dataset.as_scored
    rows = dataset.new_rows
    if dataset.times is not None:
        times = dataset.times[rows]
        count = held_out_count(len(rows), fraction)
        chosen = times > np.sort(times)[-count - 1]
        if count and not chosen.any():
            chosen = times == times.max()
    else:
        groups = dataset.groups_of(rows)
        classes = _classes(dataset, rows)
        firsts = np.unique(groups, return_index=True)[1]
        fewest = -(-FEWEST_TRAINING_ROWS * len(firsts) // len(rows))
        chosen = draw_test_rows(
            len(firsts), fraction, seed, None if classes is None else classes[firsts], fewest
        )[groups]
    return rows[chosen] if (~chosen).sum() >= FEWEST_TRAINING_ROWS else rows[:0]


def cross_validation(
    dataset: Dataset, folds: int, seed: int, exactly: bool = True
) -> list[tuple[np.ndarray, np.ndarray]]:
    """(fit rows, held-out rows) for each round, as positions in the dataset, over its training rows.

    Unless ``exactly``, too few rows give fewer rounds, or none.
    """
    dataset = dataset.as_scored
    rows = dataset.new_rows
    if dataset.window is not None:
        # Rolling-origin evaluation. The first block is only trained on. A round's training rows end at the
        # origin of its first forecast, one horizon before its block.
        blocks = np.array_split(rows, folds + 1)[1:]
        rounds = [(rows[rows <= block[0] - dataset.window.horizon], block) for block in blocks if len(block)]
    else:
        numbers = (
            folds_of(dataset, rows, folds, seed, _classes(dataset, rows), fewest=1) if len(rows) else rows
        )
        held_outs = (rows[numbers == fold] for fold in np.unique(numbers))
        rounds = [(np.setdiff1d(dataset.rows("train"), held_out), held_out) for held_out in held_outs]
    enough = all(len(fit) >= FEWEST_TRAINING_ROWS for fit, _ in rounds)
    if exactly and (len(rounds) < folds or not enough):
        template = (
            "{rows} training rows are too few for data.cross_validate={folds}: "
            "each round needs {fewest} rows to train on and one to score."
        )
        if dataset.groups is not None:
            template = (
                "{rows} training rows in {groups} groups are too few for data.cross_validate={folds}: "
                "each round needs {fewest} rows to train on and one to score."
            )
        raise InputError(
            "too_few_rows_for_rounds",
            template,
            rows=len(rows),
            groups=dataset.groups_of(rows).max(initial=-1) + 1,
            folds=folds,
            fewest=FEWEST_TRAINING_ROWS,
            overrides=[{"data.cross_validate": None}],
        )
    return rounds if enough else []


def known_group_rows(dataset: Dataset, training: np.ndarray, turn: int, seed: int) -> np.ndarray:
    """A few of the ``training`` rows to hold out, whose groups keep other rows. Each turn has others."""
    assert dataset.relation
    replicates = dataset.relation.replicates
    units = np.arange(len(dataset.split)) if replicates is None else pd.factorize(replicates)[0]
    groups = dataset.relation.groups[training]
    chosen = assign_folds(int(units.max()) + 1, _TURNS, seed + 1)[units[training]] == turn
    chosen &= np.isin(groups, groups[~chosen]) & np.isin(training, dataset.new_rows)
    return training[chosen] if (~chosen).sum() >= FEWEST_TRAINING_ROWS else training[:0]


def _classes(dataset: Dataset, rows: np.ndarray) -> np.ndarray | None:
    return pd.factorize(dataset.targets.iloc[rows, 0])[0] if dataset.task == "classification" else None
