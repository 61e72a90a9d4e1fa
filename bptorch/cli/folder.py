"""A run's folder: claiming a new one, and opening an old one to resume it."""

import itertools
import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

import yaml
from omegaconf import DictConfig, OmegaConf

from bptorch.cli.config import CONF, TrainConfig
from bptorch.cli.overrides import literal
from bptorch.data.settings import PATH_SETTINGS
from bptorch.errors import InputError
from bptorch.files import is_free, write_atomically
from bptorch.messages import Message
from bptorch.settings import STARTS

CHECKPOINT = Path("checkpoints", "last.safetensors")
_HYDRA = ".hydra"
_EARLIER = "before_restart_"
_FINISHED = Path("checkpoints", "finished")
# Migration of a run from version 1: the values of newer settings that match how that version behaved.
_VERSION_1 = {
    "data": {
        "group": "none",
        "split": "random",
        "labels": "merge",
        "partial_targets": False,
        "guess": False,
        "every_step": False,
    },
    "model": {"guard": False, "calibrate": False, "blend": False},
    "stop": {"pooled": False},
    "report": {"rivals": False},
}


def _taken(out: str | None) -> InputError:
    return InputError(
        "folder_taken",
        "{out} already holds something, and a run never overwrites. Choose another out=.",
        out=out,
    )


def check_free(out: str | None) -> None:
    if out and not is_free(Path(out)):
        raise _taken(out)


def claim(out: str | None, name: str) -> Path:
    """An empty folder that no other run has. In a race, the run that creates ``.hydra`` wins."""
    stem = f"{datetime.now():%Y-%m-%d_%H-%M-%S}_" + re.sub(r"[^\w.-]+", "_", name)[:40].strip("._")
    numbered = (Path("runs", f"{stem}_{number}" if number > 1 else stem) for number in itertools.count(1))
    for folder in [Path(out)] if out else numbered:
        try:
            if is_free(folder):
                (folder / _HYDRA).mkdir(parents=True)
                return folder
        except FileExistsError as error:
            if not (folder / _HYDRA).is_dir():
                raise InputError(
                    "folder_blocked",
                    "Cannot make the folder {folder}: {filename} is in the way.",
                    folder=folder,
                    filename=error.filename,
                ) from error
        except OSError as error:
            raise InputError(
                "cannot_make_folder",
                "Cannot make the folder {folder}: {strerror}. Choose another with out=.",
                folder=folder,
                strerror=error.strerror,
            ) from error
    raise _taken(out)


def release(folder: Path) -> None:
    """Give up a claimed folder, unless it holds a model or a checkpoint."""
    if any(folder.rglob("*.safetensors")):
        return
    for name in (_HYDRA, "tensorboard", "csv"):
        shutil.rmtree(folder / name, ignore_errors=True)
    with suppress(OSError):
        (folder / "multirun.yaml").unlink(missing_ok=True)
        folder.rmdir()


@contextmanager
def new_run(out: str | None, name: str, config: DictConfig, command: str) -> Iterator[Path]:
    """A folder with the run's settings in it. It is released after an error that leaves nothing to keep."""
    folder = claim(out, name)
    try:
        config = config.copy()
        for key in PATH_SETTINGS:
            if config.data[key] is not None:
                config.data[key] = literal(str(Path(config.data[key]).absolute()))
        if config.solver.start not in STARTS:
            config.solver.start = literal(str(Path(config.solver.start).absolute()))
        write_atomically(folder / _HYDRA / "command.json", json.dumps(command).encode())
        write_atomically(
            folder / _HYDRA / "config.yaml", OmegaConf.to_yaml(config).encode(errors="backslashreplace")
        )
        yield folder
    except InputError:
        release(folder)
        raise


def saved_run(folder: Path) -> tuple[DictConfig, str]:
    """The settings and the command of a run that can be resumed."""
    if not folder.is_dir():
        raise InputError("no_run", "There is no run at {folder}.", folder=folder)
    if not (folder / CHECKPOINT).is_file():
        raise InputError(
            "no_checkpoint",
            "{folder} has no checkpoint yet, so there is nothing to resume. Start the run again.",
            folder=folder,
        )
    try:
        config = OmegaConf.merge(TrainConfig, saved := OmegaConf.load(folder / _HYDRA / "config.yaml"))
        if "logger" not in saved:
            config.logger = OmegaConf.load(CONF / "logger" / "tensorboard.yaml")
            config.merge_with(_VERSION_1)
        command = str(json.loads((folder / _HYDRA / "command.json").read_bytes()))
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise InputError(
            "damaged_settings", "The settings in {folder} are missing or damaged.", folder=folder / _HYDRA
        ) from error
    assert isinstance(config, DictConfig)
    return config, command


def begin_again(folder: Path) -> Message:
    """Prepare to restart a run whose checkpoint cannot be used. Backs up its files, and returns a note."""
    kept = next(path for n in itertools.count(1) if not (path := folder / f"{_EARLIER}{n}").exists())
    shutil.copytree(folder, kept, ignore=shutil.ignore_patterns(f"{_EARLIER}*"))
    shutil.rmtree(folder / "tensorboard", ignore_errors=True)
    (folder / CHECKPOINT).unlink()
    return Message(
        "run_begins_again",
        "The checkpoint is for other rows, columns, groups or networks than this version of bptorch takes, "
        "so the run begins again from its settings. Its earlier files are kept in {folder}.",
        folder=kept,
    )


def is_finished(folder: Path) -> bool:
    return (folder / _FINISHED).exists()


def mark_finished(folder: Path) -> None:
    with suppress(InputError):  # without the mark, resuming only writes the results again
        write_atomically(folder / _FINISHED, b"")
