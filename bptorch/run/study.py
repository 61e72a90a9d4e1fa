"""A run's settings, and its rows. Everything here can go wrong before Lightning is worth importing."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import pandas as pd

from bptorch.data.dataset import Dataset
from bptorch.data.settings import DataSettings
from bptorch.data.splits import cross_validation
from bptorch.inference.model import Model
from bptorch.loading.dataset import load_datasets
from bptorch.loading.warm_start import saved_start
from bptorch.report.settings import ReportSettings
from bptorch.settings import FitSettings


@dataclass
class RunSettings(FitSettings):
    data: DataSettings = field(default_factory=DataSettings)
    report: ReportSettings = field(default_factory=ReportSettings)


class Study(NamedTuple):
    """All that a run starts from."""

    settings: RunSettings
    dataset: Dataset
    final_dataset: Dataset | None = None  # see ``Datasets``
    start: Model | None = None  # of a warm start

    @classmethod
    def read(cls, settings: RunSettings, frame: pd.DataFrame | None = None) -> Self:
        start = saved_start(settings.solver)
        dataset, final = load_datasets(settings.data, settings.seed, frame, settings.model.guard, start)
        if settings.data.cross_validate:
            cross_validation(dataset, settings.data.cross_validate, settings.seed)  # refuses too few rows
        return cls(settings, dataset, final, start)
