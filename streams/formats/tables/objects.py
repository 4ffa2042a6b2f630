"""Other packages' tables: pandas and polars frames, Arrow tables and Hugging Face datasets."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from streams.formats.tables.store import TableStore
from streams.formats.tables.table import Table


def open_table(given: Any, *, names: str | None = None, mode: str | None = None) -> TableStore:
    """Return the store of `given`, whose rows are not copied until they are read."""
    title = f"the {type(given).__name__}"
    if isinstance(given, Mapping):
        tables = {str(s): _table(f"{str(s)!r} of {title}", rows) for s, rows in given.items()}
        return TableStore(title, tables, names, mode=mode)
    return TableStore(title, {"train": _table(title, given)}, names, mode=mode)


def _table(title: str, given: Any) -> Table:
    kinds = {(k.__module__.partition(".")[0], k.__name__) for k in type(given).__mro__}
    if ("pandas", "DataFrame") in kinds:
        from streams.formats.tables.frames import FrameTable

        return FrameTable(title, given)
    if ("datasets", "IterableDataset") in kinds:
        raise TypeError(
            "An IterableDataset has no numbered rows to select from. Load it without streaming, "
            "or pass its files. To stream it as it comes, use streams.from_generator."
        )
    if ("polars", "LazyFrame") in kinds:
        raise TypeError(
            "A LazyFrame may give its rows in another order each time. Pass frame.collect(), or "
            "if that is too large, the file that frame.sink_parquet(path) writes."
        )
    from streams.formats.tables.held import HeldTable, PolarsTable, SharedTable
    from streams.formats.tables.types import pa

    if ("polars", "DataFrame") in kinds:
        return PolarsTable(title, given)
    if ("datasets", "Dataset") not in kinds:
        return HeldTable(title, pa.table(given))
    if given.format["type"] == "custom":
        raise ValueError(
            "This Dataset has a transform of its own, which reading its columns would skip. "
            "Apply it with map(), or pass dataset.with_format(None) and use transform=."
        )
    shown = given.column_names if given.format["output_all_columns"] else given.format["columns"]
    table = given.data.table.replace_schema_metadata(given.features.arrow_schema.metadata)
    # `select`, `shuffle` and `filter` leave the table as it is, and list its rows here.
    rows = None if given._indices is None else given._indices.column(0).to_numpy().astype(np.int64)
    return SharedTable(title, table.select([c for c in given.column_names if c in shown]), rows)
