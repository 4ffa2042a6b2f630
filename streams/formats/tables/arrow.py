"""Arrow's files and streams, Feather, and the folders of Hugging Face's `save_to_disk`."""

import json
import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from streams.datasets.sharing import Once
from streams.formats.tables.batches import BatchTable, reading_as, refuse_empty
from streams.formats.tables.store import TableStore
from streams.formats.tables.types import pa
from streams.progress import tracked

_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


class ArrowTable(BatchTable):
    """One file, which is mapped and not read, unless it is compressed."""

    reason = "Arrow is stored by column"

    def __init__(self, path: Path) -> None:
        self.path, self.title = path.absolute(), str(path)
        with reading_as("Arrow", self.title):
            super().__init__(self.title, self._reader().schema)
        # Arrow tells a batch's length only by reading it, so read its smallest column.
        flat = [c.name for c in self.schema if self.fields[c.name].kind in ("number", "category")]
        self.counted(sum(map(len, self._stored([*flat, *self.schema.names][:1]))))
        refuse_empty(self)

    @property
    def place(self) -> Hashable:
        return os.path.realpath(self.path)

    def _reader(self, columns: Sequence[str] = ()) -> Any:
        with pa.memory_map(str(self.path)) as file:
            data = file.read_buffer()
        start, places = data[:6].to_pybytes(), [self.schema.get_field_index(c) for c in columns]
        options = pa.ipc.IpcReadOptions(included_fields=places or None, use_threads=False)
        if start == b"ARROW1":
            return pa.ipc.open_file(data, options=options)
        if start.startswith(b"FEA1"):
            raise ValueError(f"{self.title} is in Feather's first version. Save it in the second.")
        reader = pa.ipc.open_stream(data, options=options)
        if data[-len(_END_OF_STREAM) :].to_pybytes() != _END_OF_STREAM:
            raise OSError("the stream has no end")
        return reader

    def _stored(self, columns: Sequence[str]) -> Iterator[Any]:
        with reading_as("Arrow", self.title):
            reader = self._reader(columns)
            is_file = isinstance(reader, pa.ipc.RecordBatchFileReader)
            yield from (
                map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader
            )

    def batches(self, columns: Sequence[str]) -> Iterator[Any]:
        for batch in self._stored(columns):
            with reading_as("Arrow", self.title):
                batch.validate(full=True)  # Arrow trusts its offsets, and would crash on bad ones.
            yield batch

    def fetcher(self, column: str) -> Callable[[int], Any] | None:
        mapped = Once[Any]()
        before = pa.total_allocated_bytes()
        first = next(filter(len, self._stored([column])))
        if 2 * (pa.total_allocated_bytes() - before) > first.nbytes:  # It had to be decompressed.
            return None

        def whole() -> Any:
            return pa.chunked_array([batch[0] for batch in self.batches([column])])

        return lambda row: self.values(column, mapped.get(whole).slice(row, 1))[0]


class ArrowStore(TableStore):
    """A file, or a saved Dataset or DatasetDict. `names` is the column that names the rows."""

    def __init__(
        self, paths: Sequence[Path], *, names: str | None = None, mode: str | None = None
    ) -> None:
        [path] = paths
        self._files: list[Path] = []
        if path.is_file():
            shards = {"train": [path]}
        elif (path / "dataset_dict.json").exists():
            splits = self._listed(path / "dataset_dict.json", lambda saved: saved["splits"])
            shards = {split: self._shards(path / split) for split in splits}
        else:
            shards = {"train": self._shards(path)}
        files = [file for own in shards.values() for file in own]
        tables = {file: ArrowTable(file) for file in tracked("Opening", files, len(files), "files")}
        self._files += files
        parts = {split: [tables[file] for file in own] for split, own in shards.items() if own}
        if not parts:
            raise ValueError(f"{path} is empty: it has no rows. Write it again, or leave it out.")
        super().__init__(str(path), parts, names, paths, mode=mode)

    def files(self) -> Iterable[Path]:
        """Only those that were saved, since Hugging Face puts its caches beside them."""
        return self._files

    def _shards(self, folder: Path) -> list[Path]:
        names = self._listed(
            folder / "state.json", lambda saved: [one["filename"] for one in saved["_data_files"]]
        )
        for name in names:
            if not (folder / name).is_file():
                raise FileNotFoundError(
                    f"{folder} lacks {name}, which its state.json lists. Copy the folder again."
                )
        return [folder / name for name in names]

    def _listed(self, path: Path, pick: Callable[[Any], list[str]]) -> list[str]:
        """The names that `pick` finds in a JSON file, each of something beside that file."""
        self._files.append(path)
        try:
            names = list(pick(json.loads(path.read_bytes())))
            if all(Path(name).name == name != ".." for name in names):
                return names
        except (ValueError, KeyError, TypeError, FileNotFoundError):
            pass
        raise ValueError(
            f"{path} is missing or damaged, or was not written by Hugging Face's save_to_disk. "
            "Save the dataset again, or pass a pattern of the files that you mean."
        )
