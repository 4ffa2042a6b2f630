"""What a newcomer to buckets gets wrong, and what each slip is answered with."""

import json
import tarfile
import warnings
from pathlib import Path

import numpy as np
import pytest

import streams
from servers import KEY
from streams.cli import main
from streams.sampling import by_block

ROWS = np.arange(400.0).reshape(200, 2)
LABELED = {"features": ROWS[:10], "targets": np.arange(10) % 2}


@pytest.fixture
def file(tmp_path):
    np.save(tmp_path / "pool.npy", ROWS)
    return tmp_path / "pool.npy"


def train(pool, **options):
    return streams.semi_supervised(LABELED, unlabeled=pool, batch_size=4, **options).train


def test_a_state_warns_of_a_replaced_object_but_not_of_a_copy(bucket, file):
    address = bucket.upload(file)
    state = json.loads(json.dumps(train(bucket.open(address), world_size=2).state_dict()))
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        for same in (bucket.open(address), bucket.open(bucket.upload(file, "copy.npy")), file):
            train(same, unlabeled_sampling=by_block()).load_state_dict(state)
    begun = train(bucket.open(address))
    np.save(file, ROWS[::-1])
    bucket.upload(file)
    with pytest.raises(OSError, match="a saved state or selection no longer fits"):
        next(iter(begun))
    with pytest.warns(UserWarning, match="replaced since the state was saved"):
        train(bucket.open(address)).load_state_dict(state)


def test_a_local_state_is_told_how_to_resume_from_a_server(bucket, file):
    state, pool = train(file).state_dict(), bucket.open(bucket.upload(file))
    with pytest.raises(ValueError, match="same unlabeled_sampling=: 'cycle', or by_block"):
        train(pool).load_state_dict(state)
    train(pool, unlabeled_sampling="cycle").load_state_dict(state)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"access_key_id": f"{KEY}\n"}, "'access_key_id': it has a line break"),
        ({"aws_session_token": f"{KEY}\r\n"}, "'aws_session_token': it has a line break"),
        ({"key": KEY, "anon": False}, "'key', write 'access_key_id'; .* 'skip_signature'"),
        ({"retry_config": {"max_retry": 1}}, "'max_retry' in 'retry_config'.* 'max_retries'"),
        ({"retry_config": {"backoff": {"init": 1}}}, "'init' in 'backoff'"),
        ({"retry_config": {"retry_timeout": 5}}, "Pass a datetime.timedelta"),
    ],
)
def test_a_wrong_option_is_refused_by_its_name(bucket, options, message):
    bucket.options |= options
    with pytest.raises(ValueError, match=message) as caught:
        bucket.open(f"{bucket.url}/pool.npy")
    assert KEY not in str(caught.value)


def test_a_line_break_in_the_environment_is_refused_too(bucket, monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "token\n")
    with pytest.raises(ValueError, match="variable AWS_SESSION_TOKEN has a line break"):
        bucket.open(f"{bucket.url}/pool.npy")


@pytest.mark.parametrize("name", ["pool.npy", "photos/", "*.npy", "{1,2}.npy"])
def test_a_mistyped_bucket_is_named(bucket, name):
    with pytest.raises(FileNotFoundError, match="no bucket s3://bukcet"):
        bucket.open(f"s3://bukcet/{name}")


def test_arguments_in_the_wrong_form_are_given_the_right_one(bucket):
    with pytest.raises(FileNotFoundError, match="what Path makes of s3://"):
        bucket.open(Path(f"{bucket.url}/pool.npy"))
    with pytest.raises(TypeError, match=r"unlabeled=open_dataset\("):
        train(LABELED, storage_options={})
    with pytest.raises(ValueError, match=r"streams\.sampling\.by_block\(\.\.\.\)"):
        train(LABELED, unlabeled_sampling="by_block")
    with pytest.raises(TypeError, match="65536 or more"):
        by_block("1GB")


def test_nothing_is_written_to_an_address(bucket, file, monkeypatch, capsys):
    monkeypatch.chdir(file.parent)
    for output in ("s3://bucket/new.hdf5", "s3://bucket/"):
        assert main(["repack", str(file), "--output", output])
        assert "Cannot write to an address" in capsys.readouterr().err
    for write in (streams.select(LABELED, labeled=2).save, streams.LabelBook):
        with pytest.raises(ValueError, match="Cannot write to an address"):
            write("s3://bucket/new")
    monkeypatch.setenv("STREAMS_CACHE", "s3://bucket/cache")
    with pytest.raises(ValueError, match="STREAMS_CACHE is an address"):
        streams.settings.cache_folder()
    assert list(Path().iterdir()) == [Path(file.name)]


def test_the_report_says_that_shards_are_fetched_by_ranges(bucket, file):
    with tarfile.open(file.with_suffix(".tar"), "w") as shard:
        shard.add(file, "0.npy")
    pool = bucket.open(bucket.upload(file.with_suffix(".tar")))
    assert "the shards are fetched by ranges" in pool.storage("features")


def test_a_state_warns_of_a_replaced_object_in_a_list_of_opened_datasets(bucket, file):
    addresses = [bucket.upload(file, name) for name in ("a.npy", "b.npy")]
    state = train([bucket.open(address) for address in addresses]).state_dict()
    np.save(file, ROWS[::-1])
    bucket.upload(file, "b.npy")
    with pytest.warns(UserWarning, match="replaced since the state was saved"):
        train([bucket.open(address) for address in addresses]).load_state_dict(state)
