"""A run's settings, and its rows. Everything here can go wrong before Lightning is worth importing."""

from dataclasses import dataclass, field

import pandas as pd

from bptorch.data.dataset import Dataset
from bptorch.data.settings import DataSettings
from bptorch.data.splits import cross_validation
from bptorch.loading.dataset import load_dataset
from bptorch.loading.warm_start import saved_start
from bptorch.report.settings import ReportSettings
from bptorch.settings import FitSettings


@dataclass
class RunSettings(FitSettings):
    data: DataSettings = field(default_factory=DataSettings)
    report: ReportSettings = field(default_factory=ReportSettings)


def prepared(settings: RunSettings, frame: pd.DataFrame | None = None) -> Dataset:
    start = saved_start(settings.solver)
    dataset = load_dataset(settings.data, settings.seed, frame, settings.model.guard, start)
    if settings.data.cross_validate:
        cross_validation(dataset, settings.data.cross_validate, settings.seed)  # refuses too few rows
    return dataset
