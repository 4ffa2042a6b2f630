"""Keras 3: a `PyDataset` that trains on the loader's batches, in the loader's order.

Keras peeks at batches before it trains, calls the epoch hooks around the peek, shuffles the batch
indices, and tells a dataset neither the epoch nor the steps in it. So when an epoch begins, the
dataset reads them from the `fit` call that it runs in. Batches come from a copy of the loader, and
the loader itself moves when an epoch is complete: no peek or prefetch can cost it a batch.
"""

import copy
import threading
from collections.abc import Collection, Generator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from streams.adapters import ranks
from streams.adapters.calls import running
from streams.adapters.checks import check_tensors, checked_loader
from streams.adapters.tuples import Inputs, Joined, Named, lone_input
from streams.errors import require
from streams.loader import Loader
from streams.spec import INFINITE, UNKNOWN, Batch

if TYPE_CHECKING:
    import keras
else:
    keras = require("keras", "streams.adapters.keras")

__all__ = ["PyDataset", "pydataset"]


def pydataset(
    loader: Loader,
    *,
    inputs: Inputs = None,
    targets: str | None = None,
    joined: bool = False,
    **options: Any,
) -> "PyDataset":
    """Return `loader` as a dataset for `fit`, `evaluate` and `predict`, on any backend.

    `fit` goes on from the loader's next batch, or from `initial_epoch` if that is above 0. An
    endless loader gives an infinite dataset, whose steps `fit` must be told.

    Args:
        loader: Moves at the end of each epoch of `fit`. Its workers do the loading.
        inputs: One key, for a plain array, or several, for a dict. By default all but the targets;
            in evaluation, a model that takes one array gets the features.
        targets: Their key; by default `targets_labeled` or `targets`. Where batches have
            `is_labeled`, it follows as the sample weights.
        joined: Give the labeled and unlabeled features (or `inputs`) as one array, with sample
            weights of 1 and 0. Evaluation gives each row once.
        **options: Keras's `workers` and `use_multiprocessing` are refused, with the way out.
    """
    return PyDataset(loader, inputs=inputs, targets=targets, joined=joined, **options)


class PyDataset(keras.utils.PyDataset):
    """What `pydataset` returns. Outside `fit`, item `i` is step `i` of the current epoch."""

    def __init__(
        self,
        loader: Loader,
        *,
        inputs: Inputs = None,
        targets: str | None = None,
        joined: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.loader = checked_loader(loader, "pydataset()")
        if loader.length is UNKNOWN:
            raise ValueError(
                "Keras needs the number of steps in an epoch, and this loader's is unknown. "
                "Pass length= to from_generator, or steps_per_epoch= to the loader."
            )
        self._check_workers()
        ranks.follow(loader)
        self._arrange = (Joined if joined else Named)(loader, inputs, targets)
        check_tensors(loader, self._arrange.keys, "Keras")
        # Evaluation shows the same rows on every side, so a model of one input needs only one.
        lone = None if joined or inputs is not None else lone_input(loader, self._arrange.inputs)
        self._usual, self._lone = self._arrange, lone and Named(loader, lone, targets)
        self._steps = _Steps(loader)
        self._varying = {
            key: [(0, 0), *((0, int(size is None)) for size in spec.shape[1:])]
            for key, spec in loader.spec.items()
            if key in self._arrange.keys and None in spec.shape[1:]
        }
        # In `fit`: the step of the first item, the step after this epoch, and each index's turn.
        self._first, self._end = 0, 0
        self._turns: dict[int, int] | None = None
        self._starts_anew = False  # Whether index 0 of an endless loader is its next batch.

    @property
    def num_batches(self) -> int | None:
        """The steps in an epoch, or `None` if the loader is endless."""
        return None if self.loader.length is INFINITE else len(self.loader)

    def __len__(self) -> int:
        return len(self.loader)

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        count = self.num_batches
        if index < 0 or (count is not None and index >= count):
            raise IndexError(f"There is no batch {index} among {count or 'endless'} batches.")
        self._suit_the_model()
        if index == 1 and self._varying and _running_call("get_tf_dataset")[0]:
            # This peek fixes each size on which items 0 and 1 agree, so the varying ones must not.
            batch = self._steps.batch(self._step_of(0))
            return self._arrange(
                batch | {key: np.pad(batch[key], more) for key, more in self._varying.items()}
            )
        return self._arrange(self._steps.batch(self._step_of(index)))

    def on_epoch_begin(self) -> None:
        """Check the call's settings, and place an epoch of `fit` in the loader's run."""
        self._turns = None
        method, call = _running_call("fit", "evaluate", "predict")
        self._check_call(method, call)
        self._suit_the_model()
        if "epoch" not in call:
            return
        epoch, opening = call["epoch"], call["epoch"] == call["initial_epoch"]
        steps = self.num_batches
        if steps is None:
            together = call["self"].steps_per_execution
            steps = -(-call["steps_per_epoch"] // together) * together
            if opening:
                if epoch:
                    self.loader.seek(epoch * steps)
                self._first = self.loader.step
        else:
            if opening and epoch:
                self.loader.set_epoch(epoch)
            self._first, self._turns = self.loader.step, {}
        self._end = self.loader.step + steps
        ranks.join(self.loader)

    def on_epoch_end(self) -> None:
        """Move the loader past a complete epoch of `fit`, or of a loop of your own."""
        self._turns, self._arrange = None, self._usual
        if "epoch" in _running_call("fit", "evaluate", "predict")[1]:
            self.loader.seek(self._end)
        elif not any(running("keras")):  # Keras also calls this after it peeks or evaluates.
            if self.num_batches is None:
                self.loader.seek(self._steps.following)
                self._starts_anew = True
            else:
                self.loader.set_epoch(self.loader.epoch + 1)
        if self.num_batches is not None:
            self._steps.rest()

    def _suit_the_model(self) -> None:
        if self._lone and (call := _running_call("fit", "evaluate", "predict")[1]):
            takes_array = _takes_an_array(call["self"], self._usual.inputs)
            self._arrange = self._lone if takes_array else self._usual

    def _step_of(self, index: int) -> int:
        if self.num_batches is None:
            if self._starts_anew and index == 0:
                self._first = self.loader.step
            self._starts_anew = False
            return self._first + index  # These indices run on across epochs, and never shuffled.
        if self._turns is None:
            return self.loader.step - self.loader.offset + index
        return self._first + self._turns.setdefault(index, len(self._turns))

    def _check_workers(self) -> None:
        if self.workers > 1 or self.use_multiprocessing:
            raise ValueError(
                f"With workers={self.workers} and use_multiprocessing={self.use_multiprocessing}, "
                "Keras would lose batches and carry others into the wrong epoch. Leave both out, "
                "and pass workers= and processes= to semi_supervised or the Loader."
            )

    def _check_call(self, method: str, call: Mapping[str, Any]) -> None:
        self._check_workers()
        spread = keras.distribution.distribution()
        if getattr(spread, "auto_shard_dataset", False) and spread.num_data_shards > 1:
            raise ValueError(
                "With auto_shard_dataset=True, Keras would make each process skip batches. Pass "
                "auto_shard_dataset=False, and rank= and world_size= to semi_supervised."
            )
        if method != "fit":
            if method:
                self._check_ends(call["steps"], f"steps= to {method} (in fit, validation_steps=)")
            return
        self._check_ends(call["steps_per_epoch"], "steps_per_epoch= to fit")
        if isinstance(valid := call["validation_data"], PyDataset):
            valid._check_ends(call["validation_steps"], "validation_steps= to fit")
        for name, own in (("batch_size", None), ("steps_per_epoch", self.num_batches)):
            if call[name] not in (None, own) and (own or name == "batch_size"):
                raise ValueError(
                    f"fit got {name}={call[name]}, but the loader decides that. Leave it out of "
                    f"fit, and pass {name}= to semi_supervised or where you build the loader."
                )

    def _check_ends(self, steps: int | None, setting: str) -> None:
        if self.num_batches is None and not steps:
            raise ValueError(
                "This loader is endless, so Keras would never finish an epoch of it. "
                f"Pass {setting}, or steps_per_epoch= to the loader."
            )


def _running_call(*methods: str) -> tuple[str, Mapping[str, Any]]:
    """Return the name and the variables of the innermost running call among Keras's `methods`."""
    for frame in running("keras"):
        if (code := frame.f_code).co_name in methods:
            if code.co_name == "fit" and "epoch" not in code.co_varnames:
                raise ValueError(
                    f"The adapter cannot tell the epoch in Keras {keras.__version__}, so it would "
                    "repeat batches. Upgrade streams, or run: pip install keras==3.16.0"
                )
            return code.co_name, frame.f_locals
    return "", {}


def _takes_an_array(model: "keras.Model", keys: Collection[str]) -> bool:
    """Whether `model` is known to take one array, and cannot pick it from `keys` by name."""
    if isinstance(model, keras.Function):
        return (
            len(model.inputs) == 1
            and not isinstance(model.input, dict)
            and model.inputs[0].name not in keys
        )
    if (shape := (model.get_build_config() or {}).get("input_shape")) is None:
        return isinstance(model, keras.Sequential)
    return not any(map(keras.tree.is_nested, shape)) and not isinstance(shape, Mapping)


class _Steps:
    """Any step's batch, from a copy of a loader. Steps in a row share a loop and its workers."""

    def __init__(self, loader: Loader) -> None:
        self._original, self._loader = loader, copy.copy(loader)
        self._loop: Generator[Batch, None, None] | None = None
        self._lock = threading.Lock()  # TensorFlow reads on a thread of its own.

    @property
    def following(self) -> int:
        """The step after the last one given."""
        return self._loader.step

    def batch(self, step: int) -> Batch:
        with self._lock:
            self._loader.follow(self._original.rank, self._original.world_size)
            loop, self._loop = self._loop, None  # A loop that raises is over.
            if loop is None or self._loader.step != step:
                self._loader.seek(step)
                loop = self._epochs()
            batch = next(loop)
            self._loop = loop
            return batch

    def rest(self) -> None:
        """Stop the workers."""
        with self._lock:
            if self._loop is not None:
                self._loop.close()
            self._loop = None

    def _epochs(self) -> Generator[Batch, None, None]:
        while True:
            yield from self._loader.forever() if self._loader.length is INFINITE else self._loader
