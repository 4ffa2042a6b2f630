"""The option `sources`, in each of the forms that users give it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

from streams.compat import Recipe
from streams.errors import listed

Sources = Sequence[str] | Mapping[str, Any] | None
"""The names of some sources, or `{name: path}`. A list of paths puts columns side by side."""


_KINDS = ("mask", "boxes", "signal")


@dataclass(frozen=True)
class Source:
    """A value in `sources=` that says what a source is, besides where it lies.

    Args:
        path: Where it lies, if not under its own name.
        kind: `"mask"` for what lies over the image and moves with it, `"boxes"` for rows of
            (x1, y1, x2, y2), or `"signal"` for channels by time.
        hidden: It is truth, and is withheld wherever `targets` are.
    """

    path: Any = None
    _: KW_ONLY
    kind: str | None = None
    hidden: bool = False

    def __post_init__(self) -> None:
        if self.kind is not None and self.kind not in _KINDS:
            raise ValueError(f"kind={self.kind!r} is not known. Choose from {listed(_KINDS)}.")
        if not isinstance(self.hidden, bool):
            raise TypeError(f"hidden={self.hidden!r} is neither True nor False. Pass one of those.")


@dataclass(frozen=True)
class SourceMap(Recipe):
    """The sources that are wanted.

    Attributes:
        paths: Where each one lies. Empty for all that there are.
        outright: Whether the user gave those as paths. Otherwise each is first tried as a name.
        traits: The `kind` and `hidden` of those that were given as a `Source`.
    """

    paths: Mapping[str, str | tuple[str, ...]] = field(default_factory=dict)
    outright: bool = False
    traits: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    @classmethod
    def of(cls, sources: Any) -> "SourceMap":
        """Read the option `sources`."""
        if sources is None or isinstance(sources, SourceMap):
            return sources or cls()
        traits = {}
        if isinstance(sources, Mapping):
            declared = {k: v for k, v in sources.items() if isinstance(v, Source)}
            traits = {k: {"kind": v.kind, "hidden": v.hidden} for k, v in declared.items()}
            sources = {
                **sources,
                **{k: k if v.path is None else v.path for k, v in declared.items()},
            }
            pairs = [
                (k, tuple(v) if isinstance(v, list | tuple) else v) for k, v in sources.items()
            ]
        else:
            several = isinstance(sources, Iterable) and not isinstance(sources, str)
            pairs = [(name, name) for name in (sources if several else [sources])]
        if not pairs:
            raise ValueError("sources is empty. Name at least one, such as 'features'.")
        if not all(isinstance(name, str) for name, _ in pairs):
            raise _not_sources(sources)
        return cls(dict(pairs), isinstance(sources, Mapping), traits)

    def in_a_file(self) -> "SourceMap":
        """Return these sources, if every path is text."""
        for path in self.paths.values():
            if not all(
                isinstance(one, str)
                for one in (path if isinstance(path, tuple) and path else [path])
            ):
                raise _not_sources(dict(self.paths))
        return self

    @property
    def option(self) -> Sources:
        """These sources as a user would write them."""
        paths = {k: list(v) if isinstance(v, tuple) else v for k, v in self.paths.items()}
        return paths if self.outright else list(paths) or None

    def within(self, names: Collection[str]) -> "SourceMap":
        """Return those of the wanted sources that are among `names`."""
        return replace(self, paths={name: self.paths[name] for name in self.paths if name in names})


ALL = SourceMap()


def _not_sources(sources: object) -> TypeError:
    return TypeError(
        f"sources={sources!r} is neither names nor paths. Pass ['features', 'targets'], or "
        "{'features': 'path/in/file'}."
    )
