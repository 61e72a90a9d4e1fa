import copy
import inspect

import pytest
import torch
from torch.optim import lr_scheduler

from bptorch import ManualSGD


def weight_and_optimiser(**options):
    weight = torch.nn.Parameter(torch.tensor([1.0], dtype=torch.float64))
    return weight, ManualSGD([weight], **options)


def step(weight, optimiser, gradient):
    weight.grad = torch.full_like(weight, gradient)
    optimiser.step()


def test_momentum_carries_the_last_step_and_not_the_last_gradient():
    weight, optimiser = weight_and_optimiser(lr=0.1, momentum=0.5)
    step(weight, optimiser, 2)
    optimiser.param_groups[0]["lr"] = 0.01
    step(weight, optimiser, 2)
    assert weight.item() == pytest.approx(1 - 0.2 - (0.02 + 0.1))


@pytest.mark.parametrize(
    ("rule", "error", "rate", "undone"),
    [
        ("guarded", 0.8, 0.2 + 0.1 * 0.25, False),
        ("guarded", 0.1, 0.3, False),
        ("guarded", 1.1, 0.1, True),
        ("guarded", float("nan"), 0.1, True),
        ("printed", 0.8, 0.2 - 0.1 * 0.25, False),
        ("printed", 2.0, 0.25, False),
        ("multiplicative", 0.8, 0.21, False),
        ("multiplicative", 1.02, 0.2, False),
        ("multiplicative", 1.1, 0.14, True),
        ("off", 9.0, 0.2, False),
    ],
)
def test_rate_rules(rule, error, rate, undone):
    weight, optimiser = weight_and_optimiser(lr=0.2, adapt=rule, adapt_step=0.1, tolerance=1.04)
    optimiser.end_epoch(1.0)
    step(weight, optimiser, 1)
    assert bool(optimiser.end_epoch(error)) == undone
    assert optimiser.param_groups[0]["lr"] == pytest.approx(rate)
    assert weight.item() == pytest.approx(1 if undone else 0.8)


def test_an_undo_clears_a_step_that_is_not_a_number():
    weight, optimiser = weight_and_optimiser(lr=0.2, momentum=0.9)
    step(weight, optimiser, float("nan"))
    optimiser.end_epoch(1.0)
    step(weight, optimiser, 1)
    assert weight.item() == pytest.approx(0.9)


def test_in_a_plain_loop_too_high_a_rate_is_lowered_and_a_saved_state_resumes_exactly():
    x = torch.linspace(-3, 3, 40)[:, None]
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Linear(1, 12), torch.nn.Tanh(), torch.nn.Linear(12, 1))

    def train(model, optimiser, epochs):
        for _ in range(epochs):
            optimiser.zero_grad()
            (model(x) - x.sin()).square().mean().backward()
            optimiser.step()
            optimiser.end_epoch(error := (model(x) - x.sin()).square().mean())
        return error.item()

    optimiser = ManualSGD(model.parameters(), lr=1.0, momentum=0.9, adapt_step=0.1, tolerance=1.04)
    train(model, optimiser, 100)
    twin = copy.deepcopy(model)
    resumed = ManualSGD(twin.parameters())
    resumed.load_state_dict(copy.deepcopy(optimiser.state_dict()))
    assert train(model, optimiser, 600) == train(twin, resumed, 600) < 1e-3


@pytest.mark.parametrize("members", [None, 3])
@pytest.mark.parametrize(
    "schedule",
    [
        lambda optimiser: lr_scheduler.StepLR(optimiser, 2, 0.5),
        lambda optimiser: lr_scheduler.CosineAnnealingLR(optimiser, 4),
        lambda optimiser: lr_scheduler.LambdaLR(optimiser, lambda epoch: epoch / 5),
        lambda optimiser: lr_scheduler.OneCycleLR(
            optimiser, 0.5, total_steps=9, base_momentum=0, max_momentum=0
        ),
        lambda optimiser: lr_scheduler.ReduceLROnPlateau(optimiser, patience=1),
    ],
)
def test_torchs_schedulers_act_as_on_sgd(members, schedule):
    def trained(kind, **options):
        weight = torch.nn.Parameter(torch.ones(3, 2, dtype=torch.float64))
        scheduler = schedule(optimiser := kind([weight], lr=0.1, momentum=0, **options))
        for _ in range(7):
            step(weight, optimiser, 1)
            getattr(optimiser, "end_epoch", id)(1.0)
            if isinstance(scheduler, lr_scheduler.ReduceLROnPlateau):
                scheduler.step(1.0)
            else:
                scheduler.step()
        return weight.detach()

    torch.testing.assert_close(trained(ManualSGD, adapt="off", members=members), trained(torch.optim.SGD))


def test_a_scheduler_scales_each_members_adapted_rate_and_a_saved_state_has_them_all():
    weight = torch.nn.Parameter(torch.ones(2, 1))
    scheduler = lr_scheduler.StepLR(optimiser := ManualSGD([weight], 0.2, adapt_step=0.1, members=2), 1, 0.5)
    for errors in ([1.0, 1.0], [0.8, 9.0]):
        step(weight, optimiser, 1)
        optimiser.end_epoch(torch.tensor(errors))
    scheduler.step()
    (resumed := ManualSGD([weight], members=2)).load_state_dict(saved := optimiser.state_dict())
    for rates in (optimiser.rates(), saved["param_groups"][0]["lr"], resumed.rates()):
        assert rates.tolist() == pytest.approx([0.225 / 2, 0.1 / 2])


def test_every_argument_is_documented():
    assert all(f"{name}: " in ManualSGD.__doc__ for name in inspect.signature(ManualSGD).parameters)
