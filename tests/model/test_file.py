"""A model file that was edited is refused with a message, or gives a model that works."""

import copy
import json
import struct
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from bptorch import load
from bptorch.errors import InputError
from bptorch.export.formats import export

STORED = Path(__file__).parents[1] / "stored"
FILES = sorted(STORED.glob("*/*.safetensors"))
GONE = object()
EDITS = [GONE, None, -1, 0, 10**9, 0.5, "text", [], {}, [[]], True]


def description_of(content):
    (length,) = struct.unpack("<Q", content[:8])
    ((key, text),) = json.loads(content[8 : 8 + length])["__metadata__"].items()
    return key, json.loads(text)


def edited(content, path, value):
    (length,) = struct.unpack("<Q", content[:8])
    key, description = description_of(content)
    place = description
    for step in path[:-1]:
        place = place[step]
    if value is GONE:
        del place[path[-1]]
    else:
        place[path[-1]] = copy.deepcopy(value)
    header = json.loads(content[8 : 8 + length]) | {"__metadata__": {key: json.dumps(description)}}
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + content[8 + length :]


def paths(value, path=()):
    """The paths to every entry of a dictionary, and to the first item of a list."""
    steps = value if isinstance(value, dict) else range(min(len(value), 1)) if isinstance(value, list) else ()
    for step in steps:
        yield (*path, step)
        yield from paths(value[step], (*path, step))


@pytest.mark.parametrize("file", FILES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_no_edit_of_the_description_raises_a_raw_exception(file):
    content = file.read_bytes()
    refused = 0
    for number, path in enumerate(paths(description_of(content)[1])):
        for value in EDITS[number % 2 :: 2]:
            try:
                model = load(edited(content, path, value))
            except InputError:
                refused += 1
                continue
            rows = np.full((2, len(model.inputs)), np.nan)
            assert np.isfinite(model.values(rows)).all(), (path, value)
            assert repr(model) and export(model, "numpy") and load(model.to_bytes()).hidden == model.hidden
    assert refused > 50


@pytest.mark.parametrize("version", ["version_1", "version_2"])
@pytest.mark.parametrize("setting", ["horizon", "lags"])
def test_a_huge_window_is_refused_before_it_takes_memory(version, setting):
    content = edited((STORED / version / "forecast.safetensors").read_bytes(), ("window", setting), 10**9)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="damaged"):
            load(content)
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()


def test_a_known_column_that_no_input_reads_is_refused():
    content = (STORED / "version_2" / "forecast.safetensors").read_bytes()
    with pytest.raises(InputError, match="damaged"):
        load(edited(content, ("window", "known"), ["z"]))
