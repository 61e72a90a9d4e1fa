"""A model as one offline page, the profiler. The user's text enters only as JSON, and is never markup."""

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from bptorch.errors import Limit
from bptorch.export.outline import Outline, output_names
from bptorch.export.templates import render, source
from bptorch.model.core import CoreModel
from bptorch.model.inputs import Input, NumberInput
from bptorch.model.operations import Operation
from bptorch.model.uncertainty import LEVEL
from bptorch.names import UNIT_IN_NAME
from bptorch.tables.dates import DATE_PATTERN
from bptorch.tables.spellings import DIGITS, GAP_WORDS, GAPS, NUMBER_PATTERN, TO_ASCII
from bptorch.tables.units import ALIASES, named_unit
from bptorch.tables.writing import FORMULA

WEIGHTS = Limit(3_000_000, "weights")


def write(outline: Outline) -> bytes:
    model = outline.model
    level = outline.interval or LEVEL
    WEIGHTS.check(model.weight_count, "The model", "That is too many for a page. Try model.combine=distil.")
    limits = model.domain.constraints
    bounds = model.interval_operations(level)
    distance = model.distance_operations()
    data = {
        "inputs": list(map(_input, model.inputs)),
        "targets": model.targets.names,
        "outputs": output_names(model),
        "classes": model.task == "classification",
        "measured": model.targets.measured,
        "naturalLimits": model.targets.natural_limits,
        "cautions": model.cautions,
        "operations": _operations(model.operations),
        "distance": distance and _operations(distance),
        "interval": bounds and {"level": level, "operations": _operations(bounds)},
        "limits": limits and {key: _packed(array) for key, array in limits._asdict().items()},
        "reading": _reading_rules(),
        "about": [_about(model, limit) for limit in range(len(limits.low))] if limits else [],
        "mixture": limits.mixture(model.inputs) if limits else ([], 0),
    }
    script = "".join(map(source, ("model.js", "reading.js", "profiler.js")))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return render("model.html.jinja", outline, data=data, script=script, digest=digest)


def _input(item: Input) -> dict[str, Any]:
    described = {"kind": item.kind, **asdict(item)}
    if isinstance(item, NumberInput):
        return described | {"namedUnit": named_unit(item.name), "missing": item.missing_codes}
    return described | {"cased": item.cased, "spellings": list(item.exact_spellings.items())}


def _reading_rules() -> dict[str, Any]:
    """The patterns and lists by which the commands read a cell."""
    return {
        "number": _for_javascript(NUMBER_PATTERN.pattern),
        "date": _for_javascript(DATE_PATTERN.pattern),
        "digits": {mark: _for_javascript(pattern.pattern) for mark, pattern in DIGITS.items()},
        "formula": _for_javascript(FORMULA.pattern),
        "unitInName": UNIT_IN_NAME,
        "ascii": {chr(old): chr(new) for old, new in TO_ASCII.items()},
        "gaps": sorted(GAPS),
        "gapWords": sorted(GAP_WORDS),
        "aliases": [(alias, symbol) for symbol, aliases in ALIASES.items() for alias in aliases.split()],
    }


def _for_javascript(pattern: str) -> str:
    for python, javascript in {"(?P<": "(?<", r"\Z": "$", r"\"": '"', r"[^\W\d_²³¹]": r"\p{L}"}.items():
        pattern = pattern.replace(python, javascript)
    return pattern


def _about(model: CoreModel, limit: int) -> list[Any]:
    assert model.domain.constraints
    positions, *ends = model.domain.constraints.summed(model.inputs, limit)
    return [positions, *(ends if np.isfinite(ends).all() else [])]


def _operations(operations: Sequence[Operation]) -> list[list[Any]]:
    return [
        [operation.kind, operation.sources, list(map(_packed, operation.constants)), operation.width]
        for operation in operations
    ]


def _packed(array: np.ndarray) -> dict[str, str]:
    """Little-endian floats in base 64."""
    kind = "f4" if array.dtype == np.float32 else "f8"
    return {kind: base64.b64encode(array.astype(f"<{kind}").tobytes()).decode()}
