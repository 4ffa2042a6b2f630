"""A labeled and an unlabeled stream, drawn side by side."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from streams.fuel.iterator import Mapped
from streams.fuel.streams import AbstractDataStream, assignable, checked_stream
from streams.fuel.tagger.shortcut import passes_of
from streams.fuel.transformers import FilterSources, Rename, Transformer

_STEMS = {"features": "features", "targets": "targets", "mask": "masks"}


def cycle(iterator_factory: Callable[..., Iterable[Any]], **kwargs: Any) -> Iterator[Any]:
    """Chain `iterator_factory(**kwargs)` without end, calling it only when an item is due.

    Nothing is kept from one pass to the next. The result pickles if the factory's iterators do.
    """
    return _Cycle(iterator_factory, kwargs)


class _Cycle(Iterator[Any]):
    def __init__(self, factory: Callable[..., Iterable[Any]], kwargs: dict[str, Any]) -> None:
        self._factory, self._kwargs = factory, kwargs
        self._items: Iterator[Any] = iter(())

    def __next__(self) -> Any:
        for item in self._items:
            return item
        self._items = iter(self._factory(**self._kwargs))
        for item in self._items:
            return item
        raise ValueError(
            "A new pass of the cycled stream gave nothing, so cycling it would never end. Give "
            "the labeled side at least one batch, from data that can be iterated again."
        )


class SemiDataStream(Transformer):
    """One pass over the unlabeled stream, each batch joined by the next of the labeled one.

    The labeled stream starts afresh with each epoch, and again whenever it runs out, so its batches
    may be short. Where both streams have a source of one name, the unlabeled one is given.

    Attributes:
        ds_labeled: The labeled stream: any with Fuel's interface.
        ds_unlabeled: The unlabeled stream.
    """

    def __init__(self, data_stream_labeled: Any, data_stream_unlabeled: Any, **kwargs: Any) -> None:
        AbstractDataStream.__init__(self, **kwargs)
        self.ds_labeled = checked_stream(data_stream_labeled, "data_stream_labeled")
        self.ds_unlabeled = checked_stream(data_stream_unlabeled, "data_stream_unlabeled")
        if self.axis_labels is None:
            self.axis_labels = {
                source: axes
                for side in (self.ds_labeled, self.ds_unlabeled)
                for source, axes in (getattr(side, "axis_labels", None) or {}).items()
            } or None

    @assignable
    def sources(self) -> Sequence[str]:
        """Each name of the labeled side and then the unlabeled, until others are assigned."""
        return self._sources or self._keys()

    @assignable
    def produces_examples(self) -> bool:
        """Whether the unlabeled side gives examples, until something else is assigned."""
        own = self._produces_examples
        return self.ds_unlabeled.produces_examples if own is None else own

    def _keys(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.ds_labeled.sources, *self.ds_unlabeled.sources]))

    def get_epoch_iterator(self, as_dict: bool = False) -> Iterator[Any]:
        # The labeled batch is pulled first, so an epoch ends by dropping one. That can use up a
        # shuffle, and so decides the order of every later epoch.
        labeled = cycle(passes_of(self.ds_labeled))
        self.child_epoch_iterator = Mapped(_joined, labeled, passes_of(self.ds_unlabeled)())
        self._child_keys = self._keys()
        if as_dict and not self._sources and type(self).get_data is SemiDataStream.get_data:
            return self.child_epoch_iterator
        return AbstractDataStream.get_epoch_iterator(self, as_dict)

    def get_data(self, request: Any = None) -> Sequence[Any]:
        self._refuse_request(request)
        batch = next(self.child_epoch_iterator)
        return tuple([batch[key] for key in self._child_keys])

    def reset(self) -> None:
        self.ds_labeled.reset()
        self.ds_unlabeled.reset()

    def next_epoch(self) -> None:
        self.ds_labeled.next_epoch()
        self.ds_unlabeled.next_epoch()

    def close(self) -> None:
        self.ds_labeled.close()
        self.ds_unlabeled.close()


def _joined(labeled: dict[str, Any], unlabeled: dict[str, Any]) -> dict[str, Any]:
    return {**labeled, **unlabeled}


def combine_datastreams(ds_labeled: Any, ds_unlabeled: Any) -> Any:
    """Join two streams under Tagger's names, or rename the one that isn't `None`.

    `features`, `targets` and `mask` become `features_labeled`, `targets_labeled` and
    `masks_labeled`, and likewise on the unlabeled side, which loses its `targets`. Any other
    source keeps its name.
    """
    if ds_labeled is None and ds_unlabeled is None:
        raise ValueError("ds_labeled and ds_unlabeled are both None. Pass at least one stream.")
    if ds_labeled is not None:
        ds_labeled = _suffixed(checked_stream(ds_labeled, "ds_labeled"), "labeled")
    if ds_unlabeled is None:
        return ds_labeled
    sources = checked_stream(ds_unlabeled, "ds_unlabeled").sources
    if "targets" in sources:
        ds_unlabeled = FilterSources(ds_unlabeled, [name for name in sources if name != "targets"])
    ds_unlabeled = _suffixed(ds_unlabeled, "unlabeled")
    return ds_unlabeled if ds_labeled is None else SemiDataStream(ds_labeled, ds_unlabeled)


def _suffixed(stream: Any, side: str) -> Rename:
    names = {name: f"{stem}_{side}" for name, stem in _STEMS.items() if name in stream.sources}
    return Rename(stream, names)
