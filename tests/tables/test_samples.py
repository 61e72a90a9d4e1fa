"""Every case of samples/expected.json, and clean.csv spelt in other ordinary ways."""

import json
import re
from pathlib import Path

import pandas as pd
import pytest

from bptorch.data.settings import DataSettings
from bptorch.errors import InputError
from bptorch.loading.dataset import load_dataset

SAMPLES = Path(__file__).parent / "samples"
CASES = json.loads((SAMPLES / "expected.json").read_text(encoding="utf-8"))
CLEAN = (SAMPLES / "clean.csv").read_text("utf-8")
HEADER, *ROWS = CLEAN.splitlines()


def load(path, **settings):
    return load_dataset(DataSettings(path=str(path), **settings), seed=0)


def assert_same_as_clean(dataset):
    """Equal numbers and an equal split give equal scores."""
    expected = pd.read_csv(SAMPLES / "clean.csv").to_numpy().tolist()
    assert pd.concat([dataset.inputs, dataset.targets], axis=1).to_numpy().tolist() == expected
    assert list(dataset.split) == list(load(SAMPLES / "clean.csv").split)


@pytest.mark.parametrize("case", CASES, ids=lambda case: " ".join([case["file"], *case["overrides"]]))
def test_expected_reading(case):
    settings = dict(override.removeprefix("data.").split("=", 1) for override in case["overrides"])
    if "error_mentions" in case:
        with pytest.raises(InputError) as error:
            load(SAMPLES / case["file"], **settings)
        assert all(word in str(error.value) for word in case["error_mentions"])
        return
    dataset = load(SAMPLES / case["file"], **settings)
    found = {
        "rows": len(dataset.rows("train")) + len(dataset.rows("test")),
        "test_rows": len(dataset.rows("test")),
        "unlabelled": len(dataset.rows("unlabelled")),
        "inputs": list(dataset.inputs),
        "input_count": dataset.inputs.shape[1],
    }
    expected = {"unlabelled": 0} | {key: case[key] for key in found if key in case}
    assert {key: found[key] for key in expected} == expected
    if case.get("same_scores_as_clean"):
        assert_same_as_clean(dataset)


@pytest.mark.parametrize(
    ("file", "said"),
    [
        ("constant_column.csv", "never change"),
        ("gaps.csv", "filled with the training rows' average"),
        ("units_and_summary.xlsx", "Left out as summaries"),
        ("units_and_summary.xlsx", "row numbers"),
        ("title_and_notes.xlsx", "Left out as titles"),
        ("offset.xlsx", "Left out"),
        ("transposed.csv", "Each column was read as one sample"),
    ],
)
def test_the_notes_say_what_was_done(file, said):
    assert said in " ".join(load(SAMPLES / file).notes)


def lines(*parts):
    return "\n".join(parts) + "\n"


def numbers(spell):
    return re.sub(r"\d+\.\d+", lambda number: spell(number[0]), CLEAN)


RESPELLINGS = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "double spaced": CLEAN.replace("\n", "\n\n"),
    "tabs": CLEAN.replace(",", "\t"),
    "padded": CLEAN.replace(",", " , "),
    "spaces": CLEAN.replace(",", "   "),
    "spaces and decimal commas": CLEAN.replace(",", " ").replace(".", ","),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "all quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "trailing commas": CLEAN.replace("\n", ",,\n"),
    "capitals": lines(HEADER.upper(), *ROWS),
    "scientific": numbers(lambda text: f"{float(text):.6E}"),
    "fortran": numbers(lambda text: f"{float(text):.6E}".replace("E", "D")),
    "plus signs": numbers(lambda text: f"+{text}"),
    "thousands": numbers(lambda text: f'"{float(text):,}"'),
    "quoted decimal commas": numbers(lambda text: '"' + text.replace(".", ",") + '"'),
    "full width": numbers(lambda text: "".join(chr(ord(c) + 0xFEE0) for c in text)),
    "units in cells": numbers(lambda text: f"{text} kPa"),
    "tolerances": numbers(lambda text: f"{text} ± 0.2"),
    "title and note": lines("Reactor 3, spring trials", "", HEADER, *ROWS, "", "Source: lab book"),
    "logger details": lines("Device,TC-08", "Serial,12345", "Start,2024-01-02 10:00", "", HEADER, *ROWS),
    "comments": lines("# rig 3", HEADER, *ROWS[:9], "# pump changed", *ROWS[9:]),
    "group names": lines("Conditions,,,Result", HEADER, *ROWS),
    "units row": lines(HEADER, "°C,kPa,-,%", *ROWS),
    "units row of dashes": lines(HEADER, "-,-,,-", *ROWS),
    "repeated header": lines(HEADER, *ROWS[:20], HEADER, *ROWS[20:]),
    "markdown": lines(*(f"| {row.replace(',', ' | ')} |" for row in (HEADER, "---,---,---,---", *ROWS))),
    "ruled": lines(HEADER, "----,----,----,----", *ROWS, "=" * 30).replace(",", "  "),
    "matlab header": "% " + CLEAN.replace(",", " "),
    "spaces in names": lines("Inlet temp (C),Pressure (kPa),catalyst,yield", *ROWS).replace(",", "   "),
    "pandas index": lines(f",{HEADER}", *(f"{i},{row}" for i, row in enumerate(ROWS))),
    "sample IDs": lines(f"sample,{HEADER}", *(f"S-{i},{row}" for i, row in enumerate(ROWS))),
    "dates": lines(f"day,{HEADER}", *(f"{i % 28 + 1}.03.2024,{row}" for i, row in enumerate(ROWS))),
    "remarks": lines(
        f"{HEADER},Remarks", *(row + [",", ",leak", ",ok"][i % 3] for i, row in enumerate(ROWS))
    ),
    "a remark with no name": lines(HEADER, *ROWS[:5], ROWS[5] + ",repeat", *ROWS[6:]),
    "mean and standard deviation": lines(
        f"No.,{HEADER}",
        *(f"{i},{row}" for i, row in enumerate(ROWS, 1)),
        "Mean ± SD,55 ± 9,1900 ± 300,,72 ± 3",
    ),
    "range analysis": lines(
        f"试验号,{HEADER}",
        *(f"{i},{row}" for i, row in enumerate(ROWS, 1)),
        "K1,5,6,,",
        "K2,7,9,,",
        "R,2,3,,",
    ),
}


@pytest.mark.parametrize("form", RESPELLINGS)
def test_respelling(form, text_file):
    assert_same_as_clean(load(text_file(RESPELLINGS[form])))


@pytest.mark.parametrize(
    ("encoding", "name"),
    [
        ("utf-8-sig", "température"),
        ("utf-16", "温度"),
        ("gbk", "反应温度(℃)"),
        ("cp1252", "température (°C)"),
        ("cp1251", "температура"),
    ],
)
def test_encodings(encoding, name, text_file):
    dataset = load(text_file(CLEAN.replace("temperature", name), encoding))
    assert dataset.inputs.columns[0] == name
    assert any("If its names look wrong" in note for note in dataset.notes) != encoding.startswith("utf")
    assert_same_as_clean(dataset)


def test_text_saved_under_a_workbook_name(text_file):
    assert_same_as_clean(load(text_file(RESPELLINGS["tabs"], name="export.xls")))


def test_a_typo_in_a_transposed_table_is_named(text_file):
    text = (SAMPLES / "transposed.csv").read_text("utf-8").replace("63.8", "63.8.1")
    with pytest.raises(InputError, match=r"Column B, row 'temperature'.*'63\.8\.1'"):
        load(text_file(text))
