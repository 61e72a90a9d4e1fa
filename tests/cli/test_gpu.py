"""Whole runs on a GPU: always on the pretend one, and on a real one where there is one."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from bptorch import load
from bptorch.blend.candidates import Candidate
from bptorch.data.dataset import Dataset
from bptorch.ensembles.checkpoints import Checkpoints
from bptorch.ensembles.training_data import TrainingData
from bptorch.fitting.fit import fit
from bptorch.fitting.plan import plan_fit
from bptorch.solvers import devices, registry
from bptorch.solvers.hyperparameters import Hyperparameters

pytestmark = pytest.mark.slow

GPU = "trainer.accelerator=gpu"
SHORT = ["model.members=2", "stop.max_epochs=4", "trainer.precision=64", "solver.batch_size=60"]


@pytest.fixture(params=["pretend", pytest.param("real", marks=pytest.mark.gpu)])
def gpu(request):
    if request.param == "pretend":
        request.getfixturevalue("pretend_cuda")
    elif not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")


@pytest.fixture
def ensemble(wavy, settings):
    def make(**options):
        chosen = settings(**{"trainer_accelerator": "gpu", "model_hidden": [4]} | options)
        data = TrainingData.of(Dataset.of(*wavy(), "regression"), chosen)
        return Candidate.of(data, chosen).ensemble(data)

    return make


def test_the_pretend_device_keeps_the_rules(pretend_cuda):
    there, here = torch.ones(3, device="cuda"), torch.ones(3)
    for wrong in (lambda: there[:2] + here[:2], lambda: here.add_(there[0]), lambda: here[there.long()]):
        with pytest.raises(RuntimeError, match="same device"):
            wrong()
    with pytest.raises(TypeError):
        there.numpy()
    assert (there * here[0]).is_cuda and there[here.long()].is_cuda and not pretend_cuda.waits
    assert float(there[there > 0].sum()) == 3 and there.cpu().is_cpu and pretend_cuda.waits == 3


@pytest.mark.parametrize(
    "words",
    [
        "model.hidden=auto",
        "solver=auto",
        "model.hidden=[4,3] stop.pooled=false",
        "model.hidden=[4] solver.backend=torch solver.start=iga solver.iga.generations=2",
        "model.hidden=[4] solver=lm solver.relevance=true",
        "model.hidden=[9] solver=direct",
        "model.hidden=[3] solver=iga solver.iga.generations=3",
    ],
)
def test_every_solver_prunes_and_predicts_as_on_the_cpu(train, gpu, words):
    table = pd.read_csv("table.csv")
    short = [word for word in SHORT if "batch" not in word or "solver=" not in words or "auto" in words]
    needs_matrix = "hidden=auto" in words or "solver=auto" in words or "pooled" in words
    alike = ["solver.backend=matrix"] if needs_matrix else []
    on_cpu = train("cpu", *short, *words.split(), *alike, "trainer.accelerator=cpu")
    on_gpu = train("gpu", *short, *words.split(), GPU)
    assert on_gpu["hidden"] == on_cpu["hidden"]
    np.testing.assert_allclose(load("gpu").predict(table), load("cpu").predict(table), atol=1e-4)


def test_a_run_resumes_and_writes_its_report(train, command, gpu, monkeypatch):
    words = [*SHORT, GPU, "model.hidden=[4]", "trainer.epochs_per_step=1", "report.page=true"]
    train("whole", *words)
    note = Checkpoints.note
    calls = []

    def failing(self, *arguments):
        note(self, *arguments)
        if len(calls) == 2:
            self.write()
            raise SystemExit
        calls.append(arguments)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Checkpoints, "note", failing)
        train("cut", *words)
    assert "on the GPU" in command("train", "resume=cut") and Path("cut/report.html").exists()
    assert Path("cut/model.safetensors").read_bytes() == Path("whole/model.safetensors").read_bytes()


@pytest.mark.parametrize("options", [{}, {"solver_lasso": 0.1, "solver_backend": "torch"}])
def test_the_default_trains_in_batches_and_no_epoch_waits(pretend_cuda, ensemble, options):
    solver = ensemble(**options).solver
    solver.epoch()  # fills the caches
    before = pretend_cuda.waits
    solver.epoch()
    assert solver.batch == 16 and solver.objective.x.is_cuda and pretend_cuda.waits == before


def test_a_large_table_gets_few_updates_and_more_epochs_on_a_gpu(pretend_cuda, settings, wavy):
    rows = TrainingData.of(Dataset.of(*wavy(60_000), "regression"), settings())
    cpu, gpu = (
        plan_fit(rows, settings(trainer_accelerator=accelerator, solver_name="auto")).candidates[0].recipe
        for accelerator in ("cpu", "gpu")
    )
    assert (cpu.hyperparameters.batch_size, gpu.hyperparameters.batch_size) == (32, 600)
    assert gpu.stop.max_epochs == pytest.approx(8 * cpu.stop.max_epochs, rel=0.03)


def test_single_rows_take_the_fused_kernel_or_say_that_they_are_slow(
    pretend_cuda, settings, monkeypatch, caplog
):
    def choice():
        registry._warn_of_single_rows.cache_clear()
        caplog.clear()
        chosen = settings(trainer_accelerator="gpu", solver_batch_size=1)
        hyperparameters = Hyperparameters.of(chosen.solver)
        back_end = registry.choose_solver(chosen, "bp", hyperparameters, 8, [3, 4, 1], "linear", 100)[0]
        return back_end.__name__, "very slow" in caplog.text

    monkeypatch.setattr(logging.getLogger("bptorch"), "handlers", [caplog.handler])
    assert choice() == ("MatrixBackprop", True)
    pytest.importorskip("triton")
    monkeypatch.setattr(registry, "_fuses", lambda *_: True)
    assert choice() == ("FusedBackprop", False)


def test_auto_avoids_a_gpu_that_torch_cannot_run(settings, monkeypatch):
    def no_kernel(*_, **__):
        raise RuntimeError("no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 7)
    monkeypatch.setattr(torch, "ones", no_kernel)
    chosen = settings(solver_batch_size="full")
    assert (
        registry.choose_solver(
            chosen, "bp", Hyperparameters.of(chosen.solver), 8, [784, 256, 10], "softmax", 10**5
        )[1].type
        == "cpu"
    )
    devices._computes.cache_clear()


def test_the_default_blend_takes_the_fused_kernel_and_few_launches(pretend_fused, settings, monkeypatch):
    x = pd.DataFrame(np.random.default_rng(0).uniform(-1, 1, (1_000, 8))).add_prefix("x")
    dataset = Dataset.of(x, pd.DataFrame({"y": np.sin(3 * x.x0) + x.x1 * x.x2 + x.x3**2}), "regression")
    on_gpu, on_cpu = (fit(dataset, settings(trainer_accelerator=name)) for name in ("gpu", "cpu"))
    assert on_gpu.method == "back-propagation, fused back end, on the GPU"
    assert on_gpu.validation_error == pytest.approx(on_cpu.validation_error, rel=0.1)
    # The matrix back end makes 37 launches for each update of 16 rows.
    updates = on_gpu.updates / 7 / 16
    assert 0 < pretend_fused.launches < 37 * updates / 50


def test_a_failed_trial_leaves_the_matrix_back_end(pretend_fused, ensemble, monkeypatch, caplog):
    def no_compiler(*_):
        raise RuntimeError("Failed to find C compiler")

    monkeypatch.setattr("bptorch.solvers.backprop.triton.backend.FusedBackprop.launch", no_compiler)
    monkeypatch.setattr(logging.getLogger("bptorch"), "handlers", [caplog.handler])
    assert type(ensemble().solver).__name__ == "MatrixBackprop" and "C compiler" in caplog.text


def test_a_small_job_on_a_gpu_says_that_the_cpu_is_quicker(pretend_cuda, wavy, settings):
    def kinds(**options):
        chosen = settings(stop_max_epochs=1, prune_name="none", solver_batch_size="full", **options)
        return [note.kind for note in fit(Dataset.of(*wavy(), "regression"), chosen).notes]

    assert "cpu_is_quicker" in kinds(trainer_accelerator="gpu", model_hidden=[4])
    assert "cpu_is_quicker" not in kinds(trainer_accelerator="auto", model_hidden=[4])
    assert "cpu_is_quicker" not in kinds(trainer_accelerator="gpu", model_hidden=[512, 512])


@pytest.mark.parametrize(("gpu_seconds", "kind"), [(0.1, "cuda"), (0.9, "cpu"), (5.0, "cpu")])
def test_auto_takes_a_gpu_for_float64_only_if_it_is_clearly_quicker(
    pretend_cuda, settings, monkeypatch, gpu_seconds, kind
):
    def device(accelerator):
        chosen = settings(solver_name="lm", trainer_accelerator=accelerator)
        job = Hyperparameters.of(chosen.solver), 8, [20, 50, 1], "linear", 10**5
        return registry.choose_solver(chosen, "lm", *job)[1].type

    assert devices._product_seconds(torch.device("cuda")) > 0 and pretend_cuda.waits
    monkeypatch.setattr(devices, "_product_seconds", lambda place: gpu_seconds if place.type == "cuda" else 1)
    monkeypatch.setattr(registry, "is_quick_in_float64", devices.is_quick_in_float64.__wrapped__)
    assert (device("auto"), device("gpu")) == (kind, "cuda")
