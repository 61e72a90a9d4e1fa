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
FIRST_DAMPING = 0.005
LEAST_DAMPING = 1e-12
MOST_DAMPING = 1e10
# The starting α, and the epochs before α is first re-estimated. Re-estimating it from a poor fit shrinks the
# weights and costs dozens of epochs. Separable classes need their weights regularised early.
FIRST_ALPHA = 0.001
WARM_UP = 10
SOFTMAX_ALPHA = 0.01
SOFTMAX_WARM_UP = 1
_POOLED = 0.05  # the shrinkage of an input's α towards the common α, as a number of effective weights
_CONVERGED = 1e-9  # a relative fall in the cost that is not worth another epoch
_EXACT = 1e-14  # an error so small that each re-estimate would only raise β further
_GROUP = 4  # the most members that step together on a CPU
_GROUP_VALUES = 2**18  # the most entries in a group's JᵀJ on a CPU
_GPU_GROUP_VALUES = 2**27


class LevenbergMarquardt(Solver):
    """Minimises ``β·SSE + α·SSW`` by steps ``(β·JᵀJ + (α + μ)·I)⁻¹·g``. An epoch is one accepted step.

    Under softmax, twice the cross-entropy stands for SSE and β stays at ½. With ``relevance``, each feature's
    outgoing weights have a separate α (automatic relevance determination).
    """

    curves = (*Solver.curves, "damping", "effective_weights")
    uses = ("model.init", "model.init_scale", "solver.bayesian", "solver.relevance", "solver.start")
    double = True
    usual_patience = 40

    @classmethod
    def step_work(cls, settings: Hyperparameters, weights: int, rows: int) -> int:
        return rows * weights // 100  # a GPU gains less in float64, and is waited for at every step

    @classmethod
    def check_size(cls, settings: Hyperparameters, members: int, sizes: list[int], rows: int) -> None:
        super().check_size(settings, members, sizes, rows)
        advice = "For more, use solver=bp or solver=auto; or lower model.hidden."
        WEIGHTS.check(weight_count(sizes), "Each network of solver=lm", advice)

    def prepare(self) -> None:
        bayesian = self.settings.bayesian
        flat = self.network.flatten()
        softmax = self.network.output == "softmax"
        self.label = "Levenberg-Marquardt with Bayesian regularisation" if bayesian else "Levenberg-Marquardt"
        self.error = self.progress.first_error.clone()
        self.damping = torch.full_like(self.error, FIRST_DAMPING)
        alpha = SOFTMAX_ALPHA if softmax else FIRST_ALPHA
        self.alpha = torch.full_like(self.error, alpha if bayesian else 0.0)
        # For each weight, the index of its α. Index 0 is for all weights that have no separate α.
        self.prior = torch.zeros(flat.shape[1], dtype=torch.int64, device=flat.device)
        if bayesian and self.settings.relevance:
            inputs, nodes = self.network.sizes[:2]
            self.prior[: inputs * nodes] = torch.arange(1, inputs + 1).repeat(nodes)
            self.alpha = self.alpha[:, None].repeat(1, inputs + 1)
            self.label = "Levenberg-Marquardt with Bayesian regularisation for each input"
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
        flat = self.network.flatten()
        ending = torch.zeros_like(self.progress.stop)
        groups = [group for group in self.progress.running.nonzero()[:, 0].split(self.group) if len(group)]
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
        """These members' new weights, their reasons to stop (or RUNNING), and their new state."""
        network = self.network
        objective = self.objective
        mask = self.network.mask[members]
        rows = objective.train_counts[members]
        group_state = {name: values[members] for name, values in state.items()}
        weights = objective.of_members(members).trains_on(slice(None)) * objective.weight
        gram, descent = normal_equations(network, flat, mask, objective.x, objective.t, weights)
        begun = self.progress.epochs[members] >= self.warm_up
        if self.settings.bayesian and begun.any():
            residuals = ((weights > 0) * (~objective.t.isnan()).sum(1)).sum(1)
            self._reestimate(group_state, gram, flat, rows, residuals, begun)
        alpha = self._alphas(group_state)
        beta = group_state["beta"]
        damping = group_state["damping"]
        error = group_state["error"]
        descent = descent - alpha / beta[:, None] * flat
        scale = 2 * rows * beta
        ridge = alpha / beta[:, None]
        before = scale * error + (alpha * flat.square()).sum(1)

        trying = torch.ones_like(begun)
        after = before
        while trying.any():
            subset = slice(None) if trying.all() else trying
            factor, exists = cholesky(gram[subset], (ridge + (damping / beta)[:, None])[subset])
            trial, trial_error = flat.clone(), error.clone()
            trial[subset] += solve(factor, descent[subset]).where(exists[:, None], torch.nan)
            trial_error[subset] = objective.of_members(members[subset]).train_error(
                network, trial[subset], mask[subset]
            )
            cost = scale * trial_error + (alpha * trial.square()).sum(1)
            accepted = trying & (cost < before)
            flat = trial.where(accepted[:, None], flat)
            error = trial_error.where(accepted, error)
            after = cost.where(accepted, after)
            damping = (damping / 10).where(accepted, (damping * 10).where(trying, damping))
            trying &= ~accepted & (damping <= MOST_DAMPING)
        settled = (before - after <= _CONVERGED * before) | ((error < _EXACT) & self.settings.bayesian)
        reason = torch.where(settled, Stop.CONVERGED, Stop.RUNNING)
        reason = reason.masked_fill(damping > MOST_DAMPING, Stop.STALLED)
        return flat, reason, group_state | {"error": error, "damping": damping.clamp(min=LEAST_DAMPING)}

    def _alphas(self, group_state: dict[str, Tensor]) -> Tensor:
        """The α of each weight: (members, weights)."""
        return group_state["alpha"].reshape(len(group_state["beta"]), -1)[:, self.prior]

    def _sums_by_prior(self, values: Tensor) -> Tensor:
        """(members, weights) to (members, αs). On CUDA, ``index_add`` would add in a random order."""
        if self.alpha.ndim == 1:
            return values.sum(1, keepdim=True)
        inputs, nodes = self.network.sizes[:2]
        first, rest = values.tensor_split([inputs * nodes], dim=1)
        return torch.cat([rest.sum(1, keepdim=True), first.unflatten(1, (nodes, inputs)).sum(1)], dim=1)

    def _reestimate(
        self,
        group_state: dict[str, Tensor],
        gram: Tensor,
        flat: Tensor,
        rows: Tensor,
        residuals: Tensor,
        begun: Tensor,
    ) -> None:
        """Re-estimate γ, α and β by MacKay's evidence approximation."""
        ratio = self._alphas(group_state) / group_state["beta"][:, None]
        factor, exists = cholesky(gram, ratio)
        gammas = self._sums_by_prior(1 - ratio * inverse_diagonal(factor))
        squares = self._sums_by_prior(flat.square())
        gamma = gammas.sum(1).clamp(min=0.5).minimum(residuals - 0.5)
        alpha = gamma / (2 * squares.sum(1)).clamp(min=1e-12)
        if group_state["alpha"].ndim > 1:  # each input's α is shrunk a little towards the common α
            alpha = (gammas.clamp(min=0) + _POOLED) / (2 * squares + _POOLED / alpha[:, None])
        estimates = {"gamma": gamma, "alpha": alpha}
        if self.network.output != "softmax":
            estimates["beta"] = (residuals - gamma) / (4 * rows * group_state["error"]).clamp(min=1e-20)
        for name, estimate in estimates.items():
            valid = (begun & exists).view(-1, *[1] * (estimate.ndim - 1)) & estimate.isfinite()
            group_state[name] = torch.where(valid, estimate, group_state[name])
