"""A Hydra sweep. Each run has a folder, a failed run does not stop the others, and all are ranked."""

import json
import logging
import math
import traceback
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from bptorch.cli.console import FAULTS, explained, prepare_streams
from bptorch.cli.folder import claim, release
from bptorch.cli.overrides import TEXT_KEYS, composed, quoted, settings_of
from bptorch.cli.starting import start
from bptorch.errors import InputError, missing_extra
from bptorch.files import write_atomically
from bptorch.report.summary import aligned
from bptorch.report.tables import Table
from bptorch.shell import tensorboard_line

_RESULT = "job.json"
# For each extra: the words that ask for it, and its Hydra plugin.
_PLUGINS = {
    "joblib": (("sweep=joblib", "hydra/launcher=joblib"), "hydra_joblib_launcher"),
    "slurm": (("sweep=slurm", "hydra/launcher=submitit"), "hydra_submitit_launcher"),
    "optuna": (("sweep=optuna", "hydra/sweeper=optuna"), "hydra_optuna_sweeper"),
}


def sweep(words: list[str], overrides: list[str], launch: Callable[[Any, list[str]], None]) -> None:
    for extra, (asking, plugin) in _PLUGINS.items():
        for word in words:
            if word.startswith(asking):
                with missing_extra(extra, word):
                    import_module(f"hydra_plugins.{plugin}")
    logging.disable(logging.INFO)  # hide the plugins' progress messages
    out = composed("train", [word for word in overrides if word.startswith("out=")]).out
    folder = claim(out, "sweep")
    try:
        rest = [
            word for word in overrides if not word.startswith("out=") and word not in ("-m", "--multirun")
        ]
        launch(job, ["-m", *rest, f"hydra.sweep.dir={quoted(str(folder))}"])
    finally:
        if not (jobs := [json.loads(path.read_bytes()) for path in folder.glob(f"*/{_RESULT}")]):
            release(folder)
    _rank(folder, jobs)


def job(config: DictConfig) -> float:
    """One run of a sweep. Returns what a sweeper minimises: the validation error, never the test error."""
    prepare_streams()
    hydra = HydraConfig.get()
    folder = Path(hydra.sweep.dir, hydra.sweep.subdir)
    words = [
        _as_typed(override, config) for override in hydra.overrides.task if not override.startswith("sweep=")
    ]
    result: dict[str, Any] = {"run": str(folder), "number": hydra.job.num, "overrides": words, "error": None}
    result["failed"] = False
    try:
        if settings_of(config).trainer.processes > 1 or config.compare.experiments:
            raise InputError("sweep_of_several_devices", "A sweep's runs are single fits on one device each.")
        result["error"] = start(config, str(folder), words, say=False).fit.validation_error
        result["remark"] = "no validation rows" if result["error"] is None else ""
    except Exception as error:
        if not isinstance(error, FAULTS):
            traceback.print_exc()
        result["failed"] = True
        result["remark"] = f"failed: {explained(error)}"
    write_atomically(folder / _RESULT, json.dumps(result).encode())
    print(f"{folder}: {result['remark'] or format(result['error'], '.4g')}")
    return math.inf if result["error"] is None else float(result["error"])


def _as_typed(override: str, config: DictConfig) -> str:
    key = override.partition("=")[0]
    return f"{key}={OmegaConf.select(config, key) or ''}" if key in TEXT_KEYS else override


def _rank(folder: Path, jobs: list[dict[str, Any]]) -> None:
    jobs.sort(key=lambda job: (job["error"] is None, job["error"], job["number"]))
    shared = set.intersection(*(set(job["overrides"]) for job in jobs)) if jobs else set()
    rows = [
        [
            str(job["number"]),
            "" if job["error"] is None else f"{job['error']:.4g}",
            " ".join(word for word in job["overrides"] if word not in shared),
            job["remark"],
        ]
        for job in jobs
    ]
    print("", *aligned(Table(["run", "validation error", "overrides", ""], rows, words=(2, 3))), sep="\n")
    write_atomically(folder / "sweep.json", json.dumps(jobs, indent=2).encode())
    if all(job["failed"] for job in jobs):
        raise InputError("sweep_failed", "Every run of the sweep failed.")
    if jobs[0]["error"] is not None:
        print(f"\nBest on validation: {jobs[0]['run']}")
    print(f"Compare them:  {tensorboard_line(folder)}")
