"""A run's plan, its progress, and cancelling it."""

import gc
import threading
from itertools import groupby

import numpy as np
import pandas as pd
import pytest
from lightning import Callback, Trainer

import bptorch
from bptorch.errors import Cancelled, InputError
from bptorch.run.plan import plan_run
from bptorch.run.study import RunSettings, Study
from bptorch.settings import from_overrides

BRIEF = {"stop.max_epochs": 10, "data.cross_validate": 3, "data.test_fraction": 0, "report.rivals": False}


@pytest.fixture
def table(wavy):
    return pd.concat(wavy(60), axis=1)


def plan_of(frame, has_callbacks=False, **overrides):
    settings = from_overrides(RunSettings, {"trainer.threads": 2, "trainer.accelerator": "cpu"} | overrides)
    return plan_run(Study.read(settings, frame), has_callbacks)


def test_the_plan_of_a_small_table_holds_each_row_out_once(table):
    plan = plan_of(table)
    assert len(plan.main.rows) == 60 and len(plan.rounds) == 10 and plan.final is None
    assert sorted(np.concatenate([job.held for job in plan.rounds])) == list(range(60))
    assert not any(np.intersect1d(job.rows, job.held).size for job in plan.jobs)
    assert str(plan).splitlines()[1] == "cross-validation 1: 54 training rows, 6 held out"
    assert plan.workers == 2 and plan_of(table, has_callbacks=True).workers == 1


def test_a_table_with_test_rows_is_one_job(table):
    plan = plan_of(table, **{"data.test_last": 10})
    assert plan.jobs == [plan.main] and plan.main.held.tolist() == list(range(50, 60))


@pytest.mark.parametrize(("callbacks", "rounds_under_lightning"), [([], 0), ([Callback()], 3)])
def test_rounds_need_a_trainer_only_for_callbacks(table, monkeypatch, callbacks, rounds_under_lightning):
    fits = []
    fit = Trainer.fit
    monkeypatch.setattr(Trainer, "fit", lambda *given: fits.append(fit(*given)))
    bptorch.train(table, overrides=BRIEF | {"model.hidden": [3]}, callbacks=callbacks)
    assert len(fits) == 1 + rounds_under_lightning


def test_neither_threads_nor_trainers_change_the_result(table):
    first, *others = (
        bptorch.train(table, overrides=BRIEF | {"trainer.threads": threads}, callbacks=callbacks)
        for threads, callbacks in [(1, []), (3, []), (2, [Callback()])]
    )
    for other in others:
        assert other.model.to_bytes() == first.model.to_bytes()
        pd.testing.assert_frame_equal(other.predictions, first.predictions, check_exact=True)


def test_progress_rises_to_a_total_that_is_known_from_the_start(table):
    events = []
    threads = set()

    def listen(event):
        events.append(event)
        threads.add(threading.current_thread())

    bptorch.train(table, overrides=BRIEF, progress=listen)
    done = [event.done for event in events]
    assert {event.total for event in events} == {5} and threads == {threading.current_thread()}
    assert done == sorted(done) and (done[0], done[-1]) == (0, 5) and any(0 < value < 1 for value in done)
    stages = [stage for stage, _ in groupby(event.stage for event in events)]
    assert stages == ["training", "cross-validation", "scoring", "done"]


@pytest.mark.parametrize("stage", ["training", "cross-validation", "scoring"])
def test_cancelling_does_not_wait_for_the_step_under_way_and_leaves_no_thread(table, stage):
    cancel = threading.Event()
    returned = threading.Event()
    before = set(threading.enumerate())
    waits = []

    def stuck(event):
        if event.stage == stage and not cancel.is_set():
            cancel.set()
            waits.append(returned.wait(60))

    endless = {"stop.max_epochs": 10**8, "stop.patience": None} if stage == "training" else {}
    with pytest.raises(Cancelled):
        bptorch.train(table, overrides=BRIEF | endless, progress=stuck, cancel=cancel)
    returned.set()
    for thread in set(threading.enumerate()) - before:
        for _ in range(60):
            thread.join(0.5)
            if thread.is_alive():
                gc.collect()  # a solver's idle threads end with the solver
        assert not thread.is_alive()
    assert waits == [True]


@pytest.mark.parametrize("threads", [1, 2])
def test_a_fault_in_the_listener_ends_the_run(table, threads):
    raised = []

    def fail_once(event):
        if event.stage == "cross-validation" and event.done > 1 and not raised:
            raised.append(event)
            bptorch.load("no such model")

    with pytest.raises(InputError, match="no such model"):
        bptorch.train(table, overrides=BRIEF | {"trainer.threads": threads}, progress=fail_once)


def test_a_round_s_time_budget_does_not_depend_on_the_threads(table):
    plans = [plan_of(table, **{"stop.time_budget": 20, "trainer.threads": threads}) for threads in (1, 4)]
    assert {job.settings.stop.time_budget for plan in plans for job in plan.rounds} == {2}


def test_a_callback_that_stops_auto_before_the_first_epoch_gets_a_message(table):
    class Never(Callback):
        def on_train_start(self, trainer, *_):
            trainer.should_stop = True

    with pytest.raises(InputError, match="before the first epoch"):
        bptorch.BPRegressor(solver="auto", callbacks=[Never()]).fit(table.iloc[:, :-1], table.iloc[:, -1])
