import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import soundfile

from streams import open_dataset
from streams.settings import cache_folder


def test_sounds_in_parquet_are_kept_as_their_files(tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMS_MEMORY_MB", "0")
    monkeypatch.setenv("STREAMS_CACHE", str(tmp_path / "cache"))
    noted = {"huggingface": json.dumps({"info": {"features": {"audio": {"_type": "Audio"}}}})}
    for part in range(2):
        files = [io.BytesIO(), io.BytesIO()]
        for row, file in enumerate(files, 2 * part):
            soundfile.write(file, np.full(100_000 + row, row / 8), 8000, format="flac")
        column = [{"bytes": file.getvalue(), "path": None} for file in files]
        pq.write_table(pa.table({"audio": column}, metadata=noted), tmp_path / f"{part}.parquet")
    rows = open_dataset(tmp_path / "*.parquet").read([3, 0])["features"]
    assert [(row.shape, row[0, 0]) for row in rows] == [((1, 100_003), 3 / 8), ((1, 100_000), 0)]
    assert 0 < sum(file.stat().st_size for file in cache_folder().glob("decoded/*")) < 20_000
