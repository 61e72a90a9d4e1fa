import numpy as np
import pytest
import torch

from bptorch import reference
from bptorch.solvers.levenberg import jacobian as module
from bptorch.solvers.levenberg.jacobian import jacobian, normal_equations
from bptorch.solvers.levenberg.solver import FIRST_DAMPING, WARM_UP, LevenbergMarquardt
from bptorch.solvers.levenberg.symmetric import inverse_diagonal
from bptorch.solvers.progress import Stop

OUTPUTS = ["linear", "sigmoid", "tanh", "softmax"]


def parts(solver):
    network = solver.network
    objective = solver.objective
    return (
        network,
        network.flatten(),
        network.mask,
        objective.x,
        objective.t,
        objective.trains_on(slice(None)),
    )


def whole(lower):
    return lower.tril() + lower.tril(-1).mT


@pytest.fixture
def device(accelerator):
    return "cuda" if accelerator == "gpu" else "cpu"


@pytest.mark.parametrize("activation", ["tanh", "sigmoid"])
@pytest.mark.parametrize("output", OUTPUTS)
def test_the_system_equals_autograd_and_the_reference(job, device, monkeypatch, activation, output):
    monkeypatch.setattr(module, "_CHUNK_VALUES", 1)
    monkeypatch.setattr(module, "_FEWEST_RESIDUALS", 12)  # three chunks
    solver = job(LevenbergMarquardt, (3, 4, 3, 3), activation, output, device=device)
    solver.network.mask[1, 2] = 0
    network, flat, _, x, t, trains_on = parts(solver)
    with torch.no_grad():
        gram, descent = normal_equations(*parts(solver))

    def outputs(flat):
        return (network.signals(x, flat)[-1] if output == "softmax" else network(x, flat))[1, trains_on[1]]

    slopes = torch.autograd.functional.jacobian(outputs, flat)[:, :, 1]  # (rows, outputs, parameters)
    curvature = torch.eye(3).to(flat).expand(len(slopes), 3, 3)
    if output == "softmax":
        probabilities = outputs(flat).softmax(-1)
        curvature = probabilities.diag_embed() - probabilities[:, :, None] * probabilities[:, None]
    torch.testing.assert_close(whole(gram)[1], torch.einsum("rkp,rkl,rlq->pq", slopes, curvature, slopes))

    alone = reference.Network(network.member(0), activation, output)
    rows = zip(x[trains_on[0]].cpu().numpy(), t[trains_on[0]].cpu().numpy(), strict=True)
    each = [np.concatenate([part.ravel() for layer in alone.descent(*row) for part in layer]) for row in rows]
    np.testing.assert_allclose(descent[0].cpu(), np.sum(each, axis=0), atol=1e-12)


def test_a_step_is_the_damped_gauss_newton_step(job, device):
    solver = job(LevenbergMarquardt, rows=60, bayesian=False, device=device)
    with torch.no_grad():
        columns, residuals = (part[0].cpu().numpy() for part in jacobian(*parts(solver)))
    before = solver.network.flatten()[0].cpu().numpy()
    damping = 10 * solver.run(1)[0, 0, 2]
    assert np.log10(damping / FIRST_DAMPING) == pytest.approx(round(np.log10(damping / FIRST_DAMPING)))
    step = np.linalg.solve(columns @ columns.T + damping * np.eye(len(before)), columns @ residuals)
    np.testing.assert_allclose(solver.network.flatten()[0].cpu(), before + step, atol=1e-9)


def test_the_hyperparameters_follow_mackays_evidence_approximation(job, device):
    solver = job(LevenbergMarquardt, rows=60, device=device)
    solver.run(WARM_UP + 2)
    with torch.no_grad():
        columns, residuals = (part[0].cpu().numpy() for part in jacobian(*parts(solver)))
    weights = solver.network.flatten()[0].cpu().numpy()
    alpha = solver.alpha[0].item()
    beta = solver.beta[0].item()
    gamma = len(weights) - alpha * np.trace(
        np.linalg.inv(beta * columns @ columns.T + alpha * np.eye(len(weights)))
    )
    solver.run(1)
    assert solver.gamma[0].item() == pytest.approx(gamma)
    assert solver.alpha[0].item() == pytest.approx(gamma / (2 * weights @ weights))
    assert solver.beta[0].item() == pytest.approx((40 * 2 - gamma) / (2 * residuals @ residuals))


@pytest.mark.parametrize("bayesian", [True, False])
def test_a_singular_system_ends_with_a_stated_reason(job, device, bayesian):
    solver = job(LevenbergMarquardt, (3, 12, 1), rows=4, folds=0, bayesian=bayesian, device=device)
    solver.run(2_000)
    assert set(solver.progress.stop.tolist()) <= {Stop.STALLED, Stop.CONVERGED}
    assert solver.progress.kept.isfinite().all()
    assert solver.progress.kept_error.max() < 1e-6


def test_threads_change_no_bit(job):
    solvers = [job(LevenbergMarquardt, members=9, rows=40, threads=threads) for threads in (1, 3)]
    for solver in solvers:
        solver.run(15)
    assert torch.equal(*(solver.network.flatten() for solver in solvers))


@pytest.mark.parametrize("matrices", [torch.eye(4)[None], torch.eye(4, dtype=torch.int32)[None]])
def test_lapack_gets_only_float64(matrices):
    with pytest.raises(TypeError, match="float64"):
        inverse_diagonal(matrices)


def test_weights_and_unmeasured_targets_enter_the_descent(job):
    solver = job(LevenbergMarquardt, uneven=True)
    network, flat, mask, x, t, trains_on = parts(solver)
    weight = solver.objective.weight
    with torch.no_grad():
        descent = normal_equations(network, flat, mask, x, t, trains_on * weight)[1]
    errors = solver.objective.errors(network, network.signals(x, flat.requires_grad_())[-1], slice(None))
    torch.testing.assert_close(descent, -torch.autograd.grad((errors * trains_on).sum(), flat)[0])


def test_each_inputs_prior_follows_mackays_formula(job):
    solver = job(LevenbergMarquardt, (3, 4, 1), members=1, rows=60, folds=0, relevance=True)
    solver.run(WARM_UP + 1)
    network = solver.network
    objective = solver.objective
    flat = network.flatten()
    alpha = solver.alpha[0].numpy().copy()
    beta = float(solver.beta)
    with torch.no_grad():
        j = jacobian(network, flat, network.mask, objective.x, objective.t, torch.ones(1, 60))[0][0].numpy()
    group = np.r_[np.tile([1, 2, 3], 4), np.zeros(9, int)]
    weights = flat[0].numpy()
    gammas = 1 - alpha[group] * np.diag(np.linalg.inv(beta * j @ j.T + np.diag(alpha[group])))
    common = gammas.sum() / (2 * weights @ weights)
    expected = (np.bincount(group, gammas) + 0.05) / (2 * np.bincount(group, weights**2) + 0.05 / common)
    solver.run(1)
    np.testing.assert_allclose(solver.alpha[0], expected, rtol=1e-6)
