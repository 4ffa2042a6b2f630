"""PyTorch: a loader's requests are the sampler, and loading one is the dataset.

The position stays in the main process and a request says all there is to know of its step. So
workers need no epoch or state, whether they are forked, spawned or kept between epochs.
"""

import pickle
import random
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from streams.adapters import ranks
from streams.adapters.checks import check_ends, check_tensors, checked_loader
from streams.adapters.device import checked_device, delivered
from streams.adapters.fit_loop import FitLoop
from streams.errors import require, whole_number
from streams.loader import Loader
from streams.loader.base import worker_keys
from streams.loader.generators import seed_global_generators
from streams.spec import Array, Batch, is_ragged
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
    "workers": "Pass num_workers= for PyTorch's, or workers= to semi_supervised or the Loader.",
}
_RUNNING = ("_engine", "_fit_loop")


def dataloader(
    loader: Loader, device: Any = None, *, ragged: str | None = None, **options: Any
) -> "DataLoader":
    """Return an iterable of `loader`'s batches as dicts of tensors, an epoch for each loop.

    Without workers, tensors share memory with the loader's fresh arrays. Under torch.distributed a
    training loader gives this rank's slices, and every rank must begin each loop. In workers, the
    global generators of PyTorch, NumPy and `random` follow the loader's seed, the rank and the
    step, unless there is a `generator` or a `worker_init_fn` seeds them.

    Args:
        loader: Keeps the position, so its `step` and `state_dict()` stay true.
        device: Where the tensors arrive, such as `"cuda"`. There they are copied through pinned
            memory, while the step before runs.
        ragged: `"list"` gives rows that differ in shape, such as photographs and their boxes, as a
            list of tensors. Otherwise they are refused, unless a `transforms.Pad` has stacked them
            or every batch has one row.
        **options: Those of `torch.utils.data.DataLoader`, such as `num_workers` (which replace the
            loader's own), `persistent_workers`, `multiprocessing_context` and `pin_memory`. A
            `collate_fn` gets each dict of arrays, ragged ones and text included.
    """
    return DataLoader(loader, device, ragged=ragged, **options)


class DataLoader:
    """What `dataloader` returns.

    It is no subclass of PyTorch's, which Lightning and Accelerate would rebuild and shard again.
    """

    batch_sampler = None  # Lightning expects this wherever there is a `sampler`.
    device: "torch.device | None" = None

    def __init__(
        self, loader: Loader, device: Any = None, *, ragged: str | None = None, **options: Any
    ) -> None:
        self.loader = checked_loader(loader, "dataloader()")
        for name, reason in _DECIDED_BY_THE_LOADER.items():
            if name in options:
                raise TypeError(f"dataloader() takes no {name}={options[name]!r}. {reason}")
        if ragged not in (None, "list"):
            raise ValueError(
                f'ragged={ragged!r} is unknown. Pass ragged="list". To pad, give the loader '
                "finish=transforms.Pad(multiple=1) for images with their masks, and "
                'Pad(source="boxes", fill=-1) for boxes.'
            )
        if ragged and options.get("collate_fn"):
            raise TypeError("A collate_fn gets the ragged arrays themselves. Pass it or ragged=.")
        self.device = None if device is None else checked_device(device)
        check_ends(loader)
        ranks.follow(loader)
        if options.get("collate_fn") is None:
            check_tensors(loader, loader.spec, "PyTorch", lists=bool(ragged))
            options["collate_fn"] = _tensors if ragged else _stacked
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
        if not self._fit_loop.begin():
            return
        ranks.join(self.loader)
        if self.num_workers and self._forks:
            self.loader.stream.open()  # What is decoded once is then shared by all workers.
        if self.device is not None:
            yield from self.loader.drive(partial(self._to_device, self.device))
        elif self.num_workers:
            yield from self.loader.drive(self._through_workers)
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
        self._fit_loop.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """Return the loader's state, which counts batches delivered, not those loaded ahead."""
        return self.loader.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Continue from `state`, under any number of workers and ranks."""
        self.loader.load_state_dict(state)
        self._fit_loop.has_state = True

    def close(self) -> None:
        """Stop the workers, persistent ones too. The position stays, and a loop restarts them."""
        self.loader.close()
        for name in _RUNNING:
            vars(self).pop(name, None)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _RUNNING}

    @cached_property
    def _fit_loop(self) -> FitLoop:
        return FitLoop(self.loader)

    @cached_property
    def _engine(self) -> "torch.utils.data.DataLoader":
        options = dict(self._options)
        loading = _Loading(self.loader.stream, reseeds=options.get("generator") is None)
        if loading.reseeds:
            # Without a generator of its own, each loop would draw from the one that dropout uses.
            options["generator"] = torch.Generator()
            if options.get("worker_init_fn"):
                options["worker_init_fn"] = partial(_start_worker, options["worker_init_fn"])
        dataset = loading if self.num_workers else _Loaded()
        return torch.utils.data.DataLoader(dataset, sampler=_Requests(), batch_size=None, **options)

    def _to_device(self, device: "torch.device", requests: Iterator[Request]) -> Iterator[Any]:
        # Within `drive`, so that the batch on its way is not counted as delivered.
        if self.num_workers:
            return delivered(self._through_workers(requests), device)
        return delivered(self.loader.fetch(requests), device, self._options["collate_fn"])

    def _through_workers(self, requests: Iterator[Request]) -> Iterator[Any]:
        keys = partial(worker_keys, self.loader)
        if self._engine.dataset.reseeds:
            self._engine.generator.manual_seed(next(keys()))  # Workers start from this one.
        return self._through_torch(zip(keys(), requests, strict=False))

    def _through_torch(self, requests: Iterator[Request]) -> Iterator[Any]:
        engine = self._engine
        engine.sampler.pending, engine.sampler.fault = requests, None
        yield from engine
        if engine.sampler.fault is not None:
            raise engine.sampler.fault


def _tensors(batch: Batch) -> dict[str, Any]:
    return {
        key: _listed(array) if array.dtype == object else torch.from_numpy(array)
        for key, array in batch.items()
    }


def _stacked(batch: Batch) -> dict[str, Any]:
    """A lone row has one shape, even in a ragged array."""
    lone = {key: rows[0][None] for key, rows in batch.items() if is_ragged(rows) and len(rows) == 1}
    return _tensors(batch | lone)


def _listed(rows: Array) -> list["torch.Tensor"]:
    tensors = [torch.from_numpy(row) for row in rows]
    if not tensors or torch.utils.data.get_worker_info() is None:
        return tensors
    # Each storage that leaves a worker holds a file open, so the rows share one.
    sizes = [row.size for row in rows]
    parts = torch.empty(sum(sizes), dtype=tensors[0].dtype).split(sizes)
    return [part.view(one.shape).copy_(one) for part, one in zip(parts, tensors, strict=True)]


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

    def __init__(self, stream: Stream, reseeds: bool) -> None:
        self.stream, self.reseeds = stream, reseeds
        self.load: Load | None = None

    def __getitem__(self, keyed: tuple[int, Request]) -> Batch:
        key, request = keyed
        self.load = self.load or self.stream.open()
        if self.reseeds:
            seed_global_generators(key)
        return self.load(request)


def _start_worker(user_function: Callable[[int], object], worker: int) -> None:
    """Call the user's `worker_init_fn`. If it seeds the generators, they are its own from then."""
    before = _generator_states()
    user_function(worker)
    if _generator_states() != before:
        torch.utils.data.get_worker_info().dataset.reseeds = False


def _generator_states() -> bytes:
    numpy_state = np.random.get_state()  # noqa: NPY002
    return pickle.dumps((random.getstate(), numpy_state, torch.get_rng_state().numpy()))


class _Loaded:
    """The dataset where PyTorch only pins what the loader has loaded."""

    def __getitem__(self, batch: Batch) -> Batch:
        return batch
