import pickle

import numpy as np
import pytest

from streams.fuel.datasets import Dataset, IterableDataset
from streams.fuel.exceptions import AxisLabelsMismatchError
from streams.fuel.schemes import (
    ConcatenatedScheme,
    ConstantScheme,
    SequentialExampleScheme,
    SequentialScheme,
    cross_validation,
)
from streams.fuel.streams import DataStream
from streams.fuel.transformers import (
    Batch,
    Cache,
    ExpectsAxisLabels,
    Filter,
    Mapping,
    Padding,
    SortMapping,
    Unpack,
)
from streams.fuel.transformers.defaults import ToBytes
from tests.fuel import driver
from tests.fuel.helpers import batches_of, column, numbered
from tests.fuel.recipes import regrouped_pipeline


def one_batch(*examples):
    return Batch(DataStream(IterableDataset(examples)), ConstantScheme(len(examples)))


def test_cache_cuts_batches_and_drops_a_rest_as_fuel_does():
    assert column(Cache(batches_of(7, 6), ConstantScheme(4))) == [[0, 1, 2, 3], [4, 5, 6]]
    stream = Cache(batches_of(6, 6), ConstantScheme(4))
    assert column(stream) == column(stream) == [[0, 1, 2, 3]]


def test_filter_keeps_unpacked_examples_as_dicts_too():
    odd = Filter(Unpack(batches_of()), lambda example: example[1] % 2)
    assert [example["targets"] for example in odd.get_epoch_iterator(True)] == [101, 103, 105]


def test_sorting_moves_all_sources_together_and_keeps_their_containers():
    words, numbers = SortMapping(lambda e: len(e[0]), True)((["a", "ccc", "bb"], np.arange(3)))
    assert (words, numbers.tolist()) == (["ccc", "bb", "a"], [1, 2, 0])


def test_padding_masks_each_sequence_and_rounds_none():
    batch = next(Padding(one_batch([1], [], [2.5, 3]), "data", "bool").get_epoch_iterator(True))
    assert batch["data"].tolist() == [[1, 0], [0, 0], [2.5, 3]]
    assert batch["data_mask"].tolist() == [[True, False], [False, False], [True, True]]


def test_to_bytes_relabels_its_own_axes_only():
    dataset = numbered(2, axis_labels={"features": ("batch", "index")})
    inner = DataStream(dataset, iteration_scheme=SequentialScheme(2, 2))
    stream = ToBytes(inner, which_sources=("features",))
    assert next(stream.get_epoch_iterator())[0] == [np.int_(n).tobytes() for n in (0, 1)]
    assert stream.axis_labels == {"features": ("batch", "bytes")}
    assert inner.axis_labels == {"features": ("batch", "index")}


def test_every_step_pickles_in_mid_epoch():
    for seed in range(100):
        stream = driver.build(regrouped_pipeline(seed).recipe, lambda: "streams.fuel")
        epoch = stream.get_epoch_iterator()
        next(epoch, None)
        twin = pickle.loads(pickle.dumps(epoch))
        assert driver.plain(list(twin)) == driver.plain(list(epoch)), f"seed {seed}"


def test_axis_labels_are_checked_until_they_pass(caplog):
    checker = ExpectsAxisLabels()
    with pytest.raises(AxisLabelsMismatchError, match=r"'features'.*\('batch',\).*\('index',\)"):
        checker.verify_axis_labels(("batch",), ("index",), "features")
    for _ in range(2):
        checker.verify_axis_labels(("batch",), None, "features")
    assert len(caplog.records) == 1


def test_folds_hold_each_row_out_once_and_join_again():
    folds = list(cross_validation(SequentialScheme, 5, 2, strict=False, batch_size=2))
    assert [size for *_, size in folds] == [2, 3]
    joined = ConcatenatedScheme(folds[0][:2])
    assert list(joined.get_request_iterator()) == [[2, 3], [4], [0, 1]]


class Bare(Dataset):
    provides_sources = ("data",)

    def get_data(self, state=None, request=None):
        return (request,)


def first(stream):
    return next(stream.get_epoch_iterator())


@pytest.mark.parametrize(
    ("error", "message", "mistake"),
    [
        (ValueError, "Unpack needs a stream of batches", lambda: Unpack(Unpack(batches_of()))),
        (ValueError, "Padding needs a stream of batches", lambda: Padding(Unpack(batches_of()))),
        (ValueError, "'targets'.*mask_sources", lambda: first(Padding(batches_of()))),
        (ValueError, "first axis only", lambda: first(Padding(one_batch([[1]], [[1, 2]])))),
        (ValueError, "ConstantScheme", lambda: Cache(batches_of(), SequentialScheme(4, 2))),
        (ValueError, "not a batch size", lambda: one_batch(1).get_data()),
        (TypeError, "predicate=3", lambda: Filter(batches_of(), 3)),
        (TypeError, "which_sources", lambda: first(ToBytes(Mapping(batches_of(), lambda _: "ab")))),
        (ValueError, "strict=False", lambda: list(cross_validation(SequentialExampleScheme, 5, 2))),
        (ValueError, "all request examples", lambda: ConcatenatedScheme([])),
        (AttributeError, "no example_iteration_scheme", lambda: Bare().get_example_stream()),
    ],
)
def test_a_mistake_is_named(error, message, mistake):
    with pytest.raises(error, match=message):
        mistake()
