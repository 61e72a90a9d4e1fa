"""Gradient descent with momentum and an adaptive rate, as the textbooks write it."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import Optimizer, ParamsT

from bptorch.nn.rate_rules import must_undo, next_rate
from bptorch.settings import PLAIN, RATE_RULES, SolverSettings, check_choice, check_number

_LEAST_RATE = 1e-10  # replaces a scheduler's 0, which would lose the ratios between the members' rates


def _along(values: Tensor, parameter: Tensor) -> Tensor:
    """Reshape one value per member so that it can broadcast over a parameter."""
    return values.reshape(values.shape + (1,) * (parameter.ndim - values.ndim))


class ManualSGD(Optimizer):
    """Gradient descent with classical (heavy-ball) momentum and an adaptive learning rate.

    Each update is eq. 5: ``ΔW = -η·∂E/∂W + α·ΔW``, then ``W = W + ΔW``.

    The state is the last step ΔW. ``torch.optim.SGD`` keeps gradients instead, so the two differ as soon
    as η changes. Call ``end_epoch`` with each epoch's error to adapt η. Schedulers change ``lr`` as usual.

    Args:
        params: Parameters or groups of them. As η adapts, each group keeps its ratio to the first.
        lr: The learning rate η at the start, above 0 and at most 1.
        momentum: α, at least 0 and below 1.
        adapt: The rule for η: "guarded", "printed", "multiplicative" or "off".
        adapt_step: The step a of eq. 6, which "guarded" and "printed" use.
        tolerance: "guarded" and "multiplicative" undo an epoch whose error is more than this many times
            the previous error.
        members: The number of independent networks along the first dimension of every parameter, if any.
            Each has its own rate: see ``rates``. A group's ``lr`` is their mean, and changing it scales
            them all.
        backend: An implementation of whole epochs, such as the compiled kernel, for ``step(epochs=n)``.
            It works on this optimiser's state and settings, and computes the gradients itself.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float = PLAIN["rate"],
        momentum: float = PLAIN["momentum"],
        *,
        adapt: str = SolverSettings.adapt,
        adapt_step: float = SolverSettings.adapt_step,
        tolerance: float = SolverSettings.tolerance,
        members: int | None = None,
        backend: Callable[[int], Any] | None = None,
    ) -> None:
        check_choice("adapt", adapt, RATE_RULES)
        check_number("adapt_step", adapt_step, 0, 1)
        check_number("tolerance", tolerance, 1, ends="[)")
        rule = {"adapt": adapt, "adapt_step": adapt_step, "tolerance": tolerance}
        super().__init__(params, {"lr": lr, "momentum": momentum, "members": members, **rule})
        self.backend = backend
        # Kept in a group, because load_state_dict would round the state to the parameters' precision.
        lead = self.param_groups[0]
        lead["error"] = self._per_member(torch.nan)
        lead["rejected"] = self._per_member(torch.nan)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"backend": self.backend}

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        super().add_param_group(param_group)
        group = self.param_groups[-1]
        check_number("lr", group["lr"], 0, 1, "(]")
        check_number("momentum", group["momentum"], 0, 1, "[)")
        if group["members"] is not None:
            if any(parameter.shape[:1] != (group["members"],) for parameter in group["params"]):
                raise ValueError(f"Every parameter's first dimension must be members={group['members']}.")
            group["rates"] = self._per_member(group["lr"])
            group["mean_rate"] = group["lr"]

    def rates(self, index: int = 0) -> Tensor:
        """Return each member's η. With ``members``, the result may be changed in place.

        Args:
            index: The position of the parameter group.
        """
        group = self.param_groups[index]
        if group["members"] is None:
            return self._per_member(group["lr"])
        if group["lr"] != group["mean_rate"]:
            group["rates"] *= max(group["lr"], _LEAST_RATE) / max(group["mean_rate"], _LEAST_RATE)
            group["mean_rate"] = group["lr"]
        return group["rates"]

    def state_dict(self) -> dict[str, Any]:
        """With ``members``, a group's ``lr`` is saved as each member's own rate."""
        saved = super().state_dict()
        for index, group in enumerate(saved["param_groups"]):
            if group.pop("rates", None) is not None:
                group["lr"] = self.rates(index).clone()
        return saved

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        for group in self.param_groups:
            group |= {key: self._per_member(group[key]) for key in ("error", "rejected") if key in group}
            if group["members"]:
                group["rates"] = self._per_member(group["lr"])
                group["lr"] = group["mean_rate"] = float(group["rates"].mean())

    def last_step(self, parameter: Tensor) -> Tensor:
        """Return the last step ΔW, which may be changed in place.

        Args:
            parameter: One of this optimiser's parameters.
        """
        state = self.state[parameter]
        if "last_step" not in state:
            state["last_step"] = torch.zeros_like(parameter)
        return state["last_step"]

    def begin_epoch(self) -> None:
        """Save the weights for an undo, once per epoch. ``update`` calls this itself."""
        for group in self.param_groups:
            for weight in group["params"]:
                if group["adapt"] != "off" and "epoch_start" not in self.state[weight]:
                    self.state[weight]["epoch_start"] = weight.detach().clone()

    def step(self, closure: Callable[[], Any] | None = None, *, epochs: int | None = None) -> Any:
        """Make one ``update``, or run whole epochs on the back end.

        Args:
            closure: Computes the loss and its gradients, as for any torch optimiser.
            epochs: If given, the optimiser's ``backend`` runs up to this many epochs instead of one update.

        Returns:
            The loss from ``closure``, if there is one. With ``epochs``, the learning curves of those epochs.
        """
        with torch.enable_grad():
            loss = closure() if closure else None
        if epochs is None:
            self.update()
            return loss
        if self.backend is None:
            raise ValueError("step(epochs=...) needs a backend. BPModule gives its optimiser one.")
        curves = self.backend(epochs)
        self._show_rates()
        return curves

    @torch.no_grad()
    def update(self, active: Tensor | None = None) -> None:
        """Apply eq. 5 with the current gradients.

        Args:
            active: A boolean for each member. The others keep both their weights and their ΔW. By default,
                all are active.
        """
        self.begin_epoch()
        for index, group in enumerate(self.param_groups):
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                step = self.last_step(weight)
                rate = _along(self.rates(index).to(weight), weight)
                if active is None:
                    weight.add_(step.mul_(group["momentum"]).addcmul_(rate, weight.grad, value=-1))
                else:
                    moves = _along(active, weight)
                    new = group["momentum"] * step - rate * weight.grad
                    torch.where(moves, new, step, out=step)
                    torch.where(moves, weight + new, weight, out=weight)

    @torch.no_grad()
    def end_epoch(
        self,
        error: float | Tensor,
        measure: Callable[[], float | Tensor] | None = None,
        *,
        active: Tensor | None = None,
    ) -> Tensor:
        """Adapt the rate to this epoch's error, and return which members' epochs were undone.

        An undo restores the weights that the epoch began with. Their error may be higher than the
        recorded one.

        Args:
            error: The training error of the epoch: a number, or with ``members`` one per member.
            measure: Returns the error of the current weights, and is used after an undo. Without it, an
                error that recurs at the lower rate is taken as the error of the restored weights. This
                prevents an endless series of undos.
            active: A boolean for each member. The others keep their weights, rate and recorded error. By
                default, all are active.
        """
        lead = self.param_groups[0]
        rule = lead["adapt"]
        tolerance = lead["tolerance"]
        previous = lead["error"]
        rejected = lead["rejected"]
        rate = self.rates()
        weights = [weight for group in self.param_groups for weight in group["params"]]
        error = self._per_member(error)
        for weight in weights:  # the epoch's last update comes after the last error that was summed
            error = error.where(weight.isfinite().reshape(*error.shape, -1).all(-1), torch.inf)
        if active is None:
            active = torch.ones_like(error, dtype=torch.bool)

        if measure is None:
            recurs = (error < tolerance * rejected) & (rejected < tolerance * error)
            previous = torch.where(recurs, error, previous)
        undone = must_undo(rule, error, previous, tolerance) & active
        for weight in weights:
            if (start := self.state[weight].pop("epoch_start", None)) is not None:
                torch.where(_along(undone, weight), start, weight, out=weight)
                self.last_step(weight).masked_fill_(_along(undone, weight), 0)

        adapted = next_rate(rule, rate, error, previous, undone, lead["adapt_step"]).where(active, rate)
        change = (adapted / rate).nan_to_num(1.0, 1.0)
        for index, group in enumerate(self.param_groups):
            new = self.rates(index) * change if index else adapted
            group |= {"rates": new} if lead["members"] else {"lr": float(new)}
        if self.backend is None:  # a back end's epochs must not wait for a GPU
            self._show_rates()
        if measure is not None and (not undone.is_cpu or undone.any()):  # ``any`` would wait for a GPU
            previous = torch.where(undone, self._per_member(measure()), previous)
        lead["error"] = torch.where(undone | ~active, previous, error)
        lead["rejected"] = error.where(undone, torch.nan)
        return undone

    def _show_rates(self) -> None:
        for index, group in enumerate(self.param_groups):
            if group["members"]:
                group["lr"] = group["mean_rate"] = float(self.rates(index).mean())

    def _per_member(self, value: float | Tensor) -> Tensor:
        lead = self.param_groups[0]
        values = torch.as_tensor(value, dtype=torch.float64, device=lead["params"][0].device).detach()
        return values.expand(lead["members"]).clone() if lead["members"] else values.reshape(())
