"""The module paths and the pickles of the first release. Nothing else in the package knows of them.

When a module or a name moves, add it to a table here. When the attributes of a class change that
those pickles hold, add to `upgrade`.
"""

import importlib
import sys
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType, SimpleNamespace
from typing import Any

from streams.compat import lasting

# From a former package to a present one, the modules that moved whole. `old=new` was renamed too.
_MOVES = [
    ("", "datasets", "elements"),
    ("", "experiment", "semi=front_door parts=arguments"),
    ("", "formats", "hdf5"),
    ("", "loader", "state prefetch processes"),
    ("", "stream", "origins indexed generators functions combination"),
    ("builders", "builders", "converting=building"),
    ("builders", "builders.published", "archives cifar digits mnist pickles pictures"),
    ("builders", "builders.published", "shapes stl10 svhn textured_mnist"),
    ("builders", "formats", "matlab=matlab5 npy=numpy arrays=numpy"),
    ("builders", "formats.csv", "numerals sheets tables=store"),
    ("builders", "formats.images", "folders images=store"),
    ("cache", "cache", "stores=shelves"),
    ("datasets", "datasets", "columns=columnar views=wrappers"),
    ("fuel.datasets", "fuel.datasets", "requests=base"),
    ("hdf5", "datasets", "joining=alignment"),
    ("hdf5", "formats", "conventions=search naming=names places=entries"),
    (
        "hdf5",
        "formats.hdf5",
        "columns contents diagnosis=catalog files layout=catalog opening=store",
    ),
    ("hdf5", "formats.hdf5", "per_file readers stored writer"),
    ("hdf5", "formats.hdf5.dialects", "anndata fuel_format=fuel"),
    ("hdf5", "formats", "matlab=axes"),
    ("hdf5.readers", "datasets", "derived sharing sparse=derived"),
    ("hdf5.readers", "formats", "disk_cache"),
    ("hdf5.readers", "formats.hdf5.readers", "base choice chunks decoded filters library"),
    ("hdf5.readers", "formats.hdf5.readers", "mapped row_chunks decoding=decoded"),
    ("selection", "formats", "text"),
    ("selection", "labels", "labels=classes reading values"),
    ("selection", "selection", "origin=basis"),
    ("transforms", "experiment", "pipeline"),
    ("transforms", "transforms", "fitted=statistics noise=values rows=functions"),
    ("transforms", "transforms.images", "channels copying geometric kernels layout randaugment"),
    ("transforms", "transforms.images", "resize windows"),
]

# From a former module to a present one, the names that went another way, or were renamed.
_NAMES = [
    ("adapters.map_style", "adapters.map_style", "_Items=Items"),
    ("builders.inputs", "formats.blocks", "block_rows md5 reading records BLOCK_BYTES"),
    ("builders.inputs", "progress", "tracked"),
    ("builders.registry", "builders.registry", "Entry=Known ENTRIES=KNOWN entry=known_as"),
    ("combination", "compat.released", "Suffix=_Fields"),
    ("combination", "stream.naming", "BothSides"),
    ("datasets", "cache.dataset", "Resident"),
    ("datasets.derived", "datasets.computed", "_Numbers=RowNumbers SparseTargets beside numbered"),
    ("datasets.views", "cache.dataset", "Resident"),
    ("datasets.views", "datasets.wrappers", "View=Wrapper"),
    ("datasets.views", "datasets.concatenated", "Concatenated"),
    ("experiment", "compat.released", "Batching=_Fields _without_side=_Fields"),
    ("hdf5", "formats.hdf5.store", "open_hdf5"),
    ("hdf5", "opening", "split_names=available_splits"),
    ("hdf5.files", "formats.local", "Handle Identity StoredFile"),
    ("hdf5.opening", "opening", "split_names=available_splits"),
    ("hdf5.readers.sparse", "formats.sparse", "SparseColumn=StoredSparse"),
    ("hdf5.writer", "formats.hdf5.dialects.fuel", "FORMAT_VERSION VERSION PROVENANCE"),
    ("hdf5.writer", "formats.hdf5.dialects.fuel", "CLASS_NAMES LABEL_COLUMN"),
    ("opening", "datasets.wrappers", "_Renamed=Subset"),
    ("parts", "compat.released", "Parts=_Fields"),
    ("schemes", "schemes.orders", "Balanced Sequential Shuffled"),
    ("selection.origin", "selection.basis", "Origin=Basis"),
    ("selection.values", "errors", "OptionNeeded=NeedsOption"),
    ("stream", "compat.released", "_Filter=_Fields _Renaming=_Fields"),
    ("stream", "stream.naming", "_Names=Naming"),
    ("transforms.base", "transforms.compose", "Compose"),
    ("transforms.base", "transforms.functions", "BatchFunction Function"),
    ("transforms.builtin", "errors", "real_number"),
    ("transforms.specs", "spec", "as_ragged known no_rows"),
]


def _pairs(words: str) -> list[tuple[str, str]]:
    return [(word.split("=")[0], word.split("=")[-1]) for word in words.split()]


_MODULES = {
    f"streams.{former}.{old}".replace("..", "."): f"streams.{present}.{new}"
    for former, present, words in _MOVES
    for old, new in _pairs(words)
}
_HOMES = {
    (f"streams.{former}", old): (f"streams.{present}", new)
    for former, present, words in _NAMES
    for old, new in _pairs(words)
}
_PATHS = {*_MODULES, *(module for module, _ in _HOMES)}


def _find(module: str, name: str) -> Any:
    home, new = _HOMES.get((module, name), (_MODULES.get(module), name))
    if home is not None and name == "__all__":
        names = [*vars(importlib.import_module(home)), *(n for m, n in _HOMES if m == module)]
        return [name for name in names if not name.startswith("_")]
    if home is None or name in ("__path__", "__file__"):
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return vars(sys.modules[module]).setdefault(name, getattr(importlib.import_module(home), new))


class _Former(ModuleType):
    """A module that has moved. What is assigned to one of its names reaches the present one."""

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if not name.startswith("__") and f"{self.__name__}.{name}" not in _PATHS:
            home, new = _HOMES.get((self.__name__, name), (_MODULES[self.__name__], name))
            setattr(importlib.import_module(home), new, value)


class _Finder:
    """Makes a module for a path that is gone, and tells one that stayed where its names went."""

    def find_spec(self, name: str, path: Any, target: object = None) -> Any:
        if name not in _PATHS:
            return None
        if name in _MODULES:
            is_package = any(other.startswith(f"{name}.") for other in _MODULES)
            return ModuleSpec(name, self, is_package=is_package)  # type: ignore[arg-type]
        spec: Any = PathFinder.find_spec(name, path)
        spec.loader.exec_module = partial(self.exec_module, run=spec.loader.exec_module)
        return spec

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Former(spec.name)

    def exec_module(self, module: ModuleType, run: Any = lambda module: None) -> None:
        run(module)
        vars(module)["__getattr__"] = partial(_find, module.__name__)


def install() -> None:
    """Let the former paths be imported."""
    sys.meta_path.insert(0, _Finder())


class _Fields(SimpleNamespace):
    """Stands in for a class that is gone, until `upgrade` has read its attributes."""


def upgrade(thing: Any, state: dict[str, Any]) -> None:
    """Set up `thing` from its attributes, as the first release or a subclass pickles them."""

    def is_a(name: str) -> bool:
        return isinstance(thing, lasting(name))

    for old, new in (("_keys", "_wanted"), ("_origin", "_basis"), ("known", "targets")):
        if old in state and any(map(is_a, ("Stream", "Selection", "SparseTargets"))):
            state[new] = state.pop(old)
    vars(thing).update(state)
    if is_a("Subset"):
        vars(thing).setdefault("rows", None)
        vars(thing).setdefault("_sources", {source: source for source in thing.spec})
    elif is_a("Selection"):
        for rows in state["_rows"]:
            rows.flags.writeable = False
    elif is_a("Compose") and "_hints" in state:
        thing._spec = dict(state["_hints"])
    elif is_a("Views") and not state["_finishes"]:
        thing._finishes = dict.fromkeys(thing.views, thing.finish)
    elif is_a("Cached"):
        thing._remake(**thing._arguments())
    elif type(thing).__name__ == "StoredSparse" and "width" in state:
        arrays = dict(zip(("values", "places", "starts"), thing.parts, strict=True))
        shape = len(arrays["starts"]) - 1, vars(thing).pop("width")
        thing._remake(**arrays, shape=shape, title=thing.title)
    elif is_a("Naming"):
        thing._remake(**_naming(vars(thing).pop("naming")), required=bool(state["required"]))
    elif "_batching" in state and is_a("SemiSupervised"):
        vars(thing).update(_experiment(thing))


def _naming(rule: Any) -> dict[str, Any]:
    if hasattr(rule, "keep"):
        return {"renames": {s: s if rule.keep else None for s in rule.sources}, "only": rule.keep}
    return (
        {"renames": rule.names} if hasattr(rule, "names") else {"side": getattr(rule, "side", "")}
    )


def _experiment(data: Any) -> dict[str, Any]:
    parts, batching, labeled = map(vars(data).pop, ("_parts", "_batching", "_labeled"))
    side, chosen = lasting("Side"), data.selection
    scheme = labeled.origin.scheme
    pool = lasting("Shuffled")(
        data.pool_rows, data.unlabeled_batch_size, drop_last=batching.drop_last
    )
    sides = [
        side("labeled", data.dataset, chosen.labeled, scheme),
        side("unlabeled", data.pool_dataset, data.pool_rows, pool),
    ]
    for name in ("valid", "test"):
        if (dataset := getattr(parts, name)) is not None:
            held_out = name == "valid" and parts.valid_is_held_out
            order = lasting("Sequential")(chosen.valid if held_out else len(dataset), 1)
            sides.append(side(name, data.dataset if held_out else dataset, order.rows, order))
    prepared = [
        side("labeled", labeled.origin.dataset, chosen.labeled, scheme, labeled.steps),
        side("unlabeled", data.pool_storage, data.pool_rows, pool),
    ]
    options = ("cache", "with_rows", "valid_batch_size", "steps_per_epoch", "shard")
    return {
        "sides": {one.name: one for one in sides},
        "prepared": {one.name: one for one in prepared},
        "_relabeled": parts.training,
        "_loading": batching.loader_options,
        **{f"_{name}": getattr(batching, name) for name in options},
    }
