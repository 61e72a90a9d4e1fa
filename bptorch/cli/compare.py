"""``experiment=depth``: run other experiments at several depths, and compare them in one figure."""

import json
from functools import partial

from omegaconf import DictConfig

from bptorch.cli.config import TrainConfig
from bptorch.cli.folder import claim
from bptorch.cli.overrides import composed, for_hydra, settings_of
from bptorch.cli.starting import start
from bptorch.errors import InputError
from bptorch.files import write_atomically
from bptorch.report.summary import aligned


def compare(config: DictConfig, words: list[str]) -> None:
    from bptorch.report.depths import depth_figure, depth_records, depth_table  # matplotlib is slow to import
    from bptorch.report.figures import drawn

    settings: TrainConfig = settings_of(config)
    if settings.trainer.processes > 1 or not settings.compare.hidden:
        raise InputError(
            "comparison_incomplete", "A comparison needs compare.hidden, and runs on one device."
        )
    others = [word for word in words if not word.startswith(("experiment=", "out=", "compare."))]
    plans = {}
    for name in settings.compare.experiments:
        for hidden in settings.compare.hidden:
            sizes = ",".join(map(str, hidden))
            overrides = [
                f"experiment={name}",
                "report.page=false",
                "stop.milestones=[]",
                *others,
                f"model.hidden=[{sizes}]",
            ]
            plan = composed("train", for_hydra(overrides, TrainConfig))
            plans[f"{name}_{sizes.replace(',', '-')}"] = plan, overrides
    folder = claim(settings.out, "depth")
    runs = []
    for label, (plan, overrides) in plans.items():
        print(f"Training {label}")
        runs.append(start(plan, str(folder / label), overrides, say=False))
    records = depth_records(runs)
    write_atomically(folder / "metrics.json", json.dumps({"runs": records}, indent=2).encode())
    (picture := drawn(partial(depth_figure, runs), settings.report)).write(folder / "plots", "depth")
    print(
        "",
        *aligned(depth_table(records)),
        f"\nThe figure: {folder / 'plots' / 'depth'}.{picture.formats[0]}",
        sep="\n",
    )
