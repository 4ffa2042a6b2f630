"""The axes that a step takes as channels are the channels, whatever came before it."""

import numpy as np
import pytest
from PIL import Image

import streams
from streams import Source, Spec
from streams import transforms as T
from streams.builders.building import convert
from streams.spec import IMAGE_AXES, ragged
from tests.transforms.helpers import pictures, run

pytestmark = pytest.mark.filterwarnings("error")

ROWS = 6
PHOTOS = [pictures(1, (20 + row, 32 - row, 3), row)[0] for row in range(ROWS)]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for row, photo in enumerate(PHOTOS):
        (folder / "all" / "ab"[row // 3]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(photo).save(folder / "all" / "ab"[row // 3] / f"{row}.png")
    with pytest.warns(UserWarning, match="differ in size"):
        convert(folder / "all", folder / "photos.h5")
    return folder / "photos.h5"


def channels_last(row):
    return {**row, "features": row["features"].transpose(1, 2, 0)}


LAST = T.RowFunction(channels_last, ragged="features")


def first_batch(data, key="features_unlabeled", **options):
    data = streams.semi_supervised(data, batch_size=ROWS, with_rows=True, **options)
    batch = data.train.batch_at(0)
    return batch[key][np.argsort(batch["rows_unlabeled"])]


@pytest.mark.parametrize("cache", [None, True])
def test_a_flip_after_a_function_that_moves_the_channels_is_a_mirror_image(built, cache):
    found = first_batch(built, transform=LAST, augment=T.Flip(1), cache=cache)
    for image, photo in zip(found, PHOTOS, strict=True):
        np.testing.assert_array_equal(image, photo[:, ::-1])


@pytest.mark.parametrize("cache", [None, True])
@pytest.mark.parametrize("step", [T.Resize((16, 16)), T.Crop(16), T.CenterCrop(16)], ids=str)
def test_a_built_folder_of_mixed_sizes_comes_out_as_one_array(built, step, cache):
    assert first_batch(built, augment=step, cache=cache).shape == (ROWS, 3, 16, 16)
    assert first_batch(built, augment=[LAST, step], cache=cache).shape == (ROWS, 16, 16, 3)


def test_an_empty_slice_of_a_built_folder_has_the_shape_of_the_others(built):
    stream = streams.Stream(streams.open_dataset(built), streams.Sequential(1, 2))
    (batch,) = streams.Loader(stream.map(T.Resize(16)), split="valid").shard(1, 2)
    assert batch["features"].shape == (0, 3, 16, 16)


def test_the_finish_of_a_view_follows_the_view_s_function(built):
    found = first_batch(built, "features_unlabeled_a", views={"a": LAST}, finish=T.CenterCrop(16))
    assert found.shape == (ROWS, 16, 16, 3)


def test_a_fit_follows_the_function_too(built):
    fitted = T.Normalize().fit(streams.open_dataset(built), after=LAST)
    pixels = np.concatenate([photo.reshape(-1, 3) for photo in PHOTOS])
    np.testing.assert_allclose(fitted.mean, pixels.mean(0))


class OwnFlip(T.Flip):
    def __call__(self, batch, keys=None):
        return super().__call__(batch, keys)


@pytest.mark.parametrize("flip", [T.Flip(1), OwnFlip(1)], ids=str)
@pytest.mark.parametrize("bands", [3, 13])
@pytest.mark.parametrize("is_known", [True, False])
def test_a_crop_as_wide_as_the_channels_keeps_them_last(flip, bands, is_known):
    images = pictures(2, (bands, bands + 2, bands + 4))
    spec = Spec(images.shape[1:] if is_known else [None] * 3, "uint8", IMAGE_AXES)
    steps = T.Compose(T.RowFunction(channels_last), T.CenterCrop(bands), flip)
    found = run(steps.bound({"features": spec}), images if is_known else ragged(images))
    wanted = images[:, :, 1:-1, 2:-2].transpose(0, 2, 3, 1)[:, :, ::-1]
    np.testing.assert_array_equal(found["features"], wanted)


def test_a_function_that_also_cuts_the_rows_leaves_no_stale_names(built):
    def cut(row):
        return {**row, "features": row["features"].transpose(1, 2, 0)[2:, 2:]}

    found = first_batch(built, augment=[T.RowFunction(cut, ragged="features"), T.Flip(1)])
    np.testing.assert_array_equal(found[0], PHOTOS[0][2:, :1:-1])


SENSORS = np.broadcast_to(np.arange(1.0, 7)[:, None], (ROWS, 6, 128))


def sensors(values=SENSORS, kind="signal"):
    sources = {"features": Source(kind=kind), "targets": "targets"}
    return streams.open_dataset({"features": values, "targets": [0, 1] * 3}, sources=sources)


@pytest.mark.parametrize("cache", [None, True])
@pytest.mark.parametrize(
    "before",
    [None, T.Cast("float32"), lambda batch: {**batch, "features": batch["features"][..., ::2]}],
)
def test_the_sensors_of_a_signal_never_move_into_each_other(before, cache):
    found = first_batch(sensors(), transform=before, augment=T.Shift(5), cache=cache)
    assert (found == 0).any()
    assert ((found == SENSORS[..., :1]) | (found == 0)).all()


def test_a_signal_that_a_function_turns_keeps_its_channels():
    def turned(batch):
        return {**batch, "features": batch["features"].swapaxes(1, 2)}

    assert first_batch(sensors(), augment=[turned, T.Crop(50)]).shape == (ROWS, 50, 6)


def test_a_signal_is_normalised_by_channel_and_padded_along_time():
    uneven = sensors([row[:, : 100 + n] for n, row in enumerate(SENSORS)])
    for dataset in (sensors(), uneven):
        np.testing.assert_allclose(T.Normalize().fit(dataset).mean, np.arange(1, 7))
        assert first_batch(dataset, finish=[dict.copy, T.Pad(130)]).shape == (ROWS, 6, 130)


@pytest.mark.parametrize(
    ("kind", "before", "text"),
    [
        (None, None, "Shift(2) as HW"),
        ("signal", None, "Shift(2) as CL"),
        ("signal", dict.copy, "copy -> Shift(2) as CL or as a function left it"),
    ],
)
def test_the_report_prints_the_layout_that_a_step_took(kind, before, text):
    data = streams.semi_supervised(sensors(kind=kind), augment=[before, T.Shift(2)])
    assert data.report().to_dict()["keys"]["train"]["features_labeled"] == text
