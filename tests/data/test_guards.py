"""Codes, outliers, roles, formulas and bounds: nothing real is thrown away, and nothing false is learnt."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

from bptorch.data.bounds import target_bounds
from bptorch.data.cleaning import CleanRows
from bptorch.errors import InputError
from bptorch.model.targets import NO_BOUND


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def table(rng):
    frame = pd.DataFrame(rng.uniform(10, 90, (120, 3)).round(1), columns=list("abc"))
    return frame.assign(y=(frame.a / 4 + frame.b / 9 + rng.normal(size=120)).round(2))


def lost_rows(dataset):
    return list(np.flatnonzero(CleanRows.of(dataset, dataset.rows("train"), guard=True).weights == 0))


def kinds(dataset):
    return [note.kind for note in dataset.notes]


@pytest.mark.parametrize("codes", [[8888], [-200], [1e30], [4321.5], [7777, 8888], [-200, 6000]], ids=str)
@pytest.mark.parametrize("name", ["a", "y"])
def test_a_far_repeated_value_in_ordinary_rows_is_a_code(load, table, name, codes):
    table.loc[3::10, name] = np.resize(codes, 12)
    dataset = load(table)
    assert sorted(dataset.codes[name]) == codes and "missing_value_codes" in kinds(dataset)
    assert dataset.fingerprint == load(table.replace(codes, np.nan)).fingerprint
    assert not load(table, missing=[]).codes.keys() - {name}


def test_one_code_in_all_columns_of_a_row_hides_none_of_them(load, table):
    table.loc[3::10, ["a", "b"]] = -200
    assert load(table).codes == {"a": [-200], "b": [-200]}


@pytest.mark.parametrize("kind", ["run-out", "responds", "zero", "level", "one specimen"])
def test_a_far_repeated_value_that_is_real_stays(load, table, kind):
    rows = table.index[::10]
    if kind == "run-out":
        table.loc[table.a.nlargest(12).index, "y"] = 5000
    elif kind == "responds":
        table.loc[rows, ["c", "y"]] = np.column_stack([np.full(12, 2000), table.y[rows] + 30])
    elif kind == "zero":
        table["c"] = (table.c / 100 + 500).mask(table.index.isin(rows), 0)
    elif kind == "level":
        table["c"] = np.resize([1, 2, 5, 1000], 120)
    else:
        table.loc[rows[:3], ["b", "c"]] = [50.05, 2000]
    assert not load(table).codes


def test_the_far_level_of_a_balanced_factor_is_no_code(load, rng):
    times = [5, 10, 15, 20, 30, 45, 60, 90, 120, 180, 1440]
    frame = pd.DataFrame(product([10, 20, 50], [1, 2], times), columns=["c", "dose", "time"])
    dataset = load(frame.assign(y=rng.normal(size=66)))
    assert not dataset.codes and not lost_rows(dataset)


def test_in_doubt_it_asks_and_takes_either_answer(load, table):
    table.loc[table.a.nlargest(12).index, "y"] = 8888
    with pytest.raises(InputError, match=r"8888 in 12 rows.*data\.missing=\[8888\].*data\.missing=\[\]"):
        load(table)
    assert [load(table, missing=given).targets.y.count() for given in ([8888], [])] == [108, 120]


def test_a_given_code_need_not_be_far_and_is_no_class(load, table):
    table = table.assign(y=np.resize([0, 1, 1, 0, 9], 120), a=table.a.mask(table.index == 0, 9))
    dataset = load(table, missing=9)
    assert dataset.task == "classification" and len(dataset.rows("unlabelled")) == 24
    assert np.isnan(dataset.inputs.a.iloc[0])
    with pytest.raises(InputError, match="takes numbers"):
        load(table, missing=["n.d."])


@pytest.mark.parametrize("rows", [1, 3])
@pytest.mark.parametrize("form", [{True: "Pt", False: "Fe"}, {True: 1, False: 0}])
def test_far_rows_with_a_category_of_their_own_are_real(load, table, rows, form):
    table.insert(0, "metal", (table.index < rows).tolist())
    table["y"] += 900 * table.metal
    assert not lost_rows(load(table.assign(metal=table.metal.map(form))))


def test_far_rows_that_are_neighbours_are_real_and_those_that_are_not_are_typing_errors(load, table):
    table.loc[[5, 50], "y"] = [1000.5, 1100.5]
    assert lost_rows(load(table)) == [5, 50]
    table.loc[50, list("abc")] = table.loc[5, list("abc")] + 1
    assert not lost_rows(load(table))


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("ID (mm)", np.arange(10, 70, 5)),
        ("ID_mm", np.arange(10, 22)),
        ("ID", [f"{size} mm" for size in range(10, 22)]),
        ("Donor", ["P3HT", "PTB7", "PM6"]),
        ("order", [1, 2, 3]),
        ("Cycle No", np.arange(1, 21)),
        ("n", np.arange(1, 13)),
    ],
)
def test_a_measurement_or_a_factor_is_not_dropped_for_its_name(load, table, name, cells):
    table.insert(1, name, np.resize(cells, 120))
    dataset = load(table)
    assert name in dataset.inputs and dataset.relation is None


def test_a_design_s_bookkeeping_is_no_input(load, rng):
    design = pd.DataFrame(product([1, 2, 3], [10, 20], [5, 6]), columns=list("abc"))
    frame = pd.concat([design.assign(Replicate=k + 1, order=rng.permutation(12) + 1) for k in range(10)])
    frame = frame.assign(**{"Experiment Number": frame.index + 1}, PtType=frame.a % 2)
    assert list(load(frame.assign(y=rng.normal(size=120))).inputs) == list("abc")


@pytest.mark.parametrize(
    ("formula", "names"),
    [
        ("300 - a - b - c", "abc"),
        ("a * b / 7", "ab"),
        ("a * b**2 / c", "abc"),
        ("100 * (a - b) / a", "ab"),
        ("(a - b) * d / c", "abcd"),
        ("a * b / 50 + c", "abc"),
    ],
)
def test_a_computed_target_is_named_with_its_inputs(load, rng, formula, names):
    exact = pd.DataFrame(rng.uniform(10, 90, (60, 6)), columns=list("abcdef"))
    frame = exact.round(1).assign(y=exact.eval(formula).round(2))
    frame.loc[7, "y"] *= 1.1
    (note,) = (note for note in load(frame).notes if note.kind == "computed_target")
    assert note.values["names"] == list(names) and note.warning
    noisy = frame.assign(y=frame.y + 0.06 * frame.y.std() * rng.normal(size=60))
    assert "computed_target" not in kinds(load(noisy))


def test_a_precise_experiment_is_not_called_computed(load, rng):
    frame = pd.DataFrame(product([1, 2, 3, 4], [10, 20, 30], [1, 2]), columns=list("abc"))
    assert "computed_target" not in kinds(
        load(frame.assign(y=(frame.a * frame.b + rng.normal(0, 0.3, 24)).round(2)))
    )


def bounds(load, frame, **settings):
    dataset = load(frame, task="regression", **settings)
    found = target_bounds(dataset, dataset.targets)
    return found and [None if abs(end) == NO_BOUND else end for end in found[0]]


def test_a_limit_is_a_bound_if_no_row_breaks_it_and_the_rows_crowd_against_it(load, table, rng):
    inputs = table.drop(columns="y")
    tail = rng.exponential(8, 120).round(1)
    assert bounds(load, inputs.assign(y=rng.poisson(1.5, 120))) == [0, None]
    assert bounds(load, inputs.assign(y=-tail)) == [None, 0]
    assert bounds(load, inputs.assign(**{"removal (%)": 99.5 - tail})) == [None, 100]
    assert bounds(load, inputs.assign(y=[f"{99.5 - gap:.1f}%" for gap in tail])) == [None, 1]
    assert bounds(load, inputs.assign(**{"recovery (%)": 101 - tail})) is None
    assert bounds(load, inputs.assign(y=tail - 0.5)) is None
    assert bounds(load, table) is None
    assert bounds(load, inputs.assign(**{"removal (%)": np.append(99.5 - tail[1:], -0.4)})) == [None, 100]
    assert bounds(load, inputs.assign(**{"heat (C)": 99.5 - tail})) is None
    assert bounds(load, table.assign(y=table.y.mask(table.index < 8, 0))) == [0, None]
    assert bounds(load, inputs.assign(y=tail), bounds="none") is None


@pytest.mark.parametrize(
    ("text", "expected"),
    [("[0<=y<=100]", [0, 100]), ("y>=1", [1, None]), ("[50>=Y, y>=-2]", [-2, 50])],
)
def test_bounds_can_be_given(load, table, text, expected):
    assert bounds(load, table, bounds=text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [("a>=0", "'a'"), ("y<=1", "most training rows break"), ("y=20", "most"), ("zero", "zero")],
)
def test_bounds_that_cannot_hold_are_refused(load, table, text, message):
    with pytest.raises(InputError, match=message):
        load(table, bounds=text)
