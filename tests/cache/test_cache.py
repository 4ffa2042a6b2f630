import multiprocessing
import pickle
import subprocess
import sys
import threading
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streams
from streams import Cache
from streams import transforms as T
from tests.helpers import case_name
from tests.transforms.helpers import assert_fresh, assert_same, pictures

ROWS = 100
FORMS = {
    "fixed": np.arange(ROWS)[:, None].repeat(4, 1),
    "ragged": [np.full(1 + row % 7, row) for row in range(ROWS)],
}
each_form = pytest.mark.parametrize("form", FORMS)
eager_and_lazy = pytest.mark.parametrize("lazy", [False, True], ids=["eager", "lazy"])


class Tally:
    """A step that counts how often it computes each row."""

    def __init__(self):
        self.rows = []

    def __call__(self, batch):
        self.rows += [int(row[0]) for row in batch["features"]]
        return batch


def arrays(form="fixed"):
    return {"features": FORMS[form], "targets": np.arange(ROWS) % 2}


def kept_rows(cache, form="fixed", **options):
    tally = Tally()
    dataset, _ = cache.wrap(streams.ArrayDataset(arrays(form)), tally, **options)
    dataset.read(range(ROWS))
    tally.rows.clear()
    dataset.read(range(ROWS))
    return sorted(set(range(ROWS)) - set(tally.rows))


@each_form
@eager_and_lazy
def test_the_steps_before_the_first_random_one_run_once_for_each_row(form, lazy):
    before, after = Tally(), Tally()
    steps = [before, T.GaussianNoise(0), after]
    dataset, rest = Cache(lazy=lazy).wrap(streams.ArrayDataset(arrays(form)), steps)
    assert len(before.rows) <= 16 if lazy else len(before.rows) == ROWS
    loader = streams.Loader(streams.Stream(dataset, streams.Shuffled(ROWS, 8)).map(rest))
    for _ in range(3):
        list(loader)
    assert sorted(before.rows) == list(range(ROWS))
    assert set(Counter(after.rows).values()) == {3}


@eager_and_lazy
@pytest.mark.parametrize(
    ("bounds", "count"),
    [
        ({"num": 30}, 30),
        ({"rate": 0.29}, 29),
        ({"num": 30, "rate": 0.5}, 30),
        ({"num": 70, "rate": 0.5}, 50),
        ({"num": 1000}, 100),
        ({"max_bytes": 40 * 12 + 39}, 12),
        ({"max_bytes": 1}, 0),
        ({"rate": 0}, 0),
    ],
    ids=case_name,
)
def test_the_least_of_the_bounds_holds(bounds, count, lazy):
    tally = Tally()
    dataset, rest = Cache(**bounds, lazy=lazy).wrap(streams.ArrayDataset(arrays()), tally)
    rest(dataset.read(range(ROWS)))
    tally.rows.clear()
    rest(dataset.read(range(ROWS)))
    assert tally.rows == list(range(count, ROWS))


def test_the_first_rows_are_kept_before_the_wanted_ones():
    assert kept_rows(Cache(num=4), rows=range(50, 60), first=[99, 55]) == [50, 51, 55, 99]


@eager_and_lazy
def test_ragged_rows_stay_within_the_bytes(lazy):
    dataset, _ = Cache(max_bytes=5000, lazy=lazy).wrap(streams.ArrayDataset(arrays("ragged")))
    dataset.read(range(ROWS))
    assert 4500 < dataset.nbytes <= 5000
    assert 99 in kept_rows(Cache(max_bytes=5000, lazy=lazy), "ragged", first=[99])


@given(
    st.sampled_from(list(FORMS)),
    st.integers(1, ROWS),
    st.booleans(),
    st.lists(st.lists(st.integers(0, ROWS - 1), max_size=12), max_size=4),
)
def test_any_rows_read_as_they_would_without_a_cache(form, num, lazy, reads):
    base = streams.ArrayDataset(
        arrays(form) | {"names": np.array([f"n{n}" for n in range(ROWS)], object)}
        if num % 2
        else arrays(form)
    )
    steps = T.Compose(T.Cast("float32"), T.OneHot(2)).bound(base.spec)
    dataset, _ = Cache(num=num, lazy=lazy).wrap(base, steps)
    for rows in reads:
        batch = dataset.read(rows)
        assert_same(batch, steps(base.read(rows)))
        assert_fresh(batch)


@each_form
@eager_and_lazy
def test_nothing_done_to_a_batch_changes_the_cache(form, lazy):
    def add_one(batch, keys):
        for row in batch["features"]:
            row += 1
        return batch

    zeros = streams.ArrayDataset({"features": [0 * row for row in FORMS[form]]})
    dataset, rest = Cache(lazy=lazy).wrap(zeros, T.BatchFunction(add_one, random=True))
    loader = streams.Loader(streams.Stream(dataset, streams.Shuffled(ROWS, 30)).map(rest))
    for batch in (batch for _ in range(3) for batch in loader):
        for row in batch["features"]:
            assert (row == 1).all()
            row += 5


@pytest.mark.parametrize(
    "cache",
    [True, Cache(lazy=True), Cache(num=10), Cache(max_bytes=9000, lazy=True)],
    ids=case_name,
)
@pytest.mark.parametrize("options", [{}, {"workers": 2, "processes": "fork"}], ids=case_name)
def test_a_cache_changes_no_batch_of_an_experiment(cache, options):
    def experiment(**more):
        return streams.semi_supervised(
            {"features": pictures(40), "targets": np.arange(40) % 2 + 3},
            labeled=6,
            valid=6,
            batch_size=8,
            with_rows=True,
            transform=[T.ClassIndex(), T.Resize(10)],
            augment=T.Crop(8),
            views={"a": T.Flip(), "b": T.Cutout(2)},
            eval_transform=T.CenterCrop(8),
            finish=T.Normalize(),
            **more,
        )

    plain, cached = experiment(), experiment(cache=cache, **options)
    for split in ("train", "train", "valid", "mixed", "labels_only"):
        for one, other in zip(getattr(plain, split), getattr(cached, split), strict=True):
            assert_same(dict(sorted(one.items())), dict(sorted(other.items())))
        getattr(cached, split).close()


@eager_and_lazy
@pytest.mark.parametrize("max_bytes", [None, 10**6])
def test_ragged_rows_of_every_part_find_room(lazy, max_bytes):
    tally, cache = Tally(), Cache(lazy=lazy, max_bytes=max_bytes)
    data = streams.semi_supervised(
        arrays("ragged"), labeled=10, valid=10, transform=tally, cache=cache
    )
    for _ in range(2):
        tally.rows.clear()
        assert [*data.train, *data.valid]
    assert not tally.rows


def test_ragged_rows_that_a_function_evens_out_keep_to_a_small_budget():
    head = T.RowFunction(lambda row: {"features": row["features"][:1]})
    dataset, _ = Cache(max_bytes=24).wrap(streams.ArrayDataset(arrays("ragged")), head)
    assert dataset.read(range(ROWS))["features"].ravel().tolist() == list(range(ROWS))
    assert dataset.storage("features") == "3 rows cached in 24 bytes; in memory"


def test_labeled_rows_come_first():
    tally = Tally()
    data = streams.semi_supervised(arrays(), labeled=10, transform=tally, cache=Cache(rate=0.15))
    tally.rows.clear()
    list(data.train)
    assert len(tally.rows) == 85 and not set(tally.rows) & set(data.selection.labeled)


def test_nothing_made_from_targets_reaches_the_unlabeled_side():
    def peek(batch):
        if "targets" not in batch:
            return batch
        return {**batch, "features": -1 - batch["features"], "weights": batch["targets"]}

    batch = streams.semi_supervised(
        arrays(), labeled=50, transform=peek, cache=True
    ).train.batch_at(0)
    assert set(batch) == {
        "features_labeled",
        "targets_labeled",
        "weights_labeled",
        "features_unlabeled",
    }
    assert batch["features_labeled"].max() < 0 <= batch["features_unlabeled"].min()


def test_padding_to_the_longest_row_is_left_out_of_the_cache():
    dataset, rest = Cache().wrap(streams.ArrayDataset(arrays("ragged")), [T.Cast("int16"), T.Pad()])
    assert rest(dataset.read([0, 1]))["features"].tolist() == [[0, 0], [1, 1]]


@each_form
def test_what_a_forked_process_fills_its_parent_has(form):
    tally = Tally()
    dataset, _ = Cache(lazy=True).wrap(streams.ArrayDataset(arrays(form)), tally)
    context = multiprocessing.get_context("fork")
    children = [context.Process(target=dataset.read, args=(range(n, ROWS, 2),)) for n in (0, 1)]
    for child in children:
        child.start()
    for child in children:
        child.join()
    tally.rows.clear()
    assert [row[0] for row in dataset.read(range(ROWS))["features"]] == list(range(ROWS))
    assert not tally.rows


@each_form
def test_a_pickle_holds_no_cached_rows_and_reads_the_same(form):
    base = streams.ArrayDataset(arrays(form))
    dataset, _ = Cache().wrap(base, T.Resize((2000,)))
    assert len(pickle.dumps(dataset)) < dataset.nbytes / 50
    assert_same(pickle.loads(pickle.dumps(dataset)).read([7, 3]), dataset.read([7, 3]))


def test_it_fills_on_several_threads_and_leaves_none_behind():
    together, before = threading.Barrier(2, timeout=30), threading.active_count()
    met = set()

    def meet(batch):
        if threading.current_thread() is not threading.main_thread() and len(met) < 2:
            met.add(threading.get_ident())
            together.wait()
        return batch

    Cache(threads=2).wrap(streams.ArrayDataset(arrays()), meet)
    assert len(met) == 2 and threading.active_count() == before


def test_an_error_in_a_step_stops_the_filling_and_arrives_with_its_type():
    tally = Tally()

    def fail(batch):
        return batch if batch["features"][0, 0] == 0 else 1 // 0

    with pytest.raises(ZeroDivisionError):
        Cache(threads=1).wrap(streams.ArrayDataset(arrays()), [tally, fail])
    assert len(tally.rows) < ROWS


def test_a_function_whose_rows_depend_on_the_batch_is_refused():
    def widen(batch):
        return {"features": np.zeros((len(batch["features"]),) * 2)}

    with pytest.raises(ValueError, match="treat each row alike in any batch"):
        Cache().wrap(streams.ArrayDataset(arrays()), widen)


def test_a_cache_larger_than_the_machine_is_refused_before_it_is_filled():
    dataset = streams.ArrayDataset({"features": np.zeros((ROWS, 1, 4, 4, 4), np.uint8)})
    with pytest.raises(ValueError, match=r"more than this machine has.*max_bytes="):
        Cache().wrap(dataset, T.Resize(20000))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Cache(rate=1.5), "rate=1.5 is out of range.*from 0 to 1"),
        (lambda: Cache(rate=-0.1), "from 0 to 1"),
        (lambda: Cache(rate=float("nan")), "from 0 to 1"),
        (lambda: Cache(num=-1), "num=-1 is too small"),
        (lambda: Cache(max_bytes="1GB"), "not a whole number"),
        (lambda: Cache().wrap(arrays()), "wraps a Dataset, not dict"),
        (lambda: Cache().wrap(streams.ArrayDataset(arrays()), first=[100]), "holds row 100"),
        (lambda: streams.semi_supervised(arrays(), cache=0.5), r"Cache\(rate=0.5\)"),
    ],
)
def test_bad_bounds_are_refused(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()


def tokens_of_batch(batch):
    return {**batch, "features": [list(text.encode()) for text in batch["features"]]}


def tokens_of_row(row):
    return {**row, "features": list(row["features"].encode())}


@eager_and_lazy
@pytest.mark.parametrize(
    "step", [tokens_of_batch, T.RowFunction(tokens_of_row, ragged="features")], ids=case_name
)
def test_a_ragged_row_computed_alone_is_kept_as_in_a_larger_batch(step, lazy):
    texts = streams.ArrayDataset({"features": ["ab", "c"] * 8 + ["", "def"]})
    dataset, rest = Cache(lazy=lazy, threads=2).wrap(texts, [step, T.Pad()])
    dataset.read([16]), dataset.read([17])
    assert_same(rest(dataset.read([16, 17])), T.Compose(step, T.Pad())(texts.read([16, 17])))


def test_a_cached_function_gets_the_row_numbers():
    def number(batch):
        return {**batch, "features": batch["rows"]}

    data = streams.semi_supervised(arrays(), valid=10, with_rows=True, transform=number, cache=True)
    for batch in (data.train.batch_at(0), data.valid.batch_at(0)):
        np.testing.assert_array_equal(batch["features_unlabeled"], batch["rows_unlabeled"])


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the limit.")
def test_a_cache_of_text_works_under_a_limit_on_address_space():
    program = """
import pickle, resource, streams

rows = {"features": ["word " * n for n in range(20)], "targets": [0, 1] * 10}
made_before = pickle.dumps(streams.semi_supervised(rows, cache=True).train)
resource.setrlimit(resource.RLIMIT_AS, (8 << 30, 8 << 30))
pickle.loads(made_before).batch_at(0)
for cache in (True, streams.Cache(lazy=True), streams.Cache(max_bytes=9 << 30)):
    data = streams.semi_supervised(rows, test=rows, cache=cache)
    list(data.train), list(data.mixed)
    assert data.prepared["unlabeled"].dataset.storage("features").startswith("20 rows cached")
"""
    subprocess.run([sys.executable, "-c", program], check=True)
