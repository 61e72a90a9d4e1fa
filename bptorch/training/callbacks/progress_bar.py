"""The progress bar."""

from typing import Any

from lightning import Callback, Trainer
from tqdm import tqdm


class Bar(Callback):
    """The number of epochs is not known ahead, so the bar shows the stopped members. Only on a terminal."""

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        layout = "{desc} |{bar:16}| {n}/{total} networks stopped, {elapsed}{postfix}"
        name, members = module.ensemble.stages[-1], module.network.members
        hidden = True if trainer.progress_bar_callback else None
        self.bar = tqdm(desc=name, total=members, bar_format=layout, leave=False, disable=hidden, miniters=0)

    def on_train_batch_end(self, trainer: Trainer, module: Any, *_: Any) -> None:
        progress, nodes = module.ensemble.progress, module.ensemble.nodes.mean()
        self.bar.set_postfix_str(f"epoch {int(progress.epochs.max()):,}, {nodes:.0f} hidden nodes", False)
        self.bar.update(int((~progress.running).sum()) - self.bar.n)

    def on_train_end(self, *_: Any) -> None:
        if hasattr(self, "bar"):
            self.bar.close()

    def on_exception(self, *_: Any) -> None:
        self.on_train_end()
