"""Lightning: the loaders of an experiment as a data module."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from streams.errors import require, warn
from streams.experiment import SemiSupervised
from streams.loader import Loader

if TYPE_CHECKING:
    import lightning
else:
    lightning = require("lightning", "streams.adapters.lightning")

from streams.adapters.torch import DataLoader

__all__ = ["DataModule"]


class DataModule(lightning.LightningDataModule):
    """Feeds `fit`, `validate`, `test` and `predict` from what `semi_supervised` returns.

    A run resumed from any checkpoint sees the batches of the unbroken run, on any number of ranks.
    Under DDP training is sharded once, and evaluation is whole on every rank. `predict` goes
    through `data.in_order()`.

    Args:
        data: The experiment's loaders.
        **options: For `streams.adapters.torch.dataloader`, such as `num_workers`.
    """

    def __init__(self, data: SemiSupervised, **options: Any) -> None:
        super().__init__()
        if not isinstance(data, SemiSupervised):
            raise TypeError(
                f"DataModule needs what semi_supervised() returns, not this {type(data).__name__}. "
                "For one loader, give the trainer streams.adapters.torch.dataloader(loader)."
            )
        self.data, self._options = data, options
        self._train = DataLoader(data.train, **options)
        self._valid, self._test = self._wrapped(data.valid), self._wrapped(data.test)

    def train_dataloader(self) -> DataLoader:
        """Return `data.train` as tensors."""
        if self.trainer is not None and self.trainer.overfit_batches:
            warn(
                "overfit_batches cannot turn this loader's shuffling off, so each epoch has other "
                "batches. To train on one again and again, give fit() PyTorch's "
                "DataLoader([data.train.batch_at(0)], batch_size=None)."
            )
        return self._train

    def val_dataloader(self) -> list[DataLoader]:
        """Return `data.valid` as tensors. Without it, `fit` doesn't validate."""
        return self._valid

    def test_dataloader(self) -> list[DataLoader]:
        """Return `data.test` as tensors."""
        if not self._test:
            raise ValueError("The data has no test split. Pass test= to semi_supervised().")
        return self._test

    def predict_dataloader(self) -> list[DataLoader]:
        """Return the pool in file order, with row numbers, as tensors."""
        return self._wrapped(self.data.in_order())

    def state_dict(self) -> dict[str, Any]:
        """Return the training loader's state, for the checkpoint."""
        return self._train.state_dict()

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Continue training from a checkpoint, and refuse one of another configuration."""
        # From an epoch's end Lightning restores no dataloader, so this is the only check. Testing
        # a checkpoint is free to use other data.
        if self.trainer is None or self.trainer.state.fn == "fit":
            self._train.load_state_dict(state_dict)

    def teardown(self, stage: str) -> None:
        """Stop the workers."""
        for batches in (self._train, *self._valid, *self._test):
            batches.close()

    def _wrapped(self, loader: Loader | None) -> list[DataLoader]:
        return [] if loader is None else [DataLoader(loader, **self._options)]
