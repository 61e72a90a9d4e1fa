"""Every back end of back-propagation against the NumPy reference, and against the others."""

import itertools

import numpy as np
import pytest
import torch
from numba import njit

from bptorch import reference
from bptorch.settings import RATE_RULES
from bptorch.solvers.backprop.autograd import Backprop
from bptorch.solvers.backprop.matrix import MatrixBackprop
from bptorch.solvers.backprop.numba import backend
from bptorch.solvers.backprop.numba.backend import CompiledBackprop
from bptorch.solvers.backprop.numba.layout import aligned
from bptorch.solvers.backprop.numba.products import matrix, transpose
from bptorch.solvers.backprop.numba.vectors import Lanes, vectors
from bptorch.solvers.backprop.order import row_order
from bptorch.solvers.hyperparameters import Hyperparameters
from bptorch.solvers.progress import Stop
from bptorch.solvers.registry import choose_solver

BACK_ENDS = [Backprop, MatrixBackprop, CompiledBackprop]
FUNCTIONS = [("tanh", "linear"), ("sigmoid", "sigmoid"), ("tanh", "softmax"), ("sigmoid", "tanh")]
SHAPES = [(3, 4, 2), (3, 5, 3, 2), (3, 4, 3, 2, 3)]
# Every pair of these choices occurs in some case.
CASES = [
    (*FUNCTIONS[(rule + batch) % 4], SHAPES[(2 * rule + batch) % 3], [1, 4, "full"][batch], RATE_RULES[rule])
    for rule, batch in itertools.product(range(4), range(3))
]


def device_of(kind, accelerator):
    if accelerator == "gpu" and kind is CompiledBackprop:
        pytest.skip("a CPU back end")
    return "cuda" if accelerator == "gpu" else "cpu"


def follow(solver, epochs, members=None):
    """Run the solver and the reference. Returns their largest difference, and the reference's undos."""
    network = solver.network
    objective = solver.objective
    settings = solver.settings
    x, t = (part.double().numpy(force=True) for part in (objective.x, objective.t))
    trainers = {
        member: reference.Trainer(
            reference.Network(
                [(w.astype(float), b.astype(float)) for w, b in network.member(member)],
                network.activation,
                network.output,
            ),
            x,
            t,
            settings.rate,
            settings.momentum,
            (settings.output_rate or settings.rate) / settings.rate,
            solver.batch,
            settings.adapt,
            settings.adapt_step,
            settings.tolerance,
            (objective.row_fold == objective.member_fold[member]).nonzero()[:, 0].tolist(),
            objective.weight.numpy(force=True),
            settings.lasso,
            settings.decay,
        )
        for member in members or (0, network.members - 1)
    }
    curves = solver.run(epochs)
    worst = 0.0
    for member, trainer in trainers.items():
        for epoch in range(epochs):
            trainer.epoch(list(row_order(solver.seed, epoch, len(x)) if solver.shuffle else range(len(x))))
            worst = max(worst, *np.abs(curves[epoch, member, [0, 2]] - [trainer.error, trainer.rate]))
        for ours, theirs in zip(network.member(member), trainer.network.layers, strict=True):
            worst = max(worst, np.abs(np.column_stack(ours) - np.column_stack(theirs)).max())
    assert np.isfinite(curves[:, list(trainers), 0]).all()
    return worst, sum(trainer.undos for trainer in trainers.values())


@pytest.mark.parametrize("kind", BACK_ENDS)
@pytest.mark.parametrize(("activation", "output", "sizes", "batch", "rule"), CASES)
@pytest.mark.slow
def test_float64_follows_the_reference(job, accelerator, kind, activation, output, sizes, batch, rule):
    options = {"rate": 0.05, "output_rate": 0.03, "adapt": rule, "adapt_step": 0.01, "tolerance": 1.04}
    solver = job(
        kind, sizes, activation, output, batch_size=batch, device=device_of(kind, accelerator), **options
    )
    assert follow(solver, 50)[0] < 1e-9


@pytest.mark.parametrize("kind", BACK_ENDS)
@pytest.mark.parametrize("rule", ["guarded", "multiplicative"])
@pytest.mark.parametrize("batch", [1, 4, "full"])
@pytest.mark.slow
def test_undos_follow_the_reference(job, accelerator, kind, rule, batch):
    options = {"rate": 1.0, "momentum": 0.8, "adapt": rule, "tolerance": 1.04, "shuffle": False}
    worst, undos = follow(job(kind, batch_size=batch, device=device_of(kind, accelerator), **options), 50)
    assert undos > 0
    assert worst < 1e-9


@pytest.mark.parametrize("kind", BACK_ENDS)
@pytest.mark.parametrize(("activation", "output"), FUNCTIONS)
def test_float32_follows_within_1e_5(job, accelerator, kind, activation, output):
    solver = job(
        kind,
        SHAPES[1],
        activation,
        output,
        members=8,
        dtype=torch.float32,
        device=device_of(kind, accelerator),
        rate=0.05,
    )
    assert follow(solver, 50)[0] < 1e-5


@pytest.mark.parametrize(
    ("sizes", "members", "folds"),
    [((2, 2, 1), 70, 8), ((9, 19, 11, 3), 67, 8), ((30, 70, 3), 3, 0), ((8, 17, 1), 1, 3)],
)
@pytest.mark.slow
def test_every_arrangement_of_lanes_follows_the_reference(job, sizes, members, folds):
    solver = job(CompiledBackprop, sizes, members=members, folds=folds, rows=16, dtype=torch.float32)
    torch_solver = job(Backprop, sizes, members=members, folds=folds, rows=16, dtype=torch.float32)
    assert follow(solver, 5, range(members))[0] < 1e-5
    torch_solver.run(5)
    torch.testing.assert_close(
        solver.progress.kept_error, torch_solver.progress.kept_error, rtol=1e-4, atol=0
    )


@pytest.mark.parametrize(
    ("sizes", "output", "members", "batch"),
    [
        ((21, 48, 24, 1), "linear", 8, 16),
        ((5, 33, 17, 19), "softmax", 3, 75),
        ((7, 64, 2), "linear", 2, "full"),
        ((2, 3, 2), "linear", 70, 7),
    ],
)
@pytest.mark.slow
def test_batches_of_every_shape_follow_the_reference(job, sizes, output, members, batch):
    options = {"members": members, "rows": 90, "dtype": torch.float32, "uneven": True, "lasso": 0.3}
    assert follow(job(CompiledBackprop, sizes, output=output, batch_size=batch, **options), 3)[0] < 2e-5


def test_hidden_layers_learn_under_a_frozen_output_layer(job):
    solvers = [job(kind, batch_size=4, rate=0.05) for kind in (CompiledBackprop, Backprop)]
    before = solvers[0].network.flatten()
    for solver in solvers:
        solver.optimiser.param_groups[1]["lr"] = 0.0
        solver.run(3)
    assert not torch.equal(before, solvers[0].network.flatten())
    torch.testing.assert_close(*(solver.network.flatten() for solver in solvers), rtol=0, atol=1e-12)


@pytest.mark.parametrize("lanes", [(32, 16, 1), (32, 16, 2), (32, 16, 8), (64, 8, 1), (32, 4, 1)])
def test_weights_are_transposed_in_the_vectors_of_other_processors(lanes):
    def turn(zero, squares, rows):
        target, source = vectors(squares[0], zero), vectors(squares[1], zero)
        transpose(matrix(target, 0, 1, 0), matrix(source, 0, 1, 0), rows)

    lanes = Lanes(*lanes)
    squares = aligned((2, lanes.nodes, lanes.nodes, lanes.members), np.dtype(f"float{lanes.bits}"))
    squares[1] = np.random.default_rng(0).normal(size=squares.shape[1:])
    njit(turn)(lanes, squares, lanes.nodes)
    np.testing.assert_array_equal(squares[0], squares[1].swapaxes(0, 1))


@pytest.mark.parametrize("kind", BACK_ENDS)
@pytest.mark.parametrize("batch", [1, 5, 100, "full"])
@pytest.mark.slow
def test_the_lasso_and_the_decay_follow_the_reference(job, accelerator, kind, batch):
    options = {"rows": 150, "batch_size": batch, "rate": 0.05, "device": device_of(kind, accelerator)}
    solver = job(kind, (4, 5, 3, 2), lasso=20.0, decay=2.0, **options)
    assert follow(solver, 12)[0] < 1e-9
    assert (solver.network.weights[0].norm(dim=1) == 0).any()


@pytest.mark.parametrize("kind", BACK_ENDS[1:])
@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"patience": 5}, Stop.PATIENCE),
        ({"patience": 5, "members": 1, "batch_size": "full"}, Stop.PATIENCE),
        ({"goal": 0.4, "folds": 0}, Stop.GOAL),
        ({"rate": 1.0, "momentum": 0.95, "adapt": "off"}, Stop.DIVERGED),
    ],
)
@pytest.mark.slow
def test_stops_and_kept_weights_equal_the_torch_back_end(job, kind, options, reason):
    if kind is CompiledBackprop:
        options = options | {"members": 4}  # the lanes of the other cases, so that nothing more is compiled
    solvers = [job(back_end, **{"rate": 0.1, **options}) for back_end in (kind, Backprop)]
    for solver in solvers:
        solver.network.mask[0, 1] = 0
        solver.network.put_member(0, solver.network.member(0))
        solver.restart(solver.progress.running)
        solver.run(400)
    assert solvers[0].progress.stop.tolist() == [reason] * solvers[0].network.members
    torch.testing.assert_close(*(solver.progress.state_dict() for solver in solvers), rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("kind", BACK_ENDS)
@pytest.mark.parametrize("output", ["linear", "softmax"])
@pytest.mark.parametrize("batch", [1, 4, "full"])
def test_weights_and_unmeasured_targets_follow_the_reference(job, accelerator, kind, output, batch):
    options = {"output": output, "uneven": True, "batch_size": batch, "rate": 0.05}
    solver = job(kind, device=device_of(kind, accelerator), **options)
    assert follow(solver, 20)[0] < 1e-9
    progress = solver.progress
    torch.testing.assert_close(
        progress.kept_error, solver.objective.validation_error(solver.network, progress.kept)
    )


@pytest.mark.parametrize("kind", BACK_ENDS)
@pytest.mark.parametrize("block", [1, 7, 999])
def test_pooled_members_keep_the_epoch_of_the_lowest_pooled_error_and_stop_together(
    job, accelerator, kind, block
):
    options = {"rate": 0.1, "rows": 11, "device": device_of(kind, accelerator)}
    pooled = job(kind, pooled=True, patience=9, **options)
    free = job(kind, **options)
    errors = []
    averages = []
    while pooled.progress.running.any():
        pooled.train(block)
    (epochs,) = set(pooled.progress.epochs.tolist())
    for _ in range(epochs):
        errors.append(np.average(free.run(1)[0, :, 1], weights=[4, 4, 3, 4]))
        averages.append(free.progress.average.clone())
    assert epochs > 9 and torch.equal(pooled.progress.kept, averages[np.argmin(errors)])
    assert min(errors[-9:]) >= 0.99 * errors[-10] and errors[-10] <= min(errors[:-9])


def test_a_member_that_diverges_leaves_the_pool(job):
    solver = job(CompiledBackprop, pooled=True, patience=30, adapt="off")
    solver.optimiser.rates()[2] = solver.optimiser.rates(1)[2] = 50.0
    solver.train(999)
    assert solver.progress.stop.tolist() == [Stop.PATIENCE] * 2 + [Stop.DIVERGED, Stop.PATIENCE]
    assert solver.progress.epochs.max() > 50


@pytest.mark.slow
def test_blocks_threads_and_tailoring_change_no_bit(job, monkeypatch):
    def trained(blocks, threads=1):
        solver = job(CompiledBackprop, SHAPES[1], members=20, dtype=torch.float32, threads=threads, rate=0.1)
        for epochs in blocks:
            solver.run(epochs)
        return torch.cat([solver.network.flatten(), solver.progress.kept])

    expected = trained([30])
    assert torch.equal(trained([1, 7, 22], threads=3), expected)
    monkeypatch.setattr(backend, "TAILORED_WORK", 0)
    assert torch.equal(trained([30]), expected)


def test_a_member_alone_equals_that_member_in_a_stack(job):
    alone, ensemble = job(Backprop, members=1), job(CompiledBackprop, members=4)
    for solver in (alone, ensemble):
        solver.run(20)
    torch.testing.assert_close(alone.progress.kept[0], ensemble.progress.kept[0], rtol=0, atol=1e-12)


@pytest.mark.parametrize("kind", BACK_ENDS[:2])
@pytest.mark.parametrize("batch", [4, "full"])
def test_an_epoch_asks_the_device_for_no_value(job, kind, batch):
    """The meta device holds no values, so anything that would make a GPU wait for the host fails on it."""
    objective = job(Backprop).objective
    solver = job(lambda *parts: parts, batch_size=batch, goal=0.1, device="meta")
    known = {name: getattr(objective, name) for name in ("validates", "held_counts", "fold_rows")}
    vars(solver[1]).update(
        {name: value.to("meta") if torch.is_tensor(value) else value for name, value in known.items()}
    )
    assert [curve.device.type for curve in kind(*solver).epoch()] == ["meta"] * 3


@pytest.mark.parametrize(
    ("sizes", "batch", "members", "wanted"),
    [
        ([784, 256, 10], 256, 8, CompiledBackprop),
        ([784, 256, 10], 256, 1, MatrixBackprop),
        ([784, 256, 10], "full", 8, MatrixBackprop),
        ([64, 129, 1], "full", 8, CompiledBackprop),
        ([300, 1000, 500, 1], 256, 8, MatrixBackprop),
    ],
)
@pytest.mark.parametrize("threads", [1, 8])
def test_auto_takes_matrix_products_only_where_they_are_quicker(
    settings, sizes, batch, members, threads, wanted
):
    given = settings(solver_batch_size=batch, trainer_threads=threads, trainer_accelerator="cpu")
    hyperparameters = Hyperparameters.of(given.solver)
    assert choose_solver(given, "bp", hyperparameters, members, sizes, "linear", 4_000)[0] is wanted
