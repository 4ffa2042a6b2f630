"""Truth beside the targets is withheld if it is declared, and warned of if it isn't."""

import numpy as np
import pytest

import streams
from streams import Loader, Shuffled, Source, Stream, combine, open_dataset, transforms
from tests.helpers import numbered_arrays

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
ARRAYS = numbered_arrays(60, classes=4) | {"coarse": np.arange(60) % 2}
HIDDEN = {"features": "features", "targets": "targets", "coarse": Source(hidden=True)}


def experiment(**options):
    options = {"labeled": 8, "valid": 8, "batch_size": 4, "sources": HIDDEN} | options
    return streams.semi_supervised(ARRAYS, **options)


def showing(batch):
    return {key for key in batch if key.startswith("coarse")}


@pytest.mark.parametrize("cache", [None, True])
def test_a_hidden_source_is_withheld_wherever_the_targets_are(cache):
    data = experiment(cache=cache, unlabeled_sides=2, test=ARRAYS)
    for loader in (
        data.train,
        data.labels_only,
        data.valid,
        data.test,
        data.in_order(targets=True),
    ):
        assert showing(loader.batch_at(0)) == {"coarse_labeled"}
    assert showing(data.in_order().batch_at(0)) == set()
    for batch in data.mixed:
        truth = np.where(batch["is_labeled"], batch["features"][:, 0] % 2, -1)
        assert batch["coarse"].tolist() == truth.tolist()
    assert "coarse" not in "".join(data.report().warnings)


def test_a_second_pool_hides_what_the_training_data_hides():
    dataset = open_dataset(ARRAYS, sources=HIDDEN)
    data = streams.semi_supervised(dataset, labeled=8, unlabeled=ARRAYS)
    assert showing(data.train.batch_at(0)) == {"coarse_labeled"}


def test_a_step_on_a_hidden_source_runs_only_where_that_is_shown():
    tags = np.array([np.arange(1 + row % 3) for row in range(60)], object)
    data = streams.semi_supervised(
        ARRAYS | {"coarse": tags},
        labeled=8,
        valid=8,
        sources=HIDDEN,
        transform=transforms.Pad(source="coarse", fill=-100),
    )
    for loader in (data.train, data.valid):
        assert not [key for key in showing(loader.batch_at(0)) if "unlabeled" in key]
        assert loader.batch_at(0)["coarse_labeled"].ndim == 2
    assert showing(data.in_order().batch_at(0)) == set()


def test_the_combinator_withholds_it_under_any_name():
    side = Stream(open_dataset(ARRAYS, sources=HIDDEN), Shuffled(60, 4))
    renamed = side.map(lambda batch: batch).rename(coarse="coarse2")
    for pool in (side, side.rename(coarse="coarse2"), renamed):
        assert showing(Loader(combine(side, pool)).batch_at(0)) == {"coarse_labeled"}


@pytest.mark.parametrize("name", ["labels_onehot", "coarse_labels", "scribble", "fineLabel", "GT"])
def test_a_source_that_sounds_like_truth_still_reaches_the_pool_and_warns(name):
    with pytest.warns(UserWarning, match=rf"{name}.*hidden=True") as caught:
        data = streams.semi_supervised(numbered_arrays(20) | {name: np.arange(20)}, labeled=4)
    assert f"{name}_unlabeled" in data.train.batch_at(0)
    assert data.report().warnings == (str(caught[0].message),)


@pytest.mark.parametrize("name", ["mask", "pseudo_labels", "segment_ids", "batch_label", "depth"])
def test_an_input_gives_no_warning(name):
    data = streams.semi_supervised(numbered_arrays(100) | {name: np.arange(100) % 7}, labeled=4)
    assert not data.report().warnings


MASKS = np.random.default_rng(0).integers(0, 3, (20, 6, 6))


@pytest.mark.parametrize(
    ("name", "values"), [("masks", MASKS[:, None]), ("instances", 7 * MASKS), ("m", MASKS > 0)]
)
def test_a_source_that_repeats_the_masks_warns_under_any_name(name, values):
    arrays = {"features": np.ones((20, 6, 6)), "targets": MASKS, name: values}
    with pytest.warns(UserWarning, match=rf"shows '{name}'.*hidden=True"):
        streams.semi_supervised(arrays)
    for other in (values[::-1], np.ones_like(values)):
        streams.semi_supervised(arrays | {name: other})


def test_a_copy_of_measured_targets_warns():
    prices = np.linspace(1, 2, 20)
    with pytest.warns(UserWarning, match=r"shows 'price'"):
        streams.semi_supervised(numbered_arrays(20) | {"targets": prices, "price": prices})


def test_the_report_finds_truth_of_any_name_that_follows_the_class():
    arrays = numbered_arrays(100, classes=4) | {"lineage": ["myeloid", "lymphoid"] * 50}
    (warning,) = streams.semi_supervised(arrays, labeled=4).report().warnings
    assert "'lineage', which is the same for all rows of a class" in warning
