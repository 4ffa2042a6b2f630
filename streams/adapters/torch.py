"""PyTorch: a loader's requests are the sampler, and loading one is the dataset.

The position stays in the main process and a request says all there is to know of its step. So
workers need no epoch, seed or state, whether they are forked, spawned or kept between epochs.
"""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from streams.adapters import ranks
from streams.adapters.checks import check_ends, check_tensors, checked_loader
from streams.errors import require, whole_number
from streams.loader import Loader
from streams.spec import Batch
from streams.stream import Stream
from streams.stream.origins import Load, Request

if TYPE_CHECKING:
    import torch
else:
    torch = require("torch", "streams.adapters.torch")

__all__ = ["DataLoader", "dataloader"]

_DECIDED_BY_THE_LOADER = {
    "batch_size": "The loader makes batches: pass batch_size= to semi_supervised or the scheme.",
    "drop_last": "The loader makes batches: pass drop_last= to semi_supervised or the scheme.",
    "shuffle": "The loader's scheme fixes the order, and training is shuffled already.",
    "sampler": "The loader's scheme fixes the order, and ranks are found without a sampler.",
    "batch_sampler": "The loader's scheme makes the batches and fixes their order.",
    "in_order": "Resuming needs the batches in order.",
}


def dataloader(loader: Loader, **options: Any) -> "DataLoader":
    """Return an iterable of `loader`'s batches as dicts of tensors, an epoch for each loop.

    Without workers, tensors share memory with the loader's fresh arrays. Under torch.distributed a
    training loader gives this rank's slices, and every rank must begin each loop.

    Args:
        loader: Keeps the position, so its `step` and `state_dict()` stay true.
        **options: Those of `torch.utils.data.DataLoader`, such as `num_workers` (which replace the
            loader's own), `persistent_workers`, `multiprocessing_context` and `pin_memory`. A
            `collate_fn` gets each dict of arrays, ragged ones and text included.
    """
    return DataLoader(loader, **options)


class DataLoader:
    """What `dataloader` returns.

    It is no subclass of PyTorch's, which Lightning and Accelerate would rebuild and shard again.
    """

    batch_sampler = None  # Lightning expects this wherever there is a `sampler`.

    def __init__(self, loader: Loader, **options: Any) -> None:
        self.loader = checked_loader(loader, "dataloader()")
        for name, reason in _DECIDED_BY_THE_LOADER.items():
            if name in options:
                raise TypeError(f"dataloader() takes no {name}={options[name]!r}. {reason}")
        check_ends(loader)
        ranks.follow(loader)
        if options.get("collate_fn") is None:
            check_tensors(loader, loader.spec, "PyTorch")
            options["collate_fn"] = _tensors
        self.num_workers = whole_number("num_workers", options.get("num_workers", 0))
        self._options = options
        context = self._engine.multiprocessing_context  # PyTorch checks its options here.
        if self.num_workers:
            from streams.loader.processes import checked_start_method

            method = context.get_start_method() if context else True
            self._forks = checked_start_method(method, loader.stream) == "fork"

    def __len__(self) -> int:
        return len(self.loader)

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Any]:
        # A generator, so nothing starts before the first draw: Lightning calls iter() before it
        # sets the epoch, and a loader is often built before the process group.
        ranks.join(self.loader)
        if self.num_workers:
            if self._forks:
                self.loader.stream.open()  # What is decoded once is then shared by all workers.
            yield from self.loader.drive(self._through_torch)
        elif self._engine.pin_memory:
            yield from self._through_torch(iter(self.loader))
        else:
            yield from map(self._options["collate_fn"], self.loader)

    @property
    def sampler(self) -> "DataLoader":
        """This object, for trainers that call `sampler.set_epoch(epoch)`."""
        return self

    def set_epoch(self, epoch: int) -> None:
        """Go to `epoch`, as `Loader.set_epoch` does. Every loop is a new epoch without it."""
        self.loader.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """Return the loader's state, which counts batches delivered, not those loaded ahead."""
        return self.loader.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Continue from `state`, under any number of workers and ranks."""
        self.loader.load_state_dict(state)

    def close(self) -> None:
        """Stop the workers, persistent ones too. The position stays, and a loop restarts them."""
        self.loader.close()
        vars(self).pop("_engine", None)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_engine"}

    @cached_property
    def _engine(self) -> "torch.utils.data.DataLoader":
        return torch.utils.data.DataLoader(
            _Loading(self.loader.stream) if self.num_workers else _Loaded(),
            sampler=_Requests(),
            batch_size=None,
            # Without a generator of its own, each loop would draw from the one that dropout uses.
            **{"generator": torch.Generator(), **self._options},
        )

    def _through_torch(self, requests: Iterator[Request]) -> Iterator[Any]:
        engine = self._engine
        engine.sampler.pending, engine.sampler.fault = requests, None
        yield from engine
        if engine.sampler.fault is not None:
            raise engine.sampler.fault


def _tensors(batch: Batch) -> dict[str, "torch.Tensor"]:
    return {key: torch.from_numpy(array) for key, array in batch.items()}


class _Requests:
    """The sampler. It runs ahead, so it keeps a generator's error until that step is due."""

    pending: Iterator[Request]
    fault: Exception | None = None

    def __iter__(self) -> Iterator[Request]:
        try:
            yield from self.pending
        except Exception as error:
            self.fault = error


class _Loading:
    """The dataset of the workers, each of which opens the stream for itself."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self.load: Load | None = None

    def __getitem__(self, request: Request) -> Batch:
        self.load = self.load or self.stream.open()
        return self.load(request)


class _Loaded:
    """The dataset where PyTorch only pins what the loader has loaded."""

    def __getitem__(self, batch: Batch) -> Batch:
        return batch
