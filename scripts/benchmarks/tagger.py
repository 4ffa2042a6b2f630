"""A step of Tagger's training stream: `setup_data` beside the same stream made of Fuel's classes.

The rows are MNIST as float32, in a file that both sides load into memory. A step is 100 of the 100
labeled rows and 100 of the 60,000 unlabeled, as a dict; a round is one epoch of 600 steps, with its
shuffles. Fuel is 0.2.0 as `make test-fuel` patches it, under the transformers that Tagger puts on
each side, and both are first checked to give equal batches. `setup_data` is also timed on the
file's path, where it reads through the core's memory map.
"""

import importlib
import sys
from collections.abc import Iterator
from functools import partial
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import numpy as np

import install_fuel
import streams
from benchmarks.harness import Result, drain, medians, mnist
from streams.formats.hdf5.writer import Split, write_hdf5
from streams.fuel.datasets import H5PYDataset
from streams.fuel.tagger import DATASETS, Dataset, setup_data

CASE = "Tagger's step, 100 + 100 float32 rows"
SETTINGS = {"seed": 1, "labeled_samples": 100, "batch_size": 100, "valid_batch_size": 100}
IN_MEMORY, FROM_PATH, FUEL = "setup_data, in memory", "setup_data, from a path", "Fuel 0.2.0"


class FuelStream:
    """The two sides of `ours`, with the same rows, rebuilt from the real Fuel's classes."""

    def __init__(self, path: Path, ours: Any) -> None:
        datasets, schemes, base, transformers = (
            importlib.import_module(f"fuel.{name}")
            for name in ("datasets", "schemes", "streams", "transformers")
        )
        dataset = datasets.H5PYDataset(str(path), ("train",), load_in_memory=True)

        def side(model: Any) -> Any:
            while model.iteration_scheme is None:
                model = model.data_stream
            scheme = schemes.ShuffledScheme(model.iteration_scheme.indices, SETTINGS["batch_size"])
            return base.DataStream.default_stream(dataset, iteration_scheme=scheme)

        names = {"features": "features_labeled", "targets": "targets_labeled"}
        self.labeled = transformers.Rename(side(ours.ds_labeled), names)
        features = transformers.FilterSources(side(ours.ds_unlabeled), ("features",))
        self.unlabeled = transformers.Rename(features, {"features": "features_unlabeled"})

    def get_epoch_iterator(self, as_dict: bool) -> Iterator[dict[str, Any]]:
        passes = (side.get_epoch_iterator(as_dict=as_dict) for side in repeat(self.labeled))
        pool = self.unlabeled.get_epoch_iterator(as_dict=as_dict)
        return (a | b for a, b in zip(chain.from_iterable(passes), pool, strict=False))


def run(folder: Path) -> Iterator[Result]:
    features, labels = mnist()
    path = folder / "tagger-float32.hdf5"
    rows = streams.ArrayDataset({"features": features, "targets": labels[:, None]})
    write_hdf5(path, {"train": Split.of(rows)})
    classes = partial(H5PYDataset, path, load_in_memory=True)
    DATASETS[IN_MEMORY] = partial(Dataset, classes, dim=(784,), has_valid=False, has_test=False)
    contenders = {
        IN_MEMORY: setup_data(SETTINGS | {"dataset": IN_MEMORY}).train,
        FROM_PATH: setup_data(SETTINGS | {"dataset": path}).train,
    }
    del DATASETS[IN_MEMORY]
    if install_fuel.use_patched():
        contenders[FUEL] = FuelStream(path, contenders[IN_MEMORY])
    else:
        print(f"Skipped {FUEL}: run scripts/install_fuel.py to install it.", file=sys.stderr)

    epochs = [stream.get_epoch_iterator(as_dict=True) for stream in contenders.values()]
    steps = 0
    for first, *others in zip(*epochs, strict=True):
        steps += 1
        for other in others:
            np.testing.assert_equal(other, first)

    def epoch(stream: Any) -> None:
        drain(stream.get_epoch_iterator(as_dict=True))

    seconds = medians({name: partial(epoch, stream) for name, stream in contenders.items()})
    for name, taken in seconds.items():
        step = (CASE, name, taken / steps * 1e6, "µs")
        if FUEL in seconds and name != FUEL:
            goal = 3.0 if name == IN_MEMORY else None
            yield Result(*step, seconds[FUEL] / taken, "x as fast as Fuel", at_least=goal)
        else:
            yield Result(*step)
