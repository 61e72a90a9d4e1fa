import numpy as np
import pandas as pd
import pytest

from bptorch import BPClassifier, BPRegressor


@pytest.fixture(scope="session")
def reactor():
    """Its yield peaks at 70 degrees, 3 hours and 4 baffles, with nickel. Its cost is linear."""
    rng = np.random.default_rng(0)
    x = pd.DataFrame({"heat (°C)": rng.uniform(40, 90, 150), "time": rng.uniform(1, 6, 150)})
    x = x.assign(baffles=rng.integers(1, 8, 150), catalyst=rng.choice(["iron", "nickel", "red, copper"], 150))
    peak = ((x["heat (°C)"] - 70) / 10) ** 2 + (x.time - 3) ** 2 + (x.baffles - 4.3) ** 2
    y = pd.DataFrame({"yield": 90 - peak + 3 * (x.catalyst == "nickel"), "cost": x["heat (°C)"] + 5 * x.time})
    return BPRegressor(max_epochs=60).fit(x, y).model_


@pytest.fixture(scope="session")
def mixture():
    """Three whole percentages that add up to 100, but for one mistyped row. More of any is better."""
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.multinomial(100, rng.dirichlet([2, 2, 2], 60)), columns=["sand", "clay", "lime"])
    y = (x @ [1, 2, 1.2] - 0.02 * (x.clay - 30) ** 2).rename("strength")
    x.loc[5, "lime"] += 10
    return BPRegressor(max_epochs=60).fit(x.assign(age=rng.uniform(1, 9, 60)), y).model_


@pytest.fixture(scope="session")
def grades():
    x = pd.DataFrame(np.random.default_rng(0).uniform(0, 1, (150, 2)), columns=["a", "b"])
    return BPClassifier(hidden=[4]).fit(x, pd.Series(np.digitize(x.a, [0.35, 0.65]), name="grade")).model_
