"""A small table of trials, and a way to load any frame as a user's file."""

import numpy as np
import pandas as pd
import pytest

from bptorch.data.settings import DataSettings
from bptorch.loading.dataset import load_dataset


@pytest.fixture
def trials():
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "heat": random.uniform(20, 90, 40).round(2),
            "time": random.uniform(1, 9, 40).round(2),
            "metal": ["iron", "tin"] * 20,
            "yield": random.uniform(30, 99, 40).round(2),
        }
    )


@pytest.fixture
def save(tmp_path):
    def write(frame, name="table.csv", **options):
        frame.to_csv(tmp_path / name, index=False, **options)
        return str(tmp_path / name)

    return write


@pytest.fixture
def load(save):
    def read(frame, seed=0, **settings):
        return load_dataset(DataSettings(path=save(frame), **settings), seed)

    return read
