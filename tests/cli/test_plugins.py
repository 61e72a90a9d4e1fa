"""Callbacks and loggers through Hydra, and what resuming may import."""

import importlib
import json
import sys
from pathlib import Path

import pandas as pd
import pytest
from omegaconf import OmegaConf

from bptorch import BPModule, load

pytestmark = pytest.mark.slow

MINE = """
from lightning import Callback

class Stop(Callback):
    def __init__(self, after):
        self.after = after

    def on_train_epoch_end(self, trainer, module):
        trainer.should_stop |= trainer.current_epoch + 1 == self.after

class Never(Callback):
    def on_train_start(self, trainer, module):
        trainer.should_stop = True
"""
STOP = ["+callbacks.stop._target_=mine.Stop", "callbacks.stop.after=7"]


@pytest.fixture
def mine(here, monkeypatch):
    Path("mine.py").write_text(MINE)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    importlib.invalidate_caches()
    yield
    sys.modules.pop("mine", None)


@pytest.fixture
def unfinished(train, mine):
    """Makes a run that can be resumed, with these changes to its saved settings."""

    def make(*words, **changes):
        train("run", "model.hidden=[2]", "report.rivals=false", *words)
        Path("run/checkpoints/finished").unlink()
        sys.modules.pop("mine", None)
        OmegaConf.save(
            OmegaConf.to_container(OmegaConf.load(path := "run/.hydra/config.yaml")) | changes, path
        )

    return make


def test_a_callback_that_stops_before_the_first_epoch_gets_a_message(train, mine):
    with pytest.raises(SystemExit, match="stopped training before the first epoch"):
        train("run", "+callbacks.never._target_=mine.Never")
    assert not Path("run").exists()


def test_our_callbacks_and_loggers(train):
    words = ["callbacks=[early_stopping,model_checkpoint]", "logger=[tensorboard,csv]", "prune=none"]
    metrics = train(
        "run",
        *words,
        "model.blend=false",
        "callbacks.early_stopping.patience=4",
        "callbacks.early_stopping.min_delta=9",
    )
    assert (metrics["epochs"], metrics["stop_reason"]) == (5, "callback")
    assert pd.read_csv("run/csv/version_0/metrics.csv").val_loss.count() == 5
    (best,) = Path("run/checkpoints").glob("*.ckpt")
    assert BPModule.load_from_checkpoint(best).to_model().to_bytes() == load("run").to_bytes()


def test_a_users_checkpoint_is_never_that_of_a_round_of_cross_validation(train):
    words = ["callbacks=model_checkpoint", "prune=none", "stop.max_epochs=9"]
    assert any("only the blend's first" in note for note in train("blend", *words)["notes"])
    train("run", *words, "data.cross_validate=3", "model.blend=false")
    (best,) = Path("run/checkpoints").glob("*.ckpt")
    assert BPModule.load_from_checkpoint(best).to_model().to_bytes() == load("run").to_bytes()


def test_watching_every_epoch_changes_no_bit(train):
    for out, logger in (("blocks", "null"), ("epochs", "csv")):
        train(out, f"logger={logger}", "stop.patience=5")
    assert Path("blocks/model.safetensors").read_bytes() == Path("epochs/model.safetensors").read_bytes()
    assert not Path("blocks/tensorboard").exists()


def test_a_users_own_callback(train, mine):
    assert train("run", *STOP)["epochs"] == 7
    assert train("other", "callbacks.stop={_target_:mine.Stop,after:3}")["epochs"] == 3


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("callbacks=erly", "early_stopping"),
        ("callbacks.stop.after=3", "needs a _target_"),
        ("callbacks.stop._target_=nowhere.Stop", "Cannot make callbacks.stop.*No module named"),
        ("callbacks.a={_target_:lightning.pytorch.callbacks.EarlyStopping,monitor:rmse}", "`val_loss`"),
        ("logger.x._target_=mine.Callback", "not a Lightning Logger"),
    ],
)
def test_a_bad_entry_gives_one_message_and_leaves_nothing(train, mine, word, message):
    with pytest.raises(SystemExit, match=message):
        train("run", word)
    assert not list(Path("run").rglob("*.json"))


def test_resuming_imports_a_users_class_only_if_it_is_given_again(unfinished, command):
    unfinished(*STOP)
    with pytest.raises(SystemExit, match=r"mine\.Stop.*give its overrides again"):
        command("train", "resume=run")
    assert "mine" not in sys.modules
    command("train", "resume=run", STOP[0])
    assert "mine" in sys.modules and json.loads(Path("run/metrics.json").read_bytes())["epochs"] == 7


def test_resuming_continues_with_our_entries_and_without_dropped_ones(unfinished, command):
    unfinished(*STOP, "callbacks=early_stopping", "callbacks.early_stopping.patience=99", "logger=csv")
    assert "tensorboard" not in command("train", "resume=run", "callbacks.stop=null")
    assert "mine" not in sys.modules


@pytest.mark.parametrize(
    "changes",
    [
        {"logger": {"tensorboard": {"_target_": "mine.Stop"}}},
        {
            "logger": {
                "tensorboard": {
                    "_target_": "bptorch.TensorBoardLogger",
                    "save_dir": {"_target_": "mine.Stop"},
                }
            }
        },
        {"logger": {"csv": {"_target_": "lightning.pytorch.loggers.CSVLogger", "save_dir": "elsewhere"}}},
        {
            "callbacks": {
                "a": {"_target_": "bptorch.cli.plugins.instantiate", "config": {"_target_": "mine.Stop"}}
            }
        },
        {
            "callbacks": {"a": {"_target_": "${data.name}"}},
            "data": {"name": "mine.Stop", "path": "table.csv"},
        },
        {"callbacks": {"a": "${oc.create:{_target_:mine.Stop}}"}},
        {"callbacks": "${oc.create:{a:{_target_:mine.Stop}}}"},
    ],
)
def test_a_changed_folder_imports_nothing(unfinished, command, changes):
    unfinished(**changes)
    with pytest.raises(SystemExit, match=r"would run code|damaged"):
        command("train", "resume=run")
    assert "mine" not in sys.modules
