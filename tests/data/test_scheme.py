"""Which rows stay together, and which are held out."""

import numpy as np
import pandas as pd
import pytest

from bptorch.data.dataset import Scoring
from bptorch.data.splits import cross_validation, folds_of
from bptorch.errors import InputError


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def table(rng, specimens, copies=1):
    frame = pd.DataFrame(rng.normal(size=(specimens, 3)).repeat(copies, axis=0).round(4), columns=list("abc"))
    return frame.assign(y=frame.a + rng.normal(size=len(frame)))


def parts(dataset):
    """Every way in which the run splits the rows."""
    rows = dataset.rows("train")
    folds = folds_of(dataset, rows, 8, 0, None)
    held = [held for _, held in cross_validation(dataset, 5, 0)]
    return [[rows, dataset.rows("test")], [rows[folds == fold] for fold in set(folds)], held]


def kept_whole(dataset, labels):
    return all(
        sum(len(set(labels[part])) for part in cut) == len(set(labels[np.concatenate(cut)]))
        for cut in parts(dataset)
    )


@pytest.mark.parametrize(("specimens", "test"), [(10, 0), (500, 0), (520, 234)])
def test_replicates_stay_together_and_count_once(load, rng, specimens, test):
    frame = table(rng, specimens, 3).sample(frac=1, random_state=0)
    dataset = load(frame)
    assert kept_whole(dataset, frame.index.to_numpy() // 3)
    assert (len(dataset.rows("test")), dataset.scoring is Scoring.CROSS_VALIDATION) == (test, not test)
    assert "Kept replicates" in " ".join(dataset.notes)
    assert not kept_whole(load(frame, group="none"), frame.index.to_numpy() // 3)


@pytest.mark.parametrize(
    ("name", "form", "settings"),
    [
        ("PatientID", "{}", {}),
        ("Specimen", "S-{}", {}),
        ("sample no.", "{}", {}),
        ("pour", "{}", {"group": "pour"}),
    ],
)
def test_a_column_names_the_groups_and_is_no_input(load, rng, name, form, settings):
    frame = table(rng, 240)
    labels = np.arange(240) % 40
    frame.insert(1, name, [form.format(label) for label in labels])
    dataset = load(frame, test_fraction=0.2, **settings)
    assert kept_whole(dataset, labels) and list(dataset.inputs) == list("abc")


@pytest.mark.parametrize("form", ["S{0:02}-{1}", "{0}{2}", None])
def test_ids_that_mark_each_repeat_or_stand_only_in_its_first_row(load, rng, form):
    frame = table(rng, 90)
    cells = [(row // 3, row % 3 + 1, "abc"[row % 3]) for row in range(90)]
    if form:
        ids = [form.format(*cell) for cell in cells]
    else:
        ids = [f"S{sample}" if replicate == 1 else "" for sample, replicate, _ in cells]
    frame.insert(0, "Sample", ids)
    frame.insert(1, "Replicate", [replicate for _, replicate, _ in cells])
    dataset = load(frame)
    assert kept_whole(dataset, np.arange(90) // 3) and list(dataset.inputs) == list("abc")


def test_a_name_that_is_the_only_input_is_a_category(load, rng):
    frame = pd.DataFrame({"Sample": [f"S{row // 3}" for row in range(42)], "y": rng.normal(size=42)})
    assert list(load(frame).inputs) == ["Sample"]


def test_measurements_that_name_the_groups_stay_inputs(load, rng):
    frame = table(rng, 40, 3).assign(c=[7, 28, 90] * 40)
    dataset = load(frame, group="[a,b]")
    assert kept_whole(dataset, np.arange(120) // 3) and list(dataset.inputs) == list("abc")


def test_subjects_that_share_their_doses_are_still_separate_groups(load, rng):
    frame = pd.DataFrame(
        {
            "subject": np.arange(20).repeat(15),
            "dose": np.tile(1.5 ** np.arange(15), 20),
            "y": rng.normal(size=300),
        }
    )
    assert len(set(load(frame).groups)) == 20


@pytest.mark.parametrize("levels", [3, 16])
def test_few_settings_that_are_measured_often_are_split(load, rng, levels):
    dose = np.arange(levels).repeat(20) / 2
    assert load(pd.DataFrame({"dose": dose, "y": dose + rng.normal(size=len(dose))})).groups is None


def test_varieties_in_duplicate_are_a_category(load, rng):
    frame = table(rng, 28)
    frame.insert(0, "variety", [f"kind {i // 2}" for i in range(28)])
    assert all("variety" in load(frame, test_fraction=fraction).inputs for fraction in ("auto", 0.15))


@pytest.mark.parametrize("rows", [100, 400])
@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%Y"])
def test_a_drifting_table_is_tested_on_its_latest_rows(load, rng, rows, form):
    frame = table(rng, rows).cumsum()
    frame.insert(0, "when", pd.date_range("2024-01-01", periods=rows).strftime(form))
    frame = frame.sample(frac=1, random_state=0)
    dataset = load(frame)
    days = frame.index.to_numpy()
    assert dataset.scoring is Scoring.LATEST_ROWS and days[dataset.rows("test")].min() == 0.85 * rows
    assert all(np.ptp(days[part]) == len(part) - 1 for cut in parts(dataset) for part in cut)
    assert load(frame, split="random").times is None
    assert load(frame, test_last=10).scoring is Scoring.TEST_ROWS


@pytest.mark.parametrize("kind", ["independent", "doses", "sweep", "classes", "replicates", "curve"])
def test_other_dated_tables_are_split_at_random(load, rng, kind):
    frame = table(rng, 100, 3) if kind == "replicates" else table(rng, 300)
    if kind == "doses":
        frame = frame.assign(a=(dose := np.arange(6).repeat(50)), y=dose**2 + frame.y)
    elif kind == "sweep":
        a, b = np.arange(6).repeat(50) - 2, np.tile(np.linspace(-1, 1, 50), 6)
        frame = pd.DataFrame({"a": a, "b": b, "y": a * np.sin(3 * b) + frame.y / 10})
    elif kind == "curve":
        frame = frame.assign(time=np.arange(300) / 3)[["time", "a", "y"]].eval("y = sin(time) + a")
    elif kind == "classes":
        frame = frame.assign(
            b=frame.b.cumsum(), a=frame.a + np.arange(3).repeat(100), y=np.repeat(list("pqr"), 100)
        )
    if kind != "curve":
        frame.insert(0, "date", pd.date_range("2024-01-01", periods=300))
    assert load(frame).times is None


@pytest.mark.parametrize("name", ["day", "Time (s)"])
def test_a_rising_number_tells_the_time_too(load, rng, name):
    frame = table(rng, 300).cumsum()
    frame.insert(0, name, np.arange(300) * 5)
    assert list(load(frame).rows("test")) == list(range(255, 300))


def test_replicates_in_passes_with_a_counter_stay_together(load, rng):
    frame = pd.concat([table(rng, 60)] * 3, ignore_index=True)
    frame.insert(0, "Replicate", np.arange(180) // 60 + 1)
    assert all(kept_whole(load(frame, split=how), np.arange(180) % 60) for how in ("auto", "latest"))


@pytest.mark.parametrize(("other", "groups"), [(np.arange(240) % 5, 60), (np.arange(240) // 48, 5)])
def test_of_two_ids_the_coarser_makes_the_groups_only_if_it_holds_the_finer(load, rng, other, groups):
    frame = table(rng, 240)
    frame.insert(0, "Site ID", [f"site {site}" for site in other])
    frame.insert(0, "Patient ID", [f"P{row // 4}" for row in range(240)])
    dataset = load(frame)
    assert len(set(dataset.groups)) == groups and "Patient ID" not in dataset.inputs


@pytest.mark.parametrize(
    ("cells", "grouped"), [(["S1", "S2", "S3", "S4"], True), (["maths", "art", "law", "music"], False)]
)
def test_few_subjects_are_groups_unless_they_are_words(load, rng, cells, grouped):
    frame = table(rng, 40)
    frame.insert(0, "Subject", cells * 10)
    assert (load(frame).groups is not None) == grouped


def test_latest_without_dates_follows_the_order_of_the_file(load, rng):
    assert list(load(table(rng, 40), split="latest").rows("test")) == list(range(34, 40))


def test_too_few_groups(load, rng):
    with pytest.raises(InputError, match="all rows agree in site"):
        load(table(rng, 20).assign(site="north"), group="site")
    with pytest.raises(InputError, match="in 4 groups are too few"):
        cross_validation(load(table(rng, 20).assign(site=list("nesw") * 5), group="site"), 5, 0)
