import builtins
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import soundfile

import streams
from streams import open_dataset, semi_supervised
from streams import transforms as T
from streams.cli import main
from streams.formats import encoded
from streams.opening import available_splits
from tests.formats.clips import numbers, write


def classes(dataset):
    if "targets" not in dataset.spec:
        return dict.fromkeys(dataset.names)
    names = [*dataset.spec["targets"].class_names, None]
    return dict(zip(dataset.names, [names[c] for c in dataset.whole("targets")], strict=True))


@pytest.fixture
def words(tmp_path):
    names = [f"{word}/{n}.{'wav' if n else 'flac'}" for word in ("no", "yes") for n in range(6)]
    return write(tmp_path / "words", *names, length=None)


def test_each_file_is_a_row_named_by_its_path_and_labeled_by_its_folder(tmp_path):
    write(tmp_path, "yes/b.WAV", "unlabeled/c.wav", "no/deep/a.flac", "d.wav", channels=2)
    (tmp_path / "yes/._b.WAV").write_bytes(b"resource fork")
    (tmp_path / "README.txt").write_text("Clips.")
    dataset = open_dataset(tmp_path)
    assert list(classes(dataset).items()) == [
        *[("no/deep/a.flac", "no"), ("yes/b.WAV", "yes")],
        *[("d.wav", None), ("unlabeled/c.wav", None)],
    ]
    spec, batch = dataset.spec["features"], dataset.read([1, 0, 3, 1])["features"]
    assert (spec.kind, spec.rate, batch.shape, batch.dtype) == ("signal", 8000, (4, 2, 100), "f4")
    assert numbers(batch) == [1, 3, 2, 1]


@pytest.mark.parametrize(
    "layout",
    [
        {"a.wav": None, "b.wav": None},
        {"audio/1-100032-A-0.wav": None, "audio/1-100038-A-14.wav": None},
        {"audio/fold1/7061-6-0-0.wav": None, "audio/fold2/4201-3-0-0.wav": None},
        {"train/audio/no/a.wav": "no", "train/audio/yes/a.wav": "yes"},
        {"_silence_/a.wav": "_silence_", "_unknown_/a.wav": "_unknown_"},
        {"audio/a.wav": "audio", "noise/a.wav": "noise"},
        {"session1/cough/a.wav": "cough", "session2/sneeze/a.wav": "sneeze"},
    ],
    ids=min,
)
def test_folders_that_say_how_sounds_are_stored_are_no_classes(tmp_path, layout):
    assert classes(open_dataset(write(tmp_path, *layout))) == layout


def test_splits_come_from_folders_and_one_without_classes_has_no_targets(tmp_path):
    write(tmp_path, "train/no/a.wav", "train/yes/b.wav", "val/yes/c.wav", "test/d.wav")
    assert available_splits(tmp_path) == ("train", "valid", "test")
    assert open_dataset(tmp_path, "val").whole("targets").tolist() == [1]
    assert open_dataset(tmp_path).split("test").sources == ("features",)
    assert numbers(open_dataset(tmp_path, ["train", "valid"]).whole("features")) == [1, 2, 3]
    with pytest.raises(KeyError, match="no split 'extra'"):
        open_dataset(tmp_path, "extra")


def test_a_folder_that_only_wraps_the_classes_is_warned_of(tmp_path):
    with pytest.warns(UserWarning, match="one class 'v2'.*open that folder"):
        open_dataset(write(tmp_path, "v2/no/a.wav", "v2/yes/a.wav"))


def test_speech_commands_has_its_published_splits_and_no_class_of_noises(tmp_path):
    write(tmp_path, *(f"{word}/{who}_nohash_0.wav" for word in ("no", "yes") for who in "abc"))
    write(tmp_path, "_background_noise_/pink_noise.wav", length=9000)
    (tmp_path / "validation_list.txt").write_bytes(b"yes/b_nohash_0.wav\r\ngo/a_nohash_0.wav\r\n")
    (tmp_path / "testing_list.txt").write_text("no/c_nohash_0.wav\nyes/c_nohash_0.wav\n")
    data = semi_supervised(tmp_path, labeled=2)
    assert data.dataset.spec["targets"].class_names == ("no", "yes")
    found = [sorted(numbers(data.dataset.whole("features")))]
    found += [numbers(next(iter(side))["features_labeled"]) for side in (data.valid, data.test)]
    assert found == [[1, 2, 4], [5], [3, 6]]

    (tmp_path / "testing_list.txt").write_text("c_nohash_0.wav\n")
    with pytest.warns(UserWarning, match="testing_list.txt .* holds none out"):
        open_dataset(tmp_path)


def librispeech(root, split, *speakers):
    for speaker in speakers:
        stems = [f"{speaker}-7-000{n}" for n in range(4)]
        folder = write(root / split / speaker / "7", *(f"{s}.flac" for s in stems), length=None)
        lines = [f"{stem} {speaker} SAID {n} THINGS\n" for n, stem in enumerate(stems)]
        (folder / f"{speaker}-7.trans.txt").write_text("".join(lines))
    return root / split


def test_librispeech_is_labeled_by_its_transcripts_and_not_by_its_speakers(tmp_path):
    train = librispeech(tmp_path / "LibriSpeech", "train-clean-100", "19", "26")
    librispeech(tmp_path / "LibriSpeech", "dev-clean", "84")
    for folder in (tmp_path, train.parent, train):
        assert open_dataset(folder).read([5])["targets"].tolist() == ["26 SAID 1 THINGS"]
    assert open_dataset(tmp_path, "valid").whole("targets")[0] == "84 SAID 0 THINGS"
    voices = open_dataset(train, sources={"features": "features", "targets": "speaker"})
    assert list(classes(voices).values()) == ["19"] * 4 + ["26"] * 4

    pool = librispeech(train.parent, "train-other-500", "20")
    batch = next(iter(semi_supervised(train, unlabeled=pool, batch_size=4).train))
    assert sorted(batch) == ["features_labeled", "features_unlabeled", "targets_labeled"]
    with pytest.raises(ValueError, match="'train-clean-100' and 'train-other-500' could be"):
        open_dataset(train.parent)


@pytest.mark.parametrize("given", [Path, open_dataset, lambda pool: [pool, pool / "b"]])
def test_the_folders_of_a_pool_are_never_labels(words, tmp_path, given):
    pool = write(tmp_path / "pool", "a/1.wav", "b/2.wav", length=None)
    data = semi_supervised(words, labeled=2, unlabeled=given(pool))
    assert data.pool_dataset.sources == ("features",)
    assert data.dataset.spec["targets"].class_names == ("no", "yes")


def test_a_pools_folders_draw_no_warning_and_its_test_split_stays_out(words, tmp_path):
    pool = write(tmp_path / "pool", "train/radio/a/1.wav", "test/tv/2.wav", length=None)
    data = semi_supervised(words, labeled=2, unlabeled=pool)
    assert list(data.pool_dataset.names) == ["train/radio/a/1.wav"]
    assert not data.doubts


def test_transcripts_draw_no_warning(tmp_path):
    librispeech(tmp_path, "train-clean-100", *"123456")
    librispeech(tmp_path, "dev-clean", "84")
    pool = librispeech(tmp_path / ".more", "train-other-500", *"789")
    selection = streams.select(open_dataset(tmp_path), labeled=5, stratify=None)
    data = semi_supervised(tmp_path, selection=selection, unlabeled=pool)
    assert data.classes is None
    assert "Warnings" not in str(data.report())
    assert "Warnings" not in str(semi_supervised(tmp_path, unlabeled=pool).report())


def test_a_list_or_a_pattern_of_files_is_rows_in_that_order_without_labels(words):
    dataset = open_dataset([words / "yes/0.flac", words / "no/[12].wav"])
    assert classes(dataset) == {"yes/0.flac": None, "no/1.wav": None, "no/2.wav": None}
    assert numbers(dataset.whole("features")) == [7, 2, 3]
    assert len(semi_supervised(words, unlabeled=str(words / "**/*.wav")).pool_dataset) == 10


def test_the_few_sounds_of_another_rate_are_named(words):
    write(words, "no/!.wav", "yes/z.flac", rate=44100)
    with pytest.raises(ValueError, match=r"!.wav has 44,100 .*0.flac has 8,000. In all, 2 of 14"):
        open_dataset(words)


@pytest.mark.parametrize(("odd", "cause"), [({"rate": 16000}, "16,000"), ({"channels": 2}, "mono")])
@pytest.mark.parametrize("place", ["list", "unlabeled", "test", "split"])
def test_other_rates_and_channels_are_refused_wherever_sounds_meet(tmp_path, place, odd, cause):
    train = write(tmp_path / "one", "no/a.wav", "yes/a.wav")
    other = write(tmp_path / "two", "no/b.wav", "yes/b.wav", **odd)
    if place == "split":
        train.rename(tmp_path / "train"), other.rename(tmp_path / "test")
    dataset = {"list": [train, other], "split": tmp_path}.get(place, train)
    with pytest.raises(ValueError, match=cause):
        semi_supervised(dataset, **{place: other} if place in ("unlabeled", "test") else {})


def test_mixed_channels_are_refused_unless_they_are_averaged(words):
    soundfile.write(words / "no/!.wav", np.tile([0.5, 0.25], (30, 1)), 8000)
    with pytest.raises(ValueError, match=r'!.wav has 2 channels.*mode="mono"'):
        open_dataset(words)
    first, second = open_dataset(words, mode="mono").read([0, 1])["features"]
    assert (first.tolist(), numbers([second])) == ([[0.375] * 30], [1])
    assert main(["inspect", str(words), "--mode", "mono"]) == 0
    with pytest.raises(ValueError, match="mode='stereo'"):
        open_dataset(words, mode="stereo")


def test_folders_of_two_lengths_are_one_ragged_dataset(tmp_path):
    parts = [write(tmp_path / str(n), "a.wav", length=n) for n in (30, 40)]
    assert [row.shape for row in open_dataset(parts).whole("features")] == [(1, 30), (1, 40)]


@pytest.mark.parametrize(("keep", "cause"), [(0, "it is empty"), (100, "cut off")])
def test_a_cut_off_file_is_refused_by_name_at_opening(words, keep, cause):
    os.truncate(words / "yes/3.wav", keep)
    with pytest.raises(ValueError, match=f"3.wav cannot be read as a sound .*{cause}"):
        open_dataset(words)


def test_sounds_in_other_formats_are_not_passed_over_in_silence(words, tmp_path):
    write(words, "no/1.ogg")  # It has been converted.
    assert len(open_dataset(words)) == 12
    with pytest.warns(UserWarning, match="left out.*new.ogg"):
        open_dataset(write(words, "no/new.ogg"))
    with pytest.raises(ValueError, match=r"a\.ogg.*Convert"):
        open_dataset(write(tmp_path / "oggs", "a.ogg"))


def test_opening_selecting_and_lengths_decode_nothing(words, monkeypatch):
    def fail(*arguments):
        raise AssertionError("A sound was decoded.")

    monkeypatch.setattr(encoded.EncodedColumn, "_row", fail)
    dataset = semi_supervised(words, labeled=4, valid=2).dataset
    assert dataset.stored_column("features").lengths().tolist() == list(range(60, 180, 10))


def test_opening_one_split_opens_no_file_of_another(tmp_path, monkeypatch):
    write(tmp_path, "train/no/a.wav", "test/no/b.wav")
    opened, real = [], open
    monkeypatch.setattr(builtins, "open", lambda *a, **k: opened.append(a[0]) or real(*a, **k))
    open_dataset(tmp_path)
    assert [Path(path).name for path in opened if str(path).endswith(".wav")] == ["a.wav"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [(lambda path: write(path.parent, path.name, length=9), "has changed"), (os.remove, "is gone")],
)
def test_a_file_that_changes_within_a_loop_is_noticed_when_it_is_read(words, change, cause):
    read = open_dataset(words).reader({"features": "features"})
    change(words / "no/2.wav")
    assert numbers(read(np.array([1]))["features"]) == [2]
    with pytest.raises(OSError, match=f"2.wav {cause}"):
        read(np.array([2]))


def test_the_report_tells_the_rate_and_a_file_that_is_on_two_sides(words, tmp_path):
    (tmp_path / "test/no").mkdir(parents=True)
    (tmp_path / "test/no/again.wav").symlink_to(words / "no/1.wav")
    report = str(semi_supervised(words, labeled=4, test=tmp_path / "test").report())
    assert "8,000 Hz" in report
    assert "Held-out rows are trained on" in report


def clips(words, **options):
    options = {"labeled": 4, "batch_size": 4, "with_rows": True} | options
    return semi_supervised(words, **options)


def test_ragged_clips_are_padded_along_time(words):
    for batch in clips(words, finish=T.Pad()).train:
        lengths = 60 + 10 * batch["rows_unlabeled"]
        assert batch["features_lengths_unlabeled"].tolist() == lengths.tolist()
        assert batch["features_unlabeled"].shape == (4, 1, lengths.max())
        assert (batch["features_unlabeled"] > 0).sum((1, 2)).tolist() == lengths.tolist()


def test_ragged_clips_are_cropped_along_time(words):
    for batch in clips(words, augment=T.Crop(40)).train:
        assert batch["features_unlabeled"].shape == (4, 1, 40)
        assert numbers(batch["features_unlabeled"]) == (batch["rows_unlabeled"] + 1).tolist()


@pytest.mark.parametrize(
    "options", [{"cache": True}, {"workers": 2}, {"workers": 2, "processes": True}], ids=str
)
def test_a_cache_and_workers_change_no_batch(words, options):
    steps = {"augment": T.GaussianNoise(0.1), "finish": T.Pad()}
    plain, other = clips(words, **steps).train, clips(words, **steps, **options).train
    np.testing.assert_equal(list(pickle.loads(pickle.dumps(other))), list(plain))


def test_pytorch_gets_padded_clips_as_tensors(words):
    torch = pytest.importorskip("torch")
    from streams.adapters.torch import dataloader

    loader = clips(words, finish=T.Pad()).train
    expected = next(iter(clips(words, finish=T.Pad()).train))["features_unlabeled"]
    assert torch.equal(next(iter(dataloader(loader)))["features_unlabeled"], torch.tensor(expected))


def test_windows_are_cut_along_time(words):
    windows = streams.windows(open_dataset(words), 60)
    assert (len(windows), windows.spec["features"].rate) == (18, 8000)
    assert numbers(windows.read([0, 17])["features"]) == [1, 12]
