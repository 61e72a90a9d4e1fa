"""Starting or resuming a run: everything that can go wrong before Lightning is worth importing."""

from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from omegaconf import DictConfig

from bptorch.cli.config import TrainConfig
from bptorch.cli.console import shell_command
from bptorch.cli.folder import check_free, is_finished, new_run, saved_run
from bptorch.cli.overrides import settings_of
from bptorch.data.dataset import Dataset
from bptorch.data.loading import load_dataset
from bptorch.data.splits import cross_validation

if TYPE_CHECKING:
    from bptorch.report.results import Results


def start(config: DictConfig, out: str | None, words: list[str], say: bool = True) -> "Results":
    settings, dataset = _prepared(config)
    if settings.trainer.processes == 1:  # or the first process may have claimed it
        check_free(out)
    command = shell_command([word for word in words if not word.startswith("out=")])
    from bptorch.cli.run import Run

    return Run(settings, dataset, command, say).carry_out(
        partial(new_run, out, Path(dataset.name).stem, config, command)
    )


def resume(folder: Path) -> None:
    if is_finished(folder):
        print(f"{folder} has finished, so there is nothing to resume.")
        return
    config, command = saved_run(folder)
    settings, dataset = _prepared(config)
    from bptorch.cli.run import Run

    Run(settings, dataset, command, say=True).carry_out(lambda: nullcontext(folder), resumed=folder)


def _prepared(config: DictConfig) -> tuple[TrainConfig, Dataset]:
    settings: TrainConfig = settings_of(config)
    dataset = load_dataset(settings.data, settings.seed)
    if settings.data.cross_validate:
        cross_validation(dataset, settings.data.cross_validate, settings.seed)  # refuses too few rows
    return settings, dataset
