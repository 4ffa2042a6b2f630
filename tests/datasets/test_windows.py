import pickle
import tracemalloc

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streams import ArrayDataset, Dataset, Source, open_dataset, select, semi_supervised, windows
from streams.datasets import Subset
from streams.formats.hdf5.writer import Split, write_hdf5
from streams.spec import ragged
from tests.helpers import plain, plains

SIGNAL = {"features": Source(kind="signal"), "targets": "targets"}


def recordings(*lengths):
    """Instant `t` of recording `n` holds `1000 * n + t`, and the negative in a second channel."""
    times = [1000 * number + np.arange(length) for number, length in enumerate(lengths)]
    return {"features": [np.stack([t, -t], 1).astype("f4") for t in times], "targets": times}


def everything(dataset):
    return dataset.read(np.arange(len(dataset)))


def saved(path, arrays, **options):
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file.create_dataset(name, data=np.asarray(array), **options)
    return path


class Recorder(Dataset):
    """A user's own recordings, which note each read."""

    def __init__(self, *lengths):
        self.arrays, self.asked = recordings(*lengths), []

    def __len__(self):
        return len(self.arrays["targets"])

    def read(self, rows):
        self.asked += rows.tolist()
        return {name: ragged(own[row] for row in rows) for name, own in self.arrays.items()}

    def read_targets(self, rows):
        return ragged(self.arrays["targets"][row] for row in rows)


@pytest.mark.filterwarnings("ignore:No window of")
@given(
    st.lists(st.sampled_from([0, 3, 7, 8, 50]), max_size=3),
    st.none() | st.integers(1, 8),
    st.integers(1, 9),
    st.sampled_from([None, "centre"]),
    st.booleans(),
    st.randoms(use_true_random=False),
)
def test_windows_are_what_slicing_by_hand_gives(lengths, size, stride, label, time_last, random):
    arrays, expected = recordings(50, *lengths), []
    for parent, (x, y) in enumerate(zip(*arrays.values(), strict=True)):
        for start in range(0, len(y) - (size or 1) + 1, stride):
            part = start if size is None else slice(start, start + size)
            target = y[start + (size or 0) // 2] if label else y[part]
            expected.append(((x[part].T if time_last else x[part]), target, parent))
    if time_last:
        arrays["features"] = (
            ragged(x.T for x in arrays["features"])
            if set(lengths) - {50}
            else [x.T for x in arrays["features"]]
        )
    cut = windows(arrays, size, stride, axis=-1 if time_last else None, label=label)
    rows = random.choices(range(len(expected)), k=random.choice([1, 5, 200]))
    batch = cut.read(rows)
    assert len(cut) == len(expected)
    for place, (source, array) in enumerate(batch.items()):
        assert np.array_equal(array, [expected[row][place] for row in rows])
        assert (array.shape[1:], array.dtype) == (cut.spec[source].shape, cut.spec[source].dtype)
        assert array.flags.c_contiguous and array.flags.writeable
        assert cut.read([])[source].shape == (0, *array.shape[1:])


def test_windows_follow_each_other_by_default_and_other_sources_repeat():
    cut = windows(recordings(5, 4) | {"targets": ["walk", "run"], "subject": [7, 9]}, 2)
    batch = everything(cut)
    assert batch["features"][:, 0, 0].tolist() == [0, 2, 1000, 1002]
    assert batch["targets"].tolist() == ["walk", "walk", "run", "run"]
    assert (batch["subject"].tolist(), batch["parent"].tolist()) == ([7, 7, 9, 9], [0, 0, 1, 1])


def test_a_batch_is_a_copy():
    arrays = {"features": np.zeros((1, 4))}
    windows(arrays, 4).read([0])["features"][:] = 1
    assert not arrays["features"].any()


def test_a_signal_is_cut_along_its_time_and_stays_a_signal():
    arrays = {"features": np.arange(20).reshape(1, 2, 10), "targets": np.arange(10)[None]}
    cut = windows(open_dataset(arrays, sources=SIGNAL), 3, label="centre")
    assert plain(cut.read([1])) == {
        "features": [[[3, 4, 5], [13, 14, 15]]],
        "targets": [4],
        "parent": [0],
    }
    assert cut.spec["features"].kind == "signal"


@pytest.mark.parametrize(
    ("shape", "axis", "mask_axis"), [((1, 4, 4, 4), 2, 1), ((4, 4, 4, 2), 1, 1), ((4, 4, 4), 2, 2)]
)
def test_a_cubes_mask_is_sliced_along_the_same_axis(shape, axis, mask_axis):
    mask = np.arange(64).reshape(1, 4, 4, 4)
    cut = windows({"features": np.zeros((1, *shape)), "mask": mask}, None, axis=axis)
    assert np.array_equal(cut.read([3])["mask"], mask.take(3, mask_axis + 1))


def test_slices_of_volumes_of_different_sizes_are_ragged():
    volumes = [np.ones((2, 5, 6)), np.ones((3, 7, 8))]
    batch = windows({"features": volumes, "targets": volumes}, None).read([4, 0])
    assert [row.shape for row in batch["targets"]] == [(7, 8), (5, 6)]


@pytest.mark.filterwarnings("error")
def test_hidden_sources_and_second_signals_are_cut_and_truth_stays_out_of_the_pool():
    arrays = recordings(8, 12)
    arrays |= {"gyro": arrays["features"], "phase": arrays["targets"]}
    sources = {name: name for name in arrays}
    sources |= {"gyro": Source(kind="signal"), "phase": Source(hidden=True)}
    cut = windows(open_dataset(arrays, sources=sources), 4, label="centre")
    batch = semi_supervised(cut, batch_size=5).train.batch_at(0)
    assert np.array_equal(batch["gyro_unlabeled"], batch["features_unlabeled"])
    assert np.array_equal(batch["phase_labeled"], batch["features_labeled"][:, 2, 0])
    assert "phase_unlabeled" not in batch


def test_a_masked_instant_gives_a_window_without_a_label():
    targets = np.ma.masked_array([[0, 0, 1, 1, 1, 1]], [[0, 0, 0, 1, 0, 0]])
    cut = windows({"features": np.zeros((1, 6)), "targets": targets}, 2, label="centre")
    assert select(cut, labeled=None).labeled.tolist() == [0, 2]
    whole = {"features": np.zeros((2, 4)), "targets": np.ma.masked_array([0, 1], [1, 0])}
    assert select(windows(whole, 2), labeled=None).labeled.tolist() == [2, 3]


def test_a_window_is_named_by_its_parent_and_its_place():
    named = open_dataset(recordings(4, 2) | {"id": ["a.wav", "b.wav"]}, names="id")
    assert windows(named, 2).names == ["a.wav[0:2]", "a.wav[2:4]", "b.wav[0:2]"]
    assert windows(recordings(4, 2), None, 3).names[np.array([2, 1])].tolist() == ["1[0]", "0[3]"]


def test_rows_that_are_too_short_are_counted_in_a_warning_and_in_the_report():
    arrays = recordings(8, 3, 12) | {"targets": [0, 1, 1]}
    with pytest.warns(UserWarning, match="No window of 4 fits in 1 of the 3 rows, such as row 1"):
        cut = windows(arrays, 4)
    report = semi_supervised(pickle.loads(pickle.dumps(cut))).report()
    assert "No window of 4" in report.warnings[0]


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ({"time": [np.arange(8), np.arange(12)]}, "'time' is as long as 'features'.*signal"),
        ({"targets": [np.arange(4), np.arange(6)]}, "repeats all of 'targets'.*resample"),
    ],
)
def test_a_long_source_that_would_repeat_whole_warns(extra, message):
    with pytest.warns(UserWarning, match=message):
        windows(recordings(8, 12) | extra, 4)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"parent": [0, 1]}, {}, "source called 'parent'"),
        ({}, {"size": 13}, "No window of 13 fits.*longest has 12.*axis="),
        ({"features": np.zeros((2, 3))}, {}, "long table"),
        ({"features": [0.5, 1.5]}, {}, "no input has an axis.*long table"),
        ({}, {"size": 0}, "size=0 is too small"),
        ({}, {"size": 2.5}, "size=2.5 is not a whole number"),
        ({}, {"stride": 0}, "stride=0 is too small"),
        ({}, {"axis": 2}, "axis=2 is not an axis.*from 0 to 1"),
        ({}, {"axis": "time"}, "axis='time' is not a whole number"),
        ({}, {"label": "last"}, "label='last' is not known"),
        ({"targets": [0, 1]}, {"label": "centre"}, "needs a target for each instant"),
        ({"targets": [np.arange(8), np.arange(11)]}, {}, "Row 1 of 'targets' has the length 11"),
        ({"features": np.zeros((2, 4)), "targets": np.zeros((2, 4, 4))}, {}, "any of its axes"),
    ],
)
def test_bad_arguments_are_refused_with_the_cause(change, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        windows(recordings(8, 12) | change, **{"size": 4, **options})


LONG = {
    "features": np.arange(800_000, dtype="f4").reshape(2, -1, 2),
    "targets": np.arange(400_000, dtype="u1").reshape(2, -1) % 3,
}


def per_file(folder, **options):
    arrays = [{name: rows[n, n:] for name, rows in LONG.items()} for n in (0, 1)]
    paths = [saved(folder / f"{n}.h5", own, **options) for n, own in enumerate(arrays)]
    return open_dataset(paths, one_row_per_file=True)


def chunked(folder):
    with h5py.File(folder / "a.h5", "w") as file:
        file.create_dataset("features", data=LONG["features"], chunks=(1, 999, 2), compression=1)
        file["targets"] = LONG["targets"]
    return folder / "a.h5"


def mapped(folder):
    np.save(folder / "x.npy", LONG["features"])
    return LONG | {"features": np.load(folder / "x.npy", mmap_mode="r")}


@pytest.mark.parametrize(
    "stored",
    [
        lambda folder: LONG,
        lambda folder: {name: [rows[0], rows[1, 1:]] for name, rows in LONG.items()},
        lambda folder: Subset(ArrayDataset(LONG), [0, 0]),
        lambda folder: saved(folder / "a.h5", LONG),
        lambda folder: [saved(folder / f"{n}.h5", LONG) for n in (0, 1)],
        per_file,
        mapped,
        chunked,
        lambda folder: per_file(folder, compression="gzip"),
    ],
    ids=[
        "arrays",
        "ragged",
        "subset",
        "hdf5",
        "files",
        "file-each",
        "memmap",
        "chunks",
        "gzip-each",
    ],
)
def test_a_window_is_read_without_a_copy_of_its_recording(stored, tmp_path):
    given = stored(tmp_path)
    tracemalloc.start()
    try:
        cut = windows(open_dataset(given), 10, label="centre")
        tracemalloc.reset_peak()
        before = tracemalloc.get_traced_memory()[0]
        batch = cut.read([3, len(cut) - 1], ["features"])
        copied = tracemalloc.get_traced_memory()[1] - before
    finally:
        tracemalloc.stop()
    assert np.array_equal(batch["features"][0], LONG["features"][0, 30:40])
    assert copied < LONG["features"][0].nbytes / 20


@pytest.mark.parametrize("suffix", ["wav", "flac"])
def test_long_sounds_are_decoded_only_around_their_windows(suffix, tmp_path):
    soundfile = pytest.importorskip("soundfile")
    for number in (0, 1):
        samples = np.random.default_rng(number).random((200_000 + number, 2)) - 0.5
        soundfile.write(tmp_path / f"{number}.{suffix}", samples, 16_000)
    sounds = open_dataset(tmp_path)
    cut, rows = windows(sounds, 100, 50), [3999, 7, 3998, 8, 7, 5000]
    expected = windows(open_dataset(everything(sounds)), 100, 50, axis=1).read(rows)
    tracemalloc.start()
    batch, copied = cut.read(rows), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(batch["features"], expected["features"])
    assert copied < 100_000
    soundfile.write(tmp_path / f"0.{suffix}", samples, 16_000)
    with pytest.raises(OSError, match="has changed"):
        cut.read(rows)


def test_other_storage_is_read_once_for_each_parent_in_a_batch():
    own = Recorder(20, 30, 40)
    cut = windows(own, 4, 2)
    assert cut.spec["features"].shape == (4, 2)
    own.asked.clear()
    batch = cut.read([30, 0, 31, 1, 30, 2], ["features"])
    assert own.asked == [0, 2]
    assert batch["features"][:, 0, 0].tolist() == [2014, 0, 2016, 2, 2014, 4]


def test_a_pass_in_order_reads_each_parent_once():
    own = Recorder(20, 30)
    read = windows(own, 2).reader({"features": "features"})
    own.asked.clear()
    for start in range(0, 25, 5):
        read(np.arange(start, start + 5))
    assert own.asked == [0, 1]


def test_selecting_and_unpickling_read_no_features():
    cut = windows(Recorder(20, 30), 4, label="centre")
    cut.base.asked.clear()
    again = pickle.loads(pickle.dumps(cut))
    assert len(select(again, labeled=3, valid=1, groups="parent", label_by="row").labeled) == 3
    assert again.base.asked == []


def test_compressed_files_give_the_same_windows(tmp_path):
    arrays = recordings(20, 20)
    packed = saved(tmp_path / "a.h5", arrays, compression="gzip")
    assert plain(everything(windows(packed, 4, 3))) == plain(everything(windows(arrays, 4, 3)))


def test_ragged_rows_of_a_built_file_give_dense_windows(tmp_path):
    arrays = recordings(20, 9)
    write_hdf5(tmp_path / "a.h5", {"train": Split.of(ArrayDataset(arrays))})
    cut = windows(tmp_path / "a.h5", 4, 3)
    assert cut.spec["features"].shape == (4, 2)
    assert plain(everything(cut)) == plain(everything(windows(arrays, 4, 3)))


def test_windows_show_the_values_of_the_dataset_and_not_those_stored_under_it():
    class Doubled(ArrayDataset):
        def read(self, rows):
            return {"features": self.whole("features")[rows] * 2}

    assert windows(Doubled({"features": np.ones((1, 4))}), 2).read([0])["features"].sum() == 4
    relabeled = select(LONG, labeled=1, stratify=None).with_labels([0], np.full((1, 200_000), 2))
    assert windows(relabeled.apply(LONG), 2).read([0])["targets"].tolist() == [[2, 2]]


def test_a_pickle_holds_no_windows_and_resumes_in_workers(tmp_path):
    cut = windows(saved(tmp_path / "a.h5", LONG), 64, 1, label="centre")
    assert len(pickle.dumps(cut)) < 3000
    options = {"labeled": 6, "batch_size": 3, "steps_per_epoch": 4}
    expected = plains(semi_supervised(cut, **options).train)
    loader = semi_supervised(cut, **options, workers=2, processes="fork").train
    assert plains(pickle.loads(pickle.dumps(loader))) == expected


def test_another_split_is_cut_alike(tmp_path):
    arrays = {"train/features": np.zeros((2, 3, 10)), "test/features": np.ones((1, 3, 6))}
    test = windows(saved(tmp_path / "a.h5", arrays), 4, 2, axis=1).split("test")
    assert everything(test)["features"].tolist() == np.ones((2, 3, 4)).tolist()


def leaks(data):
    report = data.report()
    found = [warning for warning in report.warnings if "recordings" in warning]
    return report.to_dict()["shared_recordings"], found


ACTIVE = recordings(40, 40, 44, 48) | {"targets": [0, 1, 0, 1]}


@pytest.mark.parametrize("stride", [2, 4])
def test_the_report_counts_held_out_windows_that_touch_trained_ones(stride):
    cut = windows(ACTIVE, 4, stride)
    data = semi_supervised(cut, labeled=4, valid=20)
    instants = everything(cut)["features"][..., 0]
    overlap = np.isin(instants[data.selection.valid], instants[data.selection.pool]).any(1).sum()
    facts, [warning] = leaks(data)
    assert facts == {"valid": {"parent": 20, "overlap": overlap}}
    assert "groups='parent'" in warning and ("overlap" in warning) == (stride < 4)


def test_the_report_follows_parents_into_other_datasets():
    whole = ArrayDataset(ACTIVE)
    parts = [windows(Subset(whole, rows), 4) for rows in ([0, 1], [2])]
    data = semi_supervised(parts, valid=windows(Subset(whole, [3]), 4), test=windows(whole, 4, 3))
    assert leaks(data)[0] == {
        "valid": {"parent": 0, "overlap": 0},
        "test": {"parent": 40, "overlap": 40},
    }


@pytest.mark.parametrize(
    ("trained", "held", "count"),
    [("ab", "b", 8), ("b", "ab", 8), ("ab", "cba", 16), ("ab", "c", 0)],
)
def test_the_report_follows_parents_into_lists_of_files(trained, held, count, tmp_path):
    arrays = {"features": np.zeros((2, 16, 3)), "targets": [0, 1]}
    files = {name: saved(tmp_path / f"{name}.h5", arrays) for name in "abc"}
    train, test = (windows([files[name] for name in own], 4) for own in (trained, held))
    facts, warnings = leaks(semi_supervised(train, test=test))
    assert facts == {"test": {"parent": count, "overlap": count}}
    assert len(warnings) == bool(count)


def test_windows_keep_their_starts_where_a_subset_reorders_a_list(tmp_path):
    arrays = {"features": np.zeros((1, 16, 3)), "targets": [0]}
    both = open_dataset([saved(tmp_path / f"{name}.h5", arrays) for name in "ab"])
    train = Subset(windows(Subset(both, [1, 0]), 4), [0, 1, 7])  # b[0:8] and a[12:16]
    test = Subset(windows(tmp_path / "a.h5", 4), [0, 1, 3])
    assert leaks(semi_supervised(train, test=test))[0] == {"test": {"parent": 3, "overlap": 1}}


@pytest.mark.filterwarnings("error")
def test_windows_of_whole_recordings_give_no_warning():
    cut = windows(ACTIVE, 4, 2)
    chosen = select(cut, labeled=4, valid=[0, 1], groups="parent", label_by="row")
    other = windows(recordings(8, 12) | {"targets": [0, 1]}, 4, 2)
    assert semi_supervised(cut, selection=chosen, test=other).report().warnings == ()


@pytest.mark.parametrize("shape", [(6, 10), (6, 1, 10)])
def test_one_hot_targets_as_long_as_the_recording_are_not_taken_for_instants(shape):
    targets = np.eye(10)[:6].reshape(shape)
    targets[0] = -1
    rows = {"features": np.zeros((6, 10)), "targets": targets}
    with pytest.raises(ValueError, match=r"10 values that add up to 1.*argmax.*kind=.mask"):
        windows(rows, 4)
    marks = open_dataset(rows, sources={"features": "features", "targets": Source(kind="mask")})
    assert windows(marks, 4).spec["targets"].shape[-1] == 4
    targets[3, ..., 4] = 1
    assert windows(rows, 4).spec["targets"].shape[-1] == 4
