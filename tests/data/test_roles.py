import pandas as pd

from bptorch.data.roles import Reason, Role


def test_every_column_has_a_role_and_a_reason(trials, load):
    extra = {
        "No": range(1, 41),
        "Specimen": [f"S{row // 2}" for row in range(40)],
        "made": pd.date_range("2020-01-01", periods=40),
        "same": 7,
        "blank": None,
    }
    frame = pd.concat([pd.DataFrame(extra), trials], axis=1)
    assert load(frame, drop=["time"]).roles == [
        ("No", Role.UNUSED, Reason.IDENTIFIER),
        ("Specimen", Role.GROUP, Reason.GROUP_LABEL),
        ("made", Role.UNUSED, Reason.DATES),
        ("same", Role.UNUSED, Reason.CONSTANT),
        ("blank", Role.UNUSED, Reason.EMPTY),
        ("heat", Role.INPUT, Reason.MEASUREMENT),
        ("time", Role.UNUSED, Reason.DROPPED),
        ("metal", Role.INPUT, Reason.MEASUREMENT),
        ("yield", Role.TARGET, Reason.LAST_COLUMN),
    ]


def test_the_overrides_of_a_note_bring_its_columns_back(trials, load):
    frame = trials.assign(made=pd.date_range("2020-01-01", periods=40))
    (note,) = (note for note in load(frame).notes if note.kind == "date_columns")
    again = load(frame, inputs=",".join(note.overrides[0]["data.inputs"]))
    assert ("made", Role.INPUT, Reason.NAMED) in again.roles
    assert list(again.inputs) == ["heat", "time", "metal", "made"]
