"""`streams repack --shuffle`."""

import re
import tracemalloc

import h5py
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import streams
from streams.cli import main
from streams.formats.hdf5.writer import Split, write_hdf5
from streams.spec import Spec
from tests.formats.hdf5.helpers import write


def shuffled(path, *words):
    output = path.with_name(f"out{'-'.join(words)}.hdf5")
    assert main(["repack", str(path), "--shuffle", *words, "--output", str(output)]) == 0
    return output


def test_a_seed_gives_one_order_and_each_row_keeps_its_sources_name_and_split(tmp_path):
    spec, splits = {"features": Spec((2,), int), "targets": Spec((), int)}, {}
    for name, rows in {"train": np.arange(300), "test": np.arange(300, 340)}.items():
        batch = {"features": np.column_stack([rows, rows]), "targets": rows // 50}
        splits[name] = Split(len(rows), spec, [batch], [f"row {row}" for row in rows])
    notes = {"columns": ["a", "b"], "captions": [str(row) for row in range(340)]}
    write_hdf5(path := tmp_path / "in.h5", splits, provenance={"builder": "own"}, notes=notes)
    orders = []
    for words in ([], ["--seed", "0", "--compress"], ["--seed", "1"]):
        train = streams.open_dataset(output := shuffled(path, *words))
        rows = train.whole("features")[:, 0]
        assert sorted(rows) == list(range(300)) and len(set(rows[:30] // 50)) > 3
        assert np.array_equal(train.whole("targets").ravel(), rows // 50)
        assert list(train.names) == [f"row {row}" for row in rows]
        assert sorted(train.split("test").whole("features")[:, 0]) == list(range(300, 340))
        orders.append(rows.tolist())
    assert orders[0] == orders[1] != orders[2]
    with h5py.File(output) as file:
        assert "columns" in file and "captions" not in file


def test_photographs_keep_their_bytes_and_their_names(tmp_path):
    for number in range(12):
        (folder := tmp_path / "in" / "ab"[number // 6]).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8 + number, 8), (number, 0, 0)).save(folder / f"{number:02}.png")
    for words in ([], ["--longest-side", "30"]):
        dataset = streams.open_dataset(shuffled(tmp_path / "in", *words))
        numbers = [image[0, 0, 0] for image in dataset.whole("features")]
        assert list(dataset.names) == [f"{'ab'[n // 6]}/{n:02}.png" for n in numbers]
        assert numbers != sorted(numbers) and "decoded on reading" in dataset.storage("features")


def test_sparse_rows_stay_sparse(tmp_path):
    sparse = pytest.importorskip("scipy.sparse")
    sparse.save_npz(path := tmp_path / "in.npz", sparse.eye(50, format="csr"))
    dataset = streams.open_dataset(shuffled(path))
    rows = dataset.whole("features").argmax(1).tolist()
    assert sorted(rows) == list(range(50)) != rows and "sparse" in dataset.storage("features")


def test_memory_does_not_grow_with_the_rows_bytes(tmp_path):
    peaks = []
    for count in (3000, 9000):
        path = write(tmp_path / "in.h5", {"X": np.ones((count, 2500), "f4")}, chunks=(500, 50))
        tracemalloc.start()
        shuffled(path).unlink()
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        path.unlink()
    assert peaks[1] < 1.3 * peaks[0]


@pytest.mark.parametrize(
    ("words", "message"),
    [(["--seed", "1"], "--shuffle"), (["--shuffle", "--seed", "-1"], "--seed")],
)
def test_a_seed_that_would_do_nothing_is_refused(tmp_path, capsys, words, message):
    assert main(["repack", "digits", *words, "--output", str(tmp_path / "out.hdf5")])
    assert message in capsys.readouterr().err and not list(tmp_path.iterdir())


def test_a_table_is_told_of_its_lost_columns_and_row_numbers(tmp_path, capsys):
    rows = {"features": list(np.eye(6)), "label": [0, 1] * 3, "id": list("abcdef")}
    pd.DataFrame(rows).to_parquet(path := tmp_path / "rows.parquet")
    command = ["repack", str(path), "--shuffle", f"--output={tmp_path / 'out.hdf5'}"]
    assert not main(command)
    assert "Not copied as sources: 'id'\nThe rows have no names" in capsys.readouterr().out
    assert not main([*command, "--names", "id"])
    assert not re.search("Not copied|no names", capsys.readouterr().out)


@pytest.mark.parametrize("names", [("a", "b"), ("train", "test")])
def test_a_folder_of_tables_is_told_of_its_lost_columns(tmp_path, capsys, names):
    (folder := tmp_path / "parts").mkdir()
    rows = {"features": list(np.eye(6)), "label": [0, 1] * 3, "id": list("abcdef")}
    for name in names:
        pd.DataFrame(rows).to_parquet(folder / f"{name}.parquet")
    assert not main(["repack", str(folder), f"--output={tmp_path / 'out.hdf5'}"])
    assert "Not copied as sources: 'id'" in capsys.readouterr().out
