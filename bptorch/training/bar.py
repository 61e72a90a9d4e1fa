"""The progress bar."""

from typing import Any

from lightning import Callback, Trainer
from tqdm import tqdm

from bptorch.training.pruning import Phase, Pruning


class Bar(Callback):
    """The number of epochs is not known ahead, so the bar fills as members stop. Only on a terminal."""

    def on_train_start(self, trainer: Any, stack: Any) -> None:
        layout = "{desc} |{bar:16}| {n}/{total} networks done, {elapsed}{postfix}"
        name, members = stack.stages[-1], stack.network.members
        self.bar = tqdm(desc=name, total=members, bar_format=layout, leave=False, disable=None, miniters=0)
        self.pruning = next((one for one in trainer.callbacks if isinstance(one, Pruning)), None)

    def on_train_batch_end(self, trainer: Trainer, stack: Any, *_: Any) -> None:
        done = ~stack.progress.running
        if self.pruning:
            done &= self.pruning.phase == Phase.DONE
        state = f"epoch {int(stack.progress.epochs.max()):,}, {stack.nodes.mean():.0f} hidden nodes"
        self.bar.set_postfix_str(state, refresh=False)
        self.bar.update(int(done.sum()) - self.bar.n)

    def on_train_end(self, *_: Any) -> None:
        self.bar.close()

    def on_exception(self, *_: Any) -> None:
        if hasattr(self, "bar"):
            self.bar.close()
