"""Images whose bytes lie elsewhere than in a folder: one HDF5 file, tar shards, or a cache."""

import gzip
import json
import pickle
import shutil

import h5py
import numpy as np
import pytest
import webdataset

from streams import Cache, Source, open_dataset, select, semi_supervised
from streams import transforms as T
from streams.cli import main
from streams.formats import encoded as encoded_rows
from tests.formats.pictures import as_pillow_reads, encoded, put, scene, with_palette

pytestmark = pytest.mark.filterwarnings("error::UserWarning:tests")


@pytest.fixture
def pets(tmp_path):
    for n in range(8):
        put(tmp_path, f"pets/{'cat' if n < 4 else 'dog'}/{n}.jpg", scene(60 + 10 * n, 100, n))
    return tmp_path / "pets"


def square(n):
    """A dark image with one bright box, whose place depends on `n`."""
    pixels = np.zeros((80, 120, 3), np.uint8)
    pixels[20 : 40 + 4 * n, 40:100] = 255
    return pixels


@pytest.fixture
def scenes(tmp_path):
    for n in range(4):
        put(tmp_path, f"scenes/images/{n}.jpg", square(n))
        if n != 1:
            put(tmp_path, f"scenes/masks/{n}.png", with_palette(7 * (square(n)[..., 0] > 0)))
    return tmp_path / "scenes"


def repacked(folder, *flags):
    assert main(["repack", str(folder), *flags, "--output", f"{folder}.hdf5"]) == 0
    return open_dataset(f"{folder}.hdf5")


def assert_same_rows(one, other):
    assert (one.spec, one.names) == (other.spec, other.names)
    rows = range(len(one))
    np.testing.assert_equal(*({s: list(v) for s, v in d.read(rows).items()} for d in (one, other)))


@pytest.mark.parametrize("mode", [None, "L", "stored"])
def test_a_repacked_folder_holds_the_files_own_bytes(pets, mode):
    assert_same_rows(repacked(pets, *["--mode", mode] * bool(mode)), open_dataset(pets, mode=mode))
    with h5py.File(f"{pets}.hdf5") as file:
        stored = file[".encoded/features"][:].tobytes()
    assert stored == b"".join(path.read_bytes() for path in sorted(pets.glob("*/*")))


def test_repacked_masks_keep_their_rows_without_a_label_and_their_selection(scenes):
    packed, loose = repacked(scenes), open_dataset(scenes)
    assert_same_rows(packed, loose)
    assert select(packed, labeled=None) == select(loose, labeled=None)
    assert select(packed, labeled=None).labeled.tolist() == [0, 2, 3]


def test_a_damaged_image_is_never_packed(pets, capsys):
    (pets / "dog/5.jpg").write_bytes((pets / "dog/5.jpg").read_bytes()[:900])
    assert main(["repack", str(pets), "--output", f"{pets}.hdf5"]) == 1
    assert "5.jpg cannot be read" in capsys.readouterr().err
    assert not pets.with_suffix(".hdf5").exists()


def test_only_images_beyond_the_longest_side_are_shrunk(pets):
    put(pets, "dog/8.jpg", scene(60, 220), orientation=6)
    small, loose = (
        d.whole("features") for d in (repacked(pets, "--longest-side", "110"), open_dataset(pets))
    )
    assert [row.shape[1:] for row in small[5:]] == [(110, 100), (110, 92), (110, 85), (110, 30)]
    np.testing.assert_equal(list(small[:6]), list(loose[:6]))
    assert abs(small[8] - loose[8].reshape(3, 110, 2, 30, 2).mean((2, 4))).mean() < 8


def test_masks_shrink_with_their_images(scenes):
    small = repacked(scenes, "--longest-side", "60")
    batch = small.read([0, 1, 3])
    assert (batch["targets"][1].shape, set(batch["targets"][1].flat)) == ((40, 60), {255})
    for image, mask in zip(batch["features"][::2], batch["targets"][::2], strict=True):
        assert np.array_equal(7 * (image[0] > 128), mask)
    assert select(small, labeled=None).labeled.tolist() == [0, 2, 3]


def test_boxes_are_repacked_and_shrink_with_their_images(scenes):
    document = {
        "images": [{"id": n, "file_name": f"{n}.jpg", "height": 80, "width": 120} for n in (0, 1)],
        "annotations": [{"image_id": 0, "category_id": 5, "bbox": [40, 20, 60, 20]}],
        "categories": [{"id": 5, "name": "box"}],
    }
    index = str(put(scenes, "boxes.json", json.dumps(document).encode()))
    assert_same_rows(repacked(scenes, "--index", index), open_dataset(scenes, index=index))
    small = repacked(scenes, "--index", index, "--longest-side", "60")
    assert [row.tolist() for row in small.whole("boxes")] == [[[20, 10, 50, 20]], []]
    assert small.spec == open_dataset(scenes, index=index).spec


def test_a_longest_side_is_refused_where_it_cannot_apply(pets, tmp_path, capsys):
    np.savez(tmp_path / "rows.npz", X=np.zeros((4, 3, 8, 8)))
    shard = write(tmp_path / "a.tar", {"jpg": encoded(square(0)), "npy": np.zeros((80, 120))})
    for given, side, message in [
        ([pets], 0, "--longest-side 0 is too small"),
        ([tmp_path / "rows.npz"], 4, "--longest-side is for features that are images"),
        ([shard, "--source=features=jpg", "--source=depth=npy"], 4, "'depth' may lie over"),
    ]:
        flags = [f"--longest-side={side}", f"--output={tmp_path}/new.hdf5"]
        assert main(["repack", *map(str, given), *flags]) == 1
        assert message in capsys.readouterr().err


def write(path, *rows):
    with webdataset.TarWriter(str(path)) as sink:
        for number, row in enumerate(rows):
            sink.write({"__key__": f"k{number}", **row})
    return path


def zipped(path):
    path.with_suffix(".tgz").write_bytes(gzip.compress(path.read_bytes()))
    return path.with_suffix(".tgz")


@pytest.mark.parametrize("form", [lambda path: path, zipped], ids=["plain", "gzipped"])
def test_shards_give_images_of_any_extension_and_keep_their_bytes(tmp_path, form):
    files = {
        "jpg": encoded(scene()),
        "png": encoded(scene(9, 9), "PNG"),
        "JPEG": encoded(square(0)),
    }
    shard = form(write(tmp_path / "a.tar", *({end: data} for end, data in files.items())))
    for mode in (None, "L"):
        rows = open_dataset(shard, mode=mode).read([2, 0, 1])["features"][[1, 2, 0]]
        expected = [as_pillow_reads(data, mode or "RGB") for data in files.values()]
        np.testing.assert_equal(list(rows), expected)
    assert_same_rows(repacked(shard), open_dataset(shard))
    with h5py.File(f"{shard}.hdf5") as file:
        assert file[".encoded/features"][:].tobytes() == b"".join(files.values())


def test_a_gzipped_shard_is_kept_as_bytes_and_not_as_pixels(tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMS_MEMORY_MB", "0")
    monkeypatch.setenv("STREAMS_CACHE", str(tmp_path / "cache"))
    shard = zipped(write(tmp_path / "a.tar", *({"jpg": encoded(square(n))} for n in range(4))))
    assert open_dataset(shard).read([3])["features"][0].shape == (3, 80, 120)
    kept = sum(file.stat().st_size for file in (tmp_path / "cache/decoded").rglob("*"))
    assert 4 * len(encoded(square(0))) // 2 < kept < square(0).nbytes


@pytest.mark.parametrize("form", [lambda path: path, zipped], ids=["plain", "gzipped"])
def test_a_shards_masks_are_indices_and_may_be_absent(tmp_path, form):
    image, mask = encoded(scene(2, 3)), encoded(with_palette([[0, 1, 2], [3, 4, 5]]), "PNG")
    shard = form(write(tmp_path / "a.tar", {"jpg": image}, {"jpg": image, "png": mask}))
    dataset = open_dataset(shard, sources={"features": "jpg", "targets": "png"})
    rows = [row.tolist() for row in dataset.read([1, 0])["targets"]]
    assert rows == [[[0, 1, 2], [3, 4, 5]], [[255] * 3] * 2]
    assert select(dataset, labeled=None).labeled.tolist() == [1]
    other = open_dataset(shard, sources={"features": "jpg", "parts": Source("png", kind="mask")})
    assert other.read([1])["parts"][0].tolist() == rows[0]


def test_the_check_lists_every_file_that_fails(scenes, capsys):
    assert main(["inspect", str(scenes), "--check"]) == 0
    assert capsys.readouterr().out == "All 4 rows can be read.\n"
    put(scenes, "images/0.jpg", b"<html>")
    put(scenes, "images/1.jpg", encoded(square(1))[:800])
    put(scenes, "masks/3.png", np.zeros((8, 8), np.uint8))
    assert main(["inspect", str(scenes), "--check"]) == 1
    printed = capsys.readouterr()
    files = [line.split()[0].removeprefix(f"{scenes}/") for line in printed.out.splitlines()]
    assert files == ["images/0.jpg", "images/1.jpg", "masks/3.png"]
    assert "has 3 faults in 4 rows" in printed.err


@pytest.mark.parametrize("form", [lambda path: path, zipped], ids=["plain", "gzipped"])
def test_the_check_names_the_members_of_a_shard(tmp_path, capsys, form):
    good = encoded(scene())
    shard = form(write(tmp_path / "a.tar", {"jpg": b"no"}, {"jpg": good}, {"jpg": good[:-200]}))
    assert main(["inspect", str(shard), "--check", "--json"]) == 1
    faults = json.loads(capsys.readouterr().out)["faults"]
    assert [fault.split()[0] for fault in faults] == ["'k0.jpg'", "'k2.jpg'"]


def test_the_check_reads_other_formats_to_their_end(tmp_path, capsys):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        rows = file.create_dataset("X", data=scene(400, 9), chunks=(1, 9, 3), compression="gzip")
        rows.id.write_direct_chunk((399, 0, 0), b"damaged")
    assert main(["inspect", str(tmp_path / "a.h5"), "--check"]) == 1
    assert "a.h5" in capsys.readouterr().out


def epoch(loader):
    return [{key: list(rows) for key, rows in batch.items()} for batch in loader]


@pytest.mark.parametrize("options", [{}, {"workers": 2, "processes": "fork"}], ids=str)
def test_a_cache_holds_the_files_bytes_and_changes_no_batch(scenes, options):
    steps = {"batch_size": 2, "augment": T.Flip(), "with_rows": True}
    expected = epoch(semi_supervised(scenes, **steps).train)
    data = semi_supervised(scenes, cache=Cache(max_bytes=square(0).nbytes), **steps, **options)
    assert data.report().to_dict()["cache"]["pool"].startswith("4 rows cached")
    np.testing.assert_equal(epoch(pickle.loads(pickle.dumps(data.train))), expected)
    np.testing.assert_equal(epoch(data.train), expected)


def test_cached_rows_are_read_from_no_file(pets):
    dataset = open_dataset([pets / "cat", pets / "dog"])
    read = Cache().wrap(dataset)[0].reader({"features": "features"})
    expected = dataset.read([7, 0])["features"]
    shutil.rmtree(pets)
    np.testing.assert_equal(list(read(np.array([7, 0]))["features"]), list(expected))


def test_a_cache_after_a_resize_holds_the_small_images(pets, monkeypatch):
    data = semi_supervised(pets, transform=T.Resize((8, 8)), cache=True, batch_size=4)
    monkeypatch.delattr(encoded_rows.EncodedColumn, "_row")
    assert data.train.batch_at(1)["features_unlabeled"].shape == (4, 3, 8, 8)


def test_labeled_images_far_beyond_the_budget_are_not_all_decoded_to_find_that_out(
    tmp_path, monkeypatch
):
    data = encoded(np.zeros((32, 32, 3), np.uint8))
    for n in range(400):
        put(tmp_path, f"{n % 2}/{n}.jpg", data)
    monkeypatch.setenv("STREAMS_MEMORY_MB", "2")  # A quarter of it holds 170 of them.
    decoded, decode = [], encoded_rows.EncodedColumn._row
    monkeypatch.setattr(
        encoded_rows.EncodedColumn, "_row", lambda *a: decoded.append(1) or decode(*a)
    )
    semi_supervised(tmp_path, batch_size=2).train.batch_at(0)
    assert len(decoded) < 100


def test_images_and_masks_that_an_earlier_release_packed_still_open(recorded):
    dataset = open_dataset(recorded / "formats" / "dataset-2-images.hdf5")
    batch = dataset.read([0, 1])
    assert [(row.shape, row[2, 0, 0]) for row in batch["features"]] == [((3, 3, 2), 9)] * 2
    assert [row.tolist() for row in batch["targets"]] == [[[3, 0], [4, 1], [5, 2]], [[255] * 2] * 3]
    assert select(dataset, labeled=None).labeled.tolist() == [0]
