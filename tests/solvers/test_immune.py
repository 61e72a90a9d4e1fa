import numpy as np
import pytest
import torch

from bptorch import reference
from bptorch.data.dataset import Dataset
from bptorch.data.functions import FUNCTIONS
from bptorch.fitting.fit import fit
from bptorch.solvers.immune import Immune, concentration, selection_odds


def test_selection_rewards_affinity_and_penalises_concentration():
    population = torch.tensor([[[0.0], [0.01], [0.02], [5.0]]])
    _, crowding = concentration(torch.cdist(population, population))
    assert crowding.tolist() == [[0.75, 0.75, 0.75, 0.25]]
    errors = torch.tensor([[1.0, 2, 3, 4]])
    plain, immune = (selection_odds(errors, crowding, penalty)[0] for penalty in (0, 1))
    assert plain.tolist() == sorted(plain.tolist(), reverse=True)
    assert (immune[3] / immune[0]).item() == pytest.approx(3 * (plain[3] / plain[0]).item())


def test_fitness_is_the_reference_error_on_training_rows_and_the_best_is_never_lost(job):
    solver = job(Immune, average=0.0)
    best = solver.run(20)[:, :, 2]
    assert (np.diff(best, axis=0) <= 0).all() and (best[-1] < best[0]).all()
    objective = solver.objective
    member = 1
    antibody = 17
    layers = solver.network.member(member, solver.population[:, antibody])
    rows = objective.trains_on(slice(None))[member]
    errors = map(
        reference.Network(layers, "tanh", "linear").error,
        objective.x[rows].numpy(),
        objective.t[rows].numpy(),
    )
    assert solver.errors[member, antibody].item() == pytest.approx(np.mean(list(errors)))


def test_nearly_every_population_solves_xor(settings):
    xor = FUNCTIONS["xor"]()
    shape = {
        "model_hidden": [2],
        "model_activation": "sigmoid",
        "model_output": "sigmoid",
        "model_scale": False,
    }
    rest = {"model_members": 100, "stop_sse": 0.009, "stop_patience": None, "prune_name": "none"}
    members = fit(
        Dataset.of(xor.inputs, xor.targets, "regression"), settings(solver_name="iga", **shape, **rest)
    ).members
    assert sum(member.stop_reason == "goal" for member in members) >= 95
