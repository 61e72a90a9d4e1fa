import numpy as np
import pytest

from bptorch import BPRegressor, load
from bptorch.errors import InputError
from bptorch.model.ridge import RIDGES, ridge_layer


@pytest.mark.parametrize("points", [11, 21, 50])
@pytest.mark.parametrize("activation", ["tanh", "sigmoid"])
def test_as_many_unknowns_as_rows_fit_exactly_also_in_float32(tmp_path, points, activation):
    x = np.linspace(0, 2 * np.pi, points)[:, None]
    fitted = BPRegressor([points - 1], solver="direct", activation=activation).fit(x, np.sin(x[:, 0]))
    assert np.abs(fitted.predict(x) - np.sin(x[:, 0])).max() < 1e-6
    between = (x[1:] + x[:-1]) / 2
    assert np.abs(fitted.predict(between) - np.sin(between[:, 0])).max() < 0.05

    fitted.save(tmp_path / "model.safetensors")
    model = load(tmp_path / "model.safetensors")
    for member in model.members:
        member[:] = [layer._make(part.astype(np.float32) for part in layer) for layer in member]
    assert np.abs(model.predict(x) - np.sin(x[:, 0])).max() < 1e-4


def test_a_singular_system_says_so_and_gives_least_squares():
    x, y = np.array([[0.0], [1], [1], [2], [3]]), np.array([0.0, 1, 2, 3, 4])
    fitted = BPRegressor([4], solver="direct").fit(x, y)
    assert any("singular" in note for note in fitted.record_.notes)
    assert fitted.predict([[1.0]]) == pytest.approx(1.5, abs=0.4)


def test_the_ridge_term_has_the_lowest_leave_one_out_error():
    rng = np.random.default_rng(0)
    a = rng.normal(size=(25, 12))
    t = a[:, :2] + rng.normal(size=(25, 2))
    top = np.linalg.eigvalsh(np.cov(a.T) * 24)[-1]

    def solved(a, t, ridge):
        centred = a - a.mean(0)
        weight = np.linalg.solve(centred.T @ centred + ridge * np.eye(12), centred.T @ t)
        return weight, t.mean(0) - a.mean(0) @ weight

    def left_out(ridge):
        fits = [solved(np.delete(a, row, 0), np.delete(t, row, 0), ridge) for row in range(25)]
        return sum(
            np.square(a[row] @ weight + bias - t[row]).sum() for row, (weight, bias) in enumerate(fits)
        )

    weight, bias = solved(a, t, min(RIDGES * top, key=left_out))
    np.testing.assert_allclose(
        np.column_stack(ridge_layer(a, t)), np.column_stack([weight.T, bias]), atol=1e-10
    )


@pytest.mark.parametrize(
    ("options", "message"), [({"hidden": [9_000]}, "memory"), ({"output": "tanh"}, "linear")]
)
def test_what_cannot_be_solved_is_refused(wavy, options, message):
    with pytest.raises(InputError, match=message):
        BPRegressor(solver="direct", **options).fit(*wavy())


def test_a_folds_rows_are_not_interpolated_by_accident(wavy):
    errors = [
        BPRegressor([nodes], solver="direct", prune="none").fit(*wavy(80)).record_.validation_error
        for nodes in (68, 69)
    ]
    assert errors[1] < 1.3 * errors[0]


def test_ridge_skips_unmeasured_cells_and_rows_of_no_weight():
    rng = np.random.default_rng(0)
    a, t = rng.normal(size=(30, 4)), rng.normal(size=(30, 2))
    t[:9, 1] = np.nan
    weight, bias = ridge_layer(a, t, 3.0 * (np.arange(30) < 25))
    for output, rows in enumerate((slice(25), slice(9, 25))):
        expected = np.column_stack(ridge_layer(a[rows], t[rows, [output]]))[0]
        np.testing.assert_allclose([*weight[output], bias[output]], expected, atol=1e-10)
