"""The variables of a MATLAB file, through SciPy or, for version 7.3, h5py. Nothing in a file is run."""

import math
import struct
import warnings
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bptorch.errors import InputError, Limit

UNPACKED_SIZE = Limit(1_000, "MB when unpacked")
_NUMBERS = Limit(125_000_000, "numbers")
_ITEMS = Limit(1_000_000, "variables, cells and fields")
_DEPTH = Limit(100, "levels of cells and structs")
# The types of data element.
_MATRIX = 14
_PACKED = 15
_PLAIN = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
# The classes of array.
_CELL, _STRUCT, _OBJECT, _CHAR, _SPARSE, _FUNCTION, _OPAQUE = 1, 2, 3, 4, 5, 16, 17
_COMPLEX = 0x800  # a flag beside the class
_MOST_AXES = 32
_UNSTORED_VALUES = 100_000  # blank text and structs without fields take no bytes
_NUMERIC = (
    "double",
    "single",
    "logical",
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
)


class Unreadable(NamedTuple):
    """An object that only MATLAB can open."""

    kind: str


class Network(NamedTuple):
    fields: Any


class Scaling(NamedTuple):
    """The settings that a script got from mapminmax or mapstd."""

    function: str
    fields: Any


def is_matfile(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(19) in (b"MATLAB 5.0 MAT-file", b"MATLAB 7.3 MAT-file")


def variables(path: Path) -> dict[str, Any]:
    """Matrices, columns of text, networks and other objects, under names such as ``d.x`` or ``nets{2}``."""
    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            header = file.read(128)
            if header.startswith(b"MATLAB 7.3"):
                return _version_73(path)
            _check_elements(file, "<" if header[126:] == b"IM" else ">", path.name)
            from scipy.io import loadmat  # slow to import

            found = loadmat(file, struct_as_record=False)
        return dict(
            pair for name, value in found.items() if name[:2] != "__" for pair in _within(name, value)
        )
    except InputError:
        raise
    except Exception as error:  # the libraries raise many exception types for a damaged file
        raise InputError(
            "damaged_mat_file",
            "Cannot open {file}: it is damaged or cut short. Save it again with -v7.",
            file=path.name,
        ) from error


def _check_elements(file: Any, order: str, label: str) -> None:
    """SciPy trusts the sizes that a file states, so they are checked against its bytes first."""
    size = items = values = at = 0

    def element() -> memoryview:
        nonlocal at
        kind, length = struct.unpack_from(f"{order}II", data, at)
        start, at = at + 8, at + 8 + -(-length // 8) * 8
        if kind >> 16:  # small data are in the tag
            kind, length, at, start = kind & 0xFFFF, kind >> 16, start, start - 4
        if kind not in _PLAIN or start + length > len(data):
            raise ValueError("not an element")
        return memoryview(data)[start : start + length]

    def numbers() -> tuple[int, ...]:
        found = element()
        return struct.unpack(f"{order}{min(len(found) // 4, _MOST_AXES)}I", found)

    def matrix(depth: int) -> None:
        """Read as SciPy does, whatever length the matrix states: Octave overstates that of a short text."""
        nonlocal at, items, values
        kind, length = struct.unpack_from(f"{order}II", data, at)
        at += 8
        if kind != _MATRIX:
            raise ValueError("not a matrix")
        _ITEMS.check(items := items + 1, label)
        _DEPTH.check(depth, label)
        if not length:
            return
        flags, _ = numbers()
        kind = flags & 0xFF
        count = 1 if kind == _OPAQUE else math.prod(numbers())
        if (values := values + count * (kind != _SPARSE)) > size + _UNSTORED_VALUES:
            raise ValueError("more values than bytes")
        for _ in range({_OBJECT: 2, _OPAQUE: 3}.get(kind, 1)):  # its name, and those of its class
            element()
        if kind in (_STRUCT, _OBJECT):
            (name_length,) = numbers()
            count *= len(element()) // max(name_length, 1)
        if kind in (_CELL, _STRUCT, _OBJECT, _FUNCTION, _OPAQUE):
            for _ in range(1 if kind == _FUNCTION else count):
                matrix(depth + 1)
        else:
            for _ in range((3 if kind == _SPARSE else 1) + bool(flags & _COMPLEX and kind != _CHAR)):
                element()

    while tag := file.read(8):
        kind, length = struct.unpack(f"{order}II", tag)
        UNPACKED_SIZE.check((size + length) / 1e6, label)
        data = tag + file.read(length)
        if kind == _PACKED:
            if len(data) < 8 + length:
                raise ValueError("cut short")
            stated = 8 + struct.unpack(f"{order}II", zlib.decompressobj().decompress(data[8:], 8))[1]
            UNPACKED_SIZE.check((size + stated) / 1e6, label, "Save just the variables that you need.")
            data = zlib.decompressobj().decompress(data[8:], stated + 8)  # it may lack an end mark
            if len(data) > stated + 7:
                raise ValueError("more bytes than it states")
        size += len(data)
        at = 0
        matrix(1)


def _within(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    from scipy.io.matlab import MatlabOpaque, mat_struct  # slow to import

    if isinstance(value, mat_struct):
        fields = {field: item for field, item in vars(value).items() if not field.startswith("_")}
        if {"IW", "LW", "layers"} <= set(fields):
            yield name, Network(value)
            return
        function = "".join(map(str, np.ravel(fields.get("name", ""))))
        if function in ("mapminmax", "mapstd") and "xrows" in fields:
            yield name, Scaling(function, value)
            return
        for field, item in fields.items():
            yield from _within(f"{name}.{field}", item)
    elif hasattr(value, "toarray"):  # a sparse matrix, such as ind2vec returns
        if math.prod(value.shape) <= _NUMBERS.most:
            yield name, value.toarray()
    elif value is None or not value.size:
        return
    elif isinstance(value, MatlabOpaque):
        yield name, Unreadable(str(value.flat[0]["_Class"]))
    elif value.dtype.kind in "fiub":
        yield name, value
    elif value.dtype.kind == "U":
        yield name, value.reshape(-1, 1).astype(object)
    elif value.dtype == object:
        yield from _within_cells(name, value)


def _within_cells(name: str, cells: np.ndarray) -> Iterator[tuple[str, Any]]:
    """The variables in a cell array. Cells of text become labels, and column vectors become a series."""
    items = list(cells.ravel("F"))
    plain = len(items) == max(cells.shape) > 1 and all(type(item) is np.ndarray for item in items)
    if plain and all(item.dtype.kind == "U" and item.size <= 1 for item in items):
        yield name, np.array([["".join(item)] for item in items], object)
    elif plain and all(item.dtype.kind in "fiub" and item.shape == (len(items[0]), 1) for item in items):
        yield name, np.hstack(items)
    else:
        for number, item in enumerate(items, start=1):
            yield from _within(name if len(items) == 1 else f"{name}{{{number}}}", item)


def _version_73(path: Path) -> dict[str, Any]:
    """Links and arrays that point to other files are not followed."""
    import h5py  # slow to import

    found: dict[str, Any] = {}

    def note(place: str, item: Any) -> None:
        name = place.replace("/", ".")
        kind = bytes(item.attrs.get("MATLAB_class", b"")).decode("latin-1")
        if name.startswith("#") or kind in ("", "struct", "cell", "char") or "MATLAB_empty" in item.attrs:
            return
        stored = isinstance(item, h5py.Dataset) and not (item.external or item.is_virtual)
        found[name] = item if stored and kind in _NUMERIC and item.dtype.kind in "fiu" else Unreadable(kind)

    with h5py.File(path, "r", locking=False) as file:
        file.visititems(note)
        arrays = {name: item for name, item in found.items() if not isinstance(item, Unreadable)}
        UNPACKED_SIZE.check(sum(item.nbytes for item in arrays.values()) / 1e6, path.name)
        return found | {name: item[()].T for name, item in arrays.items()}
