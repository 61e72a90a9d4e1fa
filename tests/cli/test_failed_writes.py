"""A run survives a checkpoint, a log or a cached kernel that cannot be written."""

import errno
from pathlib import Path

import numpy as np
import pytest
from lightning.pytorch.loggers import CSVLogger
from numba.core.caching import IndexDataCacheFile

from bptorch import files, load
from bptorch.ensembles import checkpoints
from bptorch.solvers.backprop import order
from bptorch.solvers.backprop.compiling import compiled

pytestmark = pytest.mark.slow


def full(*_, **__):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.fixture
def unharmed(train, monkeypatch, caplog):
    """Trains once as usual. Then trains again, requires the same model, and returns the warnings."""
    monkeypatch.setattr(checkpoints, "_SECONDS_APART", 0)
    monkeypatch.setattr(files, "_WAITS", (0, 0))
    train("usual", "stop.patience=5")

    def run(*words):
        train("run", "stop.patience=5", *words)
        assert load("run").to_bytes() == load("usual").to_bytes()
        assert not list(Path("run").rglob("*.part"))
        return [record.getMessage() for record in caplog.records if record.name == "bptorch"]

    return run


@pytest.mark.parametrize("always", [False, True])
def test_a_refused_rename(unharmed, monkeypatch, always):
    replace = Path.replace
    refused = set()

    def refusing(draft, target):
        if (always and target.parent.name == "checkpoints") or draft not in refused:
            refused.add(draft)
            raise PermissionError(errno.EACCES, "Access is denied")
        return replace(draft, target)

    monkeypatch.setattr(Path, "replace", refusing)
    assert ["Access is denied" in warning for warning in unharmed()] == ([True] if always else [])


def test_a_full_disk_under_the_checkpoints_and_the_logs(unharmed, monkeypatch):
    usual = Path.open

    def opening(path, *arguments, **options):
        return (full if path.parent.name in ("checkpoints", "tensorboard") else usual)(
            path, *arguments, **options
        )

    monkeypatch.setattr(Path, "open", opening)
    assert ["No space left" in warning for warning in unharmed()] == [True, True]


def test_a_lightning_logger_that_fails(unharmed, monkeypatch):
    monkeypatch.setattr(CSVLogger, "save", full)
    (warning,) = unharmed("logger=csv")
    assert "continues without" in warning


@pytest.mark.parametrize("damage", ["*.nbi", "*.nbc", "full"])
def test_a_kernel_is_compiled_again(tmp_path, monkeypatch, damage):
    def shuffled():
        (kernel := compiled(order.shuffle, "test"))(rows := np.empty(9, np.int64), 1, 2)
        assert rows.tolist() == order.row_order(1, 2, 9).tolist()
        return sum(kernel.stats.cache_hits.values())

    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    if damage == "full":
        monkeypatch.setattr(IndexDataCacheFile, "save", full)
    assert shuffled() == 0
    for path in tmp_path.rglob(damage):
        path.write_bytes(b"")
    assert (shuffled(), shuffled()) == (0, damage != "full")
