"""What keeps users' pickles and programs working from one release to the next.

A pickle holds a *recipe*: the lasting name of each object, and the arguments that make it. It names
no module and no attribute, so both are free to change. `released` has all that earlier releases
stored or imported in another form.
"""

import importlib
from typing import Any, ClassVar, TypeVar

VERSION = 2

# Where each lasting name lives now. The names in `streams` and `streams.transforms` need no entry.
_HOMES = {
    "cache.dataset": "Cached Resident",
    "cache.pictures": "Decoded Undecoded",
    "adapters.map_style": "Items",
    "datasets.arrays": "ArrayColumn",
    "datasets.base": "SourceColumn",
    "datasets.columnar": "ColumnDataset",
    "datasets.computed": "NoLabels RowNumbers SparseTargets",
    "datasets.concatenated": "Concatenated",
    "datasets.recoded": "Recoded Recoding",
    "datasets.elements": "ElementSpec",
    "datasets.names": "ListedNames",
    "datasets.timelines": "Timeline",
    "datasets.windows": "Windows",
    "datasets.tables": "Spelled",
    "datasets.wrappers": "Described Joined Named Subset",
    "experiment.booked": "NoLabelsYet",
    "experiment.pipeline": "Pipeline",
    "formats.hdf5.store": "HDF5Store",
    "formats.images.blanks": "Maskless",
    "formats.local": "StoredFile",
    "formats.opened": "Opened ReopenedNames",
    "formats.parts": "Parts",
    "formats.remote.address": "Address",
    "formats.remote.service": "Service",
    "formats.sources": "SourceMap",
    "labels.classes": "Classes",
    "labels.naming": "ByNumber",
    "labels.reading": "Reading",
    "labels.view": "BookView",
    "sampling.base": "Cycle Usual",
    "sampling.choices": "by_block by_length classes_per_batch weighted",
    "schemes.blocks": "ByBlock",
    "schemes.classes": "FewClasses",
    "schemes.lengths": "Budgeted ByLength",
    "schemes.orders": "Balanced",
    "schemes.weighted": "Weighted",
    "selection.basis": "Basis",
    "selection.booked": "Booked BookSelection",
    "selection.overrides": "Overrides Relabeled",
    "stream.combination": "Combined",
    "stream.functions": "Made",
    "stream.generators": "Generated",
    "stream.indexed": "Indexed",
    "stream.naming": "BothSides Naming",
    "stream.side": "Side",
    "transforms.copies": "Copies",
    "transforms.names": "Viewed",
}
_HOME_OF = {name: f"streams.{home}" for home, names in _HOMES.items() for name in names.split()}

Self = TypeVar("Self")


def lasting(name: str) -> Any:
    """Return the class that has the lasting `name`, or `None`."""
    homes = [_HOME_OF[name]] if name in _HOME_OF else ["streams.transforms", "streams"]
    return next(
        filter(None, (getattr(importlib.import_module(h), name, None) for h in homes)), None
    )


def blank(name: str, version: int, *arguments: Any) -> Any:
    """Begin the object that a recipe names. Every pickle calls this, so it must never move."""
    if version > VERSION or (kind := lasting(name)) is None:
        raise ValueError(
            f"This pickle has a {name} of format version {version}, and this release reads up to "
            f"{VERSION}. Upgrade streams."
        )
    return kind.__new__(kind, *arguments)


def changed(thing: Self, /, **attributes: Any) -> Self:
    """Return a copy of an immutable `thing` that has other `attributes`."""
    copy = object.__new__(type(thing))
    vars(copy).update(vars(thing), **attributes)
    return copy


class Recipe:
    """Pickles as its constructor's arguments, whose names are thus part of the stored format.

    `_learned` lists the attributes that no argument sets, and that the recipe keeps too. Where
    users may assign attributes, `_derived` lists the public ones that are not theirs. A user's
    subclass has no lasting name, and pickles as any object does.
    """

    _learned: ClassVar[tuple[str, ...]] = ()
    _derived: ClassVar[tuple[str, ...] | None] = None

    def _arguments(self) -> dict[str, Any]:
        """What `_remake` takes: by default, the attributes named as the constructor's arguments."""
        import inspect

        init = type(self).__init__  # Of the class itself, Python 3.10 may describe `__new__`.
        names = [] if init is object.__init__ else list(inspect.signature(init).parameters)[1:]
        return {name: getattr(self, name) for name in names}

    def _remake(self, **arguments: Any) -> None:
        type(self).__init__(self, **arguments)

    def __reduce_ex__(self, protocol: Any) -> Any:
        kind = type(self)
        if not kind.__module__.startswith("streams.") or lasting(kind.__name__) is not kind:
            return super().__reduce_ex__(protocol)
        learned = {name.lstrip("_"): getattr(self, name) for name in self._learned}
        state = [self._arguments(), learned]
        if (own := self._derived) is not None:
            state.append({k: v for k, v in vars(self).items() if k[0] != "_" and k not in own})
        return blank, (kind.__name__, VERSION), state

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, list):
            arguments, learned, *assigned = state
            self._remake(**arguments)
            known = {name: name.lstrip("_") for name in self._learned}
            vars(self).update({name: learned[key] for name, key in known.items() if key in learned})
            vars(self).update(*assigned)
        elif mixed_in := getattr(super(), "__setstate__", None):
            mixed_in(state)
        else:
            attributes, slots = state if isinstance(state, tuple) else (state, {})
            for name, value in slots.items():
                setattr(self, name, value)
            importlib.import_module("streams.compat.released").upgrade(self, attributes or {})
