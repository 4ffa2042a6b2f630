"""The library's options, as the command spells them."""

import shlex

from streams.errors import NeedsOption, Option


def as_flags(option: Option) -> str:
    """Spell `option` for a shell."""
    name, value = option.name.replace("_", "-"), option.value
    if name == "sources":
        name = "source"
        if isinstance(value, dict):
            lists = {
                key: [paths] if isinstance(paths, str) else paths for key, paths in value.items()
            }
            value = [f"{key}={path}" for key in lists for path in lists[key]]
    if value is ... or isinstance(value, bool):
        return f"--{'no-' * (value is False)}{name}"
    values = value if isinstance(value, list) else ["none" if value is None else str(value)]
    return shlex.join(word for one in values for word in (f"--{name}", one))


def in_flags(error: NeedsOption) -> str:
    """Return the message of `error`, with flags in place of Python's arguments."""
    example = error.example and f" On the command line, write it as in: {as_flags(error.example)}"
    return error.worded(as_flags) + (example or "")
