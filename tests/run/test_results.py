"""What a finished run says about itself."""

import numpy as np
import pandas as pd
import pytest

import bptorch


def test_an_input_that_alternates_is_not_lost_in_a_sample_of_the_rows():
    g = np.arange(1300) % 2
    x = np.random.default_rng(0).normal(size=1300)
    overrides = {"data.test_last": 100, "stop.max_epochs": 20, "report.rivals": False}
    run = bptorch.train(pd.DataFrame({"g": g, "x": x, "y": 10 * g + x}), overrides=overrides)
    assert run.record.sensitivity.min() > 0.5 and "hardly use" not in repr(run)


@pytest.mark.parametrize("members", [1, 4])
def test_the_saved_model_is_said_to_have_trained_on_every_row_only_if_it_has(wavy, members):
    overrides = {"model.members": members, "stop.max_epochs": 3, "report.rivals": False}
    summary = repr(bptorch.train(pd.concat(wavy(40), axis=1), overrides=overrides | {"model.blend": False}))
    assert ("trained on every row" in summary) == (members > 1)
    assert ("trained on all but" in summary) == (members == 1)


def test_the_summary_has_the_score_then_warnings_then_what_was_read(wavy):
    x, _ = wavy()
    table = x.assign(same=1, y=np.random.default_rng(1).normal(size=len(x)))
    run = bptorch.train(table, overrides={"data.test_fraction": 0.3, "stop.max_epochs": 3})
    summary = repr(run)
    assert summary.count(f"RMSE is {run.metrics['test']['rmse']:.4g}") == 1
    assert 0 == summary.index("On 36 test rows") < summary.index("Warning:") < summary.index("Read 120 rows")
    assert len(summary.splitlines()) <= 15 and "solver=auto" not in summary
    assert run.columns.role.to_dict() == dict.fromkeys("abc", "input") | {"same": "unused", "y": "target"}
    assert [note.values["names"] for note in run.notes if note.kind == "constant_columns"] == [["same"]]


@pytest.mark.parametrize(
    ("overrides", "named"),
    [
        ({"solver.lasso": 0.05}, "the group lasso"),
        ({"solver": "lm", "solver.relevance": True}, "automatic relevance determination"),
    ],
)
def test_the_summary_names_the_method_that_shrank_the_inputs(wavy, overrides, named):
    brief = {"model.hidden": [2], "stop.max_epochs": 2, "data.test_fraction": 0.2, "report.rivals": False}
    run = bptorch.train(pd.concat(wavy(40), axis=1), overrides=brief | overrides)
    assert run.record.sparsity_methods == [named] and named in repr(run)
