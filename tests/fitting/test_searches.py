"""Pruning, the size search, input selection and solver=auto, each through a whole fit."""

import numpy as np
import pandas as pd
import pytest
import torch

from bptorch.blend.candidates import Candidate
from bptorch.data.dataset import Dataset
from bptorch.ensembles.context import Context
from bptorch.ensembles.training_data import TrainingData
from bptorch.errors import Limit
from bptorch.fitting.fit import fit
from bptorch.solvers.levenberg import solver

pytestmark = pytest.mark.slow


def teacher(rows):
    rng = np.random.default_rng(0)
    first = rng.normal(size=(5, 4)) * 0.7
    bias = rng.normal(size=4) * 0.5
    second = rng.normal(size=4)
    x = np.random.default_rng(rows).normal(size=(rows, 5))
    y = np.tanh(x @ first + bias) @ second + rng.normal(0, 0.05, rows)
    return pd.DataFrame(x, columns=list("abcde")), pd.DataFrame({"y": y})


def unpruned(x, y, settings):
    data = TrainingData.of(Dataset.of(x, y, "regression"), settings)
    Context().train(ensemble := Candidate.of(data, settings).ensemble(data), prunes=False)
    return ensemble


def rmse(fitted, x, y):
    return np.sqrt(np.mean(np.square(fitted.model.predict(x) - y.y)))


def test_pruning_finds_a_small_teacher(settings):
    whole, pruned = (
        fit(Dataset.of(*teacher(1_000), "regression"), settings(model_hidden=[30], prune_name=name))
        for name in ("none", "both")
    )
    assert np.median(pruned.model.hidden) <= 6
    assert rmse(pruned, *teacher(2_000)) <= 1.05 * rmse(whole, *teacher(2_000))
    assert len(pruned.removals) == 8 * 30 - np.sum(pruned.model.hidden)
    assert {removal.rule for removal in pruned.removals} == {"dead zone", "F test", "validation"}
    nodes = pruned.history.curves["nodes"]
    assert [column[~np.isnan(column)][[0, -1]].tolist() for column in nodes.T] == [
        [30, *hidden] for hidden in pruned.model.hidden
    ]


@pytest.mark.parametrize(
    ("name", "rules"), [("dead_zone", {"dead zone"}), ("stepwise", {"F test", "validation"})]
)
def test_each_rule_alone_on_every_layer(settings, name, rules):
    removals = fit(
        Dataset.of(*teacher(400), "regression"),
        settings(model_hidden=[12, 10], prune_name=name, prune_width=0.4),
    ).removals
    assert {removal.rule for removal in removals} == rules
    assert {removal.layer for removal in removals} == {0, 1}


@pytest.mark.parametrize("pooled", [True, False])
def test_harmful_removals_are_undone_and_a_pruned_node_stays_out_of_the_optimiser(settings, pooled):
    chosen = settings(
        stop_pooled=pooled,
        model_hidden=[10],
        prune_name="dead_zone",
        prune_width=1e9,
        solver_momentum=0.9,
        solver_rate=0.002,
    )
    trained = unpruned(*teacher(400), chosen)
    ensemble = trained
    before = trained.progress.kept_error.clone()
    Context().prune(trained)
    assert 3 <= ensemble.nodes.min() <= ensemble.nodes.max() < 10  # though every node lay in this dead zone
    pool = ensemble.progress.pool
    assert (pool(ensemble.progress.kept_error) <= pool(before) * 1.02**2 + 1e-7).all()
    torch.testing.assert_close(
        ensemble.objective.validation_error(ensemble.network, ensemble.progress.kept),
        ensemble.progress.kept_error,
        rtol=1e-3,
        atol=0,
    )
    gone = ensemble.network.mask == 0
    hidden, output = ensemble.network.weights
    for tensor in (
        hidden,
        ensemble.solver.optimiser.last_step(hidden),
        output.mT,
        ensemble.solver.optimiser.last_step(output).mT,
    ):
        assert not tensor[gone].any()


def test_pruning_does_not_break_a_goal_or_pass_the_epoch_limit(settings):
    x, y = teacher(400)
    chosen = settings(model_hidden=[20], stop_mse=0.02, stop_max_epochs=300)
    trained = unpruned(x, y, chosen)
    Context().prune(trained)
    progress = trained.progress
    assert trained.removals and progress.epochs.max() <= 300
    assert (trained.objective.train_sse(trained.network, progress.kept) <= progress.goal).all()


def test_with_fewer_rows_than_nodes_the_f_test_is_skipped(settings):
    fitted = fit(Dataset.of(*teacher(12), "regression"), settings(model_hidden=[20], prune_name="stepwise"))
    assert fitted.model.hidden == [[20]] * 8
    assert "F test needs more" in fitted.notes[0]


@pytest.mark.parametrize(("rule", "nodes"), [("sqrt", 7), ("kolmogorov", 11)])
def test_sizing_rules(settings, rule, nodes):
    assert fit(
        Dataset.of(*teacher(50), "regression"), settings(model_hidden=rule, stop_max_epochs=1)
    ).start_hidden == [nodes]


def test_the_size_search_takes_the_smallest_of_the_best(settings):
    fitted = fit(
        Dataset.of(*teacher(300), "regression"),
        settings(model_hidden="search", prune_name="none", stop_patience=50),
    )
    errors = {trial.hidden[0]: trial.error for trial in fitted.search.trials}
    assert list(errors) == list(range(3, 13))
    assert fitted.start_hidden == [
        min(size for size in errors if errors[size] <= 1.01 * min(errors.values()))
    ]
    assert fitted.validation_error == errors[fitted.start_hidden[0]]


def test_selection_drops_copies_and_keeps_a_near_copy_that_carries_the_signal(wavy, settings):
    x, y = wavy(300)
    noise = np.random.default_rng(5).normal(0, 0.1, 300)
    x = x.assign(twin=2 * x.a + 1, total=x.b + x.c, nearly=x.a + noise)
    fitted = fit(
        Dataset.of(x, y + 5 * noise[:, None], "regression"), settings(stop_patience=100), select=True
    )
    assert fitted.model.input_names == ["a", "b", "c", "nearly"]
    assert "'twin': it is explained exactly by a." in fitted.notes[0]
    assert "'total'" in fitted.notes[1] and "Kept nearly" in fitted.notes[2]
    assert fitted.model.predict(x.drop(columns=["twin", "total"])).shape == (300,)


def test_auto_beats_the_default_and_the_seed_fixes_it(wavy, settings):
    first, second, plain = (
        fit(Dataset.of(*wavy(), "regression"), settings(solver_name=name)) for name in ("auto", "auto", "bp")
    )
    assert rmse(first, *wavy(500, 1)) == rmse(second, *wavy(500, 1)) < rmse(plain, *wavy(500, 1))
    assert {"ramps", "lm", "direct solve", "linear"} < {trial.name for trial in first.search.trials}
    assert {part.name for part in first.model.parts} == {
        trial.name for trial in first.search.trials if trial.chosen
    }
    assert "running" not in {member.stop_reason for member in first.members}


def test_auto_out_of_time_keeps_what_it_has(wavy, settings):
    fitted = fit(Dataset.of(*wavy(), "regression"), settings(solver_name="auto", stop_time_budget=1e-9))
    assert (sum(bool(trial.hidden) for trial in fitted.search.trials), fitted.last.stop_reason) == (
        1,
        "time_budget",
    )


def test_a_search_skips_sizes_that_its_solver_cannot_take(settings, monkeypatch):
    monkeypatch.setattr(solver, "WEIGHTS", Limit(30, "weights"))
    search = fit(
        Dataset.of(*teacher(60), "regression"),
        settings(solver_name="lm", model_hidden="search", stop_max_epochs=2),
    ).search
    assert [trial.hidden for trial in search.trials] == [[3], [4]]
    assert "Too large for this solver: 5, 6" in search.verdict
