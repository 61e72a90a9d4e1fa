from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist

from bptorch import BPRegressor, load
from bptorch.errors import InputError
from bptorch.model.domain import Domain
from bptorch.model.uncertainty import Uncertainty

pytestmark = pytest.mark.slow


def test_the_best_row_is_the_models_own_optimum(reactor):
    found = load(reactor.to_bytes()).optimise(maximise="yield")
    levels = np.linspace(55, 85, 61), np.linspace(2, 4, 41), range(3, 7), ["iron", "nickel"]
    grid = pd.MultiIndex.from_product(levels, names=reactor.input_names).to_frame(index=False)
    assert found.predicted_yield[0] >= reactor.predict(grid)[:, 0].max() - 1e-6
    assert (found.baffles[0], found.catalyst[0]) == (4, "nickel") and abs(found.time[0] - 3) < 0.2
    np.testing.assert_allclose(found[["predicted_yield", "predicted_cost"]], reactor.predict(found))
    np.testing.assert_allclose(found.lower_90_cost, reactor.predict_interval(found)[0][:, 1])
    assert len(found) == 5 and found.predicted_yield.is_monotonic_decreasing and (found.warning == "").all()
    places = reactor.read(found) / [*(item.high - item.low for item in reactor.inputs[:3]), 1]
    assert pdist(places, "chebyshev").min() > 0.199
    assert f"{reactor.targets.measured[0][1]:.6g}" in found.attrs["notes"][0]


def test_conditions_on_inputs_and_several_targets_hold(reactor):
    where = ["yield>=88", "catalyst!=nickel", "2.5<=TIME<=4", "heat <= 20*time + 5"]
    found = reactor.optimise(minimise="cost + 0.5*baffles", where=where)
    assert (found.predicted_yield >= 88).all() and found.predicted_yield[0] < 88.001
    assert "nickel" not in set(found.catalyst) and found.time.between(2.5, 4).all()
    assert (found["heat (°C)"] <= 20 * found.time + 5 + 1e-5).all()
    np.testing.assert_allclose(found.objective, found.predicted_cost + 0.5 * found.baffles)


def test_conditions_alone_are_met(reactor):
    found = reactor.optimise(where="[yield=85, catalyst=red, copper, time=2.25]")
    np.testing.assert_allclose(found.predicted_yield, 85, atol=0.04)
    assert set(found.catalyst) == {"red, copper"} and set(found.time) == {2.25} and len(found) > 1


@pytest.mark.parametrize("whole", [None, []])
def test_a_mixture_keeps_its_total(mixture, whole):
    parts = mixture.optimise(maximise="strength", whole=whole)[["sand", "clay", "lime"]]
    np.testing.assert_allclose(parts.sum(axis=1), 100, atol=1e-5)
    assert (parts % 1 == 0).all(axis=None) == (whole is None) and len(parts) > 2


def test_extrapolating_leaves_the_applicability_domain_and_says_so(mixture):
    found = mixture.optimise(maximise="sand + clay + lime", where="age=12", extrapolate=True)
    assert found.objective[0] > 200 and found.age[0] == 12 and "age" in found.warning[0]


def test_correlated_inputs_stay_correlated():
    rng = np.random.default_rng(0)
    x = pd.DataFrame({"a": (a := rng.uniform(0, 1, 80)), "b": a + rng.uniform(-0.1, 0.1, 80)})
    model = BPRegressor(hidden=[3]).fit(x, x.a - x.b).model_
    assert model.optimise(maximise="a - b").objective[0] == pytest.approx((x.a - x.b).max(), abs=0.02)


def test_a_class_is_sought_or_required(grades):
    assert grades.optimise(maximise="1").a[0] == pytest.approx(0.5, abs=0.08)
    edge = grades.optimise(minimise="a", where="grade=2")
    assert set(edge.predicted_grade) == {2} and edge.a[0] == pytest.approx(0.65, abs=0.05)
    assert grades.optimise(minimise="a", where="P(2)>=0.8").probability_2[0] == pytest.approx(0.8, abs=1e-4)


@pytest.mark.parametrize(
    ("where", "message"),
    [
        (["yield>=99", "time<=2"], r"yield>=99 cannot be met together with time<=2.*yield = 9[12]\."),
        (["yield>=80", "time=40"], r"condition time=40 cannot be met,.*time = 5\.9"),
        (["time>=4", "time<=3"], r"time<=3 cannot be met together with time>=4.*time = 4\."),
        (["catalyst=iron", "catalyst=nickel"], "catalyst=nickel cannot be met together with catalyst=iron"),
    ],
)
def test_a_condition_that_cannot_be_met_is_named_with_the_nearest_value(reactor, where, message):
    with pytest.raises(InputError, match=message):
        reactor.optimise(minimise="cost", where=where)


def test_a_model_that_lacks_the_summaries_says_so(mixture):
    inputs = [replace(item, whole=None) for item in mixture.inputs]
    bare = replace(
        mixture, schema=replace(mixture.schema, inputs=inputs), uncertainty=Uncertainty(), domain=Domain()
    )
    with pytest.warns(UserWarning, match="does not record") as caught:
        found = bare.optimise(maximise="strength", where="sand + clay + lime = 100")
    assert all(
        text in " ".join(str(warning.message) for warning in caught)
        for text in ("mixture", "whole", "intervals")
    )
    np.testing.assert_allclose(found.sand + found.clay + found.lime, 100)


def test_the_file_holds_no_row_even_of_replicates_and_stays_small():
    rng = np.random.default_rng(0)
    settings = rng.uniform(0, 1, (12, 3))
    sizes = []
    for x in (settings.repeat(6, axis=0), rng.uniform(0, 1, (20_000, 3))):
        model = BPRegressor(hidden=[2], max_epochs=2).fit(x, x.sum(axis=1)).model_
        middles = model.domain.clusters.middles * x.std(axis=0) + x.mean(axis=0)
        assert np.abs(middles[:, None] - x[:100]).max(axis=2).min() > 1e-3
        sizes.append(len(model.to_bytes()))
    assert sizes[1] < 70_000
