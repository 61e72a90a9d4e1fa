"""Starting and ending the processes of a run, with the launch itself left out."""

import os
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from lightning.fabric import Fabric
from lightning.fabric.accelerators import CUDAAccelerator
from lightning.fabric.plugins.environments import SLURMEnvironment

from bptorch.solvers import registry
from bptorch.training.processes import processes

pytestmark = pytest.mark.skipif(os.name == "nt", reason="several processes are refused on Windows")


@pytest.fixture
def events(monkeypatch):
    """What is done to the process group and to the GPUs, in order."""
    done = []
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.setattr(Fabric, "launch", lambda self: done.append(self.strategy))
    monkeypatch.setattr(registry, "usable_gpu", lambda: done.append("opened a GPU") or torch.device("cuda"))

    def destroy():
        meeting = Path(os.environ.get("BPTORCH_MEETING_FILE", "."))
        done.append("destroyed" if meeting.parent.exists() else "destroyed too late")

    monkeypatch.setattr(dist, "destroy_process_group", destroy)
    return done


def test_the_group_is_destroyed_before_its_file_even_after_a_fault(events, settings):
    with pytest.raises(ZeroDivisionError), processes(settings(trainer_devices=2)):
        raise ZeroDivisionError
    assert "BPTORCH_MEETING_FILE" in os.environ and events[1:] == ["destroyed"]


def test_no_gpu_is_opened_before_a_process_has_its_own(events, settings, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(CUDAAccelerator, "is_available", staticmethod(lambda: True))
    monkeypatch.setattr(CUDAAccelerator, "parse_devices", staticmethod(lambda devices: [0, 1]))
    monkeypatch.setattr(
        CUDAAccelerator,
        "get_parallel_devices",
        staticmethod(lambda ids: [torch.device("cuda", i) for i in ids]),
    )
    with processes(settings(trainer_devices=2, trainer_accelerator="gpu")):
        (strategy,) = events
    assert strategy.root_device.type == "cuda"


@pytest.mark.parametrize("job", ["interactive", "bash", "mine"])
def test_srun_s_tasks_are_used_whatever_the_job_is_called(events, settings, job):
    counts = dict.fromkeys(["NTASKS", "STEP_NUM_TASKS", "NTASKS_PER_NODE"], "2")
    variables = counts | {"NNODES": "1", "JOB_NAME": job, "PROCID": "1", "LOCALID": "1", "NODEID": "0"}
    os.environ.update({f"SLURM_{name}": value for name, value in variables.items()})
    with processes(settings(trainer_devices=2)) as writes:
        assert isinstance(events[0].cluster_environment, SLURMEnvironment) and not writes
    assert "BPTORCH_MEETING_FILE" not in os.environ
