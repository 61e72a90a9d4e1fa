"""MATLAB files that SciPy cannot write, put together byte by byte."""

import struct
import zlib

import numpy as np
import pytest

from bptorch.errors import InputError
from bptorch.tables.matfile import Unreadable, variables

HEADER = b"MATLAB 5.0 MAT-file".ljust(124) + b"\x00\x01IM"


def element(kind, data):
    return struct.pack("<II", kind, len(data)) + data + bytes(-len(data) % 8)


def matrix(kind, *parts, overstated=0):
    content = element(6, struct.pack("<II", kind, 0)) + b"".join(parts)
    return struct.pack("<II", 14, len(content) + overstated) + content


def heading(name, *shape):
    return element(5, struct.pack("<2i", *shape)) + element(1, name)


NUMBERS = matrix(6, heading(b"x", 1, 3), element(9, np.arange(3.0).tobytes()))


@pytest.fixture
def read(tmp_path):
    def read(*matrices, end=zlib.Z_FINISH):
        streams = [(packer := zlib.compressobj()).compress(data) + packer.flush(end) for data in matrices]
        content = b"".join(struct.pack("<II", 15, len(stream)) + stream for stream in streams)
        (tmp_path / "a.mat").write_bytes(HEADER + content)
        return variables(tmp_path / "a.mat")

    return read


@pytest.mark.parametrize("kind", ["string", "table", "function_handle_workspace"])
def test_an_object_is_named_and_the_arrays_beside_it_are_read(read, kind):
    metadata = matrix(13, heading(b"", 1, 1), element(6, bytes(4)))
    found = read(
        matrix(17, element(1, b"T"), element(1, b"MCOS"), element(1, kind.encode()), metadata), NUMBERS
    )
    assert found["T"] == Unreadable(kind) and found["x"].tolist() == [[0, 1, 2]]


def test_octave_s_tiny_char_matrix_states_four_bytes_too_many(read):
    def text(name):
        return matrix(4, heading(name, 2, 2), struct.pack("<HH", 16, 4) + b"acbd", overstated=4)

    found = read(text(b"s"), matrix(1, heading(b"c", 1, 2), text(b""), NUMBERS, overstated=4))
    assert found["s"].tolist() == found["c{1}"].tolist() == [["ab"], ["cd"]]
    assert found["c{2}"].tolist() == [[0, 1, 2]]


def test_a_stream_needs_no_end_mark_but_all_of_its_numbers(read):
    assert read(NUMBERS, end=zlib.Z_SYNC_FLUSH)["x"].tolist() == [[0, 1, 2]]
    with pytest.raises(InputError, match="cut short"):
        read(NUMBERS[:-8], end=zlib.Z_SYNC_FLUSH)


@pytest.mark.parametrize("honest", [True, False])
def test_cells_that_are_nested_too_deep_are_refused(read, honest):
    nested = NUMBERS
    for _ in range(200):
        cell = heading(b"c", 1, 1)
        nested = matrix(1, cell, nested) if honest else matrix(1, cell) + nested
    with pytest.raises(InputError, match="levels of cells and structs; the limit is 100"):
        read(matrix(1, heading(b"c", 1, 1), nested))


def test_blank_texts_cannot_claim_more_than_the_file_holds(read):
    blank = matrix(4, heading(b"", 1, 9_000), element(16, b""))
    assert len(read(matrix(1, heading(b"c", 1, 2), blank * 2))["c"]) == 2
    with pytest.raises(InputError, match="damaged"):
        read(matrix(1, heading(b"c", 1, 500), blank * 500))
