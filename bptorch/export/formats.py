"""The export formats, by name."""

from importlib import import_module

from bptorch.errors import InputError
from bptorch.export.outline import Outline
from bptorch.model.core import CoreModel
from bptorch.settings import check_choice

SUFFIXES = {
    "c": ".c",
    "numpy": ".py",
    "onnx": ".onnx",
    "matlab": ".m",
    "xlsx": ".xlsx",
    "formula": ".txt",
    "html": ".html",
}
_WITH_INTERVALS = ["c", "numpy", "onnx", "matlab", "xlsx", "html"]


def export(model: CoreModel, format: str, interval: float | None = None) -> bytes:
    """The content of one file that takes raw inputs and computes what ``model.predict`` does.

    Args:
        model: The model.
        format: One of ``SUFFIXES``.
        interval: If given, the file also computes the bounds that hold this fraction of true values.
    """
    check_choice("format", format, tuple(SUFFIXES))
    if interval is not None and format not in _WITH_INTERVALS:
        raise InputError(
            "format_without_intervals",
            "format={format} takes no interval. These formats do: {formats}.",
            format=format,
            formats=_WITH_INTERVALS,
            overrides=[{"interval": None}],
        )
    # Imported on use, so that each format needs only its own libraries.
    return import_module(f"bptorch.export.to_{format}").write(Outline.of(model, interval))
