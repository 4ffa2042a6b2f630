"""The option `sources`, in each of the forms that users give it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from streams.compat import Recipe

Sources = Sequence[str] | Mapping[str, Any] | None
"""The names of some sources, or `{name: path}`. A list of paths puts columns side by side."""


@dataclass(frozen=True)
class SourceMap(Recipe):
    """The sources that are wanted.

    Attributes:
        paths: Where each one lies. Empty for all that there are.
        outright: Whether the user gave those as paths. Otherwise each is first tried as a name.
    """

    paths: Mapping[str, str | tuple[str, ...]] = field(default_factory=dict)
    outright: bool = False

    @classmethod
    def of(cls, sources: Any) -> "SourceMap":
        """Read the option `sources`."""
        if sources is None or isinstance(sources, SourceMap):
            return sources or cls()
        if isinstance(sources, Mapping):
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
        return cls(dict(pairs), isinstance(sources, Mapping))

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
