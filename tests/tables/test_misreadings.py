"""Cells, layouts and names that are easy to misread. A refusal's advice is tested by following it."""

import ast
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

import bptorch
from bptorch.data.settings import DataSettings
from bptorch.data.splits import cross_validation
from bptorch.errors import InputError
from bptorch.export.formats import export
from bptorch.inference.tables import predict_table
from bptorch.loading.dataset import load_dataset
from bptorch.names import headings_for, name_pairs

COUNT = 40
BRIEF = {"stop.max_epochs": 2, "data.test_fraction": 0, "model.hidden": [2]}
RNG = np.random.default_rng(0)
PLAIN = pd.DataFrame(RNG.uniform(10, 90, (COUNT, 3)).round(2), columns=["a", "b", "y"])
WAVES = np.linspace(0, 9, 120)
SPECTRA = (np.sin(WAVES) * RNG.uniform(0.01, 0.05, (20, 1)) + RNG.uniform(0.2, 2, (20, 1))).round(4)


@pytest.fixture
def read(tmp_path, monkeypatch):
    """The dataset of a frame, a text or a file."""
    monkeypatch.chdir(tmp_path)

    def read(source, **settings):
        if not isinstance(source, Path):
            text = source if isinstance(source, str) else source.to_csv(index=False)
            (source := Path("table.csv")).write_text(text, "utf-8")
        dataset = load_dataset(DataSettings(path=str(source), **settings), 0)
        if folds := settings.get("cross_validate"):
            cross_validation(dataset, folds, 0)
        return dataset

    return read


def with_column(name, cells):
    return PLAIN.assign(**{name: np.resize(np.array(cells, object), COUNT)})


@pytest.mark.parametrize(
    ("cells", "count"),
    [
        (["RA", "LA", "NA"], 3),
        (["RCA", "NA"], 2),
        (["RA-50", "Control", "NA"], 3),
        (["EU", "AS", "NA"], 3),
        (["red", "blue", "NA"], 2),
        (["DEAD", "LIVE", "NA"], 2),
        (["AD", "MCI", "CN", "NA"], 3),
        (["1(1)", "1(2)", "2(1)"], 3),
        ([f"1.{k}{'TVX'[k % 3]}" for k in range(1, 14)], 13),
        (["YES", "NO", "NA"], 2),
        (["RA", "LA", "N/A"], 2),
        (["10:20", "10:30", "20:30"], 3),
        (["70:30", "50:50", "100:0"], 3),
        (["1:2:4", "1:3:6"], 2),
    ],
)
def test_categories_that_look_like_gaps_or_times(read, cells, count):
    assert read(with_column("a", cells)).inputs.a.nunique() == count


@pytest.mark.parametrize(("name", "cells"), [("start time", ["10:20", "10:30"]), ("a", ["08:15", "10:00"])])
def test_times_are_known_by_their_name_or_their_zeros(read, name, cells):
    assert name not in read(with_column(name, cells), target="y").inputs


@pytest.mark.parametrize("name", ["Starter ratio", "配比"])
def test_a_name_marks_ratios_that_could_all_be_times(read, name):
    assert name in read(with_column(name, ["10:00", "10:20:30", "08:15"]), target="y").inputs


def test_a_first_row_that_rises_is_a_sample_like_those_below(read):
    curves = np.random.default_rng(0).uniform(0.8, 1.2, (COUNT, 16)).round(2)
    curves[1:3, 5] = 0
    assert (
        len(read(pd.DataFrame(curves.cumsum(axis=1).round(2)).to_csv(index=False, header=False)).inputs)
        == COUNT
    )


def test_a_model_of_times_reads_a_time_that_looks_like_a_ratio():
    table = with_column("a", [f"{hour:02}:00" for hour in range(5, 15)])
    model = bptorch.train(
        table, inputs=["a"], overrides={"stop.max_epochs": 1, "data.test_fraction": 0}
    ).model
    assert model.read(pd.DataFrame({"a": ["10:30"]})).item() == 10.5 / 24


@pytest.mark.parametrize("form", ["{} (0.4)", "{}(4)", "{} (± 1.25)", "{} ± 0.4"])
def test_a_deviation_in_brackets_is_left_out(read, form):
    assert read(PLAIN.assign(y=PLAIN.y.map(form.format))).targets.y.tolist() == PLAIN.y.tolist()


@pytest.mark.parametrize("name", ["a", "y"])
@pytest.mark.parametrize("marks", [["a", "b", "ab", "c"], ["ᵃ", "ᵇ", "ᶜ"], [" ± 0.2a", " ± 0.3b", " ± 0.1c"]])
def test_significance_letters_are_refused_and_never_classes_or_ids(read, name, marks):
    cells = PLAIN[name].astype(str) + np.resize(marks, COUNT)
    with pytest.raises(InputError, match=f"column '{name}'.*letters"):
        read(PLAIN.assign(**{name: cells}))


@pytest.mark.parametrize("gap", ["؟", "？"])
def test_other_question_marks_are_gaps(read, gap):
    assert (
        len(read(PLAIN.assign(y=PLAIN.y.astype(object).where(PLAIN.index > 5, gap))).rows("unlabelled")) == 6
    )


@pytest.mark.parametrize("names", [["07:00", "08:00", "09:00"], ["2024-01-01", "2024-02-01", "2024-03-01"]])
def test_times_may_be_the_names(read, names):
    table = PLAIN.set_axis(names, axis=1)
    table.insert(0, "day", pd.date_range("2022-02-01", periods=COUNT))
    dataset = read(table, target=names[2])
    assert list(dataset.inputs) == names[:2] and dataset.targets[names[2]].tolist() == PLAIN.y.tolist()


def test_the_names_may_lie_below_a_header_that_pandas_made_up(read):
    text = "Unnamed: 0,Trial results,Unnamed: 2,batch\n" + PLAIN.assign(A="A").to_csv(index=False)
    assert list(read(text, target="y").inputs) == ["a", "b"]


@pytest.mark.parametrize("wavelengths", [np.arange(900, 1_020), (900 + 9 * WAVES**1.1).round(2)])
def test_spectra_below_bare_wavelengths_are_rows(read, wavelengths):
    ids = pd.Index(range(201, 221))
    pd.DataFrame({"Sample": ids, "sugar": PLAIN.y[:20]}).to_csv("lab.csv", index=False)
    dataset = read(pd.DataFrame(SPECTRA, ids, wavelengths).to_csv(sep=";"), target_path="lab.csv")
    np.testing.assert_array_equal(dataset.inputs, SPECTRA)


@pytest.mark.parametrize(
    ("typed", "names", "meant"),
    [
        ("产率(%)", ["温度", "产率（%）"], [1]),
        ("Ra", ["Ra (um)", "Rz (um)"], [0]),
        ("ra(UM)", ["Ra (um)", "Ra"], [0]),
        ("Ra", ["Ra (um)", "ra"], [1]),
        ("T", ["T (in)", "T (out)"], [0, 1]),
        ("x2", ["x²", "x2"], [1]),
        ("x", ["x(1)", "x (2)"], []),
        ("3", ["3 (min)"], []),
        ("Ra (mm)", ["Ra (um)", "Ra"], []),
    ],
)
def test_the_rule_for_names(typed, names, meant):
    assert [position for _, position in name_pairs([typed], names)] == meant


def test_one_heading_never_serves_two_inputs():
    assert headings_for(["T (in)", "T (out)"], ["T"]) == [[], []]
    assert headings_for(["T", "T (out)"], ["T"]) == [[0], []]
    assert headings_for(["T (K)"], ["t", "T (°C)"]) == [[]]


def test_a_target_s_column_never_stands_in_for_an_input(read):
    table = PLAIN.set_axis(["T (K)", "strength (7 d)", "strength"], axis=1)
    model = bptorch.train(table, overrides=BRIEF).model
    for predict in (model.predict, lambda rows: predict_table(model, rows)):
        with pytest.raises(InputError, match=r"strength \(7 d\)"):
            predict(table[["T (K)", "strength"]])


def test_a_unit_that_a_heading_leaves_out_still_holds_in_a_warm_start_and_a_forecast(read):
    table = PLAIN.rename(columns={"a": "T (K)"})
    other = PLAIN.assign(a=PLAIN.a.map("{} °C".format)).rename(columns={"a": "T"})
    bptorch.train(table, overrides=BRIEF).model.save("model.safetensors")
    forecaster = bptorch.train(table, overrides=BRIEF | {"data.lags": 2, "data.known": "T"}).model
    for use in (
        forecaster.forecast,
        lambda rows: bptorch.train(rows, overrides={"solver.start": "model.safetensors"}),
    ):
        with pytest.raises(InputError, match="training had this column in K"):
            use(other)
    assert (
        "Read the column 'T' as 'T (K)'."
        in predict_table(forecaster, table.rename(columns={"T (K)": "T"})).notes
    )


def test_every_command_takes_the_same_spellings(tmp_path):
    table = PLAIN.set_axis(["P（kPa）", "Ra (um)", "产率（%）"], axis=1)
    model = bptorch.train(table, "产率(%)", inputs="［p，Ra］", overrides=BRIEF).model
    expected = model.predict(table)
    short = table.set_axis(["P", "ra(um)", "产率"], axis=1)
    short.to_csv(tmp_path / "new.csv", index=False)
    exec(export(model, "numpy"), exported := {})
    for found in (model.predict(short), predict_table(model, tmp_path / "new.csv").values[:, 0]):
        np.testing.assert_array_equal(found, expected)
    np.testing.assert_allclose(exported["predict"](short), expected)
    assert model.optimise(maximise="产率(%)", where="ra=50")["Ra (um)"][0] == 50
    with pytest.raises(InputError, match="training had this column in kPa"):
        model.predict(short.assign(P="5 bar"))


def bearings(name="wind_dir", turn=360, start=0):
    east, north = np.random.default_rng(0).normal(size=(2, 150)).round(2)
    angle = ((np.arctan2(east, north + 1) / 2 / np.pi - start) % 1 + start) * turn
    return pd.DataFrame({"east": east, "north": north, name: angle.round(3)})


@pytest.mark.parametrize("table", [bearings("y"), bearings("phase (rad)", 2 * np.pi), bearings(start=-0.5)])
def test_a_target_that_wraps_round_is_refused(read, table):
    with pytest.raises(InputError, match=r"wraps round.*sine and cosine"):
        read(table)


@pytest.mark.parametrize("noise", [0, 30, 1_000])
@pytest.mark.parametrize("name", ["y", "Bearing capacity (kPa)", "Days to heading", "Phase voltage"])
def test_a_target_that_only_runs_from_0_to_360_is_not(read, noise, name):
    table = bearings(name)
    table[name] = (table.east + noise / 100 * np.random.default_rng(1).normal(size=150)).rank(
        pct=True
    ) * 359.5
    assert read(table).task == "regression"


def in_a_mat_file(**arrays):
    savemat("table.mat", arrays)
    return Path("table.mat")


def in_a_workbook(name):
    PLAIN.to_excel("table.xlsx", sheet_name=name, index=False)
    return Path("table.xlsx")


def beside_targets():
    """Few wide rows whose sizes differ, so that each looks like one variable."""
    np.savetxt("targets.txt", PLAIN.y[:6])
    return pd.DataFrame(RNG.uniform(1, 2, (6, 30)) * 10.0 ** np.c_[:6]).to_csv(index=False, header=False)


def in_blocks_across():
    lines = PLAIN.T.to_csv(header=False).splitlines()
    return "\n".join([*lines[:2], "results", lines[2]])


def shape(dataset):
    return dataset.inputs.shape


def task(dataset):
    return dataset.task


def classes(dataset):
    return dataset.targets.y.nunique()


def horizon(dataset):
    return dataset.window and dataset.window.horizon


def with_capped_rows():
    return PLAIN.assign(y=PLAIN.y.mask(PLAIN.a.rank(method="first") > COUNT - 6, 88888))


SIDE_BY_SIDE = pd.concat(
    [PLAIN, pd.Series("", PLAIN.index, name=""), PLAIN[["a", "b"]].add_suffix("2")], axis=1
)
STACKED = PLAIN.to_csv(index=False) + "\n" + PLAIN[:20].add_suffix("2").to_csv(index=False)
REPEATED_SIDE = (PLAIN * [1, 100, 1e4]).T.set_axis(["v", "v", "y"]).to_csv(header=False)
ONE_HOT = PLAIN[["a", "b"]].assign(p=PLAIN.index % 2, q=1 - PLAIN.index % 2)
# For each kind of refusal: a table, its settings, a property, and its value after each override in turn.
# None stands for an override that this table cannot follow.
ADVICE = [
    ("samples_unclear", lambda: in_a_mat_file(data=SPECTRA), {}, shape, [(20, 119), (120, 19)]),
    (
        "samples_unclear",
        lambda: pd.DataFrame(SPECTRA).to_csv(index=False, header=False),
        {},
        shape,
        [(20, 119), (120, 19)],
    ),
    ("target_count_differs", beside_targets, {"target_path": "targets.txt"}, shape, [(6, 30)]),
    ("side_names_repeat", lambda: REPEATED_SIDE, {}, shape, [None, (COUNT, 2)]),
    ("blocks_across", in_blocks_across, {}, shape, [(COUNT, 2)]),
    ("tables_side_by_side", lambda: SIDE_BY_SIDE, {}, shape, [(COUNT, 2), (COUNT, 1), (COUNT, 4)]),
    ("tables_stacked", lambda: STACKED, {}, shape, [(COUNT, 2), (20, 2)]),
    ("no_such_sheet", lambda: in_a_workbook("runs"), {"sheet": "rnus"}, shape, [(COUNT, 2)]),
    ("sheet_of_text", lambda: PLAIN, {"sheet": "runs"}, shape, [(COUNT, 2)]),
    ("range_of_arrays", lambda: in_a_mat_file(data=PLAIN.to_numpy()), {"range": "A:C"}, shape, [(COUNT, 2)]),
    ("code_unclear", with_capped_rows, {}, lambda dataset: dataset.targets.y.count(), [COUNT - 6, COUNT]),
    ("task_unclear", lambda: with_column("y", [1, 2, 3]), {}, task, ["classification", "regression"]),
    ("target_wraps_round", bearings, {}, task, ["regression"]),
    ("target_has_marks", lambda: with_column("y", [f"{k}.5*" for k in range(20)]), {}, classes, [20]),
    ("class_spellings_unclear", lambda: with_column("y", ["Co", "CO", "Ni"]), {}, classes, [2, 3]),
    ("class_weight_for_quantity", lambda: PLAIN, {"class_weight": "balanced"}, task, ["regression"]),
    (
        "classes_need_one_target",
        lambda: ONE_HOT,
        {"target": "[p,q]", "task": "classification", "guess": False},
        task,
        ["classification"],
    ),
    (
        "single_group",
        lambda: with_column("a", ["one"]),
        {"group": "a", "cross_validate": 3},
        shape,
        [(COUNT, 1)],
    ),
    ("too_few_rows_for_rounds", lambda: PLAIN, {"cross_validate": 99}, shape, [(COUNT, 2)]),
    ("not_one_hot", lambda: ONE_HOT.assign(q=ONE_HOT.q.mask(PLAIN.index == 0, 0)), {}, shape, [(COUNT, 3)]),
    ("no_inputs", lambda: PLAIN[["y"]], {}, horizon, [1]),
    ("series_too_short", lambda: PLAIN[["y"]], {"lags": 50}, horizon, [1]),
    ("setting_needs_lags", lambda: PLAIN[["y"]], {"horizon": 3}, horizon, [3]),
    ("last_step_needs_lags", lambda: PLAIN[["y"]], {"lags": "auto", "every_step": False}, horizon, [1]),
    ("forecast_of_classes", lambda: PLAIN[["y"]], {"lags": 2, "task": "classification"}, horizon, [1]),
    ("setting_not_for_forecast", lambda: PLAIN, {"lags": 2, "weight": "a"}, horizon, [1]),
]


@pytest.mark.parametrize(
    ("kind", "table", "settings", "look", "expected"), ADVICE, ids=[row[0] for row in ADVICE]
)
def test_following_a_refusal_s_advice_gives_the_right_reading(read, kind, table, settings, look, expected):
    with pytest.raises(InputError) as refusal:
        read(source := table(), **settings)
    assert refusal.value.message.kind == kind
    for overrides, value in zip(refusal.value.message.overrides, expected, strict=True):
        changed = settings | {key.removeprefix("data."): new for key, new in overrides.items()}
        assert value is None or look(read(source, **changed)) == value


def test_every_refusal_of_a_table_that_has_overrides_is_followed_above():
    package = Path(bptorch.__file__).parent
    kinds = {
        next(word.value for word in call.args if isinstance(word, ast.Constant))
        for folder in ("tables", "data")
        for path in (package / folder).glob("*.py")
        for call in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(call, ast.Call)
        and ast.unparse(call.func).endswith(("InputError", ".fault"))
        and any(keyword.arg == "overrides" for keyword in call.keywords)
    }
    assert len(kinds) > 15 and not kinds - {row[0] for row in ADVICE}


@pytest.mark.parametrize("typed", ["'Good rows'", "“good  rows”"])
def test_a_sheet_s_name_may_keep_its_quotes(read, typed):
    assert shape(read(in_a_workbook("Good rows"), sheet=typed)) == (COUNT, 2)


@pytest.mark.parametrize(
    ("name", "cell", "value"),
    [("Cr (%)", "0.5%", 0.5), ("Cr (%)", "0.5", 0.5), ("P (kPa)", "5 kPa", 5), ("cure time", "3", 3)],
)
def test_one_cell_below_a_name_with_a_space(tmp_path, name, cell, value):
    model = bptorch.train(pd.DataFrame({name: PLAIN.a / 100, "y": PLAIN.y}), overrides=BRIEF).model
    (tmp_path / "new.csv").write_text(f"{name}\n{cell}\n")
    assert predict_table(model, tmp_path / "new.csv").inputs[name].tolist() == [value]
