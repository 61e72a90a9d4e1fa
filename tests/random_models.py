"""Models made from random weights, each with rows that try every kind of cell."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import pytest

from bptorch.inference.model import Model
from bptorch.model.inputs import fit_inputs
from bptorch.model.part import Layer, Part
from bptorch.model.predictor import Predictor, Trend
from bptorch.model.schema import Schema
from bptorch.model.shaping import Shape, shaped
from bptorch.model.targets import NO_BOUND, Targets
from bptorch.model.uncertainty import Uncertainty
from bptorch.model.window import Window

ODD = [
    "<b>t</b> */",
    "$p_{x$ ${cost}",
    "=1+1",
    'it\'s "quoted" \'\'\'"""',
    "back\\slash\\",
    "/*/ what??/",
    "two\nlines\r\there",
    "bell\x07\x1b7\u202e\u2028end",
    "强度(MPa)",
    "*",
    "?",
    "~*",
    "#N/A",
    "_x0041_ {{ 7 }} %s",
    "007",
    "7",
]


@dataclass(frozen=True)
class Case:
    """``rows`` starts with one that has empty cells, then one outside the training data, then plain ones."""

    name: str
    model: Model
    rows: pd.DataFrame

    def check(self, values: Any, labels: Any = None, rows: Any = slice(None)) -> None:
        """Assert that an export's results for these rows are the model's, to 1e-5 of each output's range."""
        expected = self.model.values(self.rows)
        assert np.shape(values) == expected[rows].shape
        error = np.abs(np.array(values, float) - expected[rows]) / np.ptp(expected[2:], axis=0)
        print(f"largest error {error.max():.0e}")  # the figures in docs/export.md
        assert error.max() <= 1e-5
        if self.model.task == "classification":
            assert list(map(str, labels)) == list(map(str, self.model.answers(expected[rows])))

    def unfamiliar(self) -> np.ndarray:
        """(rows, inputs): which cells are out of range, unknown or codes."""
        return np.column_stack(
            [
                item.unfamiliar(item.read(cells)) | (not item.categories and item.coded(cells))
                for item in self.model.inputs
                for cells in [self.rows[item.name]]
            ]
        )

    def cells(self) -> list[list[Any]]:
        """The rows as plain lists, with None for an empty cell."""
        return self.rows.astype(object).where(self.rows.notna(), None).to_numpy().tolist()


def _blended(case: Case) -> Case:
    """Adds a linear part, a quadratic one, and one with ramps, log scales, gap indicators and limits."""
    model = case.model
    random = np.random.default_rng(1)
    (first,) = model.parts
    count = len(model.targets.scale)
    pairs = zip(model.inputs, model.read(case.rows.iloc[2:]).T, strict=True)
    gaps = np.full(3, np.nan)
    features = [
        [
            feature
            for feature, _ in shaped(item, np.append(values, gaps), Shape(3, log=True, powers=True, reach=4))
        ]
        for item, values in pairs
    ]
    results = first.results
    if model.task == "regression":
        results = [[("rescale", 0.5, 1.0), ("clip", 0.7, 1.2), ("exp",)], *results[1:]]

    def part(weight: float, activation: str, hidden: list[int], **changes: Any) -> Part:
        changed = replace(first, share=weight, activation=activation, name=ODD[0], **changes)
        sizes = pairwise([len(changed.feature_names), *hidden, count])
        return replace(
            changed, members=[[Layer(random.normal(0, 0.3, (n, m)), random.normal(size=n)) for m, n in sizes]]
        )

    parts = [
        replace(first, share=0.4),
        part(0.3, "tanh", [4, 3], features=features, results=results),
        part(0.2, "linear", []),
        part(0.1, "square", [3]),
    ]
    return replace(case, model=replace(model, predictor=replace(model.predictor, parts=parts)))


def _case(
    name: str,
    columns: dict[str, Any],
    targets: list[Any],
    hidden: list[list[int]],
    functions: tuple[str, str] = ("tanh", "linear"),
    dtype: type = np.float32,
    classes: bool = False,
    gain: float = 1.0,
) -> Case:
    """A column is given as its categories, or as the (mean, standard deviation) of its numbers."""
    random = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            key: kind[0] + kind[1] * random.normal(size=40) if isinstance(kind, tuple) else (kind * 40)[:40]
            for key, kind in columns.items()
        }
    )
    inputs = fit_inputs(rows.iloc[2:])
    for k, (key, kind) in enumerate(columns.items()):
        rows.loc[1, key] = kind[0] + 6 * kind[1] * (-1) ** k if isinstance(kind, tuple) else "never seen"
        if isinstance(kind, list):
            rows.loc[2, key] = rows.loc[2, key].upper() + "."
        if k % 2 == 0:
            rows.loc[0, key] = None
        else:
            rows.loc[0, key] = rows.loc[5, key]

    if classes:
        coding = Targets.of_classes(pd.Series(targets, name="kind */ =A1"), functions[1])
    else:
        measured = {key: 10.0**k * random.normal(3, size=40) for k, key in enumerate(targets)}
        coding = Targets.of_numbers(pd.DataFrame(measured), functions[1])

    def layer(width: int, nodes: int) -> Layer:
        weight = gain * random.normal(size=(nodes, width)) / np.sqrt(width)
        return Layer(weight.astype(dtype), random.normal(0.3, 0.2, nodes).astype(dtype))

    width = sum(len(item.features) for item in inputs)
    members = [[layer(*pair) for pair in pairwise([width, *sizes, len(targets)])] for sizes in hidden]
    return Case(name, Model.plain(inputs, coding, members, *functions), rows)


def _coded(case: Case) -> Case:
    """Adds bounds that some rows reach. The row outside the training data gets a code of each kind."""
    model = case.model
    kind, heat, time = model.inputs
    inputs = [kind, replace(heat, codes=True), replace(time, missing=[-200.5, 8888.0])]
    low, high = np.quantile(model.values(case.rows), [0.2, 0.8], axis=0).tolist()
    targets = replace(model.targets, bounds=[[low[0], high[0]], [low[1], NO_BOUND]], no_skill=[1])
    rows = case.rows.copy()
    rows.loc[1, ["heat", "time"]] = [-999, 8888]
    return Case(case.name, Model.of_parts(Schema(inputs, targets), model.parts), rows)


def _steps() -> Case:
    """A forecast of two series, one on a log scale, whose two parts run once for each of three steps."""
    columns = {f"{name} (t-{k})": (300, 40) for name in "ab" for k in (3, 4)} | {"day (t)": ["Mon", "Tue"]}
    case = _case("steps", columns, ["a", "b"], [[4], [2]])
    random = np.random.default_rng(2)
    (part,) = case.model.parts
    part = replace(part, results=[[("rescale", 0.1, 0.0)]] * 2)
    parts = [replace(part, share=0.7), replace(part, share=0.3, activation="sigmoid")]
    layer = Layer(random.normal(0, 0.2, (9, 4)), random.normal(size=9))
    trend = Trend(layer, random.integers(15, size=(3, 6)), (0, 2, 4))
    return _forecast(case, Predictor(parts, trend=trend), Window(2, 3, ["a", "b"], every_step=True))


def _forecast(case: Case, predictor: Predictor, window: Window) -> Case:
    uncertainty = Uncertainty(relative=list(predictor.trend.logs))
    return replace(case, model=Model(replace(case.model.schema, window=window), predictor, uncertainty))


def _cases() -> dict[str, Case]:
    mixed = {"catalyst": ["Nickel", "iron", "iron", "red  copper"], "heat": (60, 20), "time": (-5, 0.1)}
    unequal = [[5], [1], [4, 3, 6], []]
    odd = {name: ODD if k in (2, 9) else (k, 1.0) for k, name in enumerate(ODD)}
    forecast = _case("forecast", {f"sales (t-{k})": (300, 80) for k in (1, 2, 3)}, ["sales"], [[4], [2]])
    trend = Layer(np.array([[50.0, -20.1, 7.3]]), np.array([290.7]))
    cases = [
        _case("targets", mixed, ["yield", "purity", "cost"], unequal),
        _blended(_case("blend", {"mass": (50, 9), **mixed}, ["y", "cost"], [[3], [2]])),
        _blended(
            _case(
                "blend_of_classes",
                {"mass": (50, 9), **mixed},
                ["a", "b", "c"],
                [[3]],
                ("tanh", "softmax"),
                classes=True,
            )
        ),
        _coded(_case("coded", mixed, ["y", "cost"], [[3], [2]])),
        _case("cased", {"heat": (60, 20), "gas": ["Co", "CO", "Co", "Ni", "co"]}, ["y"], [[3]]),
        _case("constant", {"same": (3, 0), **mixed}, ["y"], [[3]]),
        _case("offset", {"hertz": (1e9, 1e-3), "tiny": (0, 1e-30), "huge": (0, 1e30)}, ["y"], [[3]]),
        _case("bounded", mixed, ["a", "b"], [[3], [2, 2]], ("sigmoid", "sigmoid"), np.float64),
        _case("only_text", {"shop": ["a", "b", "c"], "day": ["x", "y"]}, ["y"], [[3]], ("tanh", "tanh")),
        _case("odd_classes", odd, ODD, unequal, ("tanh", "softmax"), classes=True),
        _case("odd_targets", mixed, ODD[:9], [[3]]),
        _case("clipped", mixed, [3, 5, 8], [[4]], ("tanh", "linear"), classes=True, gain=2),
        _case("yes_no", mixed, [False, True], [[4], [3]], ("sigmoid", "tanh"), np.float64, True, gain=3),
        _case(
            "saturated", mixed, [0.5, 1.5, 2.5], [[6], []], ("sigmoid", "softmax"), classes=True, gain=2000
        ),
        _case(
            "wide",
            {f"pixel {k}": (8, 4) for k in range(64)},
            list(range(10)),
            [[64]] * 8,
            ("tanh", "softmax"),
            classes=True,
        ),
        _forecast(forecast, Predictor(forecast.model.parts, trend=Trend(trend)), Window(3, 1, ["sales"])),
        _steps(),
    ]
    return {case.name: case for case in cases}


CASES = _cases()


@pytest.fixture(scope="session")
def cases() -> dict[str, Case]:
    return CASES


@pytest.fixture(params=CASES)
def case(request: pytest.FixtureRequest) -> Case:
    return CASES[request.param]
