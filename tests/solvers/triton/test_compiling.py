import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


def test_the_kernel_compiles_for_sm_80_and_sm_90(needs_triton, tmp_path):
    script = Path(__file__).with_name("compile_ahead.py")
    environment = {**os.environ, "TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    printed = subprocess.run([sys.executable, script], env=environment, stdout=subprocess.PIPE, check=True)
    kernels = [json.loads(line) for line in printed.stdout.splitlines()]
    assert [re.search(r"\.target sm_(\d+)", kernel["ptx"])[1] for kernel in kernels] == ["80", "90"] * 3
    assert all(kernel["cubin"] and not kernel["enable_fp_fusion"] for kernel in kernels)
    for kernel in kernels[:2]:  # 8-17-1 is one warp, whose numbers never pass through shared memory
        assert (kernel["num_warps"], kernel["shared"]) == (1, 0)
