"""What goes wrong between here and a server is retried, or named. It never changes a row."""

import itertools
import multiprocessing
import pickle
import shutil
import subprocess
import sys
import traceback

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr

import streams
from servers import KEY, SECRET
from streams.cli import main
from streams.formats.remote import RemoteError
from streams.settings import cache_folder

FEATURES = np.arange(200 * 100, dtype=np.float32).reshape(200, 100)
TARGETS = np.arange(200) % 2


def write(folder, kind, features=FEATURES):
    path = folder / f"rows.{kind.split('-')[-1]}"
    if kind == "npz":
        np.savez(path, X=features, y=TARGETS)
    elif kind == "parquet":
        table = pa.table({"features": list(features), "label": TARGETS})
        pq.write_table(table, path, row_group_size=70, compression="none")
    elif kind == "zarr":
        zarr.save_array(str(path), features, overwrite=True)
    else:
        with h5py.File(path, "w") as file:
            file.create_dataset("X", data=features, chunks=(10, 100), compression=kind[:-3])
            file["y"] = TARGETS
    return path


KINDS = ["npz", "gzip-h5", "lzf-h5", "parquet", "zarr"]


@pytest.fixture
def address(bucket, tmp_path):
    return bucket.upload(write(tmp_path, "npz"))


def features(dataset):
    return dataset.read(np.arange(200))["features"]


@pytest.mark.parametrize("fault", ["503", "429", "reset", "short", "stall"])
def test_a_passing_fault_changes_no_row(bucket, address, fault):
    if fault == "stall":
        bucket.options["client_options"]["read_timeout"] = "150ms"
    turns = itertools.cycle([fault, None])
    bucket.proxy.faults = lambda request: next(turns)
    np.testing.assert_array_equal(features(bucket.open(address)), FEATURES)


@pytest.mark.parametrize("kind", KINDS)
def test_after_the_bound_the_error_names_the_object_and_calls_it_no_damage(bucket, tmp_path, kind):
    dataset = bucket.open(address := bucket.upload(write(tmp_path, kind)))
    bucket.proxy.faults = lambda request: "503"
    bucket.proxy.reset()
    with pytest.raises(RemoteError, match=rf"^{address}.* in 8 attempts .*503 Service Unavailable"):
        dataset.read([3], ["features"])
    assert bucket.proxy.requests == 8
    bucket.proxy.faults = lambda request: None
    np.testing.assert_array_equal(features(dataset), FEATURES)


def test_a_fault_at_any_point_of_opening_hdf5_is_not_taken_for_a_missing_array(bucket, tmp_path):
    with h5py.File(tmp_path / "far.h5", "w") as file:
        for name, values in {"X": FEATURES, "a/b": FEATURES, "a/c": FEATURES, "y": TARGETS}.items():
            file[name] = values
            file[name].attrs["note"] = np.zeros(1500)
    address, bucket.options["retry_config"] = bucket.upload(tmp_path / "far.h5"), {"max_retries": 0}
    bucket.open(address)
    assert bucket.proxy.requests > 3
    for last in range(bucket.proxy.requests):
        shutil.rmtree(cache_folder(), ignore_errors=True)
        turns = iter([None] * last + ["503"])
        bucket.proxy.faults = lambda request, turns=turns: next(turns, None)
        with pytest.raises(RemoteError, match="in 1 attempt "):
            bucket.open(address)


@pytest.mark.filterwarnings("ignore:.*repack")  # So small a window mixes badly.
def test_a_state_resumes_exactly_after_an_outage(bucket, tmp_path):
    address = bucket.upload(write(tmp_path, "npz", FEATURES.repeat(30, axis=1)))

    def loader():
        order = {"unlabeled_sampling": streams.sampling.by_block(1 << 18), "batch_size": 10}
        return streams.semi_supervised(bucket.open(address), labeled=10, **order).train

    expected, broken, seen = [batch["features_unlabeled"] for batch in loader()], loader(), []
    with pytest.raises(RemoteError):
        for batch in broken:
            seen.append(batch["features_unlabeled"])
            bucket.proxy.faults = lambda request: "reset" if len(seen) >= 3 else None
    bucket.proxy.faults = lambda request: None
    (resumed := loader()).load_state_dict(broken.state_dict())
    np.testing.assert_array_equal(
        seen + [batch["features_unlabeled"] for batch in resumed], expected
    )


@pytest.mark.parametrize(("kind", "fault"), [*((k, None) for k in KINDS), ("npz", "no-if-match")])
def test_a_replaced_object_is_an_error_and_opens_anew(bucket, tmp_path, kind, fault):
    dataset = bucket.open(bucket.upload(write(tmp_path, kind)))
    copy, bucket.proxy.faults = pickle.loads(pickle.dumps(dataset)), lambda request: fault
    address = bucket.upload(write(tmp_path, kind, FEATURES[::-1]))
    for old in (dataset, copy):
        with pytest.raises(RemoteError, match=f"^{address}.* has changed since it was opened"):
            features(old)
    np.testing.assert_array_equal(features(bucket.open(address)), FEATURES[::-1])


def test_the_server_is_asked_to_match_the_etag(bucket, address):
    features(bucket.open(address))
    assert all("if-match" in request.headers for request in bucket.proxy.log[1:])


def test_a_missing_object_is_named(bucket, address):
    for absent in (f"{bucket.url}/other.npy", f"{bucket.url}/other/"):
        with pytest.raises(FileNotFoundError, match=f"There is no object {absent.rstrip('/')}"):
            bucket.open(absent)
    with pytest.raises(FileNotFoundError, match=r"No object matches 1 name of .*other\.npz"):
        bucket.open(f"{bucket.url}/{{rows,other}}.npz")
    with pytest.raises(FileNotFoundError, match=r"other\.npy is no file, and its server lists no"):
        bucket.open(f"{bucket.web}/other.npy")
    dataset = bucket.open(address)
    bucket.proxy.server.delete(f"{bucket.prefix}/rows.npz")
    with pytest.raises(FileNotFoundError, match=f"{address} is gone"):
        features(dataset)


def test_refused_credentials_are_named_and_not_tried_again(bucket, address):
    bucket.options["access_key_id"] = "another-key"
    with pytest.raises(PermissionError, match=f"refuses access to {address} .*InvalidAccessKeyId"):
        bucket.open(address)
    assert bucket.proxy.requests == 1


def test_a_server_that_ignores_ranges_is_named(bucket, address):
    bucket.proxy.faults = lambda request: "no-range"
    for given in (address, f"{bucket.web}/rows.npz"):
        with pytest.raises(RemoteError, match=f"The server of {given} ignores ranges"):
            bucket.open(given)


@pytest.mark.parametrize("fault", [None, "no-etag"])
def test_a_web_address_needs_no_options(bucket, tmp_path, fault):
    bucket.upload(write(tmp_path, "npz"), "my rows é.npz")
    bucket.proxy.faults = lambda request: fault
    dataset = streams.open_dataset(f"{bucket.web}/my%20rows é.npz")
    np.testing.assert_array_equal(features(dataset), FEATURES)


def test_no_key_is_in_a_report_a_state_a_pickle_a_cache_or_a_message(
    bucket, address, tmp_path, capsys
):
    signed = f"{bucket.web}/rows.npz?token={SECRET}"
    data = streams.semi_supervised(bucket.open(address), labeled=10, unlabeled=signed, batch_size=5)
    next(iter(data.train))
    assert any(SECRET in request.target for request in bucket.proxy.log)
    data.selection.save(tmp_path / "selection.json")
    texts = [data.report(), data.report().to_dict(), data.train.state_dict(), data, data.dataset]
    texts += [pickle.dumps(data.train), (tmp_path / "selection.json").read_text()]
    texts += [(p, p.is_file() and p.read_bytes()) for p in cache_folder().rglob("*")]
    for command in (["inspect"], ["preview", "--labeled=4"], ["select", "--labeled=4"], ["repack"]):
        output = ["--output", f"{tmp_path}/out/"] * (command[0] in ("select", "repack"))
        assert not main([*command, signed, *output])
    texts += [(p, p.read_bytes()) for p in (tmp_path / "out").iterdir()]
    for fault in ("403", "404", "400", "503", "reset", "no-range"):
        bucket.proxy.faults = lambda request, fault=fault: fault
        for given in (address, signed, f" {signed}\n", signed.replace("//", f"//user:{SECRET}@")):
            with pytest.raises(OSError) as caught:
                bucket.open(given)
            texts.append("".join(traceback.format_exception(caught.value)))
    bucket.proxy.faults = lambda request: None
    with pytest.raises(ValueError, match="is no split") as caught:
        bucket.open(address, signed)
    texts.append(caught.value)
    for wrong in (f"s3://{KEY}:{SECRET}@bucket/a.npy", f"ftp://a:{SECRET}@127.0.0.1/a.npy"):
        assert main(["inspect", wrong]) and main(["build", "--from", wrong, "--output", "a.h5"])
    for text in map(str, [*texts, capsys.readouterr()]):
        assert SECRET not in text and KEY not in text


def test_a_pickle_finds_its_keys_in_the_environment_or_says_that_it_lacks_them(
    bucket, address, monkeypatch
):
    script = """import os, pickle, sys
stored = sys.stdin.buffer.read()
try:
    pickle.loads(stored).read([1])
except PermissionError as error:
    print(error)
os.environ.update(AWS_ACCESS_KEY_ID=sys.argv[1], AWS_SECRET_ACCESS_KEY=sys.argv[2])
print(pickle.loads(stored).read([1])["features"][0, 0])"""
    command, stored = (
        [sys.executable, "-c", script, KEY, SECRET],
        pickle.dumps(bucket.open(address)),
    )
    output = subprocess.run(command, input=stored, capture_output=True, check=True).stdout.decode()
    assert "A pickle holds no keys, and this one needs 'access_key_id', 'secret_access" in output
    assert output.endswith("100.0\n")


@pytest.mark.parametrize(
    "method", sorted({"fork", "spawn"} & {*multiprocessing.get_all_start_methods()})
)
@pytest.mark.timeout(60)
def test_worker_processes_read_after_the_parent_has(bucket, tmp_path, method):
    dataset = bucket.open(bucket.upload(write(tmp_path, "lzf-h5")))
    stream = streams.Stream(dataset, streams.Shuffled(200, 50))
    expected = [batch["features"] for batch in streams.Loader(stream, seed=1)]
    found = [b["features"] for b in streams.Loader(stream, seed=1, workers=1, processes=method)]
    np.testing.assert_array_equal(found, expected)


def test_a_damaged_or_unwritable_cache_only_takes_longer(bucket, address, tmp_path, monkeypatch):
    bucket.open(address).whole("targets")
    for file in filter(lambda path: path.is_file(), cache_folder().rglob("*")):
        file.write_bytes(file.read_bytes()[:-1])
    np.testing.assert_array_equal(bucket.open(address).whole("targets"), TARGETS)
    monkeypatch.setenv("STREAMS_CACHE", str(tmp_path / "rows.npz" / "below a file"))
    np.testing.assert_array_equal(bucket.open(address).whole("targets"), TARGETS)


def test_an_unknown_option_is_named(bucket, address):
    bucket.options["regoin"] = "north"
    with pytest.raises(ValueError, match=r"storage_options= doesn't suit s3://bucket.*regoin"):
        bucket.open(address)


def ending_of(program):
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=30)
    return done.returncode, done.stdout.decode().strip(), done.stderr.decode()


def test_python_ends_cleanly_after_a_fault_while_hdf5_opens(bucket, tmp_path):
    bucket.upload(write(tmp_path, "gzip-h5"))
    bucket.proxy.faults = lambda request: None if request.headers["range"] == "bytes=0-0" else "403"
    program = f"""
from streams.formats.hdf5.files import open_file
from streams.formats.remote import Address
try:
    open_file(Address.of({bucket.web + "/rows.h5"!r}, None, {{}}))
except PermissionError:
    print("refused")
"""
    assert ending_of(program) == (0, "refused", "")


@pytest.mark.parametrize("name", ["rows.h5", "rows.parquet"])
def test_python_ends_cleanly_while_a_library_decodes_ahead(bucket, tmp_path, name):
    rows = np.random.default_rng(0).integers(9, size=(20_000, 1000), dtype=np.uint8)
    with h5py.File(tmp_path / "rows.h5", "w") as file:
        file.create_dataset("features", data=rows, chunks=(8, 1000), compression="lzf")
    table = pa.table({"features": pa.FixedSizeListArray.from_arrays(rows.ravel(), 1000)})
    pq.write_table(table, tmp_path / "rows.parquet", row_group_size=200)
    bucket.upload(tmp_path / name)
    program = f"""
import streams
pool = streams.open_dataset({f"{bucket.web}/{name}"!r})
batches = iter(streams.Loader(streams.Stream(pool, streams.Sequential(len(pool), 1))))
print(next(batches)["features"].shape)
"""
    assert [ending_of(program) for _ in range(3)] == [(0, "(1, 1000)", "")] * 3


def test_a_handler_at_exit_is_not_left_waiting_for_h5py(tmp_path):
    with h5py.File(tmp_path / "rows.h5", "w") as file:
        file.create_dataset(
            "features", data=np.ones((4000, 500)), chunks=(8, 500), compression="lzf"
        )
    program = f"""
import atexit
from streams import sampling, semi_supervised

@atexit.register
def last_words():
    try:
        list(data.train)
    except RuntimeError:
        print("refused")

labeled, order = {{"features": [[0.0] * 500] * 2, "targets": [0, 1]}}, sampling.by_block(2**20)
data = semi_supervised(labeled, unlabeled={str(tmp_path / "rows.h5")!r}, unlabeled_sampling=order)
"""
    assert ending_of(program) == (0, "refused", "")
