"""The fused kernel against the NumPy reference."""

import numpy as np
import pytest
import torch

from bptorch import reference
from bptorch.solvers.backprop.order import row_order

pytestmark = pytest.mark.slow

CASES = {
    "8-17-1": {"sizes": (8, 17, 1), "output_rate": 0.03},
    "folds": {"members": 2, "folds": 2, "adapt": "multiplicative"},
    "fixed_order": {"activation": "sigmoid", "output": "sigmoid", "shuffle": False, "adapt": "off"},
    "softmax": {"sizes": (4, 6, 3), "output": "softmax", "adapt": "printed"},
    "batches": {"sizes": (3, 5, 3), "output": "tanh", "batch_size": 2, "rows": 7, "folds": 2},
    "full_batch": {"sizes": (1, 5, 1), "batch_size": "full", "rows": 3},
    "two_hidden": {"sizes": (2, 5, 3, 3), "activation": "sigmoid", "output": "softmax", "rows": 3},
    "three_hidden": {"sizes": (3, 6, 3, 5, 2), "batch_size": 2, "rows": 3},
    "uneven": {"sizes": (3, 5, 2), "uneven": True, "folds": 2},
    "uneven_batches": {"sizes": (3, 5, 2), "uneven": True, "batch_size": 2},
    "shrinkage": {"sizes": (3, 5, 3, 2), "lasso": 9.0, "decay": 0.5, "rows": 4},
    "stretches": {"sizes": (2, 2, 1), "lasso": 0.5, "batch_size": 33, "rows": 36},
    "many_inputs": {"sizes": (70, 48, 24, 24, 1), "batch_size": 16, "rows": 40, "folds": 3, "members": 2}
    | {"lasso": 2.0, "decay": 0.5, "rate": 0.01},
    "softmax_batches": {"sizes": (33, 20, 17), "output": "softmax", "batch_size": 20, "rows": 30},
    "sigmoid_batches": {"activation": "sigmoid", "output": "sigmoid", "batch_size": 3, "output_rate": 0.2},
    "several_warps": {"sizes": (33, 17, 3), "rows": 3, "rate": 0.01},
}


def _trainer(fused, member):
    network = fused.network
    objective = fused.objective
    settings = fused.settings
    layers = [
        tuple(part[member].detach().cpu().double().numpy().copy() for part in layer)
        for layer in network.layers()
    ]
    return reference.Trainer(
        reference.Network(layers, network.activation, network.output),
        objective.x.cpu().double().numpy(),
        objective.t.cpu().double().numpy(),
        settings.rate,
        settings.momentum,
        (settings.output_rate or settings.rate) / settings.rate,
        fused.batch,
        settings.adapt,
        settings.adapt_step,
        settings.tolerance,
        held_out=(objective.row_fold == objective.member_fold[member]).nonzero()[:, 0].tolist(),
        weights=objective.weight.cpu().double().numpy(),
        lasso=settings.lasso,
        decay=settings.decay,
    )


def _compare(fused, epochs, tolerance=1e-9):
    """Train both ways and assert that they agree. Returns the reference's trainers."""
    trainers = [_trainer(fused, member) for member in range(fused.network.members)]
    clock = int(fused.progress.clock)
    rows = len(fused.objective.x)
    curves = fused.run(epochs)
    assert len(curves) == epochs
    steps = torch.cat([fused.optimiser.last_step(tensor).flatten(1) for tensor in fused.network.tensors()], 1)
    for member, trainer in enumerate(trainers):
        for epoch in range(epochs):
            trainer.epoch(row_order(fused.seed, clock + epoch, rows) if fused.shuffle else range(rows))
            np.testing.assert_allclose(
                curves[epoch, member, ::2], [trainer.error, trainer.rate], rtol=tolerance
            )
        for found, layers in ((fused.network.flatten(), trainer.network.layers), (steps, trainer.steps)):
            expected = np.concatenate([part.ravel() for layer in layers for part in layer])
            np.testing.assert_allclose(found[member].cpu(), expected, rtol=0, atol=tolerance)
    return trainers


@pytest.mark.parametrize("case", CASES)
def test_float64_matches_the_reference(solver, case):
    _compare(solver(**CASES[case]), epochs=2)


@pytest.mark.parametrize("case", ["8-17-1", "softmax", "batches"])
def test_float32_is_close_to_the_reference(solver, case):
    _compare(solver(**CASES[case], dtype=torch.float32), epochs=2, tolerance=1e-4)


@pytest.mark.parametrize("rule", ["guarded", "multiplicative"])
@pytest.mark.parametrize("job", [{"rate": 0.6, "output_rate": 0.5}, {"rate": 1.0, "batch_size": 2}])
def test_a_bad_epoch_is_undone_and_training_continues(solver, rule, job):
    (trainer,) = _compare(solver(**job, adapt=rule, tolerance=1.04, rows=3), epochs=5)
    assert 0 < trainer.undos < 5


def test_the_row_order_follows_a_large_clock(solver):
    fused = solver()
    fused.progress.clock += 2**50
    _compare(fused, epochs=2)
    assert fused.progress.clock == 2**50 + 2


@pytest.mark.parametrize("batch", [1, 16])
def test_the_trial_passes_the_kernel_and_fails_a_wrong_one(device, monkeypatch, batch):
    from bptorch.solvers.backprop.triton.trial import FusedBackprop, passes

    job = (3, 4, 2), "tanh", "softmax", "guarded", batch, torch.float32, torch.device(device)
    assert passes.__wrapped__(*job)
    monkeypatch.setattr(FusedBackprop, "penalties", lambda self: (0.5, 0.5))
    assert not passes.__wrapped__(*job)
