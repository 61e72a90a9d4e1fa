"""Bad cells, gaps among several targets, weights, and the spellings of a label."""

import numpy as np
import pandas as pd
import pytest

from bptorch.data.cleaning import CleanRows
from bptorch.errors import InputError


def clean(dataset):
    return CleanRows.of(dataset, dataset.rows("train"), guard=True)


@pytest.mark.parametrize("code", [-999, 9999, -99.9])
@pytest.mark.parametrize("name", ["heat", "yield"])
def test_a_missing_value_code_is_an_empty_cell_and_is_named(load, trials, name, code):
    coded, empty = (
        load(trials.assign(**{name: trials[name].mask(trials.index % 9 == 3, cell)}))
        for cell in (code, np.nan)
    )
    assert coded.fingerprint == empty.fingerprint
    assert f"row 5, column '{name}' ({code})" in " ".join(coded.notes)


def test_a_missing_value_code_among_similar_values_is_a_number(load, trials):
    trials["heat"] *= 3
    trials.loc[3, "heat"] = 999
    assert load(trials).inputs.heat[5] == 999


@pytest.mark.parametrize("name", ["heat", "yield"])
def test_an_outlier_is_not_trained_on(load, trials, name):
    trials.loc[3, name] *= 100
    found = clean(load(trials))
    assert list(np.flatnonzero(found.weights == 0)) == [3]
    assert f"row 5, column '{name}'" in found.notes[0]


def test_two_outliers_do_not_mask_each_other(load, trials):
    trials.loc[[3, 9], "yield"] *= 100
    assert list(np.flatnonzero(clean(load(trials)).weights == 0)) == [3, 9]


@pytest.mark.parametrize("rows", [30, 300, 3000])
def test_heavy_tails_are_not_outliers(load, rows):
    lost = 0
    for seed in range(20):
        x = np.random.default_rng(seed).lognormal(0, 1.5, rows)
        lost += (clean(load(pd.DataFrame({"x": x, "y": x**1.5}))).weights == 0).sum()
    assert lost <= 2


def test_several_targets_keep_every_measured_cell(load, trials):
    trials = trials.assign(purity=trials.time.where(trials.index % 2 == 0) ** 2, lot=7)
    trials.loc[:9, "yield"] = np.nan
    dataset = load(trials, target="[yield,purity,lot]")
    assert dataset.targets.count().to_dict() == {"yield": 30, "purity": 20}
    assert len(dataset.rows("train")) == 35 and "Set aside" in " ".join(dataset.notes)
    assert len(load(trials, target="[yield,purity]", partial_targets=False).rows("train")) == 15


def test_weights_are_no_input_and_must_be_numbers(load, trials):
    dataset = load(trials.assign(count=[1, 3] * 20), weight="count")
    assert (list(dataset.targets), list(dataset.inputs)) == (["yield"], ["heat", "time", "metal"])
    assert list(clean(dataset).weights[:2]) == [0.5, 1.5]
    assert len(load(trials.assign(count=[1, 0] * 20), weight="count").rows("unlabelled")) == 20
    with pytest.raises(InputError, match=r"Row 3, column 'count'.*not a weight"):
        load(trials.assign(count=[1, -3] * 20), weight="count")


def test_balanced_classes_weigh_the_same(load, trials):
    found = clean(load(trials.assign(state=["ok"] * 36 + ["fault"] * 4), class_weight="balanced"))
    assert found.weights[:36].sum() == pytest.approx(found.weights[36:].sum())


@pytest.mark.parametrize(
    ("cells", "effects", "settings", "expected"),
    [
        (["AA", "Aa", "aa", "AA"], [0, 50, 100, 0], {}, {"AA", "Aa", "aa"}),
        (["Co", "CO", "Ni", "Ni"], [0, 100, 0, 0], {}, {"Co", "CO", "Ni"}),
        (["Co", "CO", "Ni", "Ni"], [0, 100, 0, 0], {"labels": "merge"}, {"Co", "Ni"}),
        (["Iron", "IRON", "tin", "tin"], [0, 0, 100, 100], {}, {"Iron", "tin"}),
        (["Iron", "IRON", "tin", "tin"], [0, 0, 100, 100], {"labels": "distinct"}, {"Iron", "IRON", "tin"}),
        (["Yes", "yes", "no", "no"], [0, 100, 0, 0], {}, {"Yes", "no"}),
    ],
)
def test_letter_case_separates_labels_only_where_the_target_differs(
    load, trials, cells, effects, settings, expected
):
    trials["metal"] = cells * 10
    trials["yield"] = trials["yield"] + effects * 10
    assert set(load(trials, **settings).inputs.metal) == expected


def test_a_rare_spelling_merges_and_is_named(load, trials):
    trials.loc[[0, 2, 4], ["metal", "yield"]] = [["IRON", 1.5], ["iron.", 2.5], ["NA", 3.5]]
    dataset = load(trials)
    assert dataset.inputs.metal.value_counts().to_dict() == {"tin": 20, "iron": 19}
    assert "'IRON' as 'iron', 'iron.' as 'iron'" in " ".join(dataset.notes)


def test_the_targets_own_labels_are_asked_about(load, trials):
    gases = trials.assign(found=["Co", "CO", "Ni", "Ni"] * 10)
    with pytest.raises(InputError, match=r"data\.labels=merge or data\.labels=distinct"):
        load(gases)
    assert [load(gases, labels=how).targets.found.nunique() for how in ("merge", "distinct")] == [2, 3]
    assert load(trials.assign(found=["Yes", "yes", "No", "NO"] * 10)).targets.found.nunique() == 2


@pytest.mark.parametrize(("label", "rows"), [(None, 9), ("Mean", 8)])
def test_a_designs_centre_point_is_no_summary(load, label, rows):
    x = np.array([[a, b, c] for a in (40, 80) for b in (1, 3) for c in (10, 30)] + [[60, 2, 20]])
    frame = pd.DataFrame(x, columns=list("abc")).assign(y=x @ [0.5, 3.1, 0.2])
    if label:
        frame.insert(0, "run", [*"ABCDEFGH", label])
    assert len(load(frame).rows("train")) == rows
