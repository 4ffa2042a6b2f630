"""tf.data: a dataset with the loader's shapes and length."""

import copy
import threading
from collections.abc import Iterator, Mapping
from itertools import chain, count, islice, repeat
from typing import TYPE_CHECKING

import numpy as np

from streams.adapters import ranks
from streams.adapters.checks import check_ends, check_tensors, checked_loader
from streams.errors import require
from streams.loader import Loader
from streams.spec import Array, Batch, Spec

if TYPE_CHECKING:
    import tensorflow as tf
else:
    tf = require("tensorflow", "streams.adapters.tensorflow")

__all__ = ["dataset"]

_MOST_LIVE_PASSES = 64


def dataset(loader: Loader, *, forever: bool = False) -> "tf.data.Dataset":
    """Return a dataset of `loader`'s batches, with a new epoch on each pass.

    Its `element_spec` has every size that doesn't vary, and its cardinality is the loader's length.
    A pass always has that length, so after a resume in mid-epoch it runs on into the next epoch.

    Args:
        loader: Keeps the position, which counts the batches that TensorFlow has taken.
        forever: Give one infinite pass, as `loader.forever()` does.
    """
    loader = checked_loader(loader, "dataset()")
    if not forever:
        check_ends(loader, ", or forever=True for an infinite dataset")
    ranks.follow(loader)
    check_tensors(loader, loader.spec, "TensorFlow", text=True)
    signature = {key: _tensor_spec(spec) for key, spec in loader.spec.items()}
    passes = _Passes(loader, forever)
    length = tf.data.INFINITE_CARDINALITY if forever else loader.length
    if not isinstance(length, int):
        return tf.data.Dataset.from_generator(passes, output_signature=signature)
    return _counted(passes, length, signature)


def _counted(
    passes: "_Passes", length: int, signature: Mapping[str, "tf.TensorSpec"]
) -> "tf.data.Dataset":
    """Draw each pass with a map over its steps.

    `from_generator` would change malloc's thresholds for the whole process, after which every
    fresh array costs a page fault for each of its pages.
    """
    live: dict[int, Iterator[Batch]] = {}
    numbers = count()

    def begin() -> np.int64:
        live[number := next(numbers)] = passes()
        live.pop(number - _MOST_LIVE_PASSES, None)  # Nothing tells us of an abandoned pass.
        return np.int64(number)

    def draw(number: np.int64, step: np.int64) -> list[Array]:
        batch = next(live[int(number)])
        if step == length - 1:
            del live[int(number)]
        # TensorFlow encodes NumPy's text as ASCII, and Python's as UTF-8.
        arrays = (batch[key] for key in signature)
        return [array.astype(object) if array.dtype.kind in "UT" else array for array in arrays]

    @tf.autograph.experimental.do_not_convert
    def one_pass(_: "tf.Tensor") -> "tf.data.Dataset":
        number = tf.numpy_function(begin, [], tf.int64)

        def batch(step: "tf.Tensor") -> dict[str, "tf.Tensor"]:
            parts = tf.numpy_function(draw, [number, step], [s.dtype for s in signature.values()])
            return {
                key: tf.ensure_shape(part, spec.shape)
                for (key, spec), part in zip(signature.items(), tf.nest.flatten(parts), strict=True)
            }

        steps = tf.data.Dataset.range(length if length > 0 else tf.int64.max)
        return steps.map(tf.autograph.experimental.do_not_convert(batch))

    batches = tf.data.Dataset.range(1).flat_map(one_pass)
    return batches.apply(tf.data.experimental.assert_cardinality(length))


def _tensor_spec(spec: Spec) -> "tf.TensorSpec":
    return tf.TensorSpec(spec.shape, tf.string if spec.dtype.kind in "USOT" else spec.dtype)


class _Passes:
    """Each call gives one pass. TensorFlow draws on its own threads, and abandons passes freely."""

    def __init__(self, loader: Loader, forever: bool) -> None:
        self.loader, self.forever = loader, forever
        self.world_size = loader.world_size
        self.lock = threading.Lock()
        self.completed_at: int | None = None

    def __call__(self) -> Iterator[Batch]:
        batches = self._batches()
        while True:
            # An abandoned pass may still be prefetching when the next one starts.
            with self.lock:
                batch = next(batches, None)
            if batch is None:
                return
            yield batch

    def _batches(self) -> Iterator[Batch]:
        # Passes over evaluation data are all alike, so they may overlap.
        loader = self.loader if self.loader.split == "train" else copy.copy(self.loader)
        ranks.follow(loader)
        if loader.world_size != self.world_size:
            raise ValueError(
                f"This dataset's shapes are for {self.world_size} ranks, and there are now "
                f"{loader.world_size}. Call dataset() after init_process_group."
            )
        if self.forever:
            yield from loader.forever()
        elif not isinstance(length := loader.length, int):
            yield from loader
        else:
            if loader is not self.loader:
                loader.seek(0)
            elif loader.step == self.completed_at:
                loader.seek(loader.step)  # A complete pass forfeits nothing, wherever it ended.
            epochs = chain.from_iterable(repeat(loader))
            for number, batch in enumerate(islice(epochs, length), 1):
                self.completed_at = loader.step if number == length else None
                yield batch
