"""Filling the source-code templates that lie beside this file."""

import textwrap
from collections.abc import Iterable
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined

from bptorch.export.outline import Outline, summary


def listed(numbers: Iterable[str], indent: int) -> str:
    """Numbers with commas between them, in indented lines."""
    margin = " " * indent
    return textwrap.fill(
        ", ".join(numbers), 110, initial_indent=margin, subsequent_indent=margin, break_on_hyphens=False
    )


def source(name: str) -> str:
    return (files("bptorch.export") / name).read_text(encoding="utf-8")


def render(template: str, outline: Outline, **values: Any) -> bytes:
    environment = Environment(
        trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True, undefined=StrictUndefined
    )
    return (
        environment.from_string(source(template))
        .render(summary=summary(outline), **outline._asdict(), **values)
        .encode()
    )
