"""Atomic file writes, and the versioned safetensors files of models and checkpoints."""

import json
import math
import os
import sys
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import fields, is_dataclass
from pathlib import Path
from types import UnionType
from typing import Any, BinaryIO, NamedTuple, get_args, get_origin

import numpy as np
import safetensors
import safetensors.numpy

from bptorch.errors import InputError

_DAMAGE_ERRORS = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError)
_WAITS = (0.02, 0.1, 0.3, 0.6)  # seconds; on Windows a scanner or a sync client may hold a file for a moment


@contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    """A temporary file that replaces ``path`` once it is complete."""
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file:
            yield file
        for wait in _WAITS:
            with suppress(PermissionError):
                draft.replace(path)
                return
            time.sleep(wait)
        draft.replace(path)
    except OSError as error:
        check_not_open(path, error)
        reason = error.strerror or str(error)
        raise InputError(
            "cannot_write", "Cannot write {path}: {reason}.", path=path, reason=reason
        ) from error
    finally:
        with suppress(OSError):
            draft.unlink()


def check_not_open(path: Path, error: OSError) -> None:
    """Windows only says that access is denied if another program holds a file."""
    if sys.platform == "win32" and isinstance(error, PermissionError) and os.access(path, os.W_OK):
        raise InputError(
            "file_in_use",
            "Access to {path} is denied. If it is open in Excel or another program, close it and try again.",
            path=path,
        ) from error


def is_free(folder: Path) -> bool:
    """Whether the folder is absent or empty, so that writing into it overwrites nothing."""
    return not (folder.is_file() or (folder.is_dir() and any(folder.iterdir())))


def write_atomically(path: Path, content: bytes) -> None:
    with atomic_file(path) as file:
        file.write(content)


def as_declared(kind: Any, value: Any) -> Any:
    """Convert a JSON value to the type ``kind``, which may be a dataclass, or raise a TypeError."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is UnionType:
        for option in arguments:
            with suppress(TypeError):
                return as_declared(option, value)
    elif origin is list and isinstance(value, list):
        return [as_declared(arguments[0], item) for item in value]
    elif origin is dict and isinstance(value, dict):
        return {key: as_declared(arguments[1], item) for key, item in value.items()}
    elif isinstance(kind, type) and is_dataclass(kind) and isinstance(value, dict):
        types = {item.name: item.type for item in fields(kind)}
        return kind(**{name: as_declared(types[name], item) for name, item in value.items()})
    elif kind is float and type(value) in (int, float) and not math.isnan(value):
        return float(value)
    elif kind is Any or (kind is not float and type(value) is kind):
        return value
    raise TypeError(f"expected {kind}")


class Format(NamedTuple):
    """A file format of arrays and a JSON description. Each migration upgrades both one version, in place."""

    noun: str
    key: str  # the only metadata key, because safetensors writes several keys in a random order
    migrations: Sequence[Callable[[dict[str, Any], dict[str, np.ndarray]], None]]

    def pack(self, description: dict[str, Any], arrays: dict[str, np.ndarray]) -> bytes:
        text = json.dumps({"format_version": len(self.migrations) + 1, **description})
        contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
        return safetensors.numpy.save(contiguous, {self.key: text})

    @contextmanager
    def unpacked(self, source: Path | bytes) -> Iterator[tuple[dict[str, Any], dict[str, np.ndarray]]]:
        """Yield the description and the arrays, migrated to the current version. No code is run from them.

        A lookup, type or value error inside the ``with`` block is reported as a damaged file.
        """
        name = source if isinstance(source, Path) else f"This {self.noun}"
        try:
            if isinstance(source, Path):
                safetensors.safe_open(source, "numpy")  # refuses a foreign file before it is read whole
                source = source.read_bytes()
            arrays = {key: array.copy() for key, array in safetensors.numpy.load(source).items()}
            header = json.loads(source[8 : 8 + int.from_bytes(source[:8], "little")])
            description = json.loads(header["__metadata__"][self.key])
            version = int(description["format_version"])
            if version < 1:
                raise ValueError("there is no such version")
            if version <= len(self.migrations) + 1:
                for migrate in self.migrations[version - 1 :]:
                    migrate(description, arrays)
                yield description, arrays
                return
        except (safetensors.SafetensorError, OSError, *_DAMAGE_ERRORS) as error:
            raise InputError(
                "damaged_file", "{name} is not a bptorch {noun}, or it is damaged.", name=name, noun=self.noun
            ) from error
        raise InputError(
            "newer_format",
            "{name} has format version {version}; upgrade bptorch to open it.",
            name=name,
            version=version,
        )
