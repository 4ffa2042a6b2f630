"""Every form in which a pandas frame reaches the library, each written by its own package."""

import itertools
import warnings

import pytest


@pytest.fixture
def saved(tmp_path):
    """Turns a frame into `form`, and returns what a user would pass."""
    import polars as pl
    import pyarrow as pa

    numbers = itertools.count()

    def save(frame, form):
        path = tmp_path / f"part-{next(numbers)}.{form}"
        if form == "pandas":
            return frame
        if form == "pandas on arrow":
            with warnings.catch_warnings():  # pandas 3.1 would rather make whole floats integers.
                warnings.filterwarnings("ignore", "The convert_integer keyword")
                return frame.convert_dtypes(dtype_backend="pyarrow", convert_integer=False)
        if form == "polars":
            return pl.from_pandas(frame)
        table = None if form.startswith("jsonl") else pa.Table.from_pandas(frame)
        if form == "table":
            return pa.Table.from_batches(table.to_batches(3), table.schema)
        if form == "parquet":
            frame.to_parquet(path, row_group_size=max(3, len(frame) // 3))
        elif form == "feather":
            frame.to_feather(path, chunksize=max(3, len(frame) // 3))
        elif form == "arrows":
            with pa.ipc.new_stream(path, table.schema) as writer:
                writer.write_table(table, max(3, len(frame) // 3))
        else:
            frame.to_json(path, orient="records", lines=True, date_format="iso")
        return path

    return save


@pytest.fixture(
    params=["pandas", "pandas on arrow", "polars", "table", "parquet", "feather", "arrows", "jsonl"]
)
def stored(request, saved):
    """Turns a frame into one form after another."""
    return lambda frame: saved(frame, request.param)


@pytest.fixture
def scans(monkeypatch):
    """The columns of each pass over any table that Arrow reads."""
    from streams.formats.tables.batches import BatchTable

    seen, scan = [], BatchTable.scan

    def noting(table, columns):
        seen.append(list(columns))
        return scan(table, columns)

    monkeypatch.setattr(BatchTable, "scan", noting)
    return seen
