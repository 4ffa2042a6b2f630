import pickle

import pytest

import streams
from streams.fuel.datasets import Dataset
from streams.fuel.schemes import SequentialScheme, ShuffledScheme
from streams.fuel.streams import DataStream
from streams.fuel.tagger import SemiDataStream
from streams.fuel.transformers import Mapping, Merge
from tests.fuel.helpers import batches_of, column, numbered


class Logging(Dataset):
    provides_sources = ("features",)

    def __init__(self):
        super().__init__()
        self.log = []

    def open(self):
        self.log.append("open")
        return len(self.log)

    def close(self, state):
        self.log.append(f"close {state}")

    def get_data(self, state=None, request=None):
        self.log.append(f"get {state}")
        return (request,)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda stream: stream,
        lambda stream: Mapping(stream, tuple),
        lambda stream: Merge([stream], ["features"]),
        lambda stream: SemiDataStream(batches_of(), stream),
    ],
)
def test_a_datasets_state_is_opened_and_closed_when_fuel_does(wrap):
    dataset = Logging()
    stream = wrap(DataStream(dataset, iteration_scheme=SequentialScheme(1, 1)))
    for act in (column, column, type(stream).reset, column, type(stream).next_epoch):
        act(stream)
    stream.close()
    assert ", ".join(dataset.log) == (
        "open, get 1, close 1, open, get 4, close 4, open, get 7, close 7, open, close 10"
    )


def test_assigned_sources_name_the_values():
    stream = batches_of()
    stream.sources = ("x", "y")
    assert column(stream, "y") == [[100, 101, 102, 103], [104, 105]]
    assert stream.dataset.sources == ("features", "targets")


def test_the_epochs_go_on_from_a_pickle():
    epochs = batches_of(scheme=ShuffledScheme).iterate_epochs(as_dict=True)
    first = column(next(epochs))
    twin = pickle.loads(pickle.dumps(epochs))
    assert column(next(twin)) == column(next(epochs)) != first


def test_core_objects_in_fuels_places_are_refused():
    with pytest.raises(TypeError, match="Fuel-style dataset, not this ArrayDataset"):
        DataStream(streams.ArrayDataset({"features": [1]}))
    with pytest.raises(TypeError, match=r"streams\.fuel\.schemes"):
        DataStream(numbered(), iteration_scheme=streams.Shuffled(6, 2))


@pytest.mark.parametrize("value", [True, False])
def test_the_scheme_decides_between_examples_and_batches(value):
    with pytest.raises(ValueError, match="its SequentialScheme decides"):
        batches_of().produces_examples = value
