import gc
import os
import shutil
import subprocess
from dataclasses import replace
from functools import cache
from importlib import metadata
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import torch

from bptorch.settings import FitSettings

pytest_plugins = ["made_up_fits", "matlab_networks", "pretend_cuda", "random_models", "trial_tables"]

# For the workers and the commands that they start: idle threads that spin would slow the other tests.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
gc.set_threshold(100_000)  # as the commands do


@pytest.fixture(scope="session", autouse=True)
def _one_search_for_plugins():
    """Each Trainer would read the entry points of every installed package again."""
    with patch("lightning.fabric.utilities.registry.entry_points", cache(metadata.entry_points)):
        yield


@pytest.fixture(scope="session")
def program():
    """Finds a program. Without it the test is skipped, except in CI, which must run everything."""

    def find(name):
        if path := shutil.which(name):
            return path
        if os.environ.get("CI"):
            pytest.fail(f"{name} is not installed")
        pytest.skip(f"{name} is not installed")

    return find


@pytest.fixture
def rendered(program, tmp_path_factory):
    """The page at an address, as headless Chromium has it once its scripts have run."""

    def render(address, milliseconds=2_000):
        flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
        flags += [
            "--disable-background-networking",
            "--disable-component-update",
            "--window-size=1400,1000",
            "--allow-file-access-from-files",
        ]
        if hasattr(os, "geteuid") and os.geteuid() == 0:
            flags.append("--no-sandbox")
        flags += [
            f"--user-data-dir={tmp_path_factory.mktemp('browser')}",
            f"--virtual-time-budget={milliseconds}",
        ]
        command = [program("chromium"), *flags, "--dump-dom", address]
        return subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()

    return render


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def accelerator(request):
    if request.param == "gpu" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")
    return request.param


@pytest.fixture(scope="session")
def settings():
    """Fit settings from keywords such as ``model_hidden=[3]``."""

    def make(seed=0, **values):
        made = FitSettings(seed=seed)
        for key, value in values.items():
            group, _, name = key.partition("_")
            made = replace(made, **{group: replace(getattr(made, group), **{name: value})})
        return made

    return make


@pytest.fixture(scope="session")
def wavy():
    """Inputs, and a target that no linear model explains, with noise of standard deviation 0.05."""

    def make(rows=120, seed=0):
        rng = np.random.default_rng(seed)
        x = pd.DataFrame(rng.uniform(-1, 1, (rows, 3)), columns=["a", "b", "c"])
        return x, pd.DataFrame({"y": np.sin(3 * x.a) + x.b * x.c + rng.normal(0, 0.05, rows)})

    return make
