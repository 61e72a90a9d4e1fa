"""Starting or resuming a run: everything that can go wrong before Lightning is worth importing."""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from omegaconf import DictConfig

from bptorch.cli.config import TrainConfig
from bptorch.cli.console import shell_command
from bptorch.cli.folder import check_free, is_finished, new_run, saved_run
from bptorch.cli.overrides import PLUGIN_GROUPS, is_plugin_word, settings_of
from bptorch.cli.plugins import resumed_plugins
from bptorch.data.dataset import Dataset
from bptorch.errors import InputError
from bptorch.run.settings import prepared

if TYPE_CHECKING:
    from bptorch.evaluation.evaluate import Evaluation


def start(config: DictConfig, out: str | None, words: list[str], say: bool = True) -> "Evaluation":
    settings, dataset = _prepared(config)
    if settings.trainer.processes == 1:  # or the first process may have claimed it
        check_free(out)
    command = shell_command([word for word in words if not word.startswith("out=")])
    from bptorch.cli.run import Run

    return Run(config, settings, dataset, command, _again(words), say).carry_out(
        partial(new_run, out, Path(dataset.name).stem, config, command)
    )


def resume(given: DictConfig, words: list[str]) -> None:
    folder = Path(given.resume)
    if is_finished(folder):
        print(f"{folder} has finished, so there is nothing to resume.")
        return
    config, command, first_version = saved_run(folder)
    for group in PLUGIN_GROUPS:
        config[group] = resumed_plugins(config, given, group)
    settings, dataset = _prepared(config)
    if first_version and not settings.data.inputs:  # it took varieties in duplicate for IDs
        texts = dataset.inputs.iloc[dataset.rows("train")].select_dtypes(exclude="number")
        ids = texts.columns[texts.nunique() > (texts.count() / 2).clip(lower=10)]
        dataset = replace(dataset, inputs=dataset.inputs.drop(columns=ids))
    if first_version and settings.solver.name == "auto":
        print("solver=auto has other candidates than when this run began, so its search begins again.")
    from bptorch.cli.run import Run

    Run(config, settings, dataset, command, _again(words), True).carry_out(
        lambda: nullcontext(folder), resumed=folder
    )


def _again(words: list[str]) -> list[str]:
    """What the command that resumes a run must repeat: its callbacks, its loggers and Hydra's flags."""
    return [word for word in words if is_plugin_word(word) or "=" not in word or word.startswith("-")]


def _prepared(config: DictConfig) -> tuple[TrainConfig, Dataset]:
    settings: TrainConfig = settings_of(config)
    if settings.trainer.processes > 1 and any(settings.callbacks.values()):
        raise InputError("Callbacks need a run in one process, so they cannot go with several devices.")
    return settings, prepared(settings)
