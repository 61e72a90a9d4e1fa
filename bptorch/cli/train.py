"""The train command. Hydra stops here, and Lightning is not imported until there is something to train."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import hydra
from omegaconf import DictConfig

from bptorch.cli.compare import compare
from bptorch.cli.config import CONF, TrainConfig
from bptorch.cli.console import run_command
from bptorch.cli.overrides import for_hydra
from bptorch.cli.starting import resume, start
from bptorch.cli.sweep import sweep
from bptorch.errors import InputError

HELP = """
Train back-propagation networks on a table.

  python scripts/train.py                                                a bundled table
  python scripts/train.py data.path=concrete.xlsx data.target=strength   your own
  python scripts/train.py data.path=concrete.xlsx solver=auto            the most accurate
  python scripts/train.py data.path=sales.csv data.lags=12               a forecast
  python scripts/train.py experiment=sinc solver.momentum=0.9            from the textbook
  python scripts/train.py -m "model.hidden=[8],[16],[16,8]"              a sweep
  python scripts/train.py resume=RUN                                     go on after Ctrl-C

Data (the first value is the default)
  data=                     wine, iris, breast_cancer, digits, diabetes
  data.path, .sheet, .range csv, tsv, txt, xlsx, xls or ods; a sheet; cells such as B4:G129
  data.target, .inputs, .drop   a column or [a,b], by name or by number from 1
  data.task                 auto, regression, classification
  data.test_fraction        0.15; or data.test_path, data.test_sheet, data.test_last
  data.cross_validate       a number of folds, for a score with its spread
  data.select_inputs        false, true
  data.lags, .horizon       forecast from the last N values, H steps ahead
Network
  model.hidden              auto, sqrt, kolmogorov, search, or a list such as [16,12]
  model.activation          tanh, sigmoid
  model.members             8 networks, averaged; 1 for a single network
  prune=                    both, dead_zone, stepwise, none
Training
  solver=                   bp, lm, direct, iga, auto
  solver.rate, .momentum    the starting rate and the momentum of bp
  solver.adapt              guarded, printed, multiplicative, off
  solver.batch_size         1, any number, or full
  stop.max_epochs, .patience, .sse, .mse, .time_budget
  trainer.accelerator       auto, cpu, gpu
Run
  experiment=               xor, classic, sine, abs_sine, sinc, ripple, depth
  seed, out                 0; a new folder under runs/

Every setting with its value: --cfg job. The manual: docs/configuration.md.
"""


def main() -> None:
    run_command(_train, HELP)


def _train(words: list[str]) -> None:
    own = [word for word in words if not word.startswith("hydra.")]  # DDP adds some when it runs this again
    sweeping = any(word in ("-m", "--multirun") or word.startswith("sweep=") for word in words)
    overrides = for_hydra(words, TrainConfig, sweeping)
    if any(word.startswith("resume=") for word in own) and len(own) > 1:
        raise InputError("resume takes the run's own settings, so give no other override with it.")
    original_argv = sys.argv

    def launch(task: Callable[[DictConfig], Any], arguments: list[str]) -> None:
        # Hydra reads sys.argv, and without this variable it would print a fault as a traceback.
        sys.argv, os.environ["HYDRA_FULL_ERROR"] = [original_argv[0], *arguments], "1"
        try:
            hydra.main(str(CONF), "train", version_base="1.3")(task)()
        finally:
            sys.argv = original_argv

    if sweeping:
        sweep(own, overrides, launch)
        return
    configs: list[DictConfig] = []  # stays empty under flags such as --cfg
    launch(lambda config: configs.append(config), overrides)
    for config in configs:
        if config.resume is not None:
            resume(Path(config.resume))
        elif config.compare.experiments:
            compare(config, own)
        else:
            start(config, config.out, own)
