"""The list of operations itself: its gradient, and that every walker knows every kind."""

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from bptorch import BPRegressor
from bptorch.model.graph import SLOPES
from bptorch.model.operations import FUNCTIONS


def test_the_cases_try_every_kind_of_operation(cases):
    used = {operation.kind for case in cases.values() for operation in case.model.operations[1:]}
    used |= {"smallest"}  # only intervals use it; see tests/export/test_intervals.py
    assert used == set(FUNCTIONS) == set(SLOPES)


@pytest.mark.parametrize(
    "name", ["targets", "bounded", "odd_classes", "clipped", "forecast", "blend", "blend_of_classes"]
)
def test_the_gradient_equals_finite_differences(cases, name):
    model = cases[name].model
    rows = cases[name].rows[3:9]
    found = model.gradient(rows)
    for position, item in enumerate(model.inputs):
        expected = 0
        if not item.categories:
            step = 1e-6 * item.scale
            above, below = (
                model.values(rows.assign(**{item.name: rows[item.name] + h})) for h in (step, -step)
            )
            expected = (above - below) / (2 * step)
        np.testing.assert_allclose(found[..., position], expected, rtol=1e-5, atol=1e-7)


def test_an_array_is_read_as_a_frame_is(wavy):
    x, y = wavy()
    model = BPRegressor([3], members=2, max_epochs=5).fit(x, y.y).model_
    for odd in (0.5, -999, np.nan):
        rows = x[:3].assign(b=[0, 1, odd])
        assert model.predict(rows.to_numpy()).tolist() == pytest.approx(model.predict(rows), abs=1e-12)


def test_many_values_get_the_same_tanh_as_few():
    x = np.r_[np.linspace(-25, 25, 5001), 0, 1e-300, -1e308, 1e308, np.inf, -np.inf, np.nan]
    with np.errstate(all="raise"):
        found = FUNCTIONS["tanh"](x)
    np.testing.assert_allclose(found, np.tanh(x), rtol=0, atol=4e-16)


def test_many_rows_in_threads_get_the_values_of_few(case, monkeypatch):
    monkeypatch.setattr("bptorch.model.graph._CHUNK_VALUES", 1)
    numbers = case.model.read(case.rows[3:13])
    with threadpool_limits(2):
        many = case.model.values(np.tile(numbers, (130, 1)))
    np.testing.assert_allclose(many, np.tile(case.model.values(numbers), (130, 1)), rtol=1e-10, atol=1e-12)
