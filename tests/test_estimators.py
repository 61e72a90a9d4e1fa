import inspect

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from bptorch import BPClassifier, BPRegressor, load
from bptorch.errors import InputError
from bptorch.settings import FitSettings


@pytest.mark.slow
@parametrize_with_checks(
    [BPRegressor(max_epochs=60), BPClassifier(max_epochs=60)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "In SGD, two steps are not one double step"
    },
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_in_a_pipeline_and_a_search():
    pipeline = make_pipeline(StandardScaler(), BPClassifier([9], prune="none"))
    search = GridSearchCV(pipeline, {"bpclassifier__max_epochs": [1, 200]}, cv=3).fit(
        *load_iris(return_X_y=True)
    )
    assert search.best_params_ == {"bpclassifier__max_epochs": 200}
    assert search.best_score_ > 0.94


def test_a_frame_with_text_gaps_and_two_targets_saves_and_loads_silently(wavy, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    x, y = wavy()
    x = x.assign(kind=np.where(x.c > 0, "left", "right"), b=x.b.mask(x.b > 0.9))
    y = y.assign(twice=10.0 * (x.kind == "left"))
    fitted = BPRegressor(patience=30).fit(x, y)
    assert (list(tmp_path.iterdir()), capfd.readouterr()) == ([], ("", ""))
    assert fitted.score(x, y) > 0.95
    fitted.save("model.safetensors")
    model = load("model.safetensors")
    assert model.targets.names == ["y", "twice"]
    assert (model.predict(x[x.columns[::-1]]) == fitted.predict(x)).all()


def test_defaults_are_the_commands_and_overrides_reach_the_rest(wavy):
    assert BPRegressor()._settings() == FitSettings()
    assert "hidden" in inspect.signature(BPClassifier).parameters
    assert BPRegressor(overrides={"solver.iga.memory": 3})._settings().solver.iga.memory == 3
    with pytest.raises(InputError, match=r"Did you mean prune\.width"):
        BPRegressor(overrides={"prune.widht": 1}).fit(*wavy())
    with pytest.raises(ValueError, match=r"solver\.momentum=1"):
        BPRegressor(momentum=1).fit(pd.DataFrame({"a": [1, 2]}), [1, 2])


def test_dates_are_not_taken_for_categories(wavy):
    x, y = wavy()
    with pytest.raises(InputError, match="'day' holds dates"):
        BPRegressor().fit(x.assign(day=pd.date_range("2024-01-01", periods=len(x))), y)


def test_without_a_random_state_the_seed_is_numpys(wavy):
    def fitted(seed):
        np.random.seed(seed)  # noqa: NPY002
        return BPRegressor([2], max_epochs=1, random_state=None).fit(*wavy(30)).model_.to_bytes()

    assert fitted(1) == fitted(1) != fitted(2)
