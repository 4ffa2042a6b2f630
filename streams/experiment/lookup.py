"""Where the data of another side keeps the training data's sources, whatever its format."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from streams.datasets import Dataset
from streams.formats.names import TARGETS
from streams.formats.sources import SourceMap
from streams.formats.store import Store

Paths = dict[str, Any]


def offered(store: Store, sources: SourceMap, training: Dataset) -> dict[str, SourceMap]:
    """For each split of `store` that has any of the `sources` of `training`, where it has them.

    Each is taken from the path that it names, or else under its own name. Where only some of its
    columns are there, it gets those, and the alignment says what is missing.
    """
    sources = _spelled_out(store, sources, training)
    if not sources.paths:
        return dict.fromkeys(store.splits(), sources)
    found = _held(store, sources)
    # A table's categories have no path of their own.
    names = [*sources.paths, *(name for name, spec in training.spec.items() if spec.categories)]
    for name in dict.fromkeys(names):
        path = sources.paths.get(name)
        if found and all(name in held for held in found.values()):
            continue
        own = _held(store, replace(sources, paths={name: name}))
        some = _columns_among(store, path) if isinstance(path, tuple) else {}
        for split in dict.fromkeys([*own, *some]):
            found.setdefault(split, {}).setdefault(name, some.get(split, name))
    ordered = {split: {n: held[n] for n in names if n in held} for split, held in found.items()}
    return {split: replace(sources, paths=paths) for split, paths in ordered.items()}


def heading_of(dataset: Dataset, source: str) -> str | None:
    """The name of the table's column that `source` is, if it is one alone."""
    columns = dataset.stored_column(source).innermost() if source in dataset.spec else ()
    return next((column.heading for column in columns), None)


def _spelled_out(store: Store, sources: SourceMap, training: Dataset) -> SourceMap:
    """Ask a table for the very columns that the training data has, so that no other slips in.

    Otherwise its `...` would take in what the training table used for labels, names or groups.
    """
    paths = dict(sources.paths or {"features": "features", "targets": "targets"})
    rest = next((name for name, path in paths.items() if path is ...), "features")
    specs = [spec for name, spec in training.spec.items() if name == rest or spec.categories]
    lone = heading_of(training, rest)
    columns = (lone,) if lone else tuple(column for spec in specs for column in spec.columns)
    if rest not in paths or not columns or not _held(store, SourceMap.of({rest: ...})):
        return sources
    if sources.outright and paths[rest] is not ...:
        has_path = _held(store, sources.within([rest]))
        if has_path or isinstance(paths[rest], tuple):
            return sources
    if not _columns_among(store, columns):
        return sources
    if not sources.outright and "targets" in paths:
        usual = _columns_among(store, tuple(sorted(TARGETS - {c.lower() for c in columns})))
        if len(labels := {name for held in usual.values() for name in held}) > 1:
            return sources  # Its own refusal lists them.
        paths["targets"] = min(labels, default="targets")
    return replace(sources, paths=paths | {rest: lone or columns}, outright=True)


def _columns_among(store: Store, columns: tuple[str, ...]) -> dict[str, tuple[str, ...]]:
    """Those of `columns` that each split has."""
    held = _held(store, SourceMap({f"{n}": column for n, column in enumerate(columns)}, True))
    return {split: tuple(paths.values()) for split, paths in held.items()}


def _held(store: Store, sources: SourceMap) -> dict[str, Paths]:
    """The paths of those `sources` that each split has. Only a table knows `...`."""
    splits: Mapping[str, Any] = {}
    try:
        splits = store.splits(sources) if sources.paths else {}
    except TypeError:
        named = [name for name, path in sources.paths.items() if path is not ...]
        if len(named) == len(sources.paths):
            raise
        return _held(store, sources.within(named))
    held = {split: dict(sources.within(set(names)).paths) for split, names in splits.items()}
    return {split: paths for split, paths in held.items() if paths}
