"""Reproducible labeled and unlabeled batches for semi-supervised learning.

A batch is a pure function of the configuration, the seed and the step:

    anything -> Store -> Dataset -> Selection -> Scheme -> Stream -> combine -> Loader -> adapter

`semi_supervised` builds that chain in one call, and each piece also composes by hand.
"""

import importlib
from typing import TYPE_CHECKING, Any

from streams.compat import released

if TYPE_CHECKING:
    from streams import sampling, transforms
    from streams.cache import Cache
    from streams.datasets import ArrayDataset, Dataset
    from streams.experiment import SemiSupervised, semi_supervised
    from streams.experiment.book import LabelBook
    from streams.experiment.cutting import windows
    from streams.formats.sources import Source
    from streams.loader import Loader
    from streams.opening import open_dataset
    from streams.schemes.orders import Sequential, Shuffled
    from streams.selection import Selection, long_tailed, per_class, select
    from streams.spec import INFINITE, UNKNOWN, Spec
    from streams.stream import Stream
    from streams.stream.combination import combine
    from streams.stream.functions import from_function
    from streams.stream.generators import from_generator

__version__ = "0.1.0"

released.install()

__all__ = [
    "INFINITE",
    "UNKNOWN",
    "ArrayDataset",
    "Cache",
    "Dataset",
    "LabelBook",
    "Loader",
    "Selection",
    "SemiSupervised",
    "Sequential",
    "Shuffled",
    "Source",
    "Spec",
    "Stream",
    "combine",
    "from_function",
    "from_generator",
    "long_tailed",
    "open_dataset",
    "per_class",
    "sampling",
    "select",
    "semi_supervised",
    "transforms",
    "windows",
]

# A module loads when one of its names is first used. So a worker process or a command pays only
# for what it needs, and the core never imports the layers above it.
_HOMES = {
    "cache": ["Cache"],
    "stream.combination": ["combine"],
    "datasets": ["ArrayDataset", "Dataset"],
    "experiment": ["SemiSupervised", "semi_supervised"],
    "experiment.book": ["LabelBook"],
    "experiment.cutting": ["windows"],
    "stream.functions": ["from_function"],
    "stream.generators": ["from_generator"],
    "formats.sources": ["Source"],
    "loader": ["Loader"],
    "opening": ["open_dataset"],
    "schemes.orders": ["Sequential", "Shuffled"],
    "selection": ["Selection", "long_tailed", "per_class", "select"],
    "spec": ["INFINITE", "UNKNOWN", "Spec"],
    "stream": ["Stream"],
    "fuel.tagger": ["DATASETS", "SemiDataStream", "combine_datastreams", "data_dim", "setup_data"],
}


def __getattr__(name: str) -> Any:
    if name in ("adapters", "builders", "fuel", "sampling", "transforms"):
        return importlib.import_module(f"streams.{name}")
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(importlib.import_module(f"streams.{home}"), name)
            return globals()[name]
    raise AttributeError(f"module 'streams' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
