import io
import os
import pickle
import struct
import tarfile

import h5py
import numpy as np
import pytest

import streams
from streams.builders import build
from streams.builders.published import cifar
from streams.builders.published.pickles import load_arrays
from streams.cli import main
from streams.opening import open_dataset
from tests.builders.helpers import (
    NOT_PUBLISHED,
    class_names,
    everything,
    numbered_images,
    peak_bytes,
    write_files,
    write_tar,
)

pytestmark = pytest.mark.filterwarnings(NOT_PUBLISHED)
IMAGES = numbered_images(12, (3, 32, 32))
ROWS = np.arange(12)
NAMES = [f"name_{n}" for n in range(100)]


def python2_pickle(images, labels):
    """A batch as Python 2 wrote it, in which text and bytes are one type."""

    def string(data):
        return b"T" + struct.pack("<i", len(data)) + data

    dtype = b"cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNN"
    dtype += b"J\xff\xff\xff\xff" * 2 + b"K\x00tb"
    array = (
        b"cnumpy.core.multiarray\n_reconstruct\nq\x02cnumpy\nndarray\nK\x00\x85U\x01b\x87R(K\x01"
    )
    array += b"K%cM\x00\x0c\x86" % len(images) + dtype + b"\x89" + string(images.tobytes()) + b"tb"
    numbers = b"](" + b"".join(b"K%c" % label for label in labels) + b"e"
    return b"\x80\x02}q\x01(" + string(b"data") + array + string(b"labels") + numbers + b"u."


def binary(rows, *labels):
    columns = [(rows % classes).astype(np.uint8) for classes in labels]
    return np.column_stack([*columns, IMAGES[rows].reshape(len(rows), -1)]).tobytes()


def cifar10_files(form):
    names = [*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"]
    parts = dict(zip(names, np.split(ROWS, 6), strict=True))
    if form == "binary":
        files = {f"{name}.bin": binary(rows, 10) for name, rows in parts.items()}
        files["batches.meta.txt"] = "\n".join([*NAMES[:10], "", ""]).encode()
    else:
        files = {name: python2_pickle(IMAGES[rows], rows % 10) for name, rows in parts.items()}
        files["batches.meta"] = pickle.dumps({"label_names": NAMES[:10]}, 2)
    # The published archives don't hold their batches in order either.
    return {f"cifar-10-batches/{name}": files[name] for name in reversed(files)}


def cifar100_files(form):
    parts = {"train": ROWS[:10], "test": ROWS[10:]}
    if form == "binary":
        files = {f"{name}.bin": binary(rows, 2, 5) for name, rows in parts.items()}
        files["coarse_label_names.txt"] = "\n".join(NAMES[:20]).encode()
        return files | {"fine_label_names.txt": "\n".join(NAMES).encode()}
    values = {"meta": {"coarse_label_names": NAMES[:20], "fine_label_names": NAMES}}
    for name, rows in parts.items():
        data = IMAGES[rows].reshape(len(rows), -1)
        values[name] = {"data": data, "coarse_labels": list(rows % 2), "fine_labels": rows % 5}
    return {name: pickle.dumps(value) for name, value in values.items()}


def test_the_imitation_of_python_2_is_a_pickle_that_numpy_reads():
    loaded = pickle.loads(python2_pickle(IMAGES, ROWS), encoding="latin1")
    np.testing.assert_array_equal(loaded["data"], IMAGES.reshape(12, -1))


@pytest.mark.parametrize("form", ["binary", "python"])
@pytest.mark.parametrize("given", ["archive", "its folder", "unpacked"])
def test_cifar10_is_the_same_from_every_form(tmp_path, form, given):
    folder = tmp_path / "in"
    folder.mkdir()
    if given == "unpacked":
        write_files(folder, cifar10_files(form))
    else:
        archive = write_tar(folder / f"cifar-10-{form}.tar.gz", cifar10_files(form))
    path = build("cifar10", folder=archive if given == "archive" else folder)
    for split, rows in [("train", ROWS[:10]), ("test", ROWS[10:])]:
        np.testing.assert_array_equal(
            everything(path, split)["features"], IMAGES[rows], strict=True
        )
        np.testing.assert_array_equal(everything(path, split)["targets"], rows[:, None] % 10)
    assert (path.name, class_names(path)) == ("cifar10.hdf5", NAMES[:10])


@pytest.mark.parametrize("form", ["binary", "python"])
def test_cifar100_has_fuels_sources_and_opens_with_its_fine_labels_as_targets(tmp_path, form):
    path = build("cifar100", folder=write_tar(tmp_path / "any.tgz", cifar100_files(form)))
    with h5py.File(path) as file:
        assert set(file) == {"features", "coarse_labels", "fine_labels"}
    np.testing.assert_array_equal(everything("cifar100", "test")["features"], IMAGES[10:])
    batch = streams.semi_supervised("cifar100", labeled=5, batch_size=5).train.batch_at(0)
    assert set(batch) == {"features_labeled", "targets_labeled", "features_unlabeled"}
    assert sorted(batch["targets_labeled"][:, 0]) == [0, 1, 2, 3, 4]
    coarse = open_dataset("cifar100", sources={"targets": "coarse_labels"})
    assert coarse.whole("targets")[:, 0].tolist() == [0, 1] * 5
    assert coarse.spec["targets"].class_names == tuple(NAMES[:20])
    assert main(["repack", str(path), "--output", str(tmp_path / "repacked.h5")]) == 0
    for other in (tmp_path / "repacked.h5", path.rename(tmp_path / "renamed.h5")):
        assert class_names(other) == NAMES


@pytest.mark.parametrize("form", ["binary", "python"])
def test_an_archive_of_the_published_size_needs_the_published_checksum(tmp_path, monkeypatch, form):
    monkeypatch.setattr(cifar, "_FULL_ROWS", [10, 2])
    with pytest.raises(ValueError, match="MD5 checksum"):
        build("cifar10", folder=write_tar(tmp_path / "a.tar.gz", cifar10_files(form)))


def test_an_archive_writes_nothing_whatever_its_names_and_links_say(tmp_path, monkeypatch):
    folder = tmp_path / "in" / "deep"
    folder.mkdir(parents=True)
    monkeypatch.chdir(folder)
    files = {"../outside": b"x", str(tmp_path / "absolute"): b"x"} | cifar10_files("binary")
    with tarfile.open("a.tar", "w") as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
        link = tarfile.TarInfo("test_batch.bin")
        link.type, link.linkname = tarfile.SYMTYPE, "../outside"
        archive.addfile(link)
    path = build("cifar10", folder="a.tar")
    assert {p for p in tmp_path.rglob("*") if not p.is_dir()} == {path, folder / "a.tar"}


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data[: len(data) // 2], "cut off or damaged"),
        (lambda data: data[:-8] + bytes(8), "CRC check failed"),
        (lambda data: b"<html></html>", "cut off or damaged"),
    ],
)
def test_a_damaged_archive_is_named(tmp_path, spoil, message):
    archive = write_tar(tmp_path / "a.tar.gz", cifar10_files("binary"))
    archive.write_bytes(spoil(archive.read_bytes()))
    with pytest.raises(ValueError, match=rf"a\.tar\.gz .*{message}"):
        build("cifar10", folder=archive)


@pytest.mark.parametrize(
    ("form", "name", "data", "message"),
    [
        ("binary", "data_batch_3.bin", None, "no data_batch_3.bin"),
        ("binary", "test_batch.bin", bytes(3000), "not a whole number of images"),
        (
            "binary",
            "test_batch.bin",
            b"\x0a" * 3073,
            "has the label 10, but its classes are 0 to 9",
        ),
        ("python", "test_batch", pickle.dumps({"data": [1]}), "no 'data'"),
        ("python", "test_batch", python2_pickle(IMAGES[:2], [1]), "no 'labels' with a number"),
    ],
    ids=range(5),
)
@pytest.mark.parametrize("write", [write_tar, write_files])
def test_a_missing_or_bad_batch_is_named(tmp_path, write, form, name, data, message):
    files = cifar10_files(form) | {f"cifar-10-batches/{name}": data}
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        build("cifar10", folder=write(tmp_path / "in", {k: v for k, v in files.items() if v}))


@pytest.mark.parametrize("protocol", range(6))
def test_arrays_unpickle_from_every_protocol(protocol):
    arrays = {"a": IMAGES, "b": np.asfortranarray(IMAGES), "c": np.arange(3, dtype=">i4")}
    loaded = load_arrays(pickle.dumps(arrays, protocol), "batch")
    for name, array in arrays.items():
        np.testing.assert_array_equal(loaded[name], array)


def test_a_pickle_that_calls_a_function_is_refused_without_calling_it(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(ValueError, match=r"it asks for \w+\.mkdir"):
        load_arrays(pickle.dumps({"data": MakesAFolder()}), "batch")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "data",
    [
        pickle.dumps({"data": np.array([None])}),
        python2_pickle(IMAGES[:1], [0]).replace(b"K\x01M\x00\x0c", b"J\0\0\0\x10M\x00\x0c"),
        b"\x80\x05\x96" + struct.pack("<Q", 1 << 28) + b".",
        b"\x80\x02}r" + struct.pack("<I", 1 << 24) + b".",
    ],
    ids=["objects", "huge shape", "huge bytes", "huge table"],
)
def test_a_small_pickle_that_declares_too_much_takes_no_memory(data):
    def load():
        with pytest.raises(ValueError, match="not a pickle of plain arrays"):
            load_arrays(data, "batch")

    assert peak_bytes(load) < 1 << 20
