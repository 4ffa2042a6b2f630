"""Zarr stores, as the installed zarr writes them: 2.18 or 3."""

import base64
import json
import multiprocessing
import pickle
import shutil
import sys
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import numcodecs
import numpy as np
import pytest
import zarr

import streams
from streams import open_dataset
from streams.formats import blocks
from streams.formats.zarr import ZarrStore

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

IS_OLD = zarr.__version__.startswith("2.")
needs_3 = pytest.mark.skipif(IS_OLD, reason="needs zarr 3")

X = np.arange(1, 241, dtype="f4").reshape(40, 6)
Y = np.arange(40) % 3
ROWS = [5, 1, 5, 39, 0]


@pytest.fixture(params=[2, pytest.param(3, marks=needs_3)])
def group(request, tmp_path):
    version = {} if IS_OLD else {"zarr_format": request.param}
    return zarr.open_group(str(tmp_path / "a.zarr"), mode="w", **version)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.zarr"


def put(group, name, values, chunks=None, axes=None, **options):
    values = np.asarray(values)
    dtype = str if values.dtype.kind == "U" else values.dtype
    if axes and not IS_OLD and group.metadata.zarr_format == 3:
        options["dimension_names"], axes = axes, None
    make = group.create_dataset if IS_OLD else group.create_array
    options |= {"write_empty_chunks": False} if IS_OLD else {}
    array = make(name, shape=values.shape, dtype=dtype, chunks=chunks or values.shape, **options)
    array[...] = values
    if axes:
        array.attrs["_ARRAY_DIMENSIONS"] = axes
    return array


def chunk(array_folder, *place):
    v3 = array_folder.joinpath("c", *map(str, place))
    return v3 if v3.exists() else array_folder / ".".join(map(str, place))


def features(dataset, rows=ROWS):
    return dataset.read(rows)["features"].tolist()


@pytest.mark.parametrize("budget", ["0", "64"])
@pytest.mark.parametrize("chunks", [(1, 6), (7, 4), (40, 1), (64, 8)])
def test_any_chunks_give_the_same_rows(group, path, monkeypatch, budget, chunks):
    monkeypatch.setenv("STREAMS_MEMORY_MB", budget)
    put(group, "X", X, chunks)
    assert features(open_dataset(path)) == X[ROWS].tolist()


def test_splits_and_all_names_are_found_as_in_hdf5(group, path):
    ids = [f"é{n}" for n in range(40)]
    put(group, "train/images", X).attrs["feature_names"] = list("uvwxyz")
    for name, values in {"labels": Y, "id": ids}.items():
        put(group, f"train/{name}", values, (16,))
        put(group, f"test/{name}", values[:3])
    put(group, "test/images", X[:3])
    put(group, "classes", ["a", "b", "c"])
    dataset = open_dataset(path, names="id")
    assert (dataset.sources, dataset.names) == (("features", "targets"), ids)
    assert dataset.spec["features"].columns == tuple("uvwxyz")
    assert dataset.spec["targets"].class_names == ("a", "b", "c")
    assert dataset.split("test").names == ids[:3]


def test_text_comes_as_str(group, path):
    put(group, "text", ["good", "", "très bon"], (2,))
    assert open_dataset(path).whole("features").tolist() == ["good", "", "très bon"]


def test_an_array_or_a_group_within_opens_alone_by_path_or_as_an_object(group, path):
    put(group, "a/X", X, (7, 4))
    put(group, "a/y", Y)
    put(group, "ab/X", X + 1)
    for given in (path / "a" / "X", group["a/X"], path / "a", group["a"]):
        dataset = pickle.loads(pickle.dumps(open_dataset(given)))
        assert features(dataset) == X[ROWS].tolist()
    assert dataset.sources == ("features", "targets")


def test_a_group_in_memory_opens():
    group = zarr.group()
    put(group, "inner/X", X, (7, 4))
    put(group, "inner/y", Y)
    put(group, "inner2/X", X)
    assert features(open_dataset(group["inner"])) == X[ROWS].tolist()


@pytest.mark.parametrize("with_folder", [False, True])
def test_a_zipped_store_opens(group, path, with_folder):
    put(group, "train/X", X, (7, 4))
    root, base = (path.parent, path.name) if with_folder else (path, None)
    zipped = shutil.make_archive(path, "zip", root, base)
    assert features(open_dataset(zipped)) == X[ROWS].tolist()


@needs_3
def test_shards_are_read_and_a_lost_one_is_noticed(path):
    put(zarr.open_group(path, mode="w"), "X", X, (4, 3), shards=(16, 6))
    assert features(open_dataset(path)) == X[ROWS].tolist()
    chunk(path / "X", 2, 0).unlink()
    with pytest.warns(UserWarning, match="lacks chunks in 8 of its 40 rows"):
        open_dataset(path)


def test_stale_consolidated_metadata_hides_no_rows(group, path):
    array = put(group, "X", X[:30], (7, 6))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # That it is no part of version 3.
        zarr.consolidate_metadata(str(path))
    array.append(X[30:])
    assert features(open_dataset(path)) == X[ROWS].tolist()


def test_xarrays_coordinates_name_rows_and_columns_and_are_no_sources(group, path):
    put(group, "reflectance", X.reshape(40, 2, 3), axes=["site", "y", "band"])
    put(group, "label", Y, axes=["site"])
    put(group, "site", [f"s{n}" for n in range(40)], axes=["site"])
    put(group, "y", [0.5, 1.5], axes=["y"])
    put(group, "band", ["r", "g", "b"], axes=["band"])
    dataset = open_dataset(path)
    assert (dataset.sources, dataset.names[39]) == (("features", "targets"), "s39")
    spec = dataset.spec["features"]
    assert (spec.axes, spec.columns) == (("y", "band"), ("r", "g", "b"))
    group["reflectance"].attrs["scale_factor"] = 0.1
    with pytest.warns(UserWarning, match="scale_factor=0.1, which streams doesn't apply"):
        open_dataset(path)


def test_a_square_array_whose_examples_lie_along_another_axis_is_refused(group, path):
    put(group, "X", X[:6], axes=["band", "site"])
    put(group, "label", Y[:6], axes=["site"])
    with pytest.raises(ValueError, match=r"transpose\('site', \.\.\.\)"):
        open_dataset(path)


@pytest.fixture
def reads(monkeypatch):
    made, read = [], ZarrStore._read
    monkeypatch.setattr(ZarrStore, "_read", lambda *call: made.append(call[1::2]) or read(*call))
    return made


def test_selecting_decodes_no_features_and_steps_decode_them_once(group, path, reads):
    put(group, "X", X, (7, 4))
    put(group, "y", Y)
    data = streams.semi_supervised(path, labeled=6, batch_size=4)
    assert {name for name, _ in reads} == {"y"}
    assert len([*data.train, *data.train]) == 20
    assert [name for name, _ in reads].count("X") == 1


@pytest.mark.parametrize("chunks", [(2000, 1, 16), (1500, 3, 50), (2000, 8, 2)])
def test_tall_chunks_are_each_decoded_once_in_little_memory(path, monkeypatch, reads, chunks):
    values = np.arange(2000 * 8 * 128, dtype="i4").reshape(2000, 8, 128)
    put(zarr.open_group(str(path), mode="w"), "X", values, chunks)
    monkeypatch.setenv("STREAMS_MEMORY_MB", "0")
    dataset = open_dataset(path)
    tracemalloc.start()
    dataset.read([0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes * 0.75
    assert np.array_equal(dataset.whole("features"), values)
    assert sum(values[where].size for _, where in reads) == values.size
    assert all(at.start % n == 0 for _, where in reads for at, n in zip(where, chunks, strict=True))


def test_large_rows_over_the_budget_are_read_from_their_own_chunks(group, path, monkeypatch, reads):
    values = np.arange(1, 7, dtype="u1").repeat(1 << 16).reshape(6, -1)
    put(group, "X", values, (1, 1 << 16))
    monkeypatch.setenv("STREAMS_MEMORY_MB", "0")
    monkeypatch.setattr(blocks, "_ALWAYS_ROOM", 1 << 17)
    assert np.array_equal(open_dataset(path).read([4, 1, 4])["features"], values[[4, 1, 4]])
    assert [where[0].tolist() for _, where in reads] == [[1, 4]]


def test_a_chunk_over_the_budget_is_refused(group, path, monkeypatch):
    put(group, "X", np.ones((5000, 1000), "f4"))
    monkeypatch.setenv("STREAMS_MEMORY_MB", "18")
    with pytest.raises(ValueError, match=r"A chunk of 'X' in .* 19 MB.*smaller chunks"):
        open_dataset(path)


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("zipped", [False, True])
def test_forks_and_threads_decode_after_the_parent_has(group, path, zipped):
    put(group, "X", X, (1, 3))
    put(group, "y", Y)
    dataset = open_dataset(shutil.make_archive(path, "zip", path) if zipped else path)
    dataset.whole("targets")

    def read():
        with ThreadPoolExecutor(3) as threads:
            found = list(threads.map(features, [dataset] * 3))
        assert found == [X[ROWS].tolist()] * 3

    workers = [multiprocessing.get_context("fork").Process(target=read) for _ in range(3)]
    for worker in workers:
        worker.start()
    read()
    assert [worker.join(60) or worker.exitcode for worker in workers] == [0, 0, 0]


class Trap:
    def __reduce__(self):
        return pytest.fail, ("It was unpickled.",)


@pytest.mark.parametrize(
    "settings",
    [
        {"dtype": "|O", "filters": [{"id": "pickle"}]},
        {"dtype": "|u1", "compressor": {"id": "pickle"}},
        {"dtype": [["a", "|O"]], "filters": [{"id": "pickle"}], "fill_value": "TRAP"},
    ],
)
def test_pickles_are_never_loaded(path, settings):
    put(zarr.open_group(str(path), mode="w", **{} if IS_OLD else {"zarr_format": 2}), "X", X)
    plain = {"compressor": None, "filters": None, "fill_value": None, "order": "C"}
    metadata = json.dumps({"zarr_format": 2, "shape": [40], "chunks": [40], **plain, **settings})
    trap = numcodecs.Pickle().encode(Trap())
    (path / "y").mkdir()
    (path / "y" / ".zarray").write_text(metadata.replace("TRAP", base64.b64encode(trap).decode()))
    (path / "y" / "0").write_bytes(trap)
    with pytest.raises(ValueError, match=r"'y' in .*a\.zarr holds pickled Python objects"):
        open_dataset(path)
    assert features(open_dataset(path, sources=["features"])) == X[ROWS].tolist()


@pytest.mark.parametrize(("chunks", "place"), [((4, 6), (3, 0)), ((20, 2), (1, 1))])
def test_features_that_lack_a_chunk_give_a_warning(group, path, chunks, place):
    put(group, "X", X, chunks)
    chunk(path / "X", *place).unlink()
    with pytest.warns(UserWarning, match=f"'X' in .* lacks chunks in {chunks[0]} of its 40 rows"):
        open_dataset(path)


def test_chunks_that_sound_data_leaves_blank_give_none(group, path):
    margins = X * (np.arange(6) > 1)
    put(group, "X", margins, (10, 2))
    put(group, "y", np.sort(Y), (10,))
    put(group, "mask", np.zeros((40, 6), "u1"), (1, 6))
    assert not chunk(path / "X", 0, 0).exists() and not chunk(path / "y", 0).exists()
    assert features(open_dataset(path)) == margins[ROWS].tolist()


def test_shuffled_labels_that_lack_a_chunk_give_a_warning(group, path):
    put(group, "X", np.ones((120, 2)))
    put(group, "y", np.arange(120) % 3, (40,))
    chunk(path / "y", 1).unlink()
    with pytest.warns(UserWarning, match="'y' in .* lacks chunks in 40 of its 120 rows"):
        open_dataset(path)


@pytest.mark.parametrize("kept", [0, 10, -8])
@pytest.mark.parametrize("codec", [None, numcodecs.Blosc(), numcodecs.Zstd(), numcodecs.GZip()])
def test_a_cut_off_chunk_is_refused_by_its_array(path, codec, kept):
    group = zarr.open_group(str(path), mode="w", **{} if IS_OLD else {"zarr_format": 2})
    values = np.random.default_rng(0).integers(0, 256, (40, 6), "u1")
    put(group, "X", values, (20, 6), **{"compressor" if IS_OLD else "compressors": codec})
    file = chunk(path / "X", 1, 0)
    file.write_bytes(file.read_bytes()[:kept])
    with pytest.raises(OSError, match=r"'X' in .*a\.zarr is cut off or damaged"):
        open_dataset(path).read([30])


def test_damaged_metadata_is_refused_by_its_name(group, path):
    put(group, "X", X)
    [file] = [file for file in (path / "X").iterdir() if file.name in (".zarray", "zarr.json")]
    file.write_text(file.read_text()[:40])
    with pytest.raises(ValueError, match=r"'X/.*' in .*a\.zarr is cut off or damaged"):
        open_dataset(path)


def test_a_rewritten_chunk_is_noticed_behind_an_object_too(group):
    array = put(group, "X", X, (7, 6))
    dataset = open_dataset(group)
    array[0] = 0
    with pytest.raises(OSError, match="has changed since it was opened"):
        dataset.read([0])


def test_a_folder_of_stores_has_the_splits_that_they_name(tmp_path):
    for name, rows in {
        "train-0": slice(15),
        "train-1": slice(15, 30),
        "test": slice(30, 40),
    }.items():
        put(zarr.open_group(str(tmp_path / f"{name}.zarr"), mode="w"), "X", X[rows])
    assert np.array_equal(open_dataset(tmp_path).whole("features"), X[:30])
    assert np.array_equal(open_dataset(tmp_path, "test").whole("features"), X[30:])


def test_a_store_that_was_copied_without_its_metadata_is_refused_as_that(path):
    (path / "X").mkdir(parents=True)
    (path / "X" / "0.0").write_bytes(X.tobytes())
    with pytest.raises(ValueError, match="has no Zarr metadata"):
        open_dataset(path)


def test_an_array_over_the_budget_is_not_read_whole_from_a_mapping_silently(group, monkeypatch):
    put(group, "X", np.ones((600, 1000), "f4"))
    open_dataset({"features": group["X"]})
    monkeypatch.setenv("STREAMS_MEMORY_MB", "1")
    with pytest.warns(UserWarning, match="'features' is read whole.* 2 MB"):
        open_dataset({"features": group["X"]})
