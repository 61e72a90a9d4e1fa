import subprocess
import sys

import pytest

from bptorch.solvers.backprop.triton.limits import unfit


@pytest.mark.parametrize("sizes", [(2, 2, 1), (8, 17, 1), (64, 64, 10), (2, 32, 32, 32, 1)])
def test_small_networks_fit(sizes):
    assert unfit(sizes, 1) is None
    assert unfit(sizes, 64) is None


@pytest.mark.parametrize("sizes", [(136, 32, 16, 16, 1), (540, 48, 24, 24, 1), (2_000, 60, 60, 60, 30)])
def test_the_default_s_shapes_fit_in_batches(sizes):
    assert unfit(sizes, 16) is None


@pytest.mark.parametrize(
    ("sizes", "batch", "reason"),
    [
        ((2, 3, 3, 3, 3, 1), 1, "hidden layers, not 4"),
        ((65, 65, 1), 1, "padded"),
        ((8, 17, 1), 65, "not 65"),
        ((8, 128, 128, 1), 16, "only 16,384"),
    ],
)
def test_the_reason_is_given(sizes, batch, reason):
    assert reason in unfit(sizes, batch)


def test_limits_need_no_triton():
    code = "import sys; sys.modules['triton'] = None; import bptorch.solvers.backprop.triton.limits"
    subprocess.run([sys.executable, "-c", code], check=True)
