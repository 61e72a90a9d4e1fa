"""Compile the fused kernel without a GPU, from the arguments that the back end launches it with.

Prints a line of JSON for each job and architecture.
"""

import json
from dataclasses import dataclass

import torch
import triton
from triton.backends.compiler import GPUTarget

from bptorch.nn.mlp import MLP
from bptorch.settings import SolverSettings
from bptorch.solvers.backprop.triton.backend import FusedBackprop
from bptorch.solvers.backprop.triton.epochs import train_block
from bptorch.solvers.hyperparameters import Hyperparameters
from bptorch.solvers.objective import Objective
from bptorch.solvers.progress import Progress, StopRule

JOBS = [
    ((8, 17, 1), "tanh", "linear", torch.float32, SolverSettings()),
    ((2, 4, 3, 3), "sigmoid", "softmax", torch.float64, SolverSettings(batch_size=2, adapt="printed")),
    ((136, 48, 24, 24, 1), "tanh", "linear", torch.float32, SolverSettings(batch_size=4)),
]


@dataclass
class AbsentGpu:
    """As much of a Triton driver as compiling needs."""

    architecture: int

    def get_current_device(self):
        return self.architecture  # Triton keeps a target for each device

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        return GPUTarget("cuda", self.architecture, 32)


def compile_only(*arguments, launch=train_block.run, **options):
    kernel = launch(*arguments, **{**options, "warmup": True})
    facts = {"ptx": kernel.asm["ptx"], "cubin": len(kernel.asm["cubin"])}
    facts |= {name: getattr(kernel.metadata, name) for name in ("num_warps", "shared", "enable_fp_fusion")}
    print(json.dumps(facts))


if __name__ == "__main__":
    train_block.run = compile_only
    for sizes, activation, output, dtype, settings in JOBS:
        network = MLP(sizes, activation, output, dtype=dtype)
        x, t = (torch.zeros(4, width, dtype=dtype) for width in (sizes[0], sizes[-1]))
        objective = Objective(
            x,
            t,
            t[0] + 1,
            torch.arange(4),
            torch.tensor([0]),
            torch.tensor([0]),
            1,
            torch.ones(4, dtype=dtype),
        )
        progress = Progress(network, objective, StopRule(9, True, 0, 0, 0.9), 9, torch.tensor([-1.0]))
        for architecture in (80, 90):
            triton.runtime.driver.set_active(AbsentGpu(architecture))
            FusedBackprop(network, objective, progress, Hyperparameters.of(settings), seed=0).run(2)
