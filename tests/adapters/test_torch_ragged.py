"""Photographs and their boxes reach PyTorch as lists, or padded."""

import numpy as np
import pytest
import torch

import streams
from streams import transforms as T
from streams.adapters.torch import dataloader

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")

ROWS = 12


def detection(**options):
    """Row n is n + 5 pixels wide and holds n, with n % 3 boxes of class n."""
    arrays = {
        "features": [np.full((3, 9 - n % 2, n + 5), n, np.uint8) for n in range(ROWS)],
        "boxes": [np.tile(np.float32([0, 0, 2, 3]), (n % 3, 1)) for n in range(ROWS)],
        "targets": [np.full(n % 3, n) for n in range(ROWS)],
    }
    sources = {name: name for name in arrays} | {"boxes": streams.Source(kind="boxes", hidden=True)}
    dataset = streams.open_dataset(arrays, sources=sources)
    selection = streams.select(dataset, labeled=6, stratify=None)
    return streams.semi_supervised(
        dataset, selection=selection, batch_size=6, augment=T.Flip(), with_rows=True, **options
    )


@pytest.mark.parametrize("options", [{}, {"num_workers": 1, "multiprocessing_context": "fork"}])
def test_ragged_rows_come_as_lists_and_the_others_as_tensors(options):
    loader = detection().train
    for step, batch in enumerate(dataloader(loader, ragged="list", **options)):
        assert isinstance(batch["rows_labeled"], torch.Tensor)
        for key in ("features_unlabeled", "boxes_labeled", "targets_labeled"):
            assert isinstance(batch[key], list)
            for tensor, row in zip(batch[key], loader.batch_at(step)[key], strict=True):
                np.testing.assert_array_equal(tensor.numpy(), row, strict=True)
            if options:  # A storage for each row would run out of open files.
                assert len({tensor.untyped_storage().data_ptr() for tensor in batch[key]}) == 1
    assert step == 1


def test_a_rank_with_no_rows_gets_an_empty_list():
    rows = streams.ArrayDataset({"features": [np.ones(1), np.ones(2)]})
    stream = streams.Stream(rows, streams.Sequential(2, 2))
    loader = streams.Loader(stream, split="valid").shard(2, 3)
    assert list(dataloader(loader, ragged="list")) == [{"features": []}]


def test_images_may_be_padded_beside_lists_of_boxes():
    batch = next(iter(dataloader(detection(finish=T.Pad(multiple=16)).train, ragged="list")))
    assert batch["features_labeled"].shape == (6, 3, 16, 16)
    assert list(map(len, batch["boxes_labeled"])) == (batch["rows_labeled"] % 3).tolist()


def test_all_may_be_padded():
    finish = [T.Pad(multiple=1), T.Pad(source="boxes", fill=-1), T.Pad(source="targets", fill=-1)]
    batch = next(iter(dataloader(detection(finish=finish).train)))
    assert torch.equal(batch["boxes_labeled"][..., 0] >= 0, batch["targets_labeled"] >= 0)
    assert torch.equal(batch["boxes_lengths_labeled"], batch["rows_labeled"] % 3)
    assert torch.equal(batch["features_lengths_labeled"][:, 1], batch["rows_labeled"] + 5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, 'Pad.*pass ragged="list"'),
        ({"ragged": "pad"}, r"Pad\(multiple=1\)"),
        ({"ragged": "list", "collate_fn": dict}, "Pass it or ragged="),
    ],
)
def test_a_refusal_gives_the_way_out(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        dataloader(detection().train, **options)
