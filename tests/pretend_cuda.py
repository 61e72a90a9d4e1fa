"""A pytest plugin: a CUDA device made of CPU tensors, which keeps CUDA's rules and counts launches and waits.

A tensor is on the device if its storage is marked, so its views are too.
"""

from importlib.util import find_spec

import pytest
import torch
from lightning.pytorch.accelerators import CUDAAccelerator
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves

from bptorch.solvers import registry
from bptorch.solvers.backprop.numba.backend import CompiledBackprop
from bptorch.solvers.base import Solver

DEVICE = torch.device("cuda:0")
SHOWN = {"device": DEVICE, "is_cuda": True, "is_cpu": False}
WAITING = {"_local_scalar_dense", "bincount", "equal", "masked_select", "nonzero", "_unique2"}
UNREPEATABLE = {"index_add", "index_add_", "scatter_add", "scatter_add_"}  # they add in a random order
INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}


def storage(tensor):
    with torch._C.DisableTorchFunction():
        return tensor.untyped_storage()


def is_marked(value):
    return isinstance(value, Tensor) and vars(storage(value)).get("pretends", False)


def marked(tensor, there=True):
    storage(tensor).pretends = there
    return tensor


def names_cuda(value):
    return is_marked(value) or (isinstance(value, str | torch.device) and str(value).startswith("cuda"))


class Rules(TorchDispatchMode):
    """What CUDA's kernels refuse, and what makes the host wait."""

    waits = 0
    launches = 0  # of operations that compute or copy, unlike views

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        options = options or {}
        name = operation.overloadpacket.__name__
        tensors = [leaf for leaf in tree_leaves((arguments, options)) if isinstance(leaf, Tensor)]
        if name == "copy_" or not any(map(is_marked, tensors)):
            self.launches += any(map(is_marked, tensors))
            self.waits += name == "copy_" and is_marked(arguments[1]) and not is_marked(arguments[0])
            return operation(*arguments, **options)
        if name in UNREPEATABLE:
            raise RuntimeError(f"{name} is not repeatable on CUDA")
        self.launches += not operation.is_view
        indices = [index for index in arguments[1] if index is not None] if name in INDEXING else []
        self.waits += name in WAITING or any(index.dtype == torch.bool for index in indices)
        # Only indices, and single numbers that are read, may stay on the host.
        needed = [
            tensor for tensor in tensors if tensor.ndim and not any(tensor is index for index in indices)
        ]
        needed += [options["out"]] if "out" in options else arguments[:1] if name.endswith("_") else []
        if not all(map(is_marked, needed)):
            raise RuntimeError(f"{name} expects all tensors to be on the same device")
        result = operation(*arguments, **options)
        for leaf in tree_leaves(result):
            if isinstance(leaf, Tensor):
                marked(leaf)
        return result


class Placement(TorchFunctionMode):
    """Where tensors say that they are, and how they get there."""

    def __init__(self, rules):
        super().__init__()
        self.rules = rules

    def __torch_function__(self, function, types, arguments=(), options=None):
        options = dict(options or {})
        name = getattr(function, "__name__", "")
        there = bool(arguments) and is_marked(arguments[0])
        if there and name == "__get__" and getattr(function.__self__, "__name__", "") in SHOWN:
            return SHOWN[function.__self__.__name__]
        if there and name in ("numpy", "__array__", "tolist"):
            if name != "tolist" and not options.get("force"):
                raise TypeError("can't convert cuda:0 device type tensor to numpy")
            arguments = self.moved(arguments[0].detach(), "cpu"), *arguments[1:]
        elif name in ("to", "cpu"):
            destination = ["cpu"] if name == "cpu" else []
            return self.moved(*arguments, *destination, **options)
        elif name == "pad_sequence":  # makes its result inside C++
            return marked(
                function(
                    [marked(tensor.clone(), False) for tensor in arguments[0]], *arguments[1:], **options
                ),
                is_marked(arguments[0][0]),
            )
        elif names_cuda(options.get("device")):
            made = function(*arguments, **options | {"device": "cpu"})
            return made if is_marked(made) else marked(made.clone())
        return function(*arguments, **options)

    def moved(self, tensor, *arguments, copy=False, **options):
        given = [*arguments, *options.values()]
        places = [value for value in given if isinstance(value, str | torch.device | Tensor)]
        kinds = [getattr(value, "dtype", value) for value in given if isinstance(value, torch.dtype | Tensor)]
        there = names_cuda(places[0]) if places else is_marked(tensor)
        self.rules.waits += is_marked(tensor) and not there
        self.rules.launches += there and not is_marked(tensor)
        copy |= there != is_marked(tensor)
        return marked(tensor.to(kinds[0] if kinds else tensor.dtype, copy=copy), there)


@pytest.fixture
def pretend_cuda(monkeypatch):
    """Gives the rules, whose ``waits`` is the count so far. Torch's modes hold for one thread only."""
    monkeypatch.setattr(registry, "usable_gpu", lambda: DEVICE)
    monkeypatch.setattr(registry, "find_spec", lambda name: None)  # Triton needs real addresses
    monkeypatch.setattr(Solver, "share_out", lambda self, work, jobs: list(map(work, jobs)))
    monkeypatch.setattr(CUDAAccelerator, "is_available", staticmethod(lambda: True))
    monkeypatch.setattr(CUDAAccelerator, "parse_devices", staticmethod(lambda devices: [0]))
    for name in ("setup_device", "setup", "teardown"):
        monkeypatch.setattr(CUDAAccelerator, name, lambda *_: None)
    with Rules() as rules, Placement(rules):
        yield rules


@pytest.fixture
def pretend_fused(pretend_cuda, monkeypatch):
    """The fused back end on the pretend device. The interpreter is slow, so the CPU's kernel stands in."""
    pytest.importorskip("triton")
    from bptorch.solvers.backprop.triton.backend import FusedBackprop

    def launch(fused, memory, rows, state, options, curves, trail):
        pretend_cuda.launches += 1
        with torch._C.DisableTorchFunction(), _disable_current_modes():
            progress = fused.progress
            twin = CompiledBackprop(fused.network, fused.objective, progress, fused.settings, fused.seed)
            twin.optimiser = fused.optimiser
            done = twin.run(len(curves))
            progress.clock -= len(done)
            curves[: len(done)] = torch.from_numpy(done)
            for packed, new in zip(memory, fused.pack(), strict=True):
                packed.copy_(new)
            for epoch in range(len(done) if progress.pooled else 0):
                trail[epoch].index_copy_(1, fused.slots, twin.averages(epoch))

    monkeypatch.setattr(registry, "find_spec", find_spec)
    monkeypatch.setattr(FusedBackprop, "launch", launch)
    yield pretend_cuda
    registry.resolve_name("bptorch.solvers.backprop.triton.trial:passes").cache_clear()
