"""The export formats, by name."""

from importlib import import_module

from bptorch.model.core import Model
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


def export(model: Model, format: str) -> bytes:
    """The content of one file that takes raw inputs and computes what ``model.predict`` does."""
    check_choice("format", format, tuple(SUFFIXES))
    # Imported on use, so that each format needs only its own libraries.
    return import_module(f"bptorch.export.to_{format}").write(model)
