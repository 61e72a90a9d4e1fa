"""The train command. Lightning is not imported until there is something to train."""

import os
import sys
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import hydra
from omegaconf import DictConfig

from bptorch.cli.compare import compare
from bptorch.cli.config import CONF, TrainConfig
from bptorch.cli.console import run_command
from bptorch.cli.overrides import GROUPS, for_hydra, is_plugin_word, options
from bptorch.cli.starting import resume, start
from bptorch.cli.sweep import sweep
from bptorch.errors import InputError

HELP = """
Train back-propagation networks on a table.

  python scripts/train.py                                                a bundled table
  python scripts/train.py data.path=concrete.xlsx data.target=strength   your own
  python scripts/train.py data.path=concrete.xlsx solver=auto            the most accurate
  python scripts/train.py data.path=sales.csv data.lags=auto             a forecast
  python scripts/train.py experiment=sinc solver.momentum=0.9            from the textbook
  python scripts/train.py -m "model.hidden=[8],[16],[16,8]"              a sweep
  python scripts/train.py resume=RUN                                     continue after Ctrl-C

Groups, each a folder of conf/ with a file for every choice. null turns a logger off.
{groups}

The other settings, with their defaults. The manual: docs/configuration.md.

{settings}
"""


def main() -> None:
    groups = "\n".join(f"  {f'{group}=':<13}{', '.join(options(group))}" for group in GROUPS)
    settings = (CONF / "train.yaml").read_text("utf-8").split("\n\n")[1:-1]
    for group, name in (("solver", "bp"), ("solver", "lm"), ("solver", "iga"), ("prune", "both")):
        lines = (CONF / group / f"{name}.yaml").read_text("utf-8").splitlines()
        settings.append("\n  ".join([f"{group}:  # with {group}={name}", *lines[2:]]))
    run_command(_train, HELP.format(groups=groups, settings="\n".join(settings)))


def _train(words: list[str]) -> None:
    # DDP adds "hydra." overrides when it runs this command again.
    user_words = [word for word in words if not word.startswith("hydra.")]
    sweeping = any(word in ("-m", "--multirun") or word.startswith("sweep=") for word in words)
    overrides = for_hydra(words, TrainConfig, sweeping)
    if any(word.startswith("resume=") for word in user_words):
        if (
            sweeping
            or sum("=" in word and word[0] != "-" and not is_plugin_word(word) for word in user_words) > 1
        ):
            raise InputError(
                "resume_with_overrides",
                "resume takes the run's own settings, so give no other override with it.",
            )
        overrides.insert(0, "logger=[]")  # the run has its own
    original_argv = sys.argv

    def launch(task: Callable[[DictConfig], Any], arguments: list[str]) -> None:
        # Hydra reads sys.argv, and without this variable it would print a fault as a traceback.
        sys.argv = [original_argv[0], *arguments]
        os.environ["HYDRA_FULL_ERROR"] = "1"
        try:
            # Python 3.14 checks that each help text is a string, and one of Hydra 1.3's is not.
            with patch("argparse.ArgumentParser._check_help", create=True):
                hydra.main(str(CONF), "train", version_base="1.3")(task)()
        finally:
            sys.argv = original_argv

    if sweeping:
        sweep(user_words, overrides, launch)
        return
    configs: list[DictConfig] = []  # stays empty under flags such as --cfg
    launch(lambda config: configs.append(config), overrides)
    for config in configs:
        if config.resume is not None:
            resume(config, user_words)
        elif config.compare.experiments:
            compare(config, user_words)
        else:
            start(config, config.out, user_words)
