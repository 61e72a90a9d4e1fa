"""Starting or resuming a run: the checks that can be made before the slow import of Lightning."""

import sys
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from omegaconf import DictConfig

from bptorch.cli.config import TrainConfig
from bptorch.cli.folder import check_free, is_finished, new_run, saved_run
from bptorch.cli.overrides import PLUGIN_GROUPS, is_plugin_word, settings_of
from bptorch.cli.plugins import resumed_plugins
from bptorch.errors import InputError
from bptorch.run.study import Study
from bptorch.shell import portable_line

if TYPE_CHECKING:
    from bptorch.evaluation.evaluate import Evaluation


def start(config: DictConfig, out: str | None, words: list[str], say: bool = True) -> "Evaluation":
    study = _study(config)
    if study.settings.trainer.processes == 1:  # with several, the first may have claimed it
        check_free(out)
    command = portable_line([word for word in words if not word.startswith("out=")])
    from bptorch.cli.run import Command

    return Command(config, study, command, _again(words), say).carry_out(
        partial(new_run, out, Path(study.dataset.name).stem, config, command)
    )


def resume(given: DictConfig, words: list[str]) -> None:
    folder = Path(given.resume)
    if is_finished(folder):
        print(f"{folder} has finished, so there is nothing to resume.")
        return
    config, command = saved_run(folder)
    for group in PLUGIN_GROUPS:
        config[group] = resumed_plugins(config, given, group)
    study = _study(config)
    from bptorch.cli.run import Command

    Command(config, study, command, _again(words), True).carry_out(lambda: nullcontext(folder), folder)


def _again(words: list[str]) -> list[str]:
    """What the command that resumes a run must repeat: its callbacks, its loggers and Hydra's flags."""
    return [word for word in words if is_plugin_word(word) or "=" not in word or word.startswith("-")]


def _study(config: DictConfig) -> Study:
    settings: TrainConfig = settings_of(config)
    if settings.trainer.processes > 1 and sys.platform == "win32":
        raise InputError(
            "several_processes_on_windows",
            "Several processes cannot share a run on Windows. Leave trainer.devices and trainer.num_nodes "
            "at 1: one process already uses every core. For several GPUs, use Linux.",
            overrides=[{"trainer.devices": 1, "trainer.num_nodes": 1}],
        )
    if settings.trainer.processes > 1 and any(settings.callbacks.values()):
        raise InputError(
            "callbacks_with_devices",
            "Callbacks need a run in one process, so they cannot go with several devices.",
        )
    return Study.read(settings)
