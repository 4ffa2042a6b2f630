"""Hugging Face's datasets, as objects and as the files that they write."""

import io
import pickle
import subprocess
import sys

import numpy as np
import pytest

import streams
from streams import open_dataset
from tests.formats.pictures import encoded, scene, with_palette

pytestmark = pytest.mark.frameworks


@pytest.fixture
def hf():
    import datasets

    return datasets


@pytest.fixture
def reviews(hf):
    rows = {"text": [f"review {n}" for n in range(30)], "label": [1, 0, -1] * 10, "idx": range(30)}
    return hf.Dataset.from_dict(rows).cast_column("label", hf.ClassLabel(names=["neg", "pos"]))


@pytest.fixture(params=["object", "folder", "parquet"])
def stored(request, tmp_path):
    def store(dataset):
        if request.param == "folder":
            dataset.save_to_disk(tmp_path / "saved", num_shards=2)
            return tmp_path / "saved"
        if request.param == "parquet":
            dataset.to_parquet(tmp_path / "a.parquet")
            return tmp_path / "a.parquet"
        return dataset

    return store


def test_a_class_label_names_the_classes_and_minus_one_is_no_label(stored, reviews):
    dataset = open_dataset(stored(reviews))
    assert dataset.spec["targets"].class_names == ("neg", "pos")
    assert dataset.read([3, 2])["features"].tolist() == ["review 3", "review 2"]
    assert dataset.read([3, 2])["targets"].tolist() == [1, -1]
    assert len(streams.select(dataset, labeled=None).labeled) == 20


def test_selected_shuffled_and_filtered_rows_come_in_the_datasets_order(hf, reviews, monkeypatch):
    monkeypatch.setattr("streams.formats.tables.held.rows_at_once", lambda _: 7)
    chunked = hf.concatenate_datasets([reviews, reviews.select(range(5, 20)), reviews])
    rows = chunked.shuffle(seed=0).filter(lambda row: row["idx"] % 4).select([*range(40), 3, 3])
    dataset = pickle.loads(pickle.dumps(open_dataset(rows, names="idx")))
    assert dataset.whole("features").tolist() == list(rows["text"])
    assert dataset.whole("targets").tolist() == list(rows["label"])
    assert dataset.names == [str(n) for n in rows["idx"]]


def test_the_columns_that_a_format_hides_are_left_out_and_a_transform_is_refused(reviews):
    assert open_dataset(reviews.with_format("numpy", columns=["text"])).sources == ("features",)
    with pytest.raises(ValueError, match="transform of its own"):
        open_dataset(reviews.with_transform(dict))


def test_arrays_and_lists_of_tags_keep_their_shapes_and_names(hf, stored):
    features = {"x": hf.Array2D((1, 2), "uint8"), "tags": hf.List(hf.ClassLabel(names=["O", "B"]))}
    rows = {"x": [[[1, 2]], [[3, 4]]], "tags": [[0], [1, 0, 0]]}
    rows = hf.Dataset.from_dict(rows, hf.Features(features))
    dataset = open_dataset(stored(rows), sources={"features": "x", "targets": "tags"})
    assert str(dataset.spec["features"]) == "(1, 2) uint8"
    assert dataset.spec["targets"].class_names == ("O", "B")
    assert dataset.read([1])["targets"][0].tolist() == [1, 0, 0]


@pytest.mark.parametrize("is_saved", [False, True])
def test_a_dataset_dict_gives_its_splits(hf, reviews, tmp_path, is_saved):
    parts = {"train": reviews, "validation": reviews.select([0, 1]), "test": reviews.select([4])}
    given = hf.DatasetDict(parts)
    given.save_to_disk(tmp_path)
    data = streams.semi_supervised(tmp_path if is_saved else given, labeled=4)
    assert next(iter(data.valid))["features_labeled"].tolist() == ["review 0", "review 1"]
    assert next(iter(data.test))["features_labeled"].tolist() == ["review 4"]


def test_the_split_called_unsupervised_is_the_pool(hf, reviews):
    imdb = hf.DatasetDict({"train": reviews, "unsupervised": reviews.select([2, 5])})
    data = streams.semi_supervised(imdb, labeled=4, unlabeled=imdb)
    assert sorted(next(iter(data.train))["features_unlabeled"]) == ["review 2", "review 5"]
    assert len(open_dataset(imdb, "unsupervised")) == 2


def test_a_saved_folder_opens_without_datasets_and_passes_over_its_caches(hf, reviews, tmp_path):
    reviews.save_to_disk(tmp_path)
    hf.load_from_disk(tmp_path).shuffle(seed=0).map(dict)
    program = "import sys, streams; sys.modules['datasets'] = None;"
    program += "print(len(streams.open_dataset(sys.argv[1])))"
    assert subprocess.check_output([sys.executable, "-c", program, tmp_path], text=True) == "30\n"


def test_a_saved_folder_that_lacks_a_shard_is_refused(reviews, tmp_path):
    reviews.save_to_disk(tmp_path, num_shards=2)
    (tmp_path / "data-00001-of-00002.arrow").unlink()
    with pytest.raises(FileNotFoundError, match="lacks data-00001"):
        open_dataset(tmp_path)


def test_an_iterable_dataset_is_pointed_to_generators(hf, reviews):
    rows = reviews.to_iterable_dataset()
    for given in (rows, hf.IterableDatasetDict({"train": rows})):
        with pytest.raises(TypeError, match="from_generator"):
            open_dataset(given)


def photographs(hf, *others):
    from PIL import Image

    files = [io.BytesIO() for _ in range(3)]
    for number, file in enumerate(files):
        Image.new("RGB", (4, 2 + number), (number, 7, 9)).save(file, "PNG")
    images = [{"bytes": data, "path": None} for data in (*(f.getvalue() for f in files), *others)]
    rows = hf.Dataset.from_dict({"photo": images, "label": range(len(images))})
    return rows.cast_column("photo", hf.Image())


def test_images_are_decoded_as_files_are(hf, stored):
    given = stored(photographs(hf))
    found = open_dataset(given).read([2, 0])["features"]
    assert [row.shape for row in found] == [(3, 4, 4), (3, 2, 4)]
    assert [row[:, 1, 3].tolist() for row in found] == [[2, 7, 9], [0, 7, 9]]
    grey = pickle.loads(pickle.dumps(open_dataset(given, mode="L")))
    assert grey.read([1])["features"][0].shape == (1, 3, 4)


def test_a_damaged_image_is_refused_by_its_row(hf, stored):
    with pytest.raises(ValueError, match=r"Row \d of 'photo'.*cannot be read as an image"):
        open_dataset(stored(photographs(hf, b"png"))).read([3])


def test_a_mode_is_refused_where_nothing_is_decoded(reviews):
    with pytest.raises(ValueError, match="mode='L' doesn't apply"):
        open_dataset(reviews, mode="L")


@pytest.mark.parametrize(
    "mask", [{"targets": "label"}, {"m": streams.Source("label", kind="mask")}]
)
def test_a_column_of_masks_gives_indices_and_may_have_gaps(hf, stored, mask):
    image, indices = encoded(scene(2, 3)), encoded(with_palette([[0, 1, 2], [3, 4, 5]]), "PNG")
    rows = hf.Dataset.from_dict({"photo": [image] * 3, "label": [None, indices, indices]})
    given = stored(rows.cast_column("photo", hf.Image()).cast_column("label", hf.Image()))
    found = open_dataset(given, sources={"features": "photo", **mask}).read([1, 0], mask)
    assert [row.tolist() for row in found[min(mask)]] == [[[0, 1, 2], [3, 4, 5]], [[255] * 3] * 2]
    assert streams.select(open_dataset(given), labeled=None).labeled.tolist() == [1, 2]


def clips(hf, rates, declared=None):
    import soundfile

    sounds = []
    for number, rate in enumerate(rates):
        file = io.BytesIO()
        soundfile.write(file, np.full(10 + number, number / 8), rate, format="FLAC")
        sounds.append({"bytes": file.getvalue(), "path": None})
    rows = hf.Dataset.from_dict({"audio": sounds, "speaker": ["a"] * len(rates), "label": rates})
    return rows.cast_column("audio", hf.Audio(declared))


def test_sounds_are_decoded_as_files_are(hf, stored):
    dataset = open_dataset(stored(clips(hf, [8000] * 4)))
    spec = dataset.spec["features"]
    assert (spec.shape, spec.dtype, spec.rate) == ((1, None), np.float32, 8000)
    rows = dataset.read([3, 0, 1])["features"]
    assert [row.tolist() for row in rows] == [[[3 / 8] * 13], [[0] * 10], [[1 / 8] * 11]]


def test_sounds_that_would_need_resampling_are_refused(hf, stored):
    with pytest.raises(ValueError, match="asks for 16,000"):
        open_dataset(stored(clips(hf, [8000] * 2, declared=16000)))


def test_a_sound_of_another_rate_is_refused_by_its_row(hf, stored):
    with pytest.raises(ValueError, match=r"Row 1 of 'audio'.*16,000"):
        open_dataset(stored(clips(hf, [8000, 16000, 8000, 8000]))).read([1])


def test_the_report_knows_the_views_of_one_table(hf):
    rows = hf.Dataset.from_dict({"text": [f"a b {n}" for n in range(60)], "label": [0, 1] * 30})
    rows = hf.concatenate_datasets([rows.select(range(25)), rows.select(range(25, 60))])
    for shuffle in (True, False):
        splits = rows.train_test_split(12, shuffle=shuffle, seed=0)
        assert not streams.semi_supervised(splits, labeled=4).report().warnings
        [warning] = streams.semi_supervised(splits, labeled=4, unlabeled=rows).report().warnings
        assert "12 are also in the pool" in warning


def test_images_get_the_mode_that_their_column_declares(hf):
    from PIL import Image

    rows = hf.Dataset.from_dict({"image": [Image.new("RGB", (8, 8), (200, 10, 10))]})
    rows = rows.cast_column("image", hf.Image(mode="L"))
    assert np.array_equal(open_dataset(rows).read([0])["features"][0][0], rows[0]["image"])


def test_columns_that_may_be_the_labels_are_named(hf):
    from PIL import Image

    rows = hf.Dataset.from_dict({"img": [Image.new("L", (8, 8))], "fine_label": [0]})
    with pytest.raises(ValueError, match="also has the columns 'fine_label'"):
        streams.semi_supervised(rows)
