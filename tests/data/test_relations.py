"""Finding related rows, and not finding them where there are none."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

from bptorch.data.dataset import WITHIN, Scoring
from bptorch.data.settings import DataSettings
from bptorch.run.plan import plan_run
from bptorch.run.study import RunSettings, Study


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def uniform(rng, rows, names):
    return pd.DataFrame(rng.uniform(1, 9, (rows, len(names))).round(2), columns=list(names))


def with_target(frame, rng):
    return frame.assign(y=rng.normal(size=len(frame)).round(3))


def curves(rng, specimens, **sweeps):
    grid = pd.DataFrame(product(*sweeps.values()), columns=list(sweeps))
    return with_target(uniform(rng, specimens, "abc").merge(grid, how="cross"), rng)


def papers(rng, count, rows=6):
    frame = uniform(rng, count, "abc").loc[np.arange(count).repeat(rows)].reset_index(drop=True)
    return with_target((frame + rng.normal(0, 0.8, frame.shape)).round(2), rng), np.arange(count).repeat(rows)


def same_groups(dataset, labels):
    return (pd.factorize(dataset.relation.groups)[0] == pd.factorize(np.asarray(labels))[0]).all()


@pytest.mark.parametrize(
    "sweeps",
    [{"time": range(1, 9)}, {"time": [1, 2, 4, 8], "heat": [20, 40, 60]}, dict.fromkeys("tuv", (1, 2, 3))],
    ids=len,
)
@pytest.mark.parametrize("descriptors", ["ab", "abc"])
def test_specimens_are_found_along_any_number_of_sweeps(load, rng, sweeps, descriptors):
    frame = curves(rng, 14, **sweeps).sample(frac=1, random_state=0)
    dataset = load(frame[[*descriptors, *sweeps, "y"]])
    assert same_groups(dataset, frame.index // (len(frame) // 14))
    assert dataset.relation.leads and dataset.relation.columns == list(descriptors)
    assert dataset.groups is None  # the fit's own folds still cut them


def test_specimens_may_have_their_own_settings_of_the_swept_inputs(load, rng):
    frame = uniform(rng, 12, "abc").loc[np.arange(12).repeat(7)].reset_index(drop=True)
    assert same_groups(load(with_target(frame.join(uniform(rng, 84, "tu")), rng)), np.arange(84) // 7)


def central_composite(factors):
    axial = np.vstack([2 * np.eye(factors), -2 * np.eye(factors), np.zeros((1, factors))])
    return pd.DataFrame(np.vstack([list(product([-1, 1], repeat=factors)), axial])).add_prefix("x")


@pytest.mark.parametrize(
    "design",
    [
        pd.DataFrame(product([1, 2, 5, 10], [20, 35, 80], [3, 7, 9], [0.5, 4]), columns=list("abcd")),
        central_composite(3).merge(pd.Series([1, 2, 4, 8], name="time"), how="cross"),
        central_composite(6),
        pd.DataFrame(product([0.01, 0.1, 1, 10, 100], [20, 40, 60], [1, 2, 3]), columns=list("abc")),
        pd.DataFrame(product(range(20, 80, 5), [1, 2, 5, 10]), columns=["heat", "dose"]).eval(
            "thin = 1 / heat"
        ),
        pd.DataFrame(np.random.default_rng(0).integers(0, 6, (300, 5))).add_prefix("x"),
        pd.DataFrame(np.random.default_rng(0).poisson(0.3, (400, 12))).add_prefix("x"),
    ],
    ids=[
        "factorial",
        "composite in time",
        "composite",
        "decades",
        "derived column",
        "few levels",
        "mostly zeros",
    ],
)
def test_a_design_is_no_set_of_specimens(load, rng, design):
    dataset = load(with_target(design, rng))
    assert dataset.relation is None and dataset.times is None


@pytest.mark.parametrize(
    ("copies", "inputs", "noise"), [(2, 2, 0.002), (3, 5, 0.1), (10, 3, 0.02), (3, 80, 0.4)]
)
def test_near_copies_stay_together_in_every_fold(load, rng, copies, inputs, noise):
    labels = rng.permutation(np.arange(30).repeat(copies))
    values = rng.uniform(1, 9, (30, inputs))[labels] + rng.normal(0, noise, (len(labels), inputs))
    dataset = load(with_target(pd.DataFrame(values).add_prefix("x"), rng))
    assert pd.Series(dataset.groups).groupby(labels).nunique().max() == 1 and len(set(dataset.groups)) > 24


@pytest.mark.parametrize(("rows", "inputs"), list(product([12, 40, 300], [1, 2, 6])))
def test_independent_rows_are_unrelated(load, rows, inputs):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        dataset = load(with_target(uniform(rng, rows, "abcdef"[:inputs]), rng))
        assert dataset.relation is None and dataset.times is None


def test_classes_that_lie_far_apart_are_no_groups(load, rng):
    labels = np.arange(10).repeat(8)
    frame = pd.DataFrame(rng.uniform(0, 99, (10, 4))[labels] + rng.normal(size=(80, 4)), columns=list("abcd"))
    assert load(frame.assign(kind=[f"k{label}" for label in labels])).relation is None


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("Reference", "report {}"),
        ("herkomst", "Berg{} et al."),
        ("文献", "[{}]"),
        ("case", "{}"),
        ("Lab", "L{}"),
    ],
)
@pytest.mark.parametrize("every_row", [True, False])
def test_a_column_of_sources_makes_the_groups_and_is_no_input(load, rng, name, form, every_row):
    frame, labels = papers(rng, 12)
    cells = pd.Series([form.format(label + 1) for label in labels])
    frame.insert(0, name, cells if every_row else cells.where(~cells.duplicated()))
    dataset = load(frame)
    assert same_groups(dataset, labels) and list(dataset.inputs) == list("abc")


def test_a_source_is_filled_down_through_ditto_marks_and_rows_with_no_target(load, rng):
    frame, labels = papers(rng, 12)
    cells = pd.Series([f"Berg{label} et al." for label in labels])
    frame.loc[[0, 12], "y"] = np.nan
    dataset = load(frame.assign(Ref=cells.where(~cells.duplicated(), '"')))
    rows = dataset.rows("train")
    assert list(dataset.targets) == ["y"] and list(dataset.relation.groups[rows]) == list(labels[rows])


def test_specimen_names_that_begin_again_in_each_paper_do_not_join_the_papers(load, rng):
    frame, labels = papers(rng, 12)
    frame.insert(0, "Specimen", [f"S{row % 6}" for row in range(72)])
    frame.insert(0, "Author(s)", [f"name {label}" for label in labels])
    assert same_groups(load(frame), labels)


@pytest.mark.parametrize(
    ("name", "form"), [("N", "{}"), ("Cetane No", "4{}"), ("alloy", "AA 20{:02}"), ("term", "Spring 20{:02}")]
)
def test_a_measurement_or_a_grade_is_no_source(load, rng, name, form):
    frame, labels = papers(rng, 12)
    frame.insert(0, name, [form.format(label + 1) for label in labels])
    assert name in load(frame).inputs


def test_long_curves_are_found(load, rng):
    assert same_groups(load(curves(rng, 12, time=range(4_000))), np.arange(12).repeat(4_000))


def test_a_source_that_is_crossed_with_the_inputs_is_a_factor(load, rng):
    frame = with_target(uniform(rng, 100, "abc"), rng)
    frame.insert(0, "Source", [f"sugar {letter}" for letter in "abcdefghij"] * 10)
    dataset = load(frame)
    assert dataset.relation is None and "Source" in dataset.inputs


def plan(frame, **data):
    return plan_run(Study.read(RunSettings(data=DataSettings(**data)), frame))


def test_a_round_holds_out_whole_groups_and_a_few_rows_of_the_others(rng):
    rounds = plan(curves(rng, 12, time=range(10))).rounds
    for job in rounds:
        trained, new, known = (set(rows // 10) for rows in (job.rows, job.held, job.beside))
        assert not new & trained and known and known <= trained and not {*job.beside} & {*job.rows}
    assert sorted(np.concatenate([job.held for job in rounds])) == list(range(120))
    beside = np.concatenate([job.beside for job in rounds])
    assert len(set(beside)) == len(beside)


def test_under_nine_groups_the_headline_is_for_known_ones_and_further_rounds_score_new_ones(rng):
    frame = curves(rng, 8, time=range(10))
    rounds = plan(frame).rounds
    assert [len(job.held) for job in rounds] == [8] * 10 + [0] * 5
    assert all(not set(job.beside // 10) & set(job.rows // 10) for job in rounds[10:])
    assert all(not set(job.held // 10) & set(job.rows // 10) for job in plan(frame, group="related").rounds)
    assert not any(len(job.beside) for job in plan(frame, group="none").rounds)


def test_test_rows_are_new_groups_and_a_few_more_score_the_known_ones(load, rng):
    dataset = load(curves(rng, 520, time=range(3)))
    trained, new, known = (set(dataset.rows(split) // 3) for split in ("train", "test", WITHIN))
    assert len(new) == 78 and not new & trained and known and known <= trained


@pytest.mark.parametrize(("rows", "rounds"), [(20, 20), (199, 10), (200, 5), (500, 5), (501, 0)])
def test_the_number_of_rounds(rng, rows, rounds):
    assert len(plan(with_target(uniform(rng, rows, "abc"), rng)).rounds) == rounds


def test_a_checkpoint_of_other_rounds_is_not_taken_for_these(load, rng):
    frame = curves(rng, 12, time=range(10))
    assert load(frame).fingerprint != load(frame, group="none").fingerprint


def walks(rng, rows):
    return pd.DataFrame(rng.normal(size=(rows, 4)).cumsum(axis=0).round(2), columns=list("abcy"))


@pytest.mark.parametrize("rows", [120, 600])
def test_a_logger_with_no_dates_drifts(load, rng, rows):
    dataset = load(walks(rng, rows))
    assert dataset.scoring is Scoring.LATEST_ROWS and dataset.rows("test").min() == 0.85 * rows


@pytest.mark.parametrize(
    "kind", ["target", "input", "dropped", "blocks", "noisy blocks", "years", "target alone"]
)
def test_a_table_that_is_sorted_or_run_in_blocks_does_not_drift(load, rng, kind):
    hidden = rng.normal(size=300)
    frame = pd.DataFrame(hidden[:, None] + rng.normal(0, 0.3, (300, 4)), columns=list("abcy"))
    frame["y"] += np.sin(5 * hidden)
    block = np.arange(300) // 12
    if kind in ("target", "input", "dropped"):
        frame = frame.iloc[np.argsort({"target": frame.y, "input": frame.a, "dropped": hidden}[kind])]
    elif kind == "target alone":
        frame = frame.assign(y=rng.normal(size=300).cumsum(), date=pd.date_range("2024-01-01", periods=300))
    else:
        frame["y"] += 3 * rng.normal(size=25)[block]
        frame["a"] = 2000 + block // 5 if kind == "years" else rng.uniform(0, 50, 25)[block]
        frame["a"] += rng.normal(0, 0.1, 300) * (kind == "noisy blocks")
        frame = frame.rename(columns={"a": "year"} if kind == "years" else {})
    assert load(frame, target="y").times is None


def test_a_switch_or_a_clock_does_not_make_a_logger_a_sorted_table(load, rng):
    frame = walks(rng, 600).assign(pump=np.arange(600) // 300, **{"running hours": np.arange(600) / 6})
    assert load(frame, target="y").times is not None
