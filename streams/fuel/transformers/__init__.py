"""Transformers: streams that change what another stream gives."""

from streams.fuel.transformers.background import MultiProcessing
from streams.fuel.transformers.base import (
    AgnosticSourcewiseTransformer,
    AgnosticTransformer,
    ExpectsAxisLabels,
    SourcewiseTransformer,
    Transformer,
)
from streams.fuel.transformers.batches import Cache, Padding, SortMapping, Unpack
from streams.fuel.transformers.structure import Batch, Filter, FilterSources, Mapping, Merge, Rename
from streams.fuel.transformers.values import Cast, Flatten, ForceFloatX, ScaleAndShift

__all__ = [
    "AgnosticSourcewiseTransformer",
    "AgnosticTransformer",
    "Batch",
    "Cache",
    "Cast",
    "ExpectsAxisLabels",
    "Filter",
    "FilterSources",
    "Flatten",
    "ForceFloatX",
    "Mapping",
    "Merge",
    "MultiProcessing",
    "Padding",
    "Rename",
    "ScaleAndShift",
    "SortMapping",
    "SourcewiseTransformer",
    "Transformer",
    "Unpack",
]
