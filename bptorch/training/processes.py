"""A process for each device, started by Lightning's DDP or else by Slurm or torchrun."""

import logging
import os
import socket
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
import torch.distributed as dist
from lightning.fabric import Fabric
from lightning.fabric.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from lightning.fabric.strategies import DDPStrategy
from lightning.pytorch.utilities import rank_zero_only

from bptorch.errors import InputError
from bptorch.settings import FitSettings, TrainerSettings
from bptorch.solvers.distributed import share_work
from bptorch.solvers.registry import needs_gpu, wanted_device
from bptorch.training.quiet import quiet_lightning

_RENDEZVOUS = "BPTORCH_MEETING_FILE"


class _Strategy(DDPStrategy):
    """Processes that we start use a file for their rendezvous, so that no port is open to the network."""

    def setup_environment(self) -> None:
        if rendezvous := os.environ.get(_RENDEZVOUS):
            assert self.accelerator
            self.accelerator.setup_device(self.root_device)
            backend = "nccl" if self.root_device.type == "cuda" else "gloo"
            count = self.num_processes
            dist.init_process_group(
                backend, store=dist.FileStore(rendezvous, count), rank=self.local_rank, world_size=count
            )
        super().setup_environment()


def _end_with_parent() -> None:
    """Exit when the parent process ends. Otherwise NCCL would wait for it, and keep the GPU busy."""
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()


def _environment(trainer: TrainerSettings) -> ClusterEnvironment | None:
    """The cluster environment, or None to let Lightning detect it.

    In a Slurm job of one task, we start the processes ourselves.
    """
    if "SLURM_NTASKS" not in os.environ or TorchElasticEnvironment.detect():
        return None
    tasks = os.environ.get("SLURM_STEP_NUM_TASKS", "1")
    if tasks == "1" and trainer.num_nodes == 1:
        return LightningEnvironment()
    given = tasks, os.environ.get("SLURM_NTASKS_PER_NODE"), os.environ.get("SLURM_NNODES")
    if given != tuple(map(str, (trainer.processes, trainer.devices, trainer.num_nodes))):
        raise InputError(
            "slurm_tasks_differ",
            "Slurm's tasks do not match trainer.devices={devices} and "
            "trainer.num_nodes={num_nodes}. Use srun --nodes={num_nodes} "
            "--ntasks-per-node={devices}.",
            devices=trainer.devices,
            num_nodes=trainer.num_nodes,
        )
    return SLURMEnvironment(auto_requeue=False)  # Lightning would not detect it under salloc


@contextmanager
def processes(settings: FitSettings) -> Iterator[bool]:
    """Within this context, the processes share each fit. Yields whether this one writes the run's folder."""
    trainer = settings.trainer
    if trainer.processes == 1:
        vars(rank_zero_only)["rank"] = 0  # otherwise loggers would write only in a job's first task
        if (tasks := os.environ.get("SLURM_STEP_NUM_TASKS", "1")) != "1":
            logging.getLogger("bptorch").warning(
                f"Warning: each of Slurm's {tasks} tasks makes a run of its own. To share one among them, "
                f"set trainer.devices={tasks} and use srun --nodes=1 --ntasks-per-node={tasks}."
            )
        yield True
        return
    # Until the launch has given each process its own GPU, any work on a GPU would open the first one.
    kind = "cuda" if needs_gpu(settings) else "cpu"
    if kind == "cuda" and trainer.devices > torch.cuda.device_count():
        wanted_device(settings)  # has its own message if there is none at all
        raise InputError(
            "too_few_gpus",
            "trainer.devices={devices}, but there are {device_count} GPUs here.",
            devices=trainer.devices,
            device_count=torch.cuda.device_count(),
        )
    if _RENDEZVOUS in os.environ and "LOCAL_RANK" in os.environ:
        _end_with_parent()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        with quiet_lightning():
            strategy = _Strategy(cluster_environment=_environment(trainer))
            threads = torch.get_num_threads()
            fabric = Fabric(
                accelerator=kind, strategy=strategy, devices=trainer.devices, num_nodes=trainer.num_nodes
            )
            assert strategy.cluster_environment is not None
            if trainer.num_nodes == 1 and not strategy.cluster_environment.creates_processes_externally:
                os.environ[_RENDEZVOUS] = str(Path(folder, "meeting"))
                for _, interface in socket.if_nameindex():
                    if interface in ("lo", "lo0"):
                        os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
                        os.environ.setdefault("NCCL_SOCKET_IFNAME", interface)
                os.environ.setdefault("NCCL_IB_DISABLE", "1")
            fabric.launch()
            torch.set_num_threads(threads)
        share_work(True)
        try:
            yield fabric.is_global_zero
        finally:
            share_work(False)
            dist.destroy_process_group()  # NCCL would wait minutes for a rendezvous file that is gone
