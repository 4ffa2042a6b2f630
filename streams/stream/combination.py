"""The combinator: a labeled side that cycles beside an unlabeled side that defines the epoch."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from streams.compat import Recipe
from streams.datasets.matching import are_shuffled
from streams.errors import warn
from streams.seeding import make_key
from streams.spec import INFINITE, Batch, Length, Spec, truth_in
from streams.stream.base import Stream
from streams.stream.naming import Naming
from streams.stream.origins import Load, Origin, Position, Request, Run


def combine(labeled: Stream | None, unlabeled: Stream | None, **others: Stream) -> Stream:
    """Join streams step by step, with each side's name as the suffix of its sources.

    The unlabeled side defines the epoch, and its `targets` and hidden sources are never read. The
    labeled side cycles for ever: from a dataset, in full batches cut from a chain of fresh passes;
    from a generator, as its batches come. With one side `None`, the other makes one pass an epoch.
    `others` cycle too, and those whose name begins with "unlabeled" lose their truth as well.

    Each side has randomness of its own, so changing one changes no batch of another.
    """
    if labeled is None and unlabeled is None:
        raise ValueError("combine() got None for both sides. Give it at least one stream.")
    given = {"labeled": labeled, "unlabeled": unlabeled}
    sides = {name: stream for name, stream in given.items() if stream is not None} | others
    lead = "labeled" if unlabeled is None else "unlabeled"
    for name, stream in sides.items():
        if not isinstance(stream, Stream) or stream.origin.is_combined:
            raise TypeError(
                f"The {name} side must be a one-sided stream, not {stream!r}. Pass "
                "Stream(dataset, scheme) or from_generator(...), and further sides by keyword."
            )
        if name.startswith("unlabeled"):
            stream = stream.without_truth()
        stream = stream.named(Naming(side=name))
        sides[name] = stream if name == lead else _cycled(name, stream)
        # Refuses an empty side now. Whether drop_last leaves a step depends on the loader.
        sides[name].origin.cycled().checked(Run(side=name))
    _warn_of_other_codings(sides)
    _refuse_collisions(stream.known_sources for stream in sides.values())
    return Stream.of(Combined(sides, lead))


@dataclass(frozen=True)
class Combined(Recipe, Origin):
    """Sides whose sources have their final names. `lead` is the one that defines the epoch."""

    sides: Mapping[str, Stream]
    lead: str
    is_combined = True

    @property
    def length(self) -> Length:
        return self.sides[self.lead].length

    @property
    def spec(self) -> Mapping[str, Spec]:
        return {}  # The sides know their own sources, and read them all.

    def known_sources(self) -> tuple[str, ...]:
        sides = [stream.known_sources for stream in self.sides.values()]
        return tuple(key for side in sides for key in side) if all(sides) else ()

    def batch_spec(self, run: Run, wanted: Mapping[str, str]) -> dict[str, Spec]:
        specs = [stream.spec(replace(run, side=name)) for name, stream in self.sides.items()]
        return {key: spec for side in specs for key, spec in side.items()}

    def requests(self, run: Run, at: Position, count: int | None) -> Iterator[Request]:
        # The lead comes first, so that its end costs the other sides no batch.
        return zip(
            *(
                self.sides[name].origin.requests(replace(run, side=name), at, count)
                for name in self._lead_first()
            ),
            strict=False,
        )

    def _lead_first(self) -> list[str]:
        return sorted(self.sides, key=lambda name: name != self.lead)

    def open(self, wanted: Mapping[str, str]) -> Load:
        places = self._lead_first()
        (place, first), *rest = [(places.index(n), side.open()) for n, side in self.sides.items()]

        def load(request: Request) -> Batch:
            batch = first(request[place])
            for other, load_side in rest:
                side = load_side(request[other])
                if not batch.keys().isdisjoint(side):
                    _refuse_collisions([batch, side])
                batch.update(side)
            return batch

        return load

    def settings(self) -> dict[str, Any]:
        sides = {name: stream.origin.settings() for name, stream in self.sides.items()}
        rows = [f"{name} {side.pop('rows', '')}" for name, side in sides.items()]
        settings = {"rows": f"{make_key(*rows):016x}"}
        settings["drop_last"] = sides[self.lead].get("drop_last", False)
        settings["endless"] = sides[self.lead].get("endless", False)
        for name, side in sides.items():
            for field in side.keys() - {"drop_last", "endless"}:
                settings[_FIELD_NAMES.get((name, field), f"{name}_{field}")] = side[field]
        return dict(sorted(settings.items()))

    def cycled(self) -> "Combined":
        if self.length is INFINITE:
            return self
        lead = _cycled(self.lead, self.sides[self.lead])
        return replace(self, sides={**self.sides, self.lead: lead})

    def checked(self, run: Run) -> "Combined":
        sides = {
            name: stream.with_origin(stream.origin.checked(replace(run, side=name)))
            for name, stream in self.sides.items()
        }
        return replace(self, sides=sides)


# A state's fields go by the names that users know from `semi_supervised`.
_FIELD_NAMES = {("labeled", "batch_size"): "batch_size", ("unlabeled", "length"): "pool_length"}


def _cycled(name: str, stream: Stream) -> Stream:
    origin = stream.origin.cycled()
    return stream.with_origin(origin.pinned() if name == "labeled" else origin)


def _warn_of_other_codings(sides: Mapping[str, Stream]) -> None:
    (first, one), *others = [(name, stream.origin.spec) for name, stream in sides.items()]
    for name, other in others:
        for source in one.keys() & other.keys():
            is_read = not name.startswith("unlabeled") or source not in truth_in(other)
            if is_read and are_shuffled(one[source], other[source]):
                warn(
                    f"The {first} and {name} sides have the classes or columns of {source!r} in "
                    "different orders. semi_supervised matches them by name, and so does "
                    "open_dataset([one, other]), of which each side can then take its rows."
                )


def _refuse_collisions(sides: Iterable[Iterable[str]]) -> None:
    seen: set[str] = set()
    for keys in sides:
        if twice := seen.intersection(keys):
            raise ValueError(
                f"Two sides would both give the key {min(twice)!r}. "
                "Rename the source, the view or the side."
            )
        seen.update(keys)
