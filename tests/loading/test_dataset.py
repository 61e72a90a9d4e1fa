"""Choosing columns, the task, and what is left out."""

import numpy as np
import pandas as pd
import pytest

from bptorch.data.settings import DataSettings
from bptorch.errors import InputError
from bptorch.loading.dataset import load_dataset


@pytest.mark.parametrize(
    ("settings", "inputs", "targets"),
    [
        ({}, ["heat", "time", "metal"], ["yield"]),
        ({"target": " HEAT "}, ["time", "metal", "yield"], ["heat"]),
        ({"target": "[1,yield]"}, ["time", "metal"], ["heat", "yield"]),
        ({"inputs": "[metal, 1]"}, ["metal", "heat"], ["yield"]),
        ({"drop": "[yield,metal]"}, ["heat"], ["time"]),
    ],
)
def test_choosing_columns(load, trials, settings, inputs, targets):
    dataset = load(trials, **settings)
    assert (list(dataset.inputs), list(dataset.targets)) == (inputs, targets)
    assert list(dataset.cells) == list(trials)


def test_a_name_wins_over_a_position_or_a_list(load, trials):
    trials.columns = ["a,b", "[c]", "metal", "1"]
    assert list(load(trials, target="1").targets) == ["1"]
    assert list(load(trials, target="[c]").targets) == ["[c]"]
    assert list(load(trials, inputs="[a,b,metal]").inputs) == ["a,b", "metal"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"target": "yeild"}, "Did you mean yield"),
        ({"target": "9"}, "from 1 to 4"),
        ({"target": "heat", "inputs": "heat"}, "predict itself"),
        ({"target": "heat", "drop": "1"}, "both data.target and data.drop"),
        ({"drop": "[1,2,3]"}, "No input is left"),
        ({"target": "metal", "task": "regression"}, "'iron' is not a number"),
        ({"task": "classification"}, "a new class in every row"),
        ({"test_last": 38}, "Too few rows"),
    ],
)
def test_refusals(load, trials, settings, message):
    with pytest.raises(InputError, match=message):
        load(trials, **settings)


@pytest.mark.parametrize(
    ("values", "task"),
    [(["ok", "bad"], "classification"), ([0, 1], "classification"), ([0.5, 1, 2, 3], "regression")],
)
def test_the_task(load, trials, values, task):
    dataset = load(trials.assign(y=np.resize(values, 40)))
    assert dataset.task == task
    assert set(dataset.targets["y"]) == set(values)


def test_a_constant_target_is_refused(load, trials):
    with pytest.raises(InputError, match="nothing to learn"):
        load(trials.assign(y=1.5))


@pytest.mark.parametrize(
    ("name", "values", "kept"),
    [
        ("No.", range(1, 41), False),
        ("序号", range(1, 41), False),
        ("SampleID", range(7000, 9000, 50), False),
        ("code", [f"{i:04}" for i in range(40)], False),
        ("date", range(45300, 45340), False),
        ("when", pd.date_range("2024-01-01", periods=40), False),
        ("dose", range(1, 41), True),
        ("ID", [10, 12, 16, 20] * 10, True),
        ("Re", [f"{i}e5" for i in range(2, 42)], True),
    ],
)
def test_what_counts_as_a_measurement(load, trials, name, values, kept):
    trials.insert(0, name, values)
    dataset = load(trials)
    assert (name in dataset.inputs) == kept
    assert any(note.startswith("Left out") and name in note for note in dataset.notes) != kept
    assert name in load(trials, inputs="[1,2]").inputs


def test_target_leakage_is_pointed_out(load, trials):
    assert not any(note.kind == "target_leakage" for note in load(trials).notes)
    note = load(trials.assign(fraction=trials["yield"] / 100), target="yield").notes[-1]
    assert "'fraction' alone determines 'yield'" in note and note.warning
    assert note.overrides == [{"data.drop": ["fraction"]}]


def test_a_loggers_code_for_no_reading_is_pointed_out_where_it_stays(save, trials):
    trials.loc[3, "heat"] = -9999
    dataset = load_dataset(DataSettings(path=save(trials)), 0, guard=False)
    assert "-9999 in heat" in " ".join(dataset.notes) and dataset.inputs.heat[5] == -9999


def test_a_targets_unit_is_pointed_out(load, trials):
    dataset = load(trials.assign(y=[f"{i}.5%" for i in range(40)]))
    assert dataset.targets["y"].iloc[1] == 0.015
    assert "y (%)" in " ".join(dataset.notes)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scale", [1e300, 1e306, 1e-300])
def test_extreme_values(load, trials, scale):
    trials[["heat", "yield"]] *= scale
    dataset = load(trials)
    np.testing.assert_array_equal(dataset.inputs["heat"], trials["heat"])
    np.testing.assert_array_equal(dataset.targets["yield"], trials["yield"])


@pytest.mark.parametrize(
    ("name", "task", "shape"),
    [
        ("iris", "classification", (150, 4)),
        ("digits", "classification", (1797, 61)),
        ("diabetes", "regression", (442, 10)),
    ],
)
def test_bundled_tables(name, task, shape):
    dataset = load_dataset(DataSettings(name=name, test_fraction=0), seed=0)
    assert (dataset.task, dataset.inputs.shape) == (task, shape)
