"""Test rows, folds and cross-validation."""

import numpy as np
import pandas as pd
import pytest

from bptorch.data.settings import DataSettings
from bptorch.data.splits import assign_folds, cross_validation, draw_test_rows
from bptorch.errors import InputError
from bptorch.loading.dataset import load_dataset

CLASSES = np.repeat([0, 1, 2, 3], [60, 20, 19, 1])


def test_the_seed_alone_decides_the_test_rows(load, trials):
    first, again, other = (list(load(trials, seed, test_fraction=0.15).rows("test")) for seed in (0, 0, 1))
    assert first == again != other
    assert len(first) == 6
    assert len(load(trials, test_fraction=0).rows("train")) == 40


@pytest.mark.parametrize("seed", range(3))
def test_each_class_gives_the_same_fraction_and_keeps_a_training_row(seed):
    assert list(np.bincount(CLASSES[draw_test_rows(100, 0.2, seed, CLASSES)], minlength=4)) == [12, 4, 4, 0]
    assert set(CLASSES[~draw_test_rows(100, 0.95, seed, CLASSES)]) == {0, 1, 2, 3}


def test_folds_are_even_in_size_and_in_classes():
    folds = assign_folds(100, 8, 0, CLASSES)
    assert np.ptp(np.bincount(folds)) <= 1
    assert (np.ptp(pd.crosstab(CLASSES, folds).to_numpy(), axis=1) <= 1).all()


def test_the_last_rows_are_those_with_a_target(load, trials):
    trials.loc[38:, "yield"] = np.nan
    assert list(load(trials, test_last=3).split[34:]) == ["train", *["test"] * 3, *["unlabelled"] * 2]


def test_a_test_file_is_matched_by_name(load, save, trials):
    test = trials[30:].iloc[:, ::-1].rename(columns=str.upper)
    dataset = load(trials[:30], test_path=save(test, "test.csv"))
    assert list(dataset.rows("test")) == list(range(30, 40))
    assert dataset.inputs.to_dict("list") == trials.iloc[:, :3].to_dict("list")
    with pytest.raises(InputError, match=r"test\.csv has no column 'time'"):
        load(trials[:30], test_path=save(test.drop(columns="TIME"), "test.csv"))
    with pytest.raises(InputError, match=r"both table\.csv"):
        load(trials, test_path=save(trials))


@pytest.mark.parametrize("way", ["test_last", "test_path", "test_sheet"])
@pytest.mark.parametrize("target", ["yield", "grade"])
def test_fixed_test_rows_change_nothing_about_the_training_rows(tmp_path, save, trials, way, target):
    train = trials[:12].assign(run=range(1, 13), rig=1.5, spare=np.nan, coat=["-", "wax", "oil"] * 4)
    train = train.assign(grade=["good", "poor"] * 6)
    train.loc[3, "heat"] = np.nan
    alike = pd.concat([train] * 2).assign(run=range(13, 37))
    unlike = alike.assign(
        heat=1e6, metal=["IRON", "gold", "IRON"] * 8, run=5, rig=range(24), spare=2.5, coat="+"
    )
    unlike = unlike.assign(grade=["GOOD", "GOOD", "new"] * 8, **{"yield": 7})

    def training_part(test):
        if way == "test_last":
            options = {"path": save(pd.concat([train, test])), way: len(test)}
        elif way == "test_path":
            options = {"path": save(train), way: save(test, "test.csv")}
        else:
            with pd.ExcelWriter(tmp_path / "both.xlsx") as book:
                test.to_excel(book, sheet_name="test", index=False)
                train.to_excel(book, sheet_name="train", index=False)
            options = {"path": str(tmp_path / "both.xlsx"), way: "test"}
        dataset = load_dataset(DataSettings(target=target, **options), seed=0)
        assert list(dataset.split) == ["train"] * 12 + ["test"] * 24
        return pd.concat([dataset.inputs, dataset.targets], axis=1)[:12].assign(task=dataset.task)

    pd.testing.assert_frame_equal(training_part(alike), training_part(unlike))


def test_cross_validation_scores_each_training_row_once(load, trials):
    dataset = load(trials, target="metal")
    rounds = cross_validation(dataset, 5, seed=0)
    assert sorted(np.concatenate([held for _, held in rounds])) == list(dataset.rows("train"))
    for fit, held in rounds:
        assert sorted([*fit, *held]) == list(dataset.rows("train"))
        assert dataset.targets["metal"].iloc[held].nunique() == 2
    with pytest.raises(InputError, match=r"too few for data\.cross_validate=50"):
        cross_validation(dataset, 50, seed=0)
