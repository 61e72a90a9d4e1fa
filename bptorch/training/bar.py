"""The progress bar."""

from typing import Any

from lightning import Callback, Trainer
from tqdm import tqdm


class Bar(Callback):
    """The number of epochs is not known ahead, so the bar fills as members stop. Only on a terminal."""

    def on_train_start(self, trainer: Trainer, stack: Any) -> None:
        layout = "{desc} |{bar:16}| {n}/{total} stopped, {elapsed}{postfix}"
        self.bar = tqdm(
            desc=stack.stages[-1],
            total=stack.network.members,
            bar_format=layout,
            leave=False,
            disable=None,
            miniters=0,
        )

    def on_train_batch_end(self, trainer: Trainer, stack: Any, *_: Any) -> None:
        progress = stack.progress
        error, epoch = float(progress.kept_error.median()), int(progress.epochs.max())
        self.bar.set_postfix_str(f"epoch {epoch:,}, error {error:.3g}", refresh=False)
        self.bar.update(int((~progress.running).sum()) - self.bar.n)

    def on_train_end(self, *_: Any) -> None:
        self.bar.close()

    def on_exception(self, *_: Any) -> None:
        if hasattr(self, "bar"):
            self.bar.close()
