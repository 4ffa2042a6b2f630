import numpy as np
import pytest

import streams
from streams.builders import build
from streams.cli import main
from streams.fuel.datasets import MNIST
from streams.fuel.schemes import SequentialScheme
from streams.fuel.streams import DataStream


def test_pixels_are_stored_from_0_to_1_and_not_scaled_again(tmp_path, monkeypatch):
    path = tmp_path / "mnist.hdf5"
    main(["build", "digits", "--dtype", "float32", "--output", str(path)])
    floats, published = streams.open_dataset(path), streams.open_dataset("digits")
    pixels = floats.whole("features")
    assert (pixels.dtype, pixels.min(), pixels.max()) == (np.float32, 0, 1)
    assert np.array_equal(np.rint(pixels * 255), published.whole("features"))
    assert floats.spec["targets"] == published.spec["targets"]

    monkeypatch.setenv("FUEL_DATA_PATH", str(tmp_path))
    stream = DataStream.default_stream(MNIST(["train"]), iteration_scheme=SequentialScheme(9, 9))
    assert np.array_equal(next(stream.get_epoch_iterator())[0], pixels[:9])
    p = {"dataset": "mnist", "seed": 1, "batch_size": 50, "valid_batch_size": 50}
    assert next(streams.setup_data(p).train.get_epoch_iterator(True))["features_labeled"].max() == 1


@pytest.mark.parametrize("dtype", ["int8", "floats"])
def test_another_dtype_is_refused(dtype, tmp_path):
    with pytest.raises(ValueError, match=f"'{dtype}'. Choose float32"):
        build("digits", output=tmp_path / "digits.hdf5", dtype=dtype)
