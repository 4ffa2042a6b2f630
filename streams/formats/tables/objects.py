"""Other packages' tables: pandas and polars frames, Arrow tables and Hugging Face datasets."""

from typing import Any

from streams.formats.tables.store import TableStore


def open_table(given: Any, *, names: str | None = None) -> TableStore:
    """Return the store of `given`, whose rows are not copied until they are read."""
    from streams.formats.tables.frames import FrameTable

    return TableStore("the DataFrame", {"train": FrameTable(given)}, names)
