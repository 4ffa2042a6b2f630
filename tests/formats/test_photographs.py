"""Folders of images, read in place: classes, splits, lists, and very many files."""

import builtins
import os
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streams
from streams import open_dataset, semi_supervised
from streams.builders import convert
from streams.formats import encoded
from streams.formats.folders import files as listing
from streams.formats.folders import rows as file_rows
from streams.formats.folders.files import Files
from streams.opening import available_splits
from tests.formats.pictures import numbered, numbers, put, scene

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture
def root(tmp_path):
    return tmp_path / "photos"


@pytest.fixture
def pets(root):
    return numbered(
        root, *(f"train/{kind}/{kind}{n}.jpg" for kind in ("cat", "dog") for n in "0123")
    )


def labels(dataset):
    names = [*dataset.spec["targets"].class_names, None]
    return [names[code] for code in dataset.whole("targets").ravel()]


@pytest.mark.parametrize(
    "layout",
    [
        "cat/a.png cat/deeper/b.PNG cat/z.png cat-b/a.png dog/a.BMP Unlabeled/x/a.png loose.tif",
        "10/a.png 2/a.png 1/b.png 1/a.png",
        "training_set/cat/a.png training_set/dog/a.png test_set/dog/a.png",
        "seg_train/seg_train/sea/1.png seg_train/seg_train/hill/2.png seg_test/seg_test/sea/3.png",
        "train/cat/a.png train/dog/a.png test1/1.png",
        "labeled_data/cat/a.png labeled_data/dog/a.png unlabeled_data/a.png",
        "cat/train/a.png cat/test/b.png dog/train/a.png dog/test/b.png",
        "bus/a.png car/a.png train/a.png",
        "mask/1.png no_mask/1.png",
        "e\u0301lan/a.png elk/a.png zebu/a.png",
    ],
)
def test_rows_classes_and_splits_are_those_of_a_build(root, layout):
    built = convert(numbered(root, *layout.split()), root.parent / "built.hdf5")
    assert available_splits(root) == available_splits(built)
    for split in available_splits(root):
        ours, theirs = open_dataset(root, split), open_dataset(built, split)
        assert (ours.names, ours.sources) == (theirs.names, theirs.sources)
        assert numbers(ours.whole("features")) == numbers(theirs.whole("features"))
        assert "targets" not in ours.sources or labels(ours) == labels(theirs)


def test_imagenet_opens_as_downloaded_with_its_published_list(root, tmp_path):
    training = [f"train/n0{kind}/n0{kind}_{n}.JPEG" for kind in (1, 2) for n in (7, 10, 11)]
    numbered(root, *training, "val/ILSVRC2012_val_1.JPEG")
    (root / "LOC_synset_mapping.txt").write_text("n01 tench\n")
    (tmp_path / "10percent.txt").write_text("n02_7.JPEG\nn01_11.JPEG\n")
    data = semi_supervised(root, labeled=tmp_path / "10percent.txt", batch_size=2)
    batch = data.train.batch_at(0)
    pairs = zip(numbers(batch["features_labeled"]), batch["targets_labeled"], strict=True)
    assert (sorted(pairs), len(data.pool_rows)) == ([(2, 0), (3, 1)], 6)
    assert data.valid_dataset.sources == ("features",)


def test_a_folder_called_images_is_no_class(root):
    numbered(root, "train/n01/images/a.JPEG", "train/n02/images/b.JPEG", "val/images/c.JPEG")
    assert labels(open_dataset(root)) == ["n01", "n02"]
    assert open_dataset(root, "valid").sources == ("features",)


def test_the_folders_of_a_pool_are_no_labels_and_no_cause_for_a_warning(pets, tmp_path):
    pool = numbered(tmp_path / "web", "crawl/2021/a.png", "crawl/2022/b.png")
    assert semi_supervised(pets, unlabeled=pool).pool_dataset.sources == ("features",)
    with pytest.warns(UserWarning, match="the one class 'crawl'"):
        open_dataset(pool)


def test_a_pattern_of_images_is_a_dataset_without_labels(pets):
    dataset = open_dataset(f"{pets}/**/*1.jpg", mode="L")
    assert (list(dataset.names), dataset.sources) == (
        ["cat/cat1.jpg", "dog/dog1.jpg"],
        ("features",),
    )
    assert [row.shape for row in dataset.whole("features")] == [(1, 6, 8)] * 2


def test_a_folder_with_nothing_to_open_is_refused(root):
    put(root, "notes.pdf", b"%PDF")
    with pytest.raises(ValueError, match=r"nothing to open in .*photos.*'notes\.pdf'"):
        open_dataset(root)


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame({"id": ["b", "10", "a"], "breed": ["pug", None, "boxer"]}),
        pd.DataFrame({"label": ["pug", "", "boxer"], "file_name": ["b.jpg", "10.png", "a.jpg"]}),
    ],
    ids=["Kaggle", "Hugging Face"],
)
def test_a_flat_folder_takes_its_labels_from_a_csv(root, table):
    table.to_csv(numbered(root, "all/a.jpg", "all/b.jpg", "all/10.png") / "labels.csv", index=False)
    dataset = open_dataset(root, index="labels.csv")
    assert (numbers(dataset.whole("features")), labels(dataset)) == (
        [1, 2, 0],
        ["pug", None, "boxer"],
    )


def test_a_flat_folder_without_its_csv_is_told_of_the_index(root):
    with pytest.raises(ValueError, match="CSV labels its files, open it with index="):
        semi_supervised(numbered(root, "a.png"))


def test_ids_that_are_numbers_name_files(root):
    (numbered(root, "1.png", "2.png", "3.png") / "labels.csv").write_text("id,label\n3,b\n1,a\n")
    assert numbers(open_dataset(root, index="labels.csv").whole("features")) == [2, 0]


def test_a_list_of_paths_and_labels_gives_its_rows_and_names_absent_files(pets):
    (pets / "list.txt").write_text("dog/dog2.jpg 7\ncat/cat0.jpg 3\n")
    dataset = open_dataset(pets, index="list.txt")
    assert (numbers(dataset.whole("features")), dataset.whole("targets").tolist()) == (
        [6, 0],
        [7, 3],
    )
    (pets / "list.txt").write_text("dog/dog2.jpg 7\ncat/cat8.jpg 3\ncat/cat9.jpg 3\n")
    with pytest.raises(ValueError, match=r"line 2, is 'cat/cat8.jpg', which names no .* 2 entries"):
        open_dataset(pets, index="list.txt")


def test_opening_and_selecting_open_no_image(pets, monkeypatch):
    opened, real = [], open
    monkeypatch.setattr(builtins, "open", lambda *a, **k: opened.append(a[0]) or real(*a, **k))
    data = semi_supervised(pets, labeled=2, valid=2, batch_size=2)
    assert not [path for path in opened if str(path).endswith(".jpg")]
    data.dataset.read([0])
    assert opened[-1].endswith("cat0.jpg")


def test_a_row_is_decoded_once_for_all_its_views(pets, monkeypatch):
    views = dict.fromkeys("abc", streams.transforms.Flip())
    batches = iter(semi_supervised(pets, labeled=2, batch_size=4, views=views).train)
    next(batches)
    decoded, decode = [], encoded.EncodedColumn._row
    monkeypatch.setattr(encoded.EncodedColumn, "_row", lambda *a: decoded.append(a) or decode(*a))
    next(batches)
    assert len(decoded) == 4


@pytest.fixture
def many(root):
    """More files than are asked about at opening."""
    for kind in ("ant", "bee"):
        first = put(root, f"{kind}/{kind}_0.JPEG", scene(8, 8))
        for number in range(1, file_rows._NOTED_AT_ONCE // 2 + 50):
            os.link(first, root / kind / f"{kind}_{number}.JPEG")
    return root


def test_very_many_files_are_opened_by_their_names_alone(many, monkeypatch):
    open_dataset(many)
    asked, stat = [], os.stat
    monkeypatch.setattr(os, "stat", lambda *a, **k: asked.append(a) or stat(*a, **k))
    tracemalloc.start()
    dataset = open_dataset(many)
    monkeypatch.undo()
    count = len(asked)
    asked.clear()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert count < 400 and held < 150 * len(dataset) + 200_000
    assert len(pickle.dumps(dataset)) < 100_000


def test_among_very_many_files_changes_are_still_noticed(many):
    dataset = open_dataset(many)
    saved, name = pickle.dumps(dataset), dataset.names[1]
    dataset.read([1])
    (many / name).unlink()
    with pytest.raises(OSError, match=f"{name} is gone"):
        dataset.read([1])
    put(many, name, scene(9, 9))
    with pytest.raises(OSError, match=f"{name} has changed"):
        dataset.read([1])
    (many / name).rename(many / "ant/moved.JPEG")
    with pytest.raises(OSError, match="moved or renamed"):
        pickle.loads(saved).read([0])


PARTS = st.text("aZ é.\udcff", min_size=1, max_size=3)
ENDS = st.sampled_from(["", ".jpg", ".JPEG", "jpg", ".png"])


@given(
    st.lists(
        st.builds(lambda p, e: "/".join(p) + e, st.lists(PARTS, min_size=1, max_size=3), ENDS)
    ),
    st.data(),
)
def test_compact_paths_act_as_a_list(paths, data):
    rows = data.draw(st.permutations(range(len(paths))))[::2]
    files, paths = Files.of(paths).picked(np.array(rows, int)), [paths[row] for row in rows]
    assert list(files) == [files[row] for row in range(len(rows))] == paths
    [marks] = files.ending_in([".jpg", ".jpeg"])
    assert marks.tolist() == [path.lower().endswith((".jpg", ".jpeg")) for path in paths]
    assert files.digest() == Files.of(paths).digest()


def test_a_very_large_folder_is_in_the_same_order(root, monkeypatch):
    names = [f"{a}{b}.png" for a in ("a", "a b", "B", "a_long_start_", "~") for b in ("", 1, 10, 9)]
    monkeypatch.setattr(listing, "_BLOCK", 4)
    assert list(Files.below(numbered(root, *names))) == sorted(names)
