"""BPModule, TableData and Pruning in a user's own Trainer."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import EarlyStopping, LearningRateMonitor, ModelCheckpoint, TQDMProgressBar
from lightning.pytorch.loggers import CSVLogger
from omegaconf import OmegaConf
from sklearn.base import clone

from bptorch import BPModule, BPRegressor, ManualSGD, Pruning, TableData, load
from bptorch.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore:The number of training batches")


@pytest.fixture
def frame(wavy):
    x, y = wavy()
    return x.assign(y=y.y)


@pytest.fixture
def data(frame):
    return TableData(frame, target="y")


@pytest.fixture
def trainer(tmp_path, accelerator):
    def make(*callbacks, **options):
        usual = {"logger": False, "enable_model_summary": False, "default_root_dir": tmp_path}
        usual["enable_checkpointing"] = any(isinstance(callback, ModelCheckpoint) for callback in callbacks)
        usual["enable_progress_bar"] = any(isinstance(callback, TQDMProgressBar) for callback in callbacks)
        return Trainer(accelerator=accelerator, devices=1, callbacks=list(callbacks), **usual | options)

    return make


def passes(module):
    return int(module.ensemble.progress.epochs.max())


def test_an_epoch_is_one_pass_and_a_logger_gets_each(trainer, data, tmp_path, capsys):
    module = BPModule([8])
    logger = CSVLogger(tmp_path)
    runner = trainer(
        TQDMProgressBar(), LearningRateMonitor(), max_epochs=30, logger=logger, log_every_n_steps=1
    )
    runner.fit(module, data)
    assert passes(module) == runner.global_step == runner.current_epoch == 30
    logged = pd.read_csv(f"{logger.log_dir}/metrics.csv")
    for name in ("train_loss", "val_loss"):
        losses = logged[name].dropna()
        assert len(losses) == 30 and losses.iloc[-1] < 0.7 * losses.iloc[0]
    assert logged["lr-ManualSGD/pg1"].nunique() > 20
    assert OmegaConf.load(f"{logger.log_dir}/hparams.yaml").hidden == [8]
    assert "val_loss" in "".join(capsys.readouterr())


@pytest.mark.parametrize("solver", ["bp", "lm", "iga"])
def test_max_steps_counts_steps_of_several_passes(trainer, data, solver):
    module = BPModule([4], solver=solver, members=2, epochs_per_step=3)
    trainer(max_steps=4).fit(module, data)
    assert passes(module) == 12


def test_callbacks_and_the_networks_patience_each_stop_the_trainer(trainer, data):
    class Stop(Callback):
        def on_train_epoch_end(self, trainer, _):
            trainer.should_stop = trainer.current_epoch == 6

    trainer(Stop(), max_epochs=99).fit(module := BPModule(), data)
    assert passes(module) == 7
    trainer(early := EarlyStopping("val_loss", 9.0, patience=3), max_epochs=99).fit(
        module := BPModule(), data
    )
    assert passes(module) == early.stopped_epoch + 1 == 4
    (runner := trainer(max_epochs=10**6)).fit(module := BPModule(patience=2), data)
    assert passes(module) == runner.current_epoch < 200


def test_it_gives_the_estimators_model(trainer, frame, accelerator):
    module = BPModule([7], patience=8)
    trainer(Pruning(), max_epochs=-1).fit(module, TableData(frame, test_fraction=0))
    expected = BPRegressor([7], patience=8, accelerator=accelerator)
    expected.fit(frame[["a", "b", "c"]], frame.y)
    assert module.to_model().to_bytes() == expected.model_.to_bytes()
    assert np.sum(expected.model_.hidden) < 7 * 8


@pytest.mark.parametrize("ending", ["max_epochs", "max_steps", "early stopping"])
def test_pruning_acts_however_the_trainer_ends(trainer, data, ending):
    stop = [EarlyStopping("val_loss", 1e-3, patience=5)] if ending == "early stopping" else []
    limit = {ending: 60} if not stop else {"max_epochs": 999}
    whole, pruned = BPModule([30]), BPModule([30])
    trainer(*stop, **limit).fit(whole, data)
    stop = [EarlyStopping("val_loss", 1e-3, patience=5)] if stop else []
    trainer(Pruning(), *stop, **limit).fit(pruned, data)
    assert passes(pruned) == passes(whole)
    assert np.mean(pruned.to_model().hidden) < 20
    before, after = (
        trainer().validate(module, data, verbose=False)[0]["val_loss"] for module in (whole, pruned)
    )
    assert after <= 1.02**2 * before


@pytest.mark.parametrize(
    "options", [{"patience": 3}, {}, {"solver": "lm", "members": 2}, {"solver": "iga", "members": 2}]
)
@pytest.mark.slow
def test_a_resumed_fit_equals_an_uninterrupted_one(trainer, data, tmp_path, options):
    whole, first, second = (BPModule([9], **options) for _ in range(3))
    trainer(Pruning(), max_epochs=24).fit(whole, data)
    trainer(Pruning(), ModelCheckpoint(tmp_path, save_last=True), max_epochs=13).fit(first, data)
    assert (
        BPModule.load_from_checkpoint(tmp_path / "last.ckpt").to_model().to_bytes()
        == first.to_model().to_bytes()
    )
    trainer(Pruning(), max_epochs=24).fit(second, data, ckpt_path=tmp_path / "last.ckpt")
    assert second.to_model().to_bytes() == whole.to_model().to_bytes() != first.to_model().to_bytes()


def test_the_best_checkpoint_validates_tests_and_predicts(trainer, frame, tmp_path):
    frame.to_csv(tmp_path / "table.csv", index=False)
    frame.iloc[:5, 2::-1].to_csv(tmp_path / "new.csv", index=False)
    data = TableData(tmp_path / "table.csv", target="y")
    best = ModelCheckpoint(monitor="val_loss")
    runner = trainer(best, max_epochs=150)
    runner.fit(BPModule(OmegaConf.create([8]), rate=np.float32(0.02)), data)
    torch.load(best.best_model_path, weights_only=True)
    module = BPModule.load_from_checkpoint(best.best_model_path)
    module.to_model().save(tmp_path / "model.safetensors")
    model = load(tmp_path / "model.safetensors")
    test = frame.iloc[data.dataset.rows("test")]

    assert trainer().validate(module, data, verbose=False)[0]["val_loss"] == pytest.approx(
        best.best_model_score.item()
    )
    (scores,) = runner.test(datamodule=data, ckpt_path="best", verbose=False)
    assert scores["test_rmse"] == pytest.approx(np.sqrt(np.mean(np.square(model.predict(test) - test.y))))
    assert scores["test_r2"] > 0.8
    (predicted,) = trainer().predict(module, datamodule=TableData(tmp_path / "new.csv"))
    np.testing.assert_allclose(predicted[:, 0], model.predict(frame[:5]))
    batches = torch.utils.data.DataLoader(torch.tensor(frame.to_numpy()[:5, :3]), batch_size=2)
    np.testing.assert_allclose(torch.cat(trainer().predict(module, batches)), predicted)

    trainer(max_epochs=2).fit(module, data)
    assert passes(module) == torch.load(best.best_model_path)["epoch"] + 3
    with pytest.raises(InputError, match="other rows"):
        trainer(max_epochs=2).fit(module, TableData(frame[:50]))


def test_a_checkpoint_fixes_the_network_and_the_folds_but_not_the_rate(trainer, data, tmp_path):
    (runner := trainer(max_epochs=5)).fit(first := BPModule([4], activation="sigmoid"), data)
    runner.save_checkpoint(path := tmp_path / "a.ckpt")
    with pytest.warns(UserWarning, match="'model.activation': 'sigmoid'.*'seed': 0"):
        trainer(max_epochs=9).fit(other := BPModule([4], seed=3), data, ckpt_path=path)
    trainer(max_epochs=4).fit(first, data)
    assert other.to_model().to_bytes() == first.to_model().to_bytes()
    (runner := trainer(max_epochs=1)).fit(BPModule.load_from_checkpoint(path, rate=1e-4, adapt="off"), data)
    assert runner.optimizers[0].param_groups[0]["lr"] == pytest.approx(1e-4)


@pytest.mark.parametrize("solver", ["bp", "lm"])
def test_a_trained_module_can_be_copied_and_given_earlier_weights(trainer, data, solver):
    module = BPModule([6], solver=solver)
    pruning = Pruning()
    trainer(pruning, max_epochs=3).fit(module, data)
    twin = pickle.loads(pickle.dumps(module))
    weights = copy.deepcopy(module.state_dict())
    for trained in (module, twin):
        trainer(max_epochs=4).fit(trained, data)
    assert twin.to_model().to_bytes() == module.to_model().to_bytes()
    trainer(pruning, max_epochs=1).fit(module, data)
    assert passes(module) == 8
    module.load_state_dict(weights)
    assert torch.equal(
        module.ensemble.progress.kept[:, :3],
        weights["network.weights.0"][:, 0].to(module.ensemble.recipe.device),
    )


def test_every_row_of_another_table_is_scored(trainer, frame):
    trainer(max_epochs=20).fit(module := BPModule(), TableData(frame[40:]))
    residuals = module.to_model().predict(frame[:40]) - frame.y[:40]
    assert trainer().test(module, TableData(frame[:40]), verbose=False)[0]["test_mae"] == pytest.approx(
        residuals.abs().mean()
    )


def test_classes_and_float64(trainer, tmp_path):
    module = BPModule()
    data = TableData("iris")
    runner = trainer(max_epochs=40, precision="64-true")
    runner.fit(module, data)
    runner.save_checkpoint(tmp_path / "a.ckpt")
    assert runner.test(module, data, verbose=False)[0]["test_accuracy"] > 0.85
    assert runner.predict(module, data)[0].shape == (150, 3)
    assert BPModule.load_from_checkpoint(tmp_path / "a.ckpt").network.mask.dtype == torch.float64


@pytest.mark.parametrize("backend", ["auto", "torch"])
def test_the_trainers_optimiser_and_its_scheduler_govern_every_back_end(trainer, data, backend):
    class Scheduled(BPModule):
        def configure_optimizers(self):
            optimiser = super().configure_optimizers()
            return [optimiser], [torch.optim.lr_scheduler.LambdaLR(optimiser, lambda epoch: float(epoch < 2))]

    options = {"adapt": "off", "momentum": 0, "backend": backend, "batch_size": 16, "rate": 0.1}
    short, frozen = BPModule(**options), Scheduled(**options)
    trainer(max_epochs=2).fit(short, data)
    (runner := trainer(max_epochs=6)).fit(frozen, data)
    assert type(runner.optimizers[0]) is ManualSGD and passes(frozen) == 6
    torch.testing.assert_close(frozen.network.flatten(), short.network.flatten())


def test_manual_sgd_trains_a_default_fit_on_the_compiled_back_end(wavy, monkeypatch):
    epochs = []
    step = ManualSGD.step
    monkeypatch.setattr(ManualSGD, "step", lambda *a, **k: epochs.append(curves := step(*a, **k)) or curves)
    fitted = BPRegressor(prune="none").fit(*wavy())
    assert "compiled" in fitted.record_.method
    assert sum(map(len, epochs)) >= sum(member.epochs for member in fitted.record_.members[::8]) > 0
    epochs.clear()
    plain = BPRegressor(prune="none", overrides={"model.blend": False}).fit(*wavy())
    assert sum(map(len, epochs)) == plain.n_iter_ and "compiled" in plain.record_.method


def test_the_estimators_take_callbacks_and_loggers(wavy, tmp_path):
    logger = CSVLogger(tmp_path)
    early = EarlyStopping("val_loss", 9.0, patience=4)
    fitted = BPRegressor(callbacks=[early], logger=logger).fit(*wavy())
    assert (fitted.n_iter_, fitted.record_.last.stop_reason) == (5, "callback")
    assert pd.read_csv(f"{logger.log_dir}/metrics.csv").val_loss.count() == 5
    early = EarlyStopping("val_loss", patience=5)
    used = BPRegressor([8], callbacks=early, max_epochs=30).fit(*wavy())
    assert (
        used.n_iter_
        == clone(used).fit(*wavy()).n_iter_
        == pickle.loads(pickle.dumps(used)).fit(*wavy()).n_iter_
        == 30
    )

    searched = BPRegressor("search", prune="none", callbacks=EarlyStopping("val_loss", 9.0, patience=4)).fit(
        *wavy()
    )
    assert searched.n_iter_ == 5  # each size has had the same chance


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda trainer, data: BPModule(solver="auto"), "one ensemble"),
        (lambda trainer, data: BPModule(overrides={"prune.width": 1}), "Pruning callback"),
        (lambda trainer, data: BPModule().to_model(), "not been trained"),
        (lambda trainer, data: TableData("iris", test_fracton=0.2), "Did you mean test_fraction"),
        (lambda trainer, data: trainer().fit(BPModule(), torch.utils.data.DataLoader([1])), "TableData"),
        (lambda trainer, data: trainer(precision="bf16-mixed").fit(BPModule(), data), "32 or 64"),
        (lambda trainer, data: BPRegressor(callbacks=["stop"]).fit([[1], [2]], [1, 2]), "not a Lightning"),
    ],
)
def test_what_cannot_work_says_why(trainer, data, attempt, message):
    with pytest.raises(InputError, match=message):
        attempt(trainer, data)


@pytest.mark.parametrize(
    ("table", "module", "kept"),
    [({}, {}, False), ({"guard": False}, {}, True), ({}, {"model.guard": False}, True)],
)
def test_the_guard_can_be_turned_off(wavy, table, module, kept):
    frame = pd.concat(wavy(), axis=1)
    frame.loc[[3, 9, 20], "a"] = -999
    trained = BPModule([2], overrides=module)
    trainer = Trainer(max_epochs=1, logger=False, enable_checkpointing=False, enable_progress_bar=False)
    trainer.fit(trained, TableData(frame, test_fraction=0, **table))
    assert (trained.to_model().inputs[0].low == -999) == kept
