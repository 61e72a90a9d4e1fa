"""Datasets and fits made by hand, so that no test here trains a network."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from bptorch.data.dataset import Dataset
from bptorch.data.roles import ColumnRole, Reason, Role
from bptorch.ensembles.record import FitRecord, History, Member, Removal, Search, Trial
from bptorch.evaluation.held_out import HeldOut, Round, other_answers
from bptorch.evaluation.scorer import Scorer
from bptorch.inference.model import Model
from bptorch.messages import Message
from bptorch.model.inputs import encode_inputs, fit_inputs
from bptorch.model.part import Layer
from bptorch.model.targets import Targets
from bptorch.model.uncertainty import Uncertainty


def _dataset(inputs: dict, targets: dict, test: int = 20, task: str = "regression") -> Dataset:
    """The last ``test`` rows are the test rows."""
    cells = pd.DataFrame(inputs | targets)
    cells.index += 2
    split = np.array(["train"] * (len(cells) - test) + ["test"] * test, dtype="U10")
    split[cells[list(targets)].isna().any(axis=1)] = "unlabelled"
    return Dataset(
        "table.csv",
        task,
        cells,
        cells[list(inputs)],
        cells[list(targets)],
        split,
        [Message("read", "Read it.")],
        [ColumnRole(name, Role.INPUT if name in inputs else Role.TARGET, Reason.NAMED) for name in cells],
    )


def _fit(dataset: Dataset, nodes: int = 12, inputs: list[str] | None = None, **changes) -> FitRecord:
    """Two networks with random hidden weights and least-squares outputs, and a made-up record."""
    rng = np.random.default_rng(0)
    train = dataset.rows("train")
    frame, wanted = dataset.inputs.iloc[train][inputs or list(dataset.inputs)], dataset.targets.iloc[train]
    coding = fit_inputs(frame)
    numbers = dataset.task == "regression"
    targets = Targets.of_numbers(wanted, "linear") if numbers else Targets.of_classes(wanted.iloc[:, 0], "")
    features = encode_inputs(coding, frame)
    members = []
    for size in (nodes, nodes - 1):
        hidden = Layer(rng.normal(0, 0.7, (size, features.shape[1])), rng.normal(0, 0.7, size))
        signal = np.column_stack([np.tanh(features @ hidden.weight.T + hidden.bias), np.ones(len(train))])
        solved = np.linalg.lstsq(signal, targets.encode(targets.values(wanted)), rcond=1e-4)[0]
        members.append([hidden, Layer(solved[:-1].T, solved[-1])])
    model = Model.plain(coding, targets, members, "tanh", "linear")
    model = replace(model, schema=replace(model.schema, window=dataset.window))
    values = model.values(frame)
    if numbers:
        model = replace(
            model, uncertainty=Uncertainty(np.sort(np.abs(values - targets.values(wanted)), axis=0))
        )
    epochs = np.tile(np.arange(1.0, 41)[:, None], 2)
    curves = {
        "error/train": 1 / epochs,
        "error/validation": 0.1 + 1 / epochs,
        "nodes": np.where(epochs < 20, nodes + 1.0, [nodes, nodes - 1]),
        "rate": np.full_like(epochs, 0.01),
    }
    fit = FitRecord(
        model=model,
        method="back-propagation",
        start_hidden=[nodes + 1],
        members=[Member([nodes], 30, "patience", 0, True), Member([nodes - 1], 40, "patience", 1, True)],
        updates=70 * len(train),
        history=History(epochs, curves),
        validation=values,
        removals=[
            Removal(0, 0, 3, 20, "F test"),
            Removal(1, 0, 0, 20, "dead zone"),
            Removal(1, 0, 2, 20, "F test"),
        ],
    )
    return replace(fit, **changes)


@pytest.fixture(scope="session")
def make_dataset() -> Callable[..., Dataset]:
    return _dataset


@pytest.fixture(scope="session")
def make_fit() -> Callable[..., FitRecord]:
    return _fit


@pytest.fixture(scope="session")
def make_round() -> Callable[..., Round]:
    """A round of cross-validation with a given model."""

    def make(dataset, model, rows, held):
        scorer = Scorer(dataset, model)
        others = other_answers(scorer, rows, held, None, 0, True, False)
        return Round(HeldOut(held, *scorer.predict(model, held), others))

    return make


@pytest.fixture(scope="session")
def curved() -> Dataset:
    """A target that a line cannot follow."""
    rng = np.random.default_rng(1)
    a, b = rng.uniform(1, 5, (2, 100))
    return _dataset({"a": a, "b": b}, {"y": 5 + (a - 3) ** 2 + b + rng.normal(0, 0.1, 100)})


@pytest.fixture(scope="session")
def flowers() -> Dataset:
    """Three classes, and in the last test row a fourth that training never saw."""
    rng = np.random.default_rng(2)
    a, b = rng.normal(size=(2, 120))
    labels = np.array(["_low", "$mid$", "高"], dtype=object)[
        np.digitize(a + rng.normal(0, 0.4, 120), [-0.5, 0.5])
    ]
    labels[-1] = "new"
    return _dataset({"a": a, "b": b}, {"kind": labels}, 40, "classification")


@pytest.fixture(scope="session")
def search() -> Search:
    trials = [
        Trial("c = 1", [3], 13, 0.9, "larger error", False),
        Trial("c = 2", [4], 17, np.float32(0.5), "chosen", True),
        Trial("c = 3", [5], 21, np.nan, "diverged", False),
    ]
    return Search("size", "validation RMSE", trials, "Four nodes had the lowest error.")
