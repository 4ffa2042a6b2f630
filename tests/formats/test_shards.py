import gzip
import io
import json
import os
import pickle
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest

import streams
from streams import open_dataset
from streams.formats import shard_columns, shard_index

webdataset = pytest.importorskip("webdataset")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STREAMS_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def tar():
    if "GNU" not in subprocess.run(["tar", "--version"], capture_output=True, text=True).stdout:
        pytest.skip("needs GNU tar")
    return lambda words: subprocess.run(["tar", *words.split()], check=True)


@pytest.fixture
def scans(monkeypatch):
    """The shards that are opened for a scan."""
    seen, unzipped = [], shard_index.unzipped
    for module in (shard_index, shard_columns):
        monkeypatch.setattr(
            module, "unzipped", lambda file: seen.append(file.path.name) or unzipped(file)
        )
    return seen


def row(number, **members):
    own = {"__key__": f"{number:04d}", "npy": np.full(3, number, "f4"), "cls": number % 3}
    return {name: value for name, value in (own | members).items() if value is not None}


def written(path, rows):
    with webdataset.TarWriter(path) as writer:
        for one in rows:
            writer.write(row(one) if isinstance(one, int) else one)
    return path


def sharded(count=60, each=10, suffix="tar"):
    with webdataset.ShardWriter(f"part-%03d.{suffix}", maxcount=each, verbose=0) as writer:
        for number in range(count):
            writer.write(row(number))
    return f"part-{{000..{(count - 1) // each:03d}}}.{suffix}"


def saved(folder, numbers):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for number in numbers:
        np.save(f"{folder}/{number}.npy", np.full(3, number, "f4"))
        Path(f"{folder}/{number}.cls").write_text(f"{number % 3}\n")


def numbers_of(dataset):
    """The rows' numbers, once it is sure that each has its own label."""
    numbers = dataset.whole("features")[:, 0].astype(int)
    assert dataset.whole("targets").tolist() == (numbers % 3).tolist()
    return numbers.tolist()


def clip(length, format="wav", rate=8000):
    soundfile = pytest.importorskip("soundfile")
    soundfile.write(file := io.BytesIO(), np.full(length, 0.25), rate, format=format)
    return file.getvalue()


@pytest.mark.parametrize("suffix", ["tar", "tar.gz"])
def test_rows_are_those_that_webdataset_reads(suffix):
    pattern = sharded(suffix=suffix)
    theirs = list(webdataset.WebDataset(pattern, shardshuffle=False).decode())
    dataset, rows = open_dataset(pattern), [59, 0, 31, 31, 10, 9]
    batch = dataset.read(rows)
    assert dataset.names == [sample["__key__"] for sample in theirs]
    assert batch["features"].tolist() == [theirs[n]["npy"].tolist() for n in rows]
    assert batch["targets"].tolist() == [theirs[n]["cls"] for n in rows]
    assert {name: str(spec) for name, spec in dataset.spec.items()} == {
        "features": "(3,) float32",
        "targets": "() int64",
    }


def test_a_key_ends_at_the_first_dot_of_the_name_and_extensions_have_any_case():
    rows = [{"__key__": f"v1.2/ü {n}", "Left.NPY": np.full(3, n), "CLS": n} for n in range(3)]
    dataset = open_dataset(written("a.tar", rows))
    assert dataset.names == ["v1.2/ü 0", "v1.2/ü 1", "v1.2/ü 2"]
    assert numbers_of(dataset) == [0, 1, 2]


def test_keys_may_start_again_in_each_shard():
    paths = [written(f"{n}.tar", [row(n, __key__="0")]) for n in range(2)]
    assert numbers_of(open_dataset(paths)) == [0, 1]


def test_rows_without_cls_have_no_label_and_shards_without_any_are_a_pool():
    some = written("some.tar", [0, row(1, cls=None), row(2, cls=""), row(3, cls="None"), 4])
    pool = written("pool.tar", [row(n, cls=None) for n in (5, 6)])
    assert open_dataset([pool, some]).whole("targets").tolist() == [-1, -1, 0, -1, -1, -1, 1]
    assert open_dataset(pool).sources == ("features",)
    data = streams.semi_supervised(some, unlabeled=pool, batch_size=2)
    batch = next(iter(data.train))
    assert sorted(batch["features_labeled"][:, 0]) == [0, 4]
    assert sorted(batch["features_unlabeled"][:, 0]) == [5, 6]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["cat", "dog", None], ["cat", "dog", ""]),
        ([1, 2.5, 3], [1, 2.5, 3]),
        ([True, False, None], [1, 0, -1]),
        ([[0, 1], None, [1, 1]], [[0, 1], [-1, -1], [1, 1]]),
        ([b"\xef\xbb\xbf007\r\n", b" -1 ", np.int64(2)], [7, -1, 2]),
    ],
)
def test_cls_holds_whatever_label_was_written(labels, expected):
    path = written("a.tar", [row(n, cls=label) for n, label in enumerate(labels)])
    assert open_dataset(path).whole("targets").tolist() == expected


def test_numbers_and_names_are_not_mixed_as_labels():
    with pytest.raises(ValueError, match=r"'0002.cls' in b.tar is \(\) object, but '0000.cls' in"):
        open_dataset([written("a.tar", [0, 1]), written("b.tar", [row(2, cls="cat")])])


@pytest.mark.parametrize("suffix", ["tar", "tgz"])
def test_other_members_come_by_name(suffix):
    rows = [
        row(
            n,
            txt=f"é{n}",
            json={"label": "ab"[n], "at": {"xy": [n, 0.5]}, "ids": [7] * (n + 1), "tags": ["t"]},
            npz={"a": np.arange(2) + n, "b": np.zeros(1)},
            pyd=object(),
            **{"extra.npy.gz": np.full(2, n, "u1"), "id": 10 + n},
        )
        for n in range(2)
    ]
    paths = {"features": "npy", "targets": "json/label", "text": "txt", "xy": "json/at/xy"}
    paths |= {"a": "npz/a", "extra": "extra.npy.gz", "x": "json/at/xy/0", "tags": "json/tags"}
    paths |= {"ids": "json/ids", "all": "json"}
    dataset = open_dataset(written(f"a.{suffix}", rows), sources=paths, names="id")
    batch = dataset.read([1, 0])
    assert [json.loads(text) for text in batch.pop("all")] == [rows[1]["json"], rows[0]["json"]]
    assert [ids.tolist() for ids in batch.pop("ids")] == [[7, 7], [7]]
    assert {name: values.tolist() for name, values in batch.items()} == {
        "features": [[1, 1, 1], [0, 0, 0]],
        "targets": ["b", "a"],
        "text": ["é1", "é0"],
        "xy": [[1, 0.5], [0, 0.5]],
        "a": [[1, 2], [0, 1]],
        "extra": [[1, 1], [0, 0]],
        "x": [1, 0],
        "tags": ['["t"]', '["t"]'],
    }
    assert dataset.names == ["10", "11"]


def test_a_field_of_json_may_be_missing_and_whole_in_one_shard_only():
    one = written("a.tar", [row(0, json={"y": 1, "age": 30}), row(1, json={"y": None})])
    two = written("b.tar", [row(2), row(3, json={"y": 0, "age": 40.5})])
    sources = {"features": "npy", "targets": "json/y", "age": "json/age"}
    batch = open_dataset([one, two], sources=sources).read(range(4))
    assert batch["targets"].tolist() == [1, -1, -1, 0]
    np.testing.assert_equal(batch["age"], [30, np.nan, np.nan, 40.5])


@pytest.mark.parametrize(
    "labels",
    [
        [[[1, 2, 3, 4.5]], [], None, [[1, 2, 3, 4]] * 2],
        [[], [3, 4], None, [5]],
        [[], ["a"], None, ["a", "b"]],
        [[-5], [1, 2], None, [3]],
    ],
    ids=["boxes", "lists", "tags", "signed"],
)
def test_an_empty_list_is_a_label_and_a_missing_one_never_is(labels):
    path = written("a.tar", [row(n, json={"y": label}) for n, label in enumerate(labels)])
    dataset = open_dataset(path, sources={"features": "npy", "targets": "json/y", "y": "json/y"})
    assert streams.select(dataset, labeled=None).labeled.tolist() == [0, 1, 3]
    for values in dataset.read([0, 1, 3], ["targets", "y"]).values():
        found = [json.loads(v) if isinstance(v, str) else v.tolist() for v in values]
        assert found == [labels[n] for n in (0, 1, 3)]
        assert len({np.shape(value)[1:] for value in values}) == 1


@pytest.mark.parametrize("labels", [[-5, -1, None], [1, -1, None]])
def test_a_missing_label_is_not_minus_one_where_that_is_a_class(labels):
    dataset = open_dataset(written("a.tar", [row(n, cls=y) for n, y in enumerate(labels)]))
    assert streams.select(dataset, labeled=None, no_label=None).labeled.tolist() == [0, 1]


def test_empty_text_in_json_is_a_row_like_any_other():
    path = written("a.tar", [row(n, json={"text": "a" * n}) for n in range(2)])
    texts = open_dataset(path, sources={"features": "json/text"}).whole("features")
    assert texts.tolist() == ["", "a"]


def test_a_pool_may_lack_the_field_that_holds_the_labels():
    labeled = written("a.tar", [row(n, json={"y": n % 2}) for n in range(4)])
    pool = written("b.tar", [row(n, json={"url": "x"}) for n in range(4, 8)])
    sources = {"features": "npy", "targets": "json/y"}
    data = streams.semi_supervised(labeled, unlabeled=pool, sources=sources, batch_size=4)
    assert sorted(next(iter(data.train))["features_unlabeled"][:, 0]) == [4, 5, 6, 7]


def test_targets_of_any_member_may_be_missing():
    rows = [row(0, txt="yes", **{"y.npy": np.ones(2, "u1")}), row(1)]
    path = written("a.tar", rows)
    assert open_dataset(path, sources={"targets": "txt"}).whole("targets").tolist() == ["yes", ""]
    targets = open_dataset(path, sources={"targets": "y.npy"}).read([1, 0])["targets"]
    assert targets.tolist() == [[-1, -1], [1, 1]]


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("pyd", "'pyd' members of a.tar are pickles"),
        ("pkl", "pickles, which are not safe"),
        ("pth", "pickles, which are not safe"),
        ("object.npy", "'0000.object.npy' in a.tar .* pickled Python objects"),
        ("npz", "Name one, as in 'npz/"),
        ("npz/b", "'0000.npz' in a.tar .* no 'b', but 'a'"),
        ("json/lable", "Did you mean 'json/label'"),
        ("broken.json", "'0000.broken.json' in a.tar cannot be read as JSON"),
        ("broken.txt.gz/a", "have no fields"),
        ("bin", "'bin' members of a.tar cannot be read"),
        ("jsno", "no member 'jsno' in a.tar.*Did you mean 'json'"),
        ("txt", "key '0001' in a.tar has no 'txt'"),
        (["npy", "cls"], "cannot go side by side"),
    ],
)
def test_a_member_that_cannot_be_read_is_refused_only_if_it_is_named(path, message):
    class Trap:
        def __reduce__(self):
            return os.mkdir, ("unpickled",)

    members = dict.fromkeys(["pyd", "pkl", "pth", "bin"], pickle.dumps(Trap()))
    members |= {"object.npy": np.array([Trap()]), "npz": {"a": np.ones(2)}, "json": {"label": 1}}
    members |= {"broken.json": b"{", "broken.txt.gz": ""}
    written("a.tar", [row(0, **members, txt="a"), row(1, **members)])
    assert len(open_dataset("a.tar", sources={"features": "npy"}).whole("features")) == 2
    with pytest.raises((ValueError, KeyError), match=message):
        open_dataset("a.tar", sources={"features": path})
    assert not Path("unpickled").exists()


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"y.npy": np.ones(1)}, r"'npy', 'y.npy'. Any of these.*sources=\{'features': 'npy', 'ta"),
        ({"npy": None, "txt": "a"}, r"None is an image.*sources=\{'features': 'txt', 'targets'"),
        ({"npy": None, "mp3": b"ID3"}, "'mp3' members of a.tar cannot be read"),
    ],
)
def test_the_features_are_never_guessed(members, message):
    with pytest.raises(ValueError, match=message):
        open_dataset(written("a.tar", [row(0, **members)]))


def test_a_key_without_features_is_refused_by_name():
    paths = [written("a.tar", [0]), written("b.tar", [1, row(2, npy=None)])]
    with pytest.raises(ValueError, match=r"key '0002' in b.tar has no 'npy' .* members are 'cls'"):
        open_dataset(paths)


def test_dots_in_keys_are_named_as_the_cause():
    with pytest.raises(ValueError, match="A key ends at the first dot"):
        open_dataset(written("a.tar", [row(n, __key__=f"clip.{n}") for n in range(3)]))


@pytest.mark.parametrize("suffix", ["tar", "tgz"])
def test_shapes_that_differ_at_the_same_size_or_between_shards_are_ragged(suffix):
    arrays = [np.ones((2, 3)), np.arange(6.0).reshape(3, 2), np.ones((300, 4))]
    one = written(f"a.{suffix}", [row(n, npy=arrays[n]) for n in (0, 1)])
    dataset = open_dataset([one, written("b.tar", [row(2, npy=arrays[2])])])
    assert dataset.spec["features"].shape == (None, None)
    assert dataset.stored_column("features").lengths().tolist() == [2, 3, 300]
    assert [a.tolist() for a in dataset.whole("features")] == [a.tolist() for a in arrays]


def test_byte_order_and_fortran_order_change_no_value():
    array = np.arange(6, dtype="i4").reshape(2, 3)
    forms = [array, array.astype(">i4"), np.asfortranarray(array)]
    path = written("a.tar", [row(n, npy=form) for n, form in enumerate(forms)])
    assert open_dataset(path).whole("features").tolist() == [array.tolist()] * 3


@pytest.mark.parametrize("odd", [np.ones(3, "i4"), np.ones((1, 3), "f4")])
@pytest.mark.parametrize("others", [[], [3]])
def test_a_row_of_another_dtype_or_rank_is_refused_at_opening(odd, others):
    paths = [written("a.tar", [0, 1]), written("b.tar", [*others, row(2, npy=odd)])]
    with pytest.raises(ValueError, match=r"'0002.npy' in b.tar is .* but '0000.npy' in a.tar is"):
        open_dataset(paths)


def test_wav_and_flac_are_one_source_whose_lengths_are_known():
    rows = [row(0, npy=None, flac=clip(9000, "flac")), row(1, npy=None, wav=clip(8000))]
    dataset = open_dataset(written("a.tar", [*rows, row(2, npy=None, flac=clip(50, "flac"))]))
    spec = dataset.spec["features"]
    assert (spec.shape, spec.rate, spec.kind) == ((1, None), 8000, "signal")
    assert dataset.stored_column("features").lengths().tolist() == [9000, 8000, 50]
    sounds = dataset.read([2, 1, 0])["features"]
    assert [sound.sum() * 4 for sound in sounds] == [50, 8000, 9000]


def test_mono_and_stereo_sounds_are_refused_with_the_option_that_averages_them():
    path = written("a.tar", [row(n, npy=None, wav=clip((9, n + 1))) for n in range(2)])
    with pytest.raises(ValueError, match=r'has 2 channels.*mode="mono"'):
        open_dataset(path)
    assert open_dataset(path, mode="mono").whole("features").tolist() == [[[0.25] * 9]] * 2
    with pytest.raises(ValueError, match="mode='mono' doesn't apply"):
        open_dataset(written("b.tar", [0]), mode="mono")


def test_sounds_of_two_rates_or_two_sounds_for_a_key_are_refused():
    paths = [written(f"{n}.tar", [row(n, npy=None, wav=clip(9, rate=n))]) for n in (8000, 4000)]
    with pytest.raises(ValueError, match=r"'4000.wav' in 4000.tar has 4,000 samples a second"):
        open_dataset(paths)
    both = written("a.tar", [row(0, npy=None, wav=clip(9), flac=clip(9, "flac"))])
    with pytest.raises(ValueError, match=r"key '0000' in a.tar has more than one member"):
        open_dataset(both)


@pytest.mark.parametrize("flags", ["--format=gnu", "--format=pax", "-z", "-b 512"])
def test_gnu_tar_of_a_folder_gives_its_rows_and_none_of_its_clutter(tar, flags):
    deep = "data/" + "long-é" * 30
    saved("data", [0, 1])
    saved(deep, [2])
    Path("data/__MACOSX").mkdir()
    clutter = ["._0.npy", ".DS_Store", "README.md", "NOTES", "__MACOSX/1.npy", "Thumbs.db"]
    for name in [*clutter, f"../{deep}/._2.npy"]:
        Path("data", name).write_bytes(b"clutter")
    tar(f"-cf a.tar {flags} --sort=name -C data .")
    dataset = open_dataset("a.tar")
    assert dataset.names == ["0", "1", f"{deep[5:]}/2"]
    assert numbers_of(dataset) == [0, 1, 2]


@pytest.mark.parametrize("name", ["a.tar", "a.tgz"])
def test_members_of_a_key_may_lie_apart(tar, name):
    saved(".", range(3))
    tar(f"-caf {name} 2.cls 0.cls 1.npy 0.npy 1.cls 2.npy")
    assert numbers_of(open_dataset(name)) == [2, 0, 1]


@pytest.mark.parametrize("name", ["a.tar", "a.tgz"])
def test_a_hard_link_has_the_bytes_of_its_target(tar, name):
    saved("data", [0, 1])
    for extension in ("npy", "cls"):
        os.link(f"data/0.{extension}", f"data/2.{extension}")
    tar(f"-caf {name} --sort=name ./data")
    with tarfile.open(name) as archive:
        assert sum(member.islnk() for member in archive) == 2
    assert numbers_of(open_dataset(name)) == [0, 1, 0]


def test_a_symbolic_link_is_refused_with_the_flag_that_follows_it(tar):
    saved(".", [0])
    os.symlink("0.npy", "1.npy")
    tar("-cf a.tar 0.npy 1.npy")
    with pytest.raises(ValueError, match=r"'1.npy' in a.tar is a link.*--dereference"):
        open_dataset("a.tar")


def test_a_key_that_comes_twice_in_a_shard_is_refused():
    with pytest.raises(ValueError, match=r"a.tar holds '0000.cls' twice"):
        open_dataset(written("a.tar", [0, 1, 0]))


def test_a_shard_that_is_cut_anywhere_is_refused_by_name():
    good, whole = written("good.tar", [0]), Path(written("b.tar", [1, 2])).read_bytes()
    for end in [0, 100, *range(512, 5 * 1024, 512), 1700]:
        Path("b.tar").write_bytes(whole[:end])
        with pytest.raises(ValueError, match=r"b.tar is (cut off|empty)"):
            open_dataset([good, "b.tar"])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:2048] + b"x" + data[2049:], "header at byte 2,048 is not valid"),
        (lambda data: data[:2048] + bytes(1024) + data[3072:], "goes on after the mark"),
        (lambda data: data[:2048] + bytes(2 << 20), "downloaded in part"),
        (lambda data: data + data, "If cat joined it"),
        (lambda data: bytes(10240), "is empty"),
        (lambda data: b"<html>Not found</html>" * 50, "is cut off or damaged"),
        (lambda data: data.replace(b"NUMPY", b"NUMB!", 1), "'0000.npy' in a.tar cannot be read"),
        (lambda data: data.replace(b"(3,)", b"(9,)"), "cut off after 12 of 36 bytes"),
        (lambda data: gzip.compress(data)[:-4], "is cut off or damaged"),
        (lambda data: gzip.compress(data)[:-8] + bytes(8), "CRC check failed"),
    ],
)
def test_a_damaged_shard_is_refused_by_name(damage, message):
    path = Path(written("a.tar", range(3)))
    path.write_bytes(damage(path.read_bytes()))
    for _ in ("scanned", "from the cache"):
        with pytest.raises(ValueError, match=message) as refusal:
            open_dataset(path)
        assert "a.tar" in str(refusal.value)


def test_the_contents_tell_whether_a_shard_is_gzipped():
    os.rename(written("a.tar", [0]), "plain.tar.gz")
    os.rename(written("a.tar.gz", [1]), "zipped.tar")
    assert numbers_of(open_dataset(["plain.tar.gz", "zipped.tar"])) == [0, 1]


@pytest.mark.parametrize(("budget", "place"), [("100", "memory"), ("0", "the disk cache")])
def test_gzipped_shards_are_decoded_once(scans, monkeypatch, budget, place):
    monkeypatch.setenv("STREAMS_MEMORY_MB", budget)
    dataset = open_dataset(sharded(30, suffix="tar.gz"))
    assert dataset.whole("targets").tolist() == [0, 1, 2] * 10
    assert len(scans) == 3
    for rows in ([29, 3], [0], [15, 14]):
        assert dataset.read(rows)["features"][:, 0].tolist() == rows
    assert len(scans) == 6
    assert dataset.storage("features").startswith(f"decoded once into {place}")


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_opening_reads_headers_and_no_rows():
    def bytes_read():
        return int(Path("/proc/self/io").read_text().split()[1])

    open_dataset(written("imports.tar", [0]))
    path = written("a.tar", [row(n, npy=np.zeros(1 << 17)) for n in range(8)])
    before = bytes_read()
    open_dataset(path)
    assert bytes_read() - before < os.path.getsize(path) / 10


def test_a_second_opening_scans_nothing_and_a_changed_shard_is_scanned_again(scans):
    paths = [written(f"{n}.tar", [row(n, json={"y": n % 3})]) for n in range(3)]
    sources = {"features": "npy", "targets": "json/y"}
    first = open_dataset(paths, sources=sources)
    scans.clear()
    for dataset in (open_dataset(paths, sources=sources), pickle.loads(pickle.dumps(first))):
        assert (numbers_of(dataset), dataset.names[2]) == ([0, 1, 2], "0002")
    assert not scans
    written("1.tar", [7, 8])
    assert numbers_of(open_dataset(paths)) == [0, 7, 8, 2]
    assert scans == ["1.tar"]


def test_an_index_of_another_version_or_a_damaged_one_is_not_used(scans, monkeypatch):
    path = written("a.tar", range(3))
    open_dataset(path)
    [index] = Path("cache").rglob("*.v*")
    index.write_bytes(index.read_bytes()[:-9])
    assert numbers_of(open_dataset(path)) == [0, 1, 2]
    open_dataset(path)
    scans.clear()
    open_dataset(path)
    monkeypatch.setattr(shard_index, "_VERSION", 0)
    open_dataset(path)
    assert scans == ["a.tar"]


@pytest.mark.parametrize(("name", "value"), [("CACHE", "a.tar/cache"), ("CACHE_MB", "0")])
def test_a_cache_that_cannot_be_written_costs_only_the_scan(scans, monkeypatch, name, value):
    monkeypatch.setenv(f"STREAMS_{name}", value)
    assert numbers_of(open_dataset(written("a.tar", range(3)))) == [0, 1, 2]
    assert scans == ["a.tar"]


def test_there_may_be_more_shards_than_descriptors():
    resource = pytest.importorskip("resource")
    pattern, limits = sharded(200, each=1), resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/dev/fd")) + 100, limits[1]))
    try:
        assert numbers_of(open_dataset(pattern)) == list(range(200))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_a_shard_that_is_cut_during_a_loop_is_named():
    read = open_dataset(written("a.tar", range(9))).reader({"x": "features"})
    read(np.array([0]))
    os.truncate("a.tar", 2048)
    with pytest.raises(OSError, match=r"a.tar has changed"):
        read(np.array([8]))


def test_the_report_finds_a_shard_that_is_trained_on_and_tested():
    sharded(30)
    shutil.copy("part-001.tar", "other.tar")
    overlapping, apart = (
        streams.semi_supervised("part-00[01].tar", labeled=3, test=test).report().warnings
        for test in ("part-00[12].tar", "other.tar")
    )
    [warning] = set(overlapping) - set(apart)
    assert "10 " in warning


def test_a_damaged_label_is_refused_only_if_the_labels_are_wanted():
    path = written("a.tar", [row(0, cls=b"\xff")])
    assert len(open_dataset(path, sources=["features"])) == 1
    with pytest.raises(ValueError, match=r"'0000.cls' in a.tar cannot be read as a label"):
        open_dataset(path)
