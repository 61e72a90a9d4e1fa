"""The immune algorithm against a plain genetic one and against restarts of back-propagation, at equal cost.

python -m benchmarks.immune DATA_FOLDER

Cost counts passes of one network over the rows: one for an antibody, three for an epoch of back-propagation.
Each figure is the median over independent trials of the best training RMSE that a trial found.
"""

import argparse
import itertools
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.public_tables import print_row, splits
from bptorch import BPRegressor
from bptorch.data.functions import FUNCTIONS
from bptorch.inference.model import Model

GENERATIONS = 300
POPULATION = 50
RESTARTS = 5
TRIALS = 20
EPOCHS = GENERATIONS * POPULATION // 3
METHODS: dict[str, tuple[int, dict[str, Any]]] = {  # networks per trial, and overrides
    "IGA": (1, {"solver.name": "iga"}),
    "plain GA": (1, {"solver.name": "iga", "solver.iga.concentration": 0}),
    "IGA, then BP": (
        1,
        {"solver.start": "iga", "solver.iga.generations": GENERATIONS // 2, "stop.max_epochs": EPOCHS // 2},
    ),
    "BP restarts": (RESTARTS, {"stop.max_epochs": EPOCHS // RESTARTS}),
}
_LOGIC = {
    "model.activation": "sigmoid",
    "model.output": "sigmoid",
    "model.scale": False,
    "solver.rate": 0.5,
    "solver.momentum": 0.9,
}


def problems(folder: Path) -> dict[str, tuple[np.ndarray, np.ndarray, dict[str, Any]]]:
    found: dict[str, tuple[np.ndarray, np.ndarray, dict[str, Any]]] = {}
    for name, bits in (("XOR, 2-2-1", 2), ("parity, 4-4-1", 4)):
        x = np.array(list(itertools.product((0.0, 1.0), repeat=bits)))
        found[name] = x, x.sum(axis=1) % 2, _LOGIC | {"model.hidden": [bits]}
    sinc = FUNCTIONS["sinc"]()
    grid = sinc.cells.iloc[sinc.rows("train")].to_numpy()
    found["sinc, 2-12-1"] = grid[:, :2], grid[:, 2], {"model.hidden": [12]}
    for name in ("yacht", "concrete"):
        split = next(splits(folder, name))
        found[f"{name}, 8 nodes"] = split.x, split.y, {"model.hidden": [8]}
    return found


def trial_errors(x: np.ndarray, y: np.ndarray, restarts: int, overrides: dict[str, Any]) -> np.ndarray:
    options = {"members": TRIALS * restarts, "init": "uniform", "patience": None, "prune": "none"}
    model = BPRegressor(overrides=overrides).set_params(**options).fit(x, y).model_
    frame = pd.DataFrame(x, columns=model.input_names)
    single_models = (
        Model.plain(model.inputs, model.targets, [member], model.activation, model.output)
        for member in model.members
    )
    errors = [np.sqrt(np.mean(np.square(single.predict(frame) - y))) for single in single_models]
    return np.reshape(errors, (TRIALS, restarts)).min(axis=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    print_row(f"median training RMSE of {TRIALS} trials (and how many are under 0.05)", *METHODS, header=True)
    for name, (x, y, shape) in problems(parser.parse_args().folder).items():
        cells = []
        for restarts, overrides in METHODS.values():
            errors = trial_errors(x, y, restarts, shape | overrides)
            solved = f" ({(errors < 0.05).sum()})" if "model.scale" in shape else ""
            cells.append(f"{np.median(errors):.3g}{solved}")
        print_row(name, *cells)


if __name__ == "__main__":
    main()
