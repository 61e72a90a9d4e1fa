"""Levenberg-Marquardt, with or without Bayesian regularisation."""

import torch
from torch import Tensor

from bptorch.errors import Limit
from bptorch.nn.sizing import weight_count
from bptorch.solvers.base import Solver
from bptorch.solvers.hyperparameters import Hyperparameters
from bptorch.solvers.levenberg.jacobian import normal_equations
from bptorch.solvers.levenberg.symmetric import cholesky, inverse_diagonal, solve
from bptorch.solvers.progress import Stop, stored

WEIGHTS = Limit(3_000, "weights")  # of one member: an epoch factorises a square matrix of this size
FIRST_DAMPING, LEAST_DAMPING, MOST_DAMPING = 0.005, 1e-12, 1e10
# α until the evidence is first weighed, and the epochs before that. Weighed at once, the evidence of a poor
# fit shrinks the weights, and costs dozens of epochs. Classes that separate need their weights held early.
FIRST_ALPHA, WARM_UP = 0.001, 10
SOFTMAX_ALPHA, SOFTMAX_WARM_UP = 0.01, 1
_POOLED = 0.05  # the weights' worth of evidence that an input's α takes from the common one
_CONVERGED = 1e-9  # a relative fall in the cost that is not worth another epoch
_EXACT = 1e-14  # an error at which the evidence would only go on raising β
_GROUP, _GROUP_VALUES = 4, 2**18  # members that step together on a CPU, and the values of their JᵀJ
_GPU_GROUP_VALUES = 2**27


class LevenbergMarquardt(Solver):
    """Minimises ``β·SSE + α·SSW`` by steps ``(β·JᵀJ + (α + μ)·I)⁻¹·g``. An epoch is one accepted step.

    Under softmax, twice the cross-entropy stands for SSE and β stays at ½. With ``relevance``, each feature's
    outgoing weights have an α of their own.
    """

    curves = (*Solver.curves, "damping", "effective_weights")
    uses = ("model.init", "model.init_scale", "solver.bayesian", "solver.relevance", "solver.start")
    double, usual_patience = True, 40

    @classmethod
    def step_work(cls, settings: Hyperparameters, weights: int, rows: int) -> int:
        return rows * weights // 100  # a GPU gains less in float64, and is waited for at every step

    @classmethod
    def check_size(cls, settings: Hyperparameters, members: int, sizes: list[int], rows: int) -> None:
        super().check_size(settings, members, sizes, rows)
        advice = "For more, use solver=bp or solver=auto; or lower model.hidden."
        WEIGHTS.check(weight_count(sizes), "Each network of solver=lm", advice)

    def prepare(self) -> None:
        bayesian, flat = self.settings.bayesian, self.network.flatten()
        softmax = self.network.output == "softmax"
        self.label = "Levenberg-Marquardt with Bayesian regularisation" if bayesian else "Levenberg-Marquardt"
        self.error = self.progress.first_error.clone()
        self.damping = torch.full_like(self.error, FIRST_DAMPING)
        self.alpha = torch.full_like(self.error, (SOFTMAX_ALPHA if softmax else FIRST_ALPHA) * bayesian)
        # Each weight's α, by its position: the first is for all that have none of their own.
        self.prior = torch.zeros(flat.shape[1], dtype=torch.int64, device=flat.device)
        if bayesian and self.settings.relevance:
            inputs, nodes = self.network.sizes[:2]
            self.prior[: inputs * nodes] = torch.arange(1, inputs + 1).repeat(nodes)
            self.alpha = self.alpha[:, None].repeat(1, inputs + 1)
            self.label += " for each input"
        self.warm_up = SOFTMAX_WARM_UP if softmax else WARM_UP
        self.beta = torch.full_like(self.error, 0.5 if softmax else 1.0)
        self.gamma = torch.full_like(self.error, torch.nan)
        values = _GROUP_VALUES if flat.is_cpu else _GPU_GROUP_VALUES
        self.group = max(1, min(values // flat.shape[1] ** 2, _GROUP if flat.is_cpu else len(flat)))

    def state(self) -> dict[str, Tensor]:
        return stored(self, "", "error damping alpha beta gamma")

    def restart(self, members: Tensor) -> None:
        self.error[members] = self.objective.train_error(self.network)[members]
        self.damping[members] = self.damping[members].clamp(max=1.0)

    def epoch(self) -> tuple[Tensor, ...]:
        flat, ending = self.network.flatten(), torch.zeros_like(self.progress.stop)
        groups = [one for one in self.progress.running.nonzero()[:, 0].split(self.group) if len(one)]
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
        validation = self.progress.end_epoch(self.network, self.objective, self.error, ending)
        return self.error, validation, self.damping, self.gamma

    @torch.inference_mode()
    def _step(
        self, members: Tensor, flat: Tensor, state: dict[str, Tensor]
    ) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
        """These members' new weights, why they can go no further, and their new state."""
        network, objective, mask = self.network, self.objective, self.network.mask[members]
        rows = objective.train_counts[members]
        own = {name: values[members] for name, values in state.items()}
        weights = objective.of_members(members).trains_on(slice(None)) * objective.weight
        gram, descent = normal_equations(network, flat, mask, objective.x, objective.t, weights)
        begun = self.progress.epochs[members] >= self.warm_up
        if self.settings.bayesian and begun.any():
            residuals = ((weights > 0) * (~objective.t.isnan()).sum(1)).sum(1)
            self._weigh_evidence(own, gram, flat, rows, residuals, begun)
        alpha, beta, damping, error = self._alphas(own), own["beta"], own["damping"], own["error"]
        descent = descent - alpha / beta[:, None] * flat
        scale, ridge = 2 * rows * beta, alpha / beta[:, None]
        before = scale * error + (alpha * flat.square()).sum(1)

        trying, after = torch.ones_like(begun), before
        while trying.any():
            some = slice(None) if trying.all() else trying
            factor, exists = cholesky(gram[some], (ridge + (damping / beta)[:, None])[some])
            trial, trial_error = flat.clone(), error.clone()
            trial[some] += solve(factor, descent[some]).where(exists[:, None], torch.nan)
            trial_error[some] = objective.of_members(members[some]).train_error(
                network, trial[some], mask[some]
            )
            cost = scale * trial_error + (alpha * trial.square()).sum(1)
            won = trying & (cost < before)
            flat, error, after = (
                trial.where(won[:, None], flat),
                trial_error.where(won, error),
                cost.where(won, after),
            )
            damping = (damping / 10).where(won, (damping * 10).where(trying, damping))
            trying &= ~won & (damping <= MOST_DAMPING)
        settled = (before - after <= _CONVERGED * before) | ((error < _EXACT) & self.settings.bayesian)
        reason = torch.where(settled, Stop.CONVERGED, Stop.RUNNING)
        reason = reason.masked_fill(damping > MOST_DAMPING, Stop.STALLED)
        return flat, reason, own | {"error": error, "damping": damping.clamp(min=LEAST_DAMPING)}

    def _alphas(self, own: dict[str, Tensor]) -> Tensor:
        """(members, weights)"""
        return own["alpha"].reshape(len(own["beta"]), -1)[:, self.prior]

    def _weigh_evidence(
        self,
        own: dict[str, Tensor],
        gram: Tensor,
        flat: Tensor,
        rows: Tensor,
        residuals: Tensor,
        begun: Tensor,
    ) -> None:
        """MacKay's re-estimate of γ, α and β."""
        ratio = self._alphas(own) / own["beta"][:, None]
        factor, exists = cholesky(gram, ratio)
        totals = flat.new_zeros(len(flat), int(self.prior.max()) + 1)
        gammas = totals.index_add(1, self.prior, 1 - ratio * inverse_diagonal(factor))
        squares = totals.index_add(1, self.prior, flat.square())
        gamma = gammas.sum(1).clamp(min=0.5).minimum(residuals - 0.5)
        alpha = gamma / (2 * squares.sum(1)).clamp(min=1e-12)
        if own["alpha"].ndim > 1:  # each leans a little towards the common α
            alpha = (gammas.clamp(min=0) + _POOLED) / (2 * squares + _POOLED / alpha[:, None])
        estimates = {"gamma": gamma, "alpha": alpha}
        if self.network.output != "softmax":
            estimates["beta"] = (residuals - gamma) / (4 * rows * own["error"]).clamp(min=1e-20)
        for name, estimate in estimates.items():
            valid = (begun & exists).view(-1, *[1] * (estimate.ndim - 1)) & estimate.isfinite()
            own[name] = torch.where(valid, estimate, own[name])
