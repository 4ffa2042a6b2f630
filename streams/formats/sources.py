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
    def of(cls, sources: Any, kind: Any = str) -> "SourceMap":
        """Read the option `sources`, whose paths are of that `kind`."""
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
        for name, path in pairs:
            words = [name, *(path if isinstance(path, tuple) and path else [path])]
            if not all(isinstance(word, kind) for word in words):
                raise TypeError(
                    f"sources={sources!r} is neither names nor paths. Pass ['features', "
                    "'targets'], or {'features': 'path/in/file'}."
                )
        return cls(dict(pairs), isinstance(sources, Mapping))

    @property
    def option(self) -> Sources:
        """These sources as a user would write them."""
        paths = {k: v if isinstance(v, str) else list(v) for k, v in self.paths.items()}
        return paths if self.outright else list(paths) or None

    def within(self, names: Collection[str]) -> "SourceMap":
        """Return those of the wanted sources that are among `names`."""
        return replace(self, paths={name: self.paths[name] for name in self.paths if name in names})


ALL = SourceMap()
