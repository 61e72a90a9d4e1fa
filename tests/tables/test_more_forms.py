"""Every case of samples/more/expected.json, and other forms that MATLAB's and R's users bring."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bptorch import train
from bptorch.cli.config import TrainConfig
from bptorch.cli.overrides import composed, for_hydra, settings_of
from bptorch.errors import InputError
from bptorch.run.study import Study

MORE = Path(__file__).parent / "samples" / "more"
CASES = json.loads((MORE / "expected.json").read_text("utf-8"))
PLAIN = pd.read_csv(MORE / "plain.csv")


def load(path, *words):
    return Study.read(
        settings_of(composed("train", for_hydra([f"data.path={path}", *words], TrainConfig)))
    ).dataset


def numbers(dataset):
    return pd.concat([dataset.inputs, dataset.targets], axis=1).to_numpy().tolist()


@pytest.mark.parametrize("case", CASES, ids=lambda case: " ".join([case["file"], *case["overrides"]]))
def test_expected_reading(case, monkeypatch):
    monkeypatch.chdir(MORE)
    try:
        dataset = load(case["file"], *case["overrides"])
    except InputError as error:
        assert all(word in str(error) for word in case.get("or_error_mentions", ["no error"])), error
        return
    found = {
        "rows": (dataset.split != "unlabelled").sum(),
        "test_rows": len(dataset.rows("test")),
        "unlabelled": len(dataset.rows("unlabelled")),
        "inputs": list(dataset.inputs),
        "input_count": dataset.inputs.shape[1],
        "task": dataset.task,
    }
    assert found == found | {key: case[key] for key in found if key in case}
    if case.get("inputs") == list(PLAIN)[:3] and "tabs" not in case["file"]:
        assert dataset.inputs.to_numpy().tolist() == PLAIN.iloc[:, :3].to_numpy().tolist()


def test_the_range_that_blocks_ask_for_reads_them():
    assert numbers(load(MORE / "blocks_across.xlsx", "data.range=A2:AN8")) == PLAIN.to_numpy().tolist()


@pytest.mark.parametrize(
    ("name", "kept"), [("Versuch", 0), ("Day", 1), ("dose_mg", 1), ("load (kN)", 1), ("天数", 1)]
)
def test_a_first_column_that_counts_is_an_input_only_as_a_quantity(text_file, name, kept):
    path = text_file(PLAIN.set_axis(range(1, 41)).to_csv(index_label=name))
    assert (name in load(path).inputs) == kept and name in load(path, "data.guess=false").inputs


def test_targets_on_another_sheet_must_match_row_for_row(workbook):
    rows = [[f"S{i}", *row] for i, row in enumerate(PLAIN.to_numpy().tolist())]
    inputs = [["id", "a", "b", "c"], *(row[:4] for row in rows)]
    targets = [["id", "y"], *([row[0], row[4]] for row in rows)]
    assert (
        numbers(load(workbook(out=targets, x=inputs), "data.target_sheet=out")) == PLAIN.to_numpy().tolist()
    )
    for wrong, message in ((targets[:-1], "has 39"), (targets[:1] + targets[:0:-1], "Row 2.*differs")):
        with pytest.raises(InputError, match=message):
            load(workbook(out=wrong, x=inputs), "data.target_sheet=out")


def test_a_test_range_may_not_overlap_the_training_rows():
    with pytest.raises(InputError, match="overlap"):
        load(MORE / "test_below.xlsx", "data.range=A2:D32", "data.test_range=A30:D32")


def test_a_missing_cell_between_tabs_is_not_closed_up(text_file):
    text = PLAIN.to_csv(sep="\t", index=False).replace("\t3.16\t", "\t\t")
    assert np.isnan(load(text_file(text)).inputs.pressure.iloc[0])
    with pytest.raises(InputError, match=r"Row 2.*fewer than 4 cells"):
        load(text_file(text.replace("\t", "\t\t")))


def test_one_hot_columns_name_the_classes_and_never_predict_each_other(text_file):
    kinds = pd.Series(np.resize(["oak", "elm", "ash"], 40))
    path = text_file(PLAIN.join(pd.get_dummies(kinds, dtype=int) * 0.8 + 0.1).to_csv(index=False))
    assert load(path).targets["class"].tolist() == kinds.tolist()
    assert list(load(path, "data.target=elm").inputs) == list(PLAIN)
    assert list(load(path, "data.target=5:end", "data.task=regression").targets) == ["ash", "elm", "oak"]


def test_one_hot_columns_may_be_true_and_false_and_a_typo_is_named(text_file):
    kinds = pd.Series(np.resize(["oak", "elm", "ash"], 40))
    table = PLAIN.join(pd.get_dummies(kinds))
    for words in ([], ["data.inputs=1:3"]):
        assert load(text_file(table.to_csv(index=False)), *words).targets["class"].tolist() == kinds.tolist()
    table.loc[4, "elm"] = False
    with pytest.raises(InputError, match=r"Row 6.*do not mark one class"):
        load(text_file(table.to_csv(index=False)))


def test_an_id_under_another_name_must_agree_too(tmp_path):
    PLAIN.iloc[:, :3].to_csv(tmp_path / "x.csv")
    PLAIN.iloc[::-1, 3:].to_csv(tmp_path / "y.csv", index_label="sample")
    with pytest.raises(InputError, match="Put both in one order"):
        load(tmp_path / "x.csv", f"data.target_path={tmp_path / 'y.csv'}")


def test_columns_that_are_filled_in_turn_stay_apart(text_file):
    table = PLAIN.copy()
    table.iloc[::2, 1] = table.iloc[1::2, 2] = np.nan
    assert load(text_file(table.to_csv(sep="\t", index=False, header=False))).inputs.shape[1] == 3


def test_each_of_several_yes_no_targets_is_predicted():
    overrides = {"data.task": "classification", "data.test_fraction": 0, "model.hidden": [4]}
    found = train(MORE / "flags.csv", ["hot", "tight"], drop="leaking", overrides=overrides).predictions
    assert (found.predicted_hot.astype(int) == found.hot).mean() > 0.9
    np.testing.assert_allclose(
        found["probability_tight=1"], found.filter(regex="^probability.*, tight=1").sum(axis=1)
    )
