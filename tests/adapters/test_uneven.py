"""Batches that differ in size reach each framework as the loader gives them. Keras has its own."""

import numpy as np
import pytest

from tests.adapters.helpers import epochs, plain, run_ranks, start_group, uneven


@pytest.fixture(scope="module")
def expected():
    batches = epochs(uneven().train, 2)
    for side in ("labeled", "unlabeled"):
        assert len({len(batch[f"features_{side}"]) for batch in batches}) > 1
    return batches


@pytest.mark.parametrize("workers", [0, 1])
def test_pytorch(expected, workers):
    from streams.adapters.torch import dataloader

    assert epochs(dataloader(uneven().train, num_workers=workers), 2) == expected


@pytest.mark.frameworks
def test_tensorflow(expected):
    from streams.adapters.tensorflow import dataset

    batches = dataset(uneven().train)
    assert batches.element_spec["features_unlabeled"].shape.as_list() == [None, None]
    assert epochs(batches, 2) == expected


@pytest.mark.frameworks
def test_tensorpack(expected):
    from streams.adapters.tensorpack import dataflow

    flow = dataflow(uneven().train)
    flow.reset_state()
    assert epochs(flow, 2) == expected


def rank_main(rank, world_size, folder):
    import lightning
    import torch

    from streams.adapters.lightning import DataModule
    from tests.adapters.test_lightning import trainer

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer, self.seen = torch.nn.Linear(1, 1), []

        def training_step(self, batch):
            self.seen.append(plain(batch))
            return self.layer(batch["features_unlabeled"][:, :1] / 22).square().mean()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.01)

    start_group(rank, world_size, folder)
    model = Model()
    trainer(max_epochs=2, devices=world_size, strategy="ddp").fit(model, DataModule(uneven()))
    return {"seen": model.seen, "weight": model.layer.weight.item()}


@pytest.mark.frameworks
def test_two_lightning_ranks_take_the_same_steps_with_unequal_slices(tmp_path):
    ranks = run_ranks("tests.adapters.test_uneven", 2, tmp_path)
    for rank, result in enumerate(ranks):
        assert result["seen"] == epochs(uneven(rank=rank, world_size=2).train, 2)
    sizes = [[len(batch["features_unlabeled"]) for batch in result["seen"]] for result in ranks]
    assert set(np.subtract(*sizes)) == {0, 1} and ranks[0]["weight"] == ranks[1]["weight"]
