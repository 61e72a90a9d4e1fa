"""Levenberg-Marquardt, with or without Bayesian regularisation."""

import torch
from scipy.linalg.lapack import dtrtri
from torch import Tensor

from bptorch.solvers.base import Solver
from bptorch.solvers.jacobian import normal_equations
from bptorch.solvers.progress import Stop

FIRST_DAMPING, LEAST_DAMPING, MOST_DAMPING = 0.005, 1e-12, 1e10
FIRST_ALPHA = 0.01
_CONVERGED = 1e-9  # a relative fall in the objective that is not worth another epoch
_GROUP_VALUES = 2**18  # of the JᵀJ of members that step together on a CPU
_GPU_GROUP_VALUES = 2**27


def inverse_trace(factor: Tensor) -> Tensor:
    """tr((LLᵀ)⁻¹) for each Cholesky factor L."""
    if not factor.is_cpu:
        return torch.cholesky_inverse(factor).diagonal(dim1=1, dim2=2).sum(1)
    return factor.new_tensor([(dtrtri(one, lower=1)[0] ** 2).sum() for one in factor.numpy()])


def _factor(matrix: Tensor, diagonal: Tensor) -> tuple[Tensor, Tensor]:
    """The Cholesky factors of ``matrix + diagonal·I``, and which of them exist."""
    shifted = matrix.clone()
    shifted.diagonal(dim1=1, dim2=2).add_(diagonal[:, None])
    factor, failure = torch.linalg.cholesky_ex(shifted.mT)
    return factor, failure == 0


class LevenbergMarquardt(Solver):
    """Minimises ``β·SSE + α·SSW`` by steps ``(β·JᵀJ + (α + μ)·I)⁻¹·g``. An epoch is one accepted step.

    Under softmax, twice the cross-entropy stands for SSE and β stays at ½.
    """

    curves = (*Solver.curves, "damping", "effective_weights")

    def prepare(self) -> None:
        bayesian, flat = self.settings.bayesian, self.network.flatten()
        self.label = "Levenberg-Marquardt" + " with Bayesian regularisation" * bayesian
        self.error = self.problem.train_error(self.network)
        self.damping = torch.full_like(self.error, FIRST_DAMPING)
        self.alpha = torch.full_like(self.error, FIRST_ALPHA * bayesian)
        self.beta = torch.full_like(self.error, 0.5 if self.network.output == "softmax" else 1.0)
        self.gamma = torch.full_like(self.error, torch.nan)
        size = max(flat.shape[1] ** 2, flat.shape[1] * self.problem.t.numel() // 4)
        self.group = max(1, _GROUP_VALUES // size if flat.is_cpu else _GPU_GROUP_VALUES // flat.shape[1] ** 2)

    def state(self) -> dict[str, Tensor]:
        return {name: getattr(self, name) for name in ("error", "damping", "alpha", "beta", "gamma")}

    def restart(self, members: Tensor) -> None:
        self.error[members] = self.problem.train_error(self.network)[members]
        self.damping[members] = self.damping[members].clamp(max=1.0)

    def epoch(self) -> tuple[Tensor, ...]:
        flat, ending = self.network.flatten(), torch.zeros_like(self.progress.stop)
        groups = self.progress.running.nonzero()[:, 0].split(self.group)
        state = {name: values.clone() for name, values in self.state().items()}
        for members, (weights, reason, changed) in zip(
            groups,
            self.share_out(lambda members: self._step(members, flat[members], state), groups),
            strict=True,
        ):
            flat[members], ending[members] = weights, reason
            for name, values in changed.items():
                getattr(self, name)[members] = values
        self.network.assign(flat)
        validation = self.progress.end_epoch(self.network, self.problem, self.error, ending)
        return self.error, validation, self.damping, self.gamma

    @torch.no_grad()
    def _step(
        self, members: Tensor, flat: Tensor, state: dict[str, Tensor]
    ) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
        """These members' new weights, why they can go no further, and their new state."""
        network, problem, mask = self.network, self.problem.of_members(members), self.network.mask[members]
        own = {name: values[members] for name, values in state.items()}
        gram, descent = normal_equations(
            network, flat, mask, problem.x, problem.t, problem.trains_on(slice(None))
        )
        twice_rows = 2 * problem.train_counts
        if self.settings.bayesian:
            self._weigh_evidence(own, gram, flat, problem.train_counts, self.progress.epochs[members] > 0)
        alpha, beta, damping, error = own["alpha"], own["beta"], own["damping"], own["error"]
        descent = descent - (alpha / beta)[:, None] * flat
        before = after = beta * twice_rows * error + alpha * flat.square().sum(1)

        trying = torch.ones_like(members, dtype=torch.bool)
        while trying.any():
            factor, exists = _factor(gram, (alpha + damping) / beta)
            trial = flat + torch.cholesky_solve(descent[..., None], factor)[..., 0]
            trial_error = problem.train_error(network, trial, mask)
            objective = beta * twice_rows * trial_error + alpha * trial.square().sum(1)
            better = trying & exists & (objective < before)
            flat, error = torch.where(better[:, None], trial, flat), torch.where(better, trial_error, error)
            after = torch.where(better, objective, after)
            damping = torch.where(better, damping / 10, torch.where(trying, damping * 10, damping))
            trying &= ~better & (damping <= MOST_DAMPING)
        reason = torch.where(before - after <= _CONVERGED * before, Stop.CONVERGED, Stop.RUNNING)
        reason = reason.masked_fill(damping > MOST_DAMPING, Stop.STALLED)
        return flat, reason, own | {"error": error, "damping": damping.clamp(min=LEAST_DAMPING)}

    def _weigh_evidence(
        self, own: dict[str, Tensor], gram: Tensor, flat: Tensor, rows: Tensor, begun: Tensor
    ) -> None:
        """MacKay's re-estimate of γ, α and β. The random starting weights are no evidence."""
        ratio = own["alpha"] / own["beta"]
        factor, exists = _factor(gram, ratio)
        residuals = rows * self.problem.t.shape[1]
        gamma = (flat.shape[1] - ratio * inverse_trace(factor)).clamp(min=0.5).minimum(residuals - 0.5)
        estimates = {"gamma": gamma, "alpha": gamma / (2 * flat.square().sum(1)).clamp(min=1e-12)}
        if self.network.output != "softmax":
            estimates["beta"] = (residuals - gamma) / (4 * rows * own["error"]).clamp(min=1e-20)
        for name, estimate in estimates.items():
            own[name] = torch.where(begun & exists & estimate.isfinite(), estimate, own[name])
