import h5py
import numpy as np
import pytest

import streams
from streams import ArrayDataset, Loader, Source, Stream
from streams.sampling import by_length
from streams.spec import ragged
from streams.transforms import OneHot, Pad, RowFunction
from tests.helpers import numbered_arrays, plains, rows_of

NATURAL = np.random.default_rng(0).lognormal(4, 0.8, 10_000).astype(int) + 1


def scheme_of(lengths, batch_size, budget=None, **options):
    dataset = ArrayDataset({"features": np.asarray(lengths)})
    return by_length(budget=budget).scheme(dataset, batch_size, **options)


def steps_of(scheme, first, count):
    plan = scheme.plan(3, first, count)
    return np.split(plan.rows, plan.bounds[1:-1])


def epoch_of(scheme, epoch):
    return steps_of(scheme, epoch * scheme.length, scheme.length)


def padding(lengths, steps):
    padded = sum(lengths[rows].max() * len(rows) for rows in steps)
    return 1 - lengths[np.concatenate(steps)].sum() / padded


@pytest.mark.parametrize(("size", "budget"), [(32, None), (64, None), (256, 3000)])
def test_natural_lengths_leave_little_padding_and_other_batches_in_each_epoch(size, budget):
    scheme = scheme_of(NATURAL, size, budget)
    first, later = epoch_of(scheme, 0), epoch_of(scheme, 10**9)
    assert padding(NATURAL, np.array_split(np.arange(10_000), scheme.length)) > 0.7
    assert max(padding(NATURAL, first), padding(NATURAL, later)) < 0.1
    assert len(set(map(frozenset, first)) & set(map(frozenset, later))) < 0.05 * len(first)
    longest = [NATURAL[rows].max() for rows in first]
    assert abs(np.corrcoef(np.argsort(longest), np.arange(len(first)))[0, 1]) < 0.25


@pytest.mark.parametrize("seed", range(40))
def test_any_lengths_come_once_an_epoch_within_the_budget_and_the_batch_size(seed):
    random = np.random.default_rng(seed)
    lengths = random.integers(0, random.choice([2, 9, 300]), random.integers(1, 200)) / 4
    size, budget = int(random.integers(1, 40)), [None, 0.3, 20, 400][seed % 4]
    scheme = scheme_of(lengths, size, budget)
    for steps in (epoch_of(scheme, 0), epoch_of(scheme, 77)):
        assert sorted(np.concatenate(steps)) == list(range(len(lengths)))
        assert {len(rows) for rows in steps} == scheme.step_sizes
        for rows in steps:
            assert 0 < len(rows) <= size
            assert not budget or len(rows) == 1 or len(rows) * lengths[rows].max() <= budget
    drawn = np.concatenate(steps_of(scheme.cycled(), 0, 3 * len(lengths)))[: 3 * len(lengths)]
    assert (np.sort(drawn.reshape(3, -1)) == np.arange(len(lengths))).all()


def test_batches_come_close_to_the_budget():
    steps = epoch_of(scheme_of(NATURAL, 10**6, 5000), 0)
    assert NATURAL.sum() / len(steps) > 0.9 * 5000


def test_a_side_that_cycles_has_full_batches_that_are_alike_across_two_passes():
    lengths = np.arange(1, 104) * 10
    steps = steps_of(scheme_of(lengths, 10).cycled(), 10**12, 200)
    assert {len(rows) for rows in steps} == {10}
    assert max(np.ptp(lengths[rows]) for rows in steps) < 200


def test_drop_last_drops_rows_of_any_length_as_often():
    scheme = scheme_of(np.arange(14) ** 2, 5, drop_last=True)
    epochs = [np.concatenate(epoch_of(scheme, epoch)) for epoch in range(280)]
    assert {len(set(rows)) for rows in epochs} == {10}
    assert np.abs(np.bincount(np.concatenate(epochs)) - 200).max() < 30


@pytest.mark.parametrize("split", ["train", "valid"])
def test_ranks_split_a_budgeted_batch_and_only_one_with_nothing_is_topped_up(split):
    dataset = ArrayDataset(numbered_arrays(20) | {"n": [50, 9, 9] + [4] * 5 + [1] * 12})
    loader = Loader(Stream(dataset, by_length("n", budget=20).scheme(dataset, 7)), split=split)
    ranks, sizes = [loader.shard(rank, 3) for rank in range(3)], []
    for whole, *parts in zip(loader, *ranks, strict=True):
        rows = rows_of([whole], "features")
        sizes.append(len(rows))
        rows = np.resize(rows, max(len(rows), 3 * (split == "train")))
        assert [rows_of([p], "features") for p in parts] == list(map(list, np.array_split(rows, 3)))
    assert sorted(sizes) == [1, 2, 5, 5, 7]


def test_the_spec_has_a_ranks_own_rows_where_all_steps_are_alike():
    dataset = ArrayDataset({"features": np.full(10, 2)})
    loader = Loader(Stream(dataset, by_length(budget=10).scheme(dataset, 8)))
    assert [loader.shard(rank, 2).spec["features"].shape for rank in (0, 1)] == [(3,), (2,)]


LENGTHS = [3, 9, 1, 4]
TEXTS = ["äöü", "x" * 9, "語", "four"]


@pytest.mark.parametrize(
    "values",
    [
        TEXTS,
        np.array(TEXTS, object),
        np.array(TEXTS)[:, None],
        np.float32(LENGTHS)[:, None],
        [np.zeros(n) for n in LENGTHS],
        [np.zeros((n, 80)) for n in LENGTHS],
        [np.zeros((1 + n % 2, n)) for n in LENGTHS],
    ],
)
def test_lengths_come_from_text_numbers_and_the_axis_that_varies(values):
    scheme = by_length().scheme(ArrayDataset({"features": values}), 2, [3, 0, 1])
    assert scheme.lengths.tolist() == [4, 3, 9]


def test_rows_of_a_file_are_measured_where_it_keeps_no_lengths(tmp_path):
    with h5py.File(tmp_path / "rows.h5", "w") as file:
        stored = file.create_dataset("features", (4,), h5py.vlen_dtype("int32"))
        stored[:] = ragged(np.ones(n, "int32") for n in LENGTHS)
    dataset = streams.open_dataset(tmp_path / "rows.h5")
    assert by_length().scheme(dataset, 2).lengths.tolist() == LENGTHS


def test_sounds_are_not_decoded_for_their_lengths(tmp_path, monkeypatch):
    soundfile = pytest.importorskip("soundfile")
    for number, length in enumerate(LENGTHS):
        (folder := tmp_path / f"part{number // 2}").mkdir(exist_ok=True)
        soundfile.write(folder / f"{number}.flac", np.zeros((length * 100, 2)), 8000)
    dataset = streams.open_dataset(tmp_path)
    [column] = dataset.stored_column("features").innermost()
    monkeypatch.setattr(type(column), "_take", None)
    assert (by_length().scheme(dataset, 2).lengths / 100).tolist() == LENGTHS
    with pytest.raises(TypeError, match="NoneType"):
        dataset.read([0])


def tokens(count=2000):
    rows = [np.full(length, row) for row, length in enumerate(NATURAL[:count])]
    return {"features": rows, "targets": np.arange(count) % 2}


@pytest.mark.parametrize("budget", [None, 900])
def test_the_report_prints_the_padding_that_the_batches_have(budget):
    order = by_length(budget=budget)
    options = {"labeled_sampling": order, "unlabeled_sampling": order, "finish": Pad()}
    data = streams.semi_supervised(tokens(), labeled=500, batch_size=16, seed=4, **options)
    report, batches = data.report(), list(data.train)
    for side in ("labeled", "unlabeled"):
        real = sum(batch[f"features_lengths_{side}"].sum() for batch in batches)
        share = 1 - real / sum(batch[f"features_{side}"].size for batch in batches)
        assert report.to_dict()["steps"]["orders"][side]["padding"] == pytest.approx(share)
        assert f" {side} padding {share:.1%} of batches" in " ".join(str(report).split())
    assert ("up to 16 labeled + up to 16 unlabeled" in str(report)) == bool(budget)
    assert not report.warnings


@pytest.mark.parametrize("second", [False, True])
def test_mixed_keeps_the_pools_budget(second):
    data = streams.semi_supervised(
        tokens(200),
        labeled=20,
        unlabeled={"features": tokens(300)["features"]} if second else None,
        unlabeled_sampling=by_length(budget=900),
        finish=Pad(),
    )
    shapes = np.array([batch["features"].shape for batch in data.mixed])
    assert shapes.prod(axis=1).max() <= 900 and shapes[:, 0].sum() == (320 if second else 200)


def test_the_state_names_the_settings_and_follows_the_lengths():
    def train(lengths, budget):
        rows = numbered_arrays(6) | {"n": lengths}
        return streams.semi_supervised(rows, unlabeled_sampling=by_length("n", budget=budget)).train

    state = train([1, 2, 3, 4, 5, 6], 1_600_001).state_dict()
    assert state["unlabeled_sampling"] == "by_length('n', budget=1600001)"
    with pytest.raises(ValueError, match="unlabeled_sampling is"):
        train([1, 2, 3, 4, 5, 6], 1_600_002).load_state_dict(state)
    with pytest.raises(ValueError, match="or lengths"):
        train([1, 2, 3, 4, 6, 5], 1_600_001).load_state_dict(state)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: by_length(4000), "Pass a budget as budget="),
        (lambda: by_length(budget=0), "holds no row"),
        (lambda: by_length(budget=-1), "out of range"),
        (lambda: by_length(budget="4k"), "not a number"),
        (lambda: scheme_of(np.zeros((4, 8)), 2), r"rows are all \(8,\)"),
        (lambda: scheme_of([1, 2, -1], 2, rows=[2, 0]), "-1 for row 2"),
        (lambda: scheme_of([1, np.nan], 2), "nan for row 1"),
        (lambda: scheme_of(np.array(["a", None], object), 2), "cannot measure"),
    ],
)
def test_what_gives_no_lengths_is_refused(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()


@pytest.mark.parametrize("source", ["targets", "words"])
def test_the_pool_is_never_ordered_by_its_truth(source):
    rows = numbered_arrays(6) | {"words": np.arange(6)}
    sources = {"features": "features", "targets": "targets", "words": Source(hidden=True)}
    streams.semi_supervised(rows, sources=sources, labeled_sampling=by_length(source))
    with pytest.raises(KeyError, match=f"no source '{source}' in what that side shows"):
        streams.semi_supervised(rows, sources=sources, unlabeled_sampling=by_length(source))


@pytest.mark.parametrize("options", [{}, {"cache": True}, {"workers": 1, "processes": "spawn"}])
def test_a_parquet_file_gives_the_batches_of_the_same_rows_in_memory(options, tmp_path):
    parquet = pytest.importorskip("pyarrow.parquet")
    rows = tokens(120)
    parquet.write_table(pytest.importorskip("pyarrow").table(rows), tmp_path / "rows.parquet")
    order = by_length(budget=600)
    shared = {"labeled": 30, "labeled_sampling": order, "unlabeled_sampling": order}
    stored = streams.semi_supervised(tmp_path / "rows.parquet", **shared, **options)
    assert plains(stored.train) == plains(streams.semi_supervised(rows, **shared).train)


@pytest.mark.parametrize(("pad", "width"), [(Pad(), None), (Pad(12), 12)])
def test_tokenised_text_has_a_width_in_its_spec_only_if_all_batches_have_it(pad, width):
    def tokenize(row):
        return row | {"features": list(row["features"].encode())}

    data = streams.semi_supervised(
        {"features": ["a" * n for n in range(1, 10)], "targets": ["x", "y", "z"] * 3},
        batch_size=3,
        unlabeled_sampling=by_length(),
        transform=[RowFunction(tokenize, ragged="features"), OneHot()],
        views={"plain": None},
        finish=pad,
    )
    shapes = {key: spec.shape for key, spec in data.train.spec.items()}
    assert shapes["features_labeled"] == shapes["features_unlabeled_plain"] == (3, width)
    assert shapes["targets_labeled"] == (3, 3) and shapes["features_lengths_labeled"] == (3,)
