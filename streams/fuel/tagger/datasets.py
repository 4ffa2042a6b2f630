"""A dataset's three splits as Tagger holds them, and the datasets that have a name."""

import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streams import builders
from streams.datasets import checked_rows
from streams.errors import listed, unknown_name
from streams.fuel.datasets.published import find, unit_pixels
from streams.fuel.datasets.stored import StoredDataset
from streams.fuel.schemes import ShuffledScheme
from streams.fuel.streams import DataStream
from streams.fuel.tagger.parameters import AttributeDict, as_settings, count, required
from streams.opening import available_splits, open_dataset
from streams.spec import Array

_SCALED = ("mnist", "cifar10", "cifar100", "svhn")
_KINDS = ("trn", "val", "tst")
_LABEL_BLOCK_ROWS = 4096


class Dataset:
    """The training, validation and test splits of one experiment.

    Args:
        classes: Makes a Fuel-style dataset when called with `which_sets=` and `sources=`.
        p: The settings: `seed`, `batch_size`, `valid_batch_size` and perhaps `train_set_size`.
        dim: The shape of one example.
        has_valid: Whether there is a split "valid".
        has_test: Whether there is a split "test".

    Attributes:
        trn: The training split: `set` (the dataset), `ind` (its rows, shuffled by the seed and cut
            to `train_set_size`) and `batch_size`.
        val: The same for validation, with all rows in order; `None` where there is none.
        tst: Likewise for testing.
    """

    def __init__(
        self,
        classes: Callable[..., Any],
        p: Any,
        dim: Sequence[int],
        has_valid: bool = True,
        *,
        has_test: bool = True,
    ) -> None:
        p = as_settings(p)

        def split(name: str, size_setting: str) -> AttributeDict:
            batch_size = count(p, size_setting, minimum=1)
            dataset = classes(which_sets=(name,), sources=None)
            rows = np.arange(dataset.num_examples)
            return AttributeDict(set=dataset, ind=rows, batch_size=batch_size)

        seed = required(p, "seed")
        if seed is not None and count(p, "seed") >= 2**32:
            raise ValueError(f"seed={seed} is too large. Pass one below 2**32.")
        self.dim = dim
        self.trn = split("train", "batch_size")
        self.val = split("valid", "valid_batch_size") if has_valid else None
        self.tst = split("test", "valid_batch_size") if has_test else None
        np.random.RandomState(seed).shuffle(self.trn.ind)
        self.trn.ind = self.trn.ind[: count(p, "train_set_size", 0) or None]

    def get_in_dim(self) -> Sequence[int]:
        """The shape of one example."""
        return self.dim

    def get_train_labels(self) -> Array:
        """The first column of the training targets, in the order of `trn.ind`."""
        dataset = self.trn.set
        if "targets" not in dataset.sources:
            raise ValueError(
                f"The training split has no 'targets', only {listed(dataset.sources)}. "
                "Pass use_labeled=False, or add the labels."
            )
        labels = _all_rows(dataset, "targets")
        return labels.reshape(len(labels), -1)[self.trn.ind, 0]

    def get_datastream(self, kind: Any, indices: ArrayLike | None = None) -> Any:
        """Return a shuffled default stream over the rows `indices` of a split, or over all.

        Args:
            kind: "trn", "val" or "tst", or that attribute itself.
            indices: Some of the split's `ind`.
        """
        if isinstance(kind, str) and kind not in _KINDS:
            raise ValueError(str(unknown_name("kind of split", kind, _KINDS)))
        split = getattr(self, kind) if isinstance(kind, str) else kind
        if split is None:
            present = [name for name in _KINDS if getattr(self, name) is not None]
            raise ValueError(f"kind={kind!r} is not in this dataset. Pass {listed(present)}.")
        rows = checked_rows(split.ind if indices is None else indices, name="indices")
        if len(outside := rows[~np.isin(rows, split.ind)]):
            raise ValueError(
                f"indices holds rows that are not among the {len(split.ind):,} of this split: "
                f"{listed(outside.tolist(), 5)}. Choose from its `ind`."
            )
        scheme = ShuffledScheme(rows.copy(), split.batch_size)
        return DataStream.default_stream(split.set, iteration_scheme=scheme)


def _all_rows(dataset: Any, source: str) -> Array:
    """Read one source whole: alone where the dataset allows it, and never all sources at once."""
    place, length = list(dataset.sources).index(source), dataset.num_examples
    if type(dataset).get_data is StoredDataset.get_data:
        return dataset._whole(place)
    state = dataset.open()
    try:
        blocks = np.array_split(np.arange(length), length // _LABEL_BLOCK_ROWS + 1)
        return np.concatenate([dataset.get_data(state, b.tolist())[place].copy() for b in blocks])
    finally:
        dataset.close(state)


def _open(name: Any, which_sets: Iterable[str], sources: Sequence[str] | None = None) -> Any:
    dataset = StoredDataset(open_dataset(_path(name), tuple(which_sets), sources=sources))
    if name in _SCALED:
        dataset.default_transformers = unit_pixels(dataset)
    return dataset


def _path(name: Any) -> Any:
    return find(name) if name in builders.NAMES else name


def _from_file(name: Any, p: Any) -> Dataset:
    splits = available_splits(_path(name))
    has = {"has_valid": "valid" in splits, "has_test": "test" in splits}
    return Dataset(partial(_open, name), p, _example_shape(name), **has)


def _example_shape(name: Any) -> Any:
    return open_dataset(_path(name), sources=["features"]).spec["features"].shape


def _tagger(name: str, dim: tuple[int, ...]) -> Callable[[Any], Dataset]:
    return partial(Dataset, partial(_open, name), dim=dim, has_valid=True)


DATASETS: dict[str, Callable[..., Any]] = {
    **{name: partial(_from_file, name) for name in builders.NAMES},
    "shapes50k20x20": _tagger("shapes50k20x20", (400,)),
    "freq20-1mnist": _tagger("freq20-1mnist", (1, 28, 28)),
    "freq20-2mnist": _tagger("freq20-2mnist", (1, 28, 28)),
}
"""A function from `p` to a `Dataset` for each name that `p.dataset` may have. Add your own."""


def _maker(p: Any) -> Callable[..., Any]:
    name = required(p, "dataset")
    if not isinstance(name, str | os.PathLike):
        raise TypeError(
            f"p.dataset is a {type(name).__name__}. Pass a name from DATASETS, such as 'mnist', or "
            "the path of an HDF5 file."
        )
    if name in DATASETS:
        return DATASETS[os.fspath(name)]
    if isinstance(name, str) and not (os.path.exists(name) or "." in name or os.sep in name):
        raise unknown_name("file or dataset", name, DATASETS)
    return partial(_from_file, name)


def dataset_of(p: Any) -> Any:
    """Make the `Dataset` that `p.dataset` names."""
    make = _maker(p)
    # After `partial(Dataset, classes=...)`, the first position is taken.
    return make(p=p) if isinstance(make, partial) and "classes" in make.keywords else make(p)


def data_dim(p: Any) -> Sequence[int]:
    """Return the shape of one example of `p.dataset`."""
    p = as_settings(p)
    make = _maker(p)
    if isinstance(make, partial) and make.func is _from_file:
        return _example_shape(*make.args)
    if isinstance(make, partial) and make.func is Dataset and "dim" in make.keywords:
        return make.keywords["dim"]
    return dataset_of(p).get_in_dim()
