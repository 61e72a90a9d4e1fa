"""``Model``, the public class, and ``load``."""

import warnings
from os import PathLike
from pathlib import Path
from typing import Any, Self

import pandas as pd

from bptorch.errors import InputError
from bptorch.files import write_atomically
from bptorch.inference.matlab import matlab_model
from bptorch.model.core import CoreModel
from bptorch.model.file import FILE_NAME, model_file, packed, unpacked
from bptorch.model.uncertainty import LEVEL
from bptorch.tables.matfile import is_matfile


class Model(CoreModel):
    """A trained model. It is plain NumPy, and needs neither torch nor Lightning.

    Attributes:
        schema: Its columns: the ``inputs`` and the ``targets``.
        predictor: Its ``parts``, which hold the networks.
        uncertainty: The source of its prediction intervals.
        domain: Its applicability domain.
    """

    @classmethod
    def of(cls, core: CoreModel) -> Self:
        return cls(core.schema, core.predictor, core.uncertainty, core.domain)

    def optimise(self, **question: Any) -> pd.DataFrame:
        """The best inputs, and then distinct alternatives, with the columns that the predict command adds.

        Args:
            maximise, minimise: A target, an input, a class, or a weighted sum such as "2*cement + slag".
            where: Conditions on the same, such as ``["strength>=45", "age=28", "catalyst=nickel"]``.
            extrapolate: Whether the search may leave the applicability domain.
            whole: The inputs that must be whole numbers. By default, those that were counts in training.
            alternatives: The most rows after the best, 4 by default.
            interval: The fraction of true values that the bounds should hold, or None.

        The frame's ``attrs["notes"]`` say what was measured, and where the search stayed.
        """
        from bptorch.optimising.answer import optimise  # SciPy is slow to import

        found, gaps = optimise(self, **question)
        for gap in gaps:
            warnings.warn(gap, stacklevel=2)
        return found

    def forecast(self, series: Any, interval: float | None = LEVEL) -> pd.DataFrame:
        """What the predict command writes: the series' rows, oldest first, and then every coming step.

        Args:
            series: A file, a data frame, a pandas series, or just the values. Dates may be the index.
            interval: The fraction of true values that the bounds should hold, or None.
        """
        from bptorch.inference.tables import forecast  # the readers of tables are slow to import

        return forecast(self, series, interval)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the file that ``load``, ``predict`` and ``export`` take.

        Args:
            path: The file, such as "model.safetensors". An existing one is replaced.
        """
        write_atomically(Path(path), self.to_bytes())

    def save_run(self, folder: Path) -> None:
        """Write the model's file and, beside it, the record of the training rows that a warm start needs.

        Args:
            folder: The run's folder.
        """
        self.save(folder / FILE_NAME)
        if self.domain.seen:
            self.domain.seen.save(folder / FILE_NAME)

    def to_bytes(self) -> bytes:
        """The content of the model's file."""
        return packed(self)


def load(source: str | PathLike[str] | bytes, network: str | None = None) -> Model:
    """Open a saved model. No code is run from it.

    Args:
        source: The model's file or its content, a run's folder, or a .mat file.
        network: The network's name, if the .mat file has several.
    """
    file = source if isinstance(source, bytes) else model_file(source)
    if isinstance(file, Path) and not file.is_file():
        raise InputError("no_model_file", "There is no model file at {path}.", path=file)
    if isinstance(file, Path) and is_matfile(file):
        return Model.of(matlab_model(file, network))
    if network is not None or (isinstance(file, Path) and file.suffix.lower() == ".mat"):
        raise InputError(
            "not_a_mat_file",
            "A MATLAB network needs a .mat file that was saved with -v7, and {source} is none.",
            source=str(source)[:200],
        )
    return Model.of(unpacked(file))
