import json
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch
from lightning import Callback

from bptorch.cancellation import Cancellation
from bptorch.data.dataset import Dataset
from bptorch.ensembles import ensemble
from bptorch.ensembles.checkpoints import Checkpoints, JobCheckpoint, StaleCheckpoint
from bptorch.ensembles.context import Context
from bptorch.ensembles.stages import plain_loop
from bptorch.errors import InputError
from bptorch.estimators import BPRegressor
from bptorch.fitting.fit import fit
from bptorch.training.trainer import Plugins, TrainerLoop

SMALL = {"model_hidden": [7], "stop_patience": 8, "stop_min_gain": 0.05}
CASES = {
    "bp": SMALL,
    "matrix": SMALL | {"solver_backend": "matrix", "solver_batch_size": "full", "solver_rate": 0.3},
    "lm": SMALL | {"solver_name": "lm", "model_members": 2},
    "iga": SMALL | {"solver_name": "iga", "model_members": 2},
    "immune start": SMALL | {"solver_start": "iga", "model_members": 5},
    "milestones": {
        "stop_patience": None,
        "prune_name": "none",
        "stop_sse": 8.0,
        "stop_milestones": [20.0, 12.0],
    },
    "search": SMALL | {"model_hidden": "search"},
    "blend": {"stop_max_epochs": 12},
    "distil": {"model_combine": "distil", "model_distil_weights": 20, "stop_max_epochs": 9},
    "auto": {"solver_name": "auto", "stop_max_epochs": 12},
}


def attempt(data, chosen, path, at=None, lightning=True):
    """Interrupts after a block has changed the weights, but before the checkpoint has noted them."""
    dataset = Dataset.of(*data, "regression")
    cancellation = Cancellation()
    blocks = []
    checkpoints = Checkpoints(dataset)
    if path.exists():
        checkpoints.read(path)
    checkpoints.path = path

    def loop(stage, proceeds):
        def after_block():
            blocks.append(stage.name)
            if len(blocks) == at:
                cancellation.interrupt()
            return proceeds()

        (TrainerLoop(Plugins(), dataset, chosen) if lightning else plain_loop)(stage, after_block)

    fitted = fit(dataset, chosen, Context(loop, JobCheckpoint(checkpoints), cancellation, salvages=True))
    checkpoints.write()
    return fitted, len(blocks)


@pytest.mark.parametrize("name", CASES)
def test_a_run_interrupted_twice_equals_an_uninterrupted_one(wavy, settings, tmp_path, monkeypatch, name):
    monkeypatch.setattr(ensemble, "_BLOCK_VALUES", 24)
    data = wavy(60)
    chosen = settings(**CASES[name])
    whole, blocks = attempt(data, chosen, tmp_path / "whole", lightning=False)  # the loop changes nothing
    for at in (blocks // 3, blocks - blocks // 3 - 2):  # the second falls within pruning, if there is any
        broken, _ = attempt(data, chosen, tmp_path / "broken", at)
        assert broken.last.stop_reason == "interrupted"
        assert np.isfinite(broken.model.predict(data[0])).all()
    resumed, last_blocks = attempt(data, chosen, tmp_path / "broken")
    assert last_blocks < blocks
    assert (resumed.model.predict(data[0]) == whole.model.predict(data[0])).all()
    assert (resumed.members, resumed.removals, resumed.updates) == (
        whole.members,
        whole.removals,
        whole.updates,
    )
    assert [snapshot.epoch for snapshot in resumed.snapshots] == [
        snapshot.epoch for snapshot in whole.snapshots
    ]
    np.testing.assert_array_equal(resumed.history.curves["error/train"], whole.history.curves["error/train"])


def test_ctrl_c_in_python_is_an_ordinary_keyboard_interrupt(wavy, settings):
    class Press(Callback):
        def on_train_batch_end(self, *_):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        BPRegressor(callbacks=[Press()]).fit(*wavy())


def test_other_data_and_bad_files_are_refused(wavy, tmp_path):
    def saved(description):
        return safetensors.torch.save(
            {"a/b": torch.zeros(9)}, {"bptorch-checkpoint": json.dumps(description)}
        )

    good = saved({"format_version": 1, "data": "mine"})
    for content, message in [
        (saved({"format_version": 3, "data": "other", "table": "other"}), "data has changed"),
        (saved({"format_version": 4}), "upgrade"),
        (good[:-5], "damaged"),
        (safetensors.torch.save({"a": torch.zeros(1)}), "not a bptorch checkpoint"),
    ]:
        (tmp_path / "file").write_bytes(content)
        with pytest.raises(InputError, match=message):
            Checkpoints(Dataset.of(*wavy(), "regression")).read(tmp_path / "file")


def test_an_interrupted_immune_start_is_resumed(wavy, settings, tmp_path):
    chosen = settings(**CASES["immune start"])
    attempt(wavy(), chosen, tmp_path / "broken", at=2)
    resumed, whole = (attempt(wavy(), chosen, tmp_path / name)[0] for name in ("broken", "whole"))
    assert (resumed.model.predict(wavy()[0]) == whole.model.predict(wavy()[0])).all()


@pytest.mark.parametrize("change", [{"solver_momentum": 0.8}, {"model_hidden": [6]}, {"model_scale": False}])
def test_weights_of_another_recipe_or_of_other_features_are_stale(wavy, settings, tmp_path, change):
    attempt(wavy(), settings(**SMALL), tmp_path / "file", at=1, lightning=False)
    with pytest.raises(StaleCheckpoint):
        attempt(wavy(), settings(**SMALL | change), tmp_path / "file", lightning=False)


def test_the_same_table_in_other_groups_is_stale(wavy, settings, tmp_path):
    attempt(wavy(), settings(**SMALL), tmp_path / "file", at=1, lightning=False)
    with pytest.raises(StaleCheckpoint):
        Checkpoints(replace(Dataset.of(*wavy(), "regression"), groups=np.arange(120) // 2)).read(
            tmp_path / "file"
        )


def test_a_checkpoint_without_the_first_stage_is_stale(wavy, settings, tmp_path):
    attempt(wavy(), settings(**CASES["search"]), tmp_path / "file", at=1, lightning=False)
    with pytest.raises(StaleCheckpoint):
        attempt(wavy(), settings(**SMALL), tmp_path / "file", lightning=False)


def test_a_student_begins_again_if_its_teacher_goes_on_after_a_time_budget(wavy, settings, tmp_path):
    hurried = settings(**CASES["distil"], stop_time_budget=1e-9)
    assert attempt(wavy(60), hurried, tmp_path / "cut", lightning=False)[0].last.stop_reason == "time_budget"
    patient = settings(**CASES["distil"], stop_time_budget=1e9)
    attempt(wavy(60), patient, tmp_path / "cut", at=2, lightning=False)
    assert not any("student" in key for key in safetensors.torch.load_file(tmp_path / "cut"))
    resumed, whole = (
        attempt(wavy(60), patient, tmp_path / name, lightning=False)[0] for name in ("cut", "whole")
    )
    assert resumed.model.to_bytes() == whole.model.to_bytes()
