"""The typed schemas of the commands' overrides."""

from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any

from hydra.core.config_store import ConfigStore

from bptorch.data.settings import check_reading
from bptorch.model.uncertainty import LEVEL
from bptorch.run.study import RunSettings
from bptorch.settings import check_number

CONF = Path(str(files("bptorch.conf")))


@dataclass
class CompareSettings:
    """Experiments to run once for each entry of ``hidden``."""

    experiments: list[str] = field(default_factory=list)
    hidden: list[list[int]] = field(default_factory=list)


@dataclass
class TrainConfig(RunSettings):
    compare: CompareSettings = field(default_factory=CompareSettings)
    callbacks: dict[str, Any] = field(default_factory=dict)
    logger: dict[str, Any] = field(default_factory=dict)
    out: str | None = None
    resume: str | None = None


@dataclass
class TableSource:
    path: str | None = None
    sheet: str | None = None
    range: str | None = None
    samples: str = "auto"
    encoding: str = "auto"

    def __post_init__(self) -> None:
        check_reading(self.samples, self.encoding)


@dataclass
class PredictConfig:
    model: str | None = None
    network: str | None = None
    data: TableSource = field(default_factory=TableSource)
    out: str | None = None
    interval: float | None = LEVEL
    overwrite: bool = False

    def __post_init__(self) -> None:
        if self.interval is not None:
            check_number("interval", self.interval, 0, 1)


@dataclass
class ExportConfig:
    model: str | None = None
    network: str | None = None
    format: str | None = None
    interval: float | None = None
    out: str | None = None
    overwrite: bool = False


@dataclass
class OptimiseConfig:
    model: str | None = None
    network: str | None = None
    maximise: str | None = None
    minimise: str | None = None
    maximize: str | None = None
    minimize: str | None = None
    where: str | None = None
    extrapolate: bool = False
    whole: str | None = None
    alternatives: int = 4
    interval: float | None = LEVEL
    out: str | None = None
    overwrite: bool = False


for _name, _schema in {
    "schema": TrainConfig,
    "predict": PredictConfig,
    "export": ExportConfig,
    "optimise": OptimiseConfig,
}.items():
    ConfigStore.instance().store(_name, _schema)
