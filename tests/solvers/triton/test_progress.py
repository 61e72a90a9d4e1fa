"""The fused kernel against the torch back end: every buffer, every stop."""

import numpy as np
import pytest
import torch

from bptorch.errors import InputError
from bptorch.solvers.hyperparameters import Hyperparameters
from bptorch.solvers.progress import Stop

# The interpreter computes with NumPy, which warns of the overflows that some of these tests are about.
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.* encountered in:RuntimeWarning")]


def _state(solver):
    tensors = {**solver.network.state_dict(), **solver.progress.state_dict(), **solver.state()}
    return {name: tensor.cpu().clone() for name, tensor in tensors.items()}


def _compare(solver, epochs, prepare=lambda back_end: None, **job):
    """Train with both back ends and assert that they agree. Returns the fused one."""
    fused, plain = solver(**job), solver(**job, fused=False)
    prepare(fused)
    prepare(plain)
    np.testing.assert_allclose(fused.run(epochs), plain.run(epochs), rtol=1e-9)
    torch.testing.assert_close(_state(fused), _state(plain), rtol=1e-9, atol=1e-9, equal_nan=True)
    return fused


def test_each_member_stops_for_its_own_reason(solver):
    def prepare(back_end):
        progress = back_end.progress
        progress.goal[0] = 1e9
        progress.kept_error[0] = 0
        progress.patience[1] = 2
        progress.best_error[1] = 0
        progress.target_error[2] = 1e9
        progress.divergence_error[3] = 0
        back_end.state()["rate"][4] = 1e-13
        back_end.state()["output_rate"][4] = 1e-13
        back_end.state()["error"][4] = 0
        progress.stop[5] = Stop.INTERRUPTED

    fused = _compare(solver, 9, prepare, members=7, rows=3, folds=3, max_epochs=3, goal=0.0)
    reasons = ["GOAL", "PATIENCE", "PATIENCE", "DIVERGED", "STALLED", "INTERRUPTED", "MAX_EPOCHS"]
    assert [Stop(stop).name for stop in fused.progress.stop.tolist()] == reasons
    assert fused.progress.epochs.tolist() == [1, 2, 1, 1, 1, 0, 3]
    assert fused.run(1).shape == (0, 7, 3)


@pytest.mark.parametrize(("batch", "rows"), [(1, 4), (16, 37)])
def test_a_goal_is_on_the_averaged_weights_own_rows_and_units(solver, batch, rows):
    job = {"sizes": (3, 5, 2), "rows": rows, "batch_size": batch, "folds": 2, "goal": 0.0}
    plain = solver(**job, fused=False)
    plain.run(2)
    sse = plain.objective.train_sse(plain.network, plain.progress.average).item()
    for factor, stop in ((1 + 1e-8, Stop.GOAL), (1 - 1e-8, Stop.RUNNING)):
        progress = _compare(solver, 2, **{**job, "goal": sse * factor}).progress
        assert (progress.stop.item(), progress.epochs.item()) == (stop, 2)


@pytest.mark.parametrize("early", [True, False])
def test_the_best_or_the_latest_weights_are_kept(solver, early):
    progress = _compare(solver, 4, early=early, rows=4, folds=2, rate=0.4, adapt="off").progress
    assert torch.equal(progress.kept, progress.average) != early


def test_only_a_large_enough_fall_renews_patience(solver):
    job = {"members": 2, "rows": 2}
    plain = solver(**job, fused=False)
    rule = plain.progress.rule
    errors = torch.from_numpy(plain.run(1)[0, :, 0])
    best_errors = (errors + rule.min_fall * torch.tensor([0.5, 1.5])) / (1 - rule.min_gain)
    fused = _compare(solver, 1, lambda back_end: back_end.progress.best_error.copy_(best_errors), **job)
    assert fused.progress.wait_count.tolist() == [1, 0]


def test_a_last_update_that_overflows_is_undone(solver):
    fused = solver(rows=2, folds=2)  # one training row, whose error is summed before the update
    before = fused.network.flatten()
    fused.state()["step.0"].fill_(torch.inf)
    fused.run(1)
    assert torch.equal(fused.network.flatten(), before)


@pytest.mark.parametrize("activation", ["tanh", "sigmoid"])
@pytest.mark.parametrize("batch", [1, 2])
def test_pruned_nodes_take_no_part(solver, activation, batch):
    def prune(back_end):
        back_end.network.mask[1, [1, 6]] = 0
        back_end.restart(back_end.progress.running)

    job = {"sizes": (2, 5, 3, 1), "activation": activation, "members": 2, "rows": 3, "batch_size": batch}
    fused = _compare(solver, 1, prune, **job)
    assert torch.equal(fused.network.weights[0][1, 1], solver(**job).network.weights[0][1, 1])


@pytest.mark.parametrize(("rule", "stop"), [("guarded", Stop.RUNNING), ("off", Stop.DIVERGED)])
def test_an_overflow_is_undone_or_ends_training(solver, rule, stop):
    fused = solver(adapt=rule, rows=3, dtype=torch.float32)
    before = fused.network.flatten()
    fused.state()["step.2"].fill_(torch.inf)
    fused.run(1)
    assert fused.progress.stop.item() == stop
    assert torch.equal(fused.progress.kept, before)
    if stop == Stop.RUNNING:
        assert torch.equal(fused.network.flatten(), before)
        assert not fused.state()["step.2"].any()


def test_block_size_changes_nothing(solver, monkeypatch):
    job = {"rows": 4, "folds": 2, "dtype": torch.float32}
    whole, pieces = solver(**job), solver(**job)
    curves = whole.run(3)
    monkeypatch.setattr("bptorch.solvers.backprop.triton.backend.BLOCK_BYTES", 80)
    first = pieces.run(10**12)
    assert len(first) == 2
    np.testing.assert_array_equal(np.concatenate([first, pieces.run(1)]), curves)
    torch.testing.assert_close(_state(pieces), _state(whole), rtol=0, atol=0)


@pytest.mark.parametrize("batch", [1, 3])
def test_pooled_members_keep_the_same_epoch(solver, batch):
    job = {"members": 2, "rows": 4, "folds": 2, "rate": 0.4, "adapt": "off", "batch_size": batch}
    solvers = [solver(**job, fused=fused) for fused in (True, False)]
    for back_end in solvers:
        back_end.progress.pooled = True
        back_end.train(4)
    torch.testing.assert_close(*map(_state, solvers), rtol=1e-9, atol=1e-9, equal_nan=True)
    assert not torch.equal(solvers[0].progress.kept, solvers[0].progress.average)


def test_an_unfit_job_is_refused(solver):
    with pytest.raises(InputError, match="784-256-10"):
        solver().check_size(Hyperparameters.of(), 8, [784, 256, 10], 5)


@pytest.mark.parametrize("device", [pytest.param("gpu", marks=pytest.mark.gpu)], indirect=True)
@pytest.mark.parametrize("sizes", [(8, 17, 1), (8, 17, 17, 1), (64, 32, 10)])
@pytest.mark.parametrize("batch", [1, 8])
def test_more_members_than_a_gpu_runs_at_once(solver, sizes, batch):
    job = {"members": 5000, "rows": 20, "folds": 5, "rate": 0.005, "adapt_step": 0.002, "goal": 0.0}
    _compare(solver, 3, sizes=sizes, batch_size=batch, **job)
