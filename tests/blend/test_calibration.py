"""Intervals, probabilities, groups and weights in the estimators, scored on new rows."""

import numpy as np
import pandas as pd
import pytest

from bptorch import BPClassifier, BPRegressor, load

pytestmark = pytest.mark.slow


def covered(estimator, x, y):
    low, high = estimator.predict_interval(x)
    return (low <= y) & (y <= high)


def test_intervals_and_validation_hold_on_twenty_rows():
    coverages = []
    errors = []
    for seed in range(16):
        rng = np.random.default_rng(seed)
        y = (x := rng.normal(size=(1020, 3))) @ [1, -1, 0.5] + rng.normal(size=1020)
        fitted = BPRegressor(patience=300, random_state=seed).fit(x[:20], y[:20])
        coverages.append(covered(fitted, x[20:], y[20:]).mean())
        errors.append(fitted.record_.validation_error)
    # The noise has a standard deviation of 1.
    assert 0.85 < np.mean(coverages) < 0.96 and np.mean(errors) > 1


def test_intervals_follow_the_noise_and_are_saved(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, (5600, 2))
    y = 3 * x[:, 1] + (0.05 + 0.95 * x[:, 0]) * rng.normal(size=5600)
    fitted = BPRegressor().fit(x[:600], y[:600])
    fifths = np.array_split(covered(fitted, x[600:], y[600:])[x[600:, 0].argsort()], 5)
    assert all(0.82 < fifth.mean() < 0.97 for fifth in fifths)
    fitted.save(tmp_path / "model.safetensors")
    np.testing.assert_array_equal(load(tmp_path).predict_interval(x), fitted.predict_interval(x))


def test_probabilities_are_calibrated_on_twenty_rows():
    gaps = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        y = (x := rng.normal(size=(1020, 4)))[:, 0] + rng.normal(size=1020) > 0
        fitted = BPClassifier(patience=300, random_state=seed).fit(x[:20], y[:20])
        gaps.append(fitted.predict_proba(x[20:]).max(axis=1).mean() - fitted.score(x[20:], y[20:]))
    assert abs(np.mean(gaps)) < 0.05


def test_groups_keep_replicates_from_leaking_into_validation():
    rng = np.random.default_rng(0)
    x, y = np.split(rng.normal(size=(40, 6)).repeat(4, axis=0), [5], axis=1)
    near = x + rng.normal(0, 0.01, x.shape)
    fits = [
        (x, None, {}),
        (near, np.arange(160) // 4, {}),
        (near, None, {}),
        (near, None, {"data.group": "none"}),
    ]
    errors = [
        BPRegressor(patience=200, overrides=overrides).fit(x, y[:, 0], groups=groups).record_.validation_error
        for x, groups, overrides in fits
    ]
    assert min(errors[:3]) > 0.85 * y.std() > 2 * errors[3]


@pytest.mark.parametrize("solver", ["bp", "lm", "direct"])
def test_rows_count_by_their_weights(solver):
    x = np.random.default_rng(0).uniform(-1, 1, (400, 1))
    shifted = np.arange(400) % 2
    fitted = BPRegressor(solver=solver).fit(x, x[:, 0] + shifted, sample_weight=1 + 3 * shifted)
    assert np.mean(fitted.predict(x) - x[:, 0]) == pytest.approx(0.8, abs=0.03)


def test_class_weights_move_the_probabilities():
    x, y = np.random.default_rng(0).normal(size=(400, 1)), np.arange(400) % 5 == 0
    for weights, frequency in ((None, 0.2), ("balanced", 0.5), ({True: 16}, 0.8)):
        probabilities = BPClassifier(class_weight=weights).fit(x, y).predict_proba(x)
        assert probabilities[:, 1].mean() == pytest.approx(frequency, abs=0.05)


def test_the_estimators_guard_cells_and_tell_labels_apart():
    frame = pd.DataFrame({"x": np.linspace(0, 1, 90), "gas": ["Co", "CO", "Ni"] * 30})
    y = frame.x + [0, 2, 4] * 30
    with pytest.warns(UserWarning, match=r"row 7, column 'y' \(-999\)"):
        fitted = BPRegressor(patience=200).fit(frame, y.mask(y.index == 7, -999).to_numpy())
    assert np.abs(fitted.predict(frame) - y).max() < 0.2
