import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import servers

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")

# The tests' models are tiny, and PyTorch's threads would spin for minutes on a busy machine.
os.environ.setdefault("OMP_NUM_THREADS", "1")

ROOT = Path(__file__).resolve().parent.parent


@pytest.fixture(scope="session", autouse=True)
def _private_folders(tmp_path_factory):
    """No test reads or fills the user's data and cache folders."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STREAMS_DATA", str(tmp_path_factory.mktemp("data")))
        patch.setenv("STREAMS_CACHE", str(tmp_path_factory.mktemp("cache")))
        for name in ("FUEL_DATA_PATH", "STREAMS_MEMORY_MB", "WORLD_SIZE"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(scope="session")
def shared():
    """The folder beside the checkout that holds MNIST and other people's HDF5 files."""
    folder = ROOT.parent / "shared"
    if not (folder / "reference").is_dir():
        reason = f"needs MNIST and the public HDF5 files in {folder}"
        if os.environ.get("CI") == "true":
            pytest.fail(reason)
        pytest.skip(reason)
    return folder


@pytest.fixture(scope="session")
def recorded():
    """The folder of files and outputs recorded from Fuel 0.2.0 and the original code."""
    return ROOT / "tests" / "recorded"


@pytest.fixture(scope="session", params=["own", pytest.param("real", marks=pytest.mark.remote)])
def server(request, tmp_path_factory):
    """An S3 server on loopback: the tests' own and, in `make test-remote`, SeaweedFS."""
    if sys.version_info < (3, 11):
        pytest.skip("obstore needs Python 3.11.")
    kind = servers.FolderServer if request.param == "own" else servers.SeaweedFS
    with kind(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def proxy(server):
    """The way to `server`, which counts requests and injects faults."""
    with servers.Proxy(server) as proxy:
        yield proxy
