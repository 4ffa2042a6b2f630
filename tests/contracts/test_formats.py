"""What every format promises, checked on each with rows that hold their own number."""

import pickle

import h5py
import numpy as np
import pytest
from PIL import Image

from streams import open_dataset
from streams.builders import convert
from streams.formats import FORMATS, HDF5
from streams.formats.sources import SourceMap

ROWS = 6
FEATURES = np.arange(ROWS, dtype=np.uint8).repeat(4).reshape(ROWS, 4)
TARGETS = np.arange(ROWS) // 3


def hdf5(folder):
    with h5py.File(folder / "rows.h5", "w") as file:
        file.update(X=FEATURES, y=TARGETS)
    return folder / "rows.h5", {}


def arrays(folder):
    np.savez_compressed(folder / "rows.npz", X=FEATURES, y=TARGETS)
    return folder / "rows.npz", {}


def csv(folder):
    table = np.column_stack([FEATURES, TARGETS])
    np.savetxt(folder / "rows.csv", table, "%d", ",", header="a,b,c,d,y", comments="")
    return folder / "rows.csv", {"target": "y"}


def images(folder):
    for number, (row, target) in enumerate(zip(FEATURES, TARGETS, strict=True)):
        (folder / "rows" / str(target)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(row.reshape(2, 2)).save(folder / "rows" / str(target) / f"{number}.png")
    return folder / "rows", {}


@pytest.fixture(params=[HDF5, *FORMATS], ids=lambda kind: kind.name)
def written(request, tmp_path):
    """A new format needs a function here, under its name, that writes the rows."""
    return request.param, *globals()[request.param.name](tmp_path)


@pytest.fixture
def store(written):
    kind, path, options = written
    with kind.open([path], **options) as store:
        yield store


def numbers(batch):
    return [np.ravel(row)[0] for row in batch]


def test_a_path_matches_its_own_format_alone(written):
    kind, path, _ = written
    assert ([other for other in FORMATS if other.matches(path)] or [HDF5]) == [kind]


def test_a_store_names_its_splits_and_the_wanted_sources_that_they_have(store):
    assert store.splits() == {"train": ("features", "targets")}
    assert store.splits(SourceMap.of(["targets", "absent"])) == {"train": ("targets",)}
    assert store.splits(SourceMap.of("absent")) == {}
    assert store.dataset("train", SourceMap.of("targets")).sources == ("targets",)
    with pytest.raises(KeyError, match="no split 'test'"):
        store.dataset("test")
    with pytest.raises(KeyError, match="'absent'"):
        store.dataset("train", SourceMap.of("absent"))


def test_rows_come_fresh_in_any_order_after_the_store_is_closed_and_from_a_pickle(store):
    dataset = store.dataset("train")
    store.close()
    for each in (dataset, pickle.loads(pickle.dumps(dataset))):
        for _ in range(2):
            batch = each.read([4, 1, 4])
            assert (numbers(batch["features"]), numbers(batch["targets"])) == ([4, 1, 4], [1, 0, 1])
            for source, rows in batch.items():
                assert (rows.shape[1:], rows.dtype) == (
                    each.spec[source].shape,
                    each.spec[source].dtype,
                )
                rows[...] = 9
        assert each.read([])["features"].shape == (0, *each.spec["features"].shape)


def test_a_pass_in_order_gives_every_row(store):
    blocks = store.dataset("train").blocks(["features"])
    assert [n for block in blocks for n in numbers(block["features"])] == list(range(ROWS))


@pytest.mark.parametrize("written", FORMATS, indirect=True, ids=lambda kind: kind.name)
def test_converting_writes_what_the_store_reads(written, store, tmp_path):
    _, path, options = written
    built = open_dataset(convert(path, tmp_path / "built.hdf5", **options))
    assert built.spec == store.dataset("train").spec
    np.testing.assert_equal(built.read(range(ROWS)), store.dataset("train").read(range(ROWS)))
