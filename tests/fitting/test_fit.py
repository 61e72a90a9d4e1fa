"""What holds for every solver."""

import logging
import random
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Event

import numpy as np
import pandas as pd
import pytest
import torch
from lightning import Callback
from threadpoolctl import threadpool_info

from bptorch import BPRegressor
from bptorch.data.dataset import Dataset, Series
from bptorch.ensembles import ensemble
from bptorch.ensembles.history import Recorder
from bptorch.errors import DivergenceError, InputError
from bptorch.fitting.fit import fit
from bptorch.model.window import Window
from bptorch.settings import ImmuneSettings
from bptorch.solvers.objective import Objective

QUICK = {"model_hidden": [8], "stop_patience": 30}
SOLVERS = {
    "bp": QUICK,
    "batches": QUICK
    | {"solver_batch_size": 32, "solver_backend": "matrix", "solver_rate": 0.2, "solver_momentum": 0.9},
    "lm": QUICK | {"solver_name": "lm", "stop_patience": 10},
    "direct": {"solver_name": "direct"},
    "iga": QUICK | {"solver_name": "iga", "model_members": 2, "stop_max_epochs": 150},
    "iga then lm": QUICK
    | {"solver_name": "lm", "solver_start": "iga", "model_members": 2, "stop_max_epochs": 30},
}


def lagged(x, y):
    return replace(Dataset.of(x, y, "regression"), series=Series(Window(x.shape[1], 1), x, y, x))


def rmse(model, x, y):
    return float(np.sqrt(np.mean(np.square(model.predict(x) - y.to_numpy()[:, 0]))))


@pytest.mark.parametrize("name", SOLVERS)
@pytest.mark.slow
def test_it_learns_a_curve_and_tells_classes_apart(wavy, settings, accelerator, name):
    (x, y), (new_x, new_y) = wavy(), wavy(seed=1)
    chosen = settings(trainer_accelerator=accelerator, **SOLVERS[name])
    fitted = fit(Dataset.of(x, y, "regression"), chosen)
    assert rmse(fitted.model, new_x, new_y) < (0.4 if name == "iga" else 0.2)  # a linear model gets 0.55
    assert fitted.method.endswith(accelerator.upper())

    labels, new_labels = (
        pd.DataFrame({"side": np.where(targets.y > 0, "up", "down")}) for targets in (y, new_y)
    )
    model = fit(Dataset.of(x, labels, "classification"), chosen).model
    assert (model.predict(new_x) == new_labels.side).mean() > 0.8
    np.testing.assert_allclose(model.predict_proba(new_x).sum(axis=1), 1)


@pytest.mark.parametrize("name", ["bp", "lm", "iga"])
def test_the_seed_alone_fixes_the_result(wavy, settings, monkeypatch, name):
    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.random.get_rng_state().tolist()  # noqa: NPY002

    def predictions(seed):
        return fit(
            Dataset.of(*wavy(), "regression"), settings(seed, **SOLVERS[name] | {"stop_max_epochs": 60})
        ).model.predict(wavy()[0])

    before = states()
    threads = torch.get_num_threads()
    first = predictions(0)
    assert (states(), torch.get_num_threads()) == (before, threads)
    monkeypatch.setattr(ensemble, "BLOCK_SECONDS", 0)  # blocks of one epoch
    monkeypatch.setattr(ensemble, "_FIRST_BLOCK", 1)
    assert (predictions(0) == first).all()
    assert (predictions(1) != first).all()


@pytest.mark.parametrize(("factor", "offset"), [(1e300, 0), (1e-300, 0), (2**-10, 1e9)])
def test_units_do_not_matter(wavy, settings, factor, offset):
    x, y = wavy()
    chosen = settings(**QUICK, stop_max_epochs=40, prune_name="none")
    plain = fit(Dataset.of(x, y, "regression"), chosen).model.predict(x)
    moved = fit(Dataset.of(x * factor + offset, y * factor + offset, "regression"), chosen).model.predict(
        x * factor + offset
    )
    np.testing.assert_allclose((moved - offset) / factor, plain, atol=5e-3)


def test_negative_targets_suit_a_sigmoid_output(wavy, settings):
    x, y = wavy()
    chosen = settings(model_output="sigmoid", solver_rate=0.2, stop_patience=200)
    assert rmse(fit(Dataset.of(x, y - 50, "regression"), chosen).model, x, y - 50) < 0.15


def test_ten_rows_a_constant_column_and_a_class_of_one(settings):
    x = pd.DataFrame({"size": np.arange(10.0), "same": 1.0})
    labels = pd.DataFrame({"kind": ["small"] * 5 + ["large"] * 4 + ["odd"]})
    model = fit(Dataset.of(x, labels, "classification"), settings()).model
    assert list(model.predict(x.iloc[[0, 2, 6, 7]])) == ["small", "small", "large", "large"]
    assert rmse(fit(Dataset.of(x, x[["size"]] * 2, "regression"), settings()).model, x, x[["size"]] * 2) < 0.7


@pytest.mark.parametrize("goal", [{"stop_sse": 3e4}, {"stop_mse": 3e4 / 120}])
def test_a_goal_is_in_the_targets_units_and_holds_for_the_kept_weights(wavy, settings, goal):
    x, y = wavy()
    fitted = fit(
        Dataset.of(x, 100 * y, "regression"),
        settings(model_combine="best", stop_patience=None, prune_name="none", **goal),
    )
    assert (fitted.last.stop_reason, fitted.validation) == ("goal", None)
    assert fitted.updates == 120 * sum(member.epochs for member in fitted.members)
    assert 2.5e4 < 120 * rmse(fitted.model, x, 100 * y) ** 2 <= 3e4


def test_a_validation_row_does_not_move_the_member_that_holds_it_out(wavy, settings):
    x, y = wavy()
    chosen = settings(model_members=1, model_scale=False, stop_max_epochs=1, prune_name="none")
    first = fit(Dataset.of(x, y, "regression"), chosen)
    held = ~np.isnan(first.validation[:, 0])
    assert held.sum() == 15
    assert (
        fit(Dataset.of(x, y + held[:, None], "regression"), chosen).model.predict(x) == first.model.predict(x)
    ).all()


def test_divergence_is_reported_and_the_guarded_rule_survives_it(wavy, settings):
    unstable = {"solver_rate": 1.0, "solver_momentum": 0.9}
    with pytest.raises(DivergenceError, match="diverged"):
        fit(Dataset.of(*wavy(), "regression"), settings(solver_adapt="off", **unstable))
    assert rmse(fit(Dataset.of(*wavy(), "regression"), settings(**unstable)).model, *wavy()) < 0.2


def test_intervals_cover_the_stated_fraction_of_new_rows(wavy, settings):
    model = fit(Dataset.of(*wavy(600), "regression"), settings(**QUICK)).model
    x, y = wavy(4_000, seed=1)
    low, high = model.predict_interval(x)
    assert 0.86 <= ((low <= y.y) & (y.y <= high)).mean() <= 0.95
    assert (model.predict_interval(x, 0.5)[1] < high).all()
    with pytest.raises(InputError, match="needs 9,999 validation rows"):
        model.predict_interval(x, 0.9999)


def test_a_spent_time_budget_is_the_stop_reason(wavy, settings):
    assert (
        fit(Dataset.of(*wavy(), "regression"), settings(stop_time_budget=1e-9)).last.stop_reason
        == "time_budget"
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"solver_name": "lm", "model_hidden": [100, 100]}, "solver=bp"),
        ({"model_hidden": [10**5, 10**5]}, "the limit is"),
        ({"model_output": "softmax"}, "for classes"),
        ({"solver_backend": "compiled", "trainer_accelerator": "gpu"}, "cannot run"),
    ],
)
def test_what_cannot_run_is_refused(wavy, settings, options, message):
    with pytest.raises(InputError, match=message):
        fit(Dataset.of(*wavy(), "regression"), settings(**options))


def test_history_is_thinned_and_reaches_each_members_end():
    recorder = Recorder(["epoch", "nodes"], 2, 50_000_000)
    before = np.zeros(2, int)
    for end in (1, 70, 5_000, 123_457):
        after = np.minimum(end, [99, 10**9])
        recorder.add(
            before, after, np.arange(before[1] + 1.0, end + 1)[:, None, None].repeat(2, 1), np.ones(2)
        )
        before = after
    epochs, curves = recorder.history()
    assert recorder.values.shape[1] < 800
    assert np.nanmax(epochs, axis=0).tolist() == [99, 123_457]
    np.testing.assert_array_equal(curves["epoch"], epochs)


def test_a_forecast_follows_a_trend_out_of_its_range(settings):
    time = np.arange(150)
    series = time + 10 * np.sin(time) + np.random.default_rng(0).normal(0, 0.3, 150)
    x, y = pd.DataFrame({f"t-{k}": series[4 - k : -k] for k in range(1, 5)}), pd.DataFrame({"y": series[4:]})
    assert rmse(fit(lagged(x[:100], y[:100]), settings()).model, x[100:], y[100:]) < 1.5


def test_a_forecasts_trend_has_not_seen_its_validation_rows(wavy, settings):
    x, y = wavy()
    chosen = settings(model_members=1, stop_max_epochs=1, solver_rate=1e-9, prune_name="none")
    moved = y + 100.0 * (np.arange(120) < 15)[:, None]
    first, second = (fit(lagged(x, targets), chosen).validation[:15] for targets in (y, moved))
    np.testing.assert_allclose(first, second, atol=1e-3)


def test_a_full_gpu_is_explained(wavy, settings, monkeypatch):
    def full(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(Objective, "to", full)
    with pytest.raises(InputError, match="ran out of memory"):
        fit(Dataset.of(*wavy(), "regression"), settings())


def test_a_milestone_counts_each_row_once_however_many_copies_jitter_makes(wavy, settings):
    x, y = wavy()
    chosen = settings(
        solver_jitter=1e-3,
        solver_rate=2e-5,
        solver_adapt="off",
        stop_milestones=[20.0],
        stop_sse=9.0,
        stop_patience=None,
        prune_name="none",
    )
    _, reached = fit(Dataset.of(x, y, "regression"), chosen).snapshots
    assert 18 < 120 * rmse(reached.model, x, y) ** 2 <= 20.1


def test_fits_in_threads_leave_the_process_as_it_was(wavy, settings):
    def state():
        threads = ThreadPoolExecutor().submit(torch.get_num_threads).result()
        pools = [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]
        return logging.getLogger("lightning.pytorch").level, list(warnings.filters), threads, pools

    class Overlap(Callback):
        """The first fit ends while the second is under way."""

        def on_train_start(self, *_):
            if started.is_set():
                second_started.set()
                first.result()
            started.set()
            second_started.wait()

    def train(*callbacks):
        BPRegressor([8], max_epochs=2, callbacks=list(callbacks)).fit(*wavy())

    train()  # imports may add filters
    before = state()
    started = Event()
    second_started = Event()
    first = ThreadPoolExecutor().submit(train, Overlap())
    started.wait()
    ThreadPoolExecutor().submit(train, Overlap()).result()
    assert state() == before


@pytest.mark.parametrize(
    ("options", "notes"),
    [
        ({"solver_name": "lm", "solver_momentum": 0.9}, ["solver=lm does not use solver.momentum."]),
        ({"solver_bayesian": False}, ["solver=bp does not use solver.bayesian."]),
        ({"solver_name": "direct", "model_init": "uniform"}, ["solver=direct does not use model.init."]),
        ({"prune_name": "stepwise", "prune_width": 0.2}, ["prune=stepwise does not use prune.width."]),
        ({"solver_start": "iga", "solver_iga": ImmuneSettings(memory=3), "solver_rate": 0.1}, []),
    ],
)
def test_a_setting_with_no_effect_is_pointed_out(wavy, settings, options, notes):
    assert fit(Dataset.of(*wavy(), "regression"), settings(stop_max_epochs=1, **options)).notes == notes


@pytest.mark.parametrize("pooled", [True, False])
def test_the_kept_epoch_gave_the_kept_weights(wavy, pooled):
    x, y = wavy(40)
    options = {"hidden": [8], "prune": "none", "rate": 0.2, "overrides": {"stop.pooled": pooled}}
    whole = BPRegressor(**options).fit(x, y.y)
    epochs = whole.record_.members[0].epochs
    kept = whole.record_.members[0].kept_epoch
    for limit, same in ((kept, True), (kept - 1, False)):
        short = BPRegressor(max_epochs=limit, **options).fit(x, y.y).model_
        assert np.array_equal(short.members[0][0].weight, whole.model_.members[0][0].weight) == same
    assert kept < epochs
