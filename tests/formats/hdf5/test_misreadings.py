"""Files whose stored numbers are not their rows, and refusals that name the true cause."""

import os
import re
import shlex
import subprocess
import sys
from unittest import mock

import h5py
import numpy as np
import pytest
import scipy.sparse

import streams
from streams import open_dataset
from streams.cli import main
from streams.errors import hearing
from tests.formats.hdf5.helpers import flip_a_bit, numbered, numbers, write


def netcdf():
    with mock.patch.dict(os.environ):  # It points HDF5_PLUGIN_PATH at filters that h5py can't use.
        import netCDF4
    return netCDF4


def write_netcdf(path, dtype="i2", fill=None, **attributes):
    with netcdf().Dataset(path, "w") as file:
        file.createDimension("time", 4), file.createDimension("place", 3)
        variable = file.createVariable("kelvin", dtype, ("time", "place"), fill_value=fill)
        variable.setncatts(attributes)
        variable[:] = 261
    return path


@pytest.mark.parametrize("one_row_per_file", [None, True])
@pytest.mark.parametrize("name", ["scale_factor", "add_offset", "missing_value", "_FillValue"])
def test_packed_values_warn_once_and_name_the_attribute(tmp_path, name, one_row_per_file):
    given = {"fill" if name == "_FillValue" else name: np.int16(9)}
    files = [write_netcdf(tmp_path / f"{n}.nc", **given) for n in range(3)]
    with pytest.warns(UserWarning, match=f"'kelvin' in .*0.nc. has {name}=9") as caught:
        open_dataset(files, one_row_per_file=one_row_per_file)
    assert len(caught) == 1


def test_attributes_that_change_nothing_give_no_warning(tmp_path):
    path = write_netcdf(tmp_path / "a.nc", "f4", np.nan, scale_factor=1.0, add_offset=0.0)
    with hearing() as heard:
        open_dataset(path)
    assert heard == []


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"])
@pytest.mark.parametrize("values", [np.arange(50) % 3, np.arange(50) * 1.5])
def test_labels_that_netcdf_left_unwritten_warn_and_can_be_left_out(tmp_path, dtype, values):
    with netcdf().Dataset(tmp_path / "a.nc", "w") as file:
        file.createDimension("row", 60), file.createDimension("place", 3)
        file.createVariable("X", "f4", ("row", "place"))[:] = 1
        file.createVariable("y", dtype, ("row",))[:50] = values
    rows = open_dataset(tmp_path / "a.nc")
    with pytest.warns(UserWarning, match="in 10 rows from row 50") as caught:
        streams.select(rows, labeled=None)
    marker = int(re.search(r"no_label=(-?\d+)", str(caught[0].message))[1])
    assert streams.select(rows, labeled=None, no_label=marker).labeled.tolist() == [*range(50)]


MATRIX = scipy.sparse.csr_matrix(np.eye(6))


@pytest.mark.parametrize("labels", [{}, {"y": np.arange(6)}])
@pytest.mark.parametrize(
    "names",
    [
        ["matrix/data", "matrix/indices", "matrix/indptr"],
        ["data", "indices", "indptr"],
        ["X_data", "X_indices", "X_indptr"],
        ["X/data", "X/ir", "X/jc"],
        ["counts/x", "counts/i", "counts/p"],
    ],
)
def test_the_parts_of_a_sparse_matrix_are_never_features(tmp_path, names, labels):
    arrays = dict(zip(names, (MATRIX.data, MATRIX.indices, MATRIX.indptr), strict=True))
    path = write(tmp_path / "a.h5", arrays | labels)
    for sources in (None, {"features": names[0]}, {"features": names[1]}):
        with pytest.raises(ValueError, match="part of a sparse matrix"):
            open_dataset(path, sources=sources)


def write_virtual(folder, count):
    layout = h5py.VirtualLayout((count, 2), "f4")
    for row in range(count):
        write(folder / f"{row}.h5", {"X": numbered(1, 2, start=row + 1)})
        layout[row : row + 1] = h5py.VirtualSource(f"{row}.h5", "X", (1, 2))
    with h5py.File(folder / "all.h5", "w") as file:
        file.create_virtual_dataset("X", layout)
    return folder / "all.h5"


@pytest.mark.parametrize(("count", "others"), [(150, 0), (60, 70), (60, 0)])
def test_a_virtual_array_never_reads_zeros_for_want_of_descriptors(tmp_path, count, others):
    code = (
        "import os, resource, sys, streams\n"
        "resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))\n"
        "dataset = streams.open_dataset(sys.argv[1])\n"
        f"held = [os.dup(1) for _ in range({others})]\n"
        "try: print(dataset.whole('features').all())\n"
        "except OSError as error: print(error)"
    )
    command = [sys.executable, "-c", code, write_virtual(tmp_path, count)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    expected = "limit on open files is 100" if count + others > 100 else "True"
    assert expected in done.stdout + done.stderr


def test_a_virtual_file_is_read_behind_a_symbolic_link(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link.h5").symlink_to(write_virtual(tmp_path / "real", 3))
    assert numbers(open_dataset(tmp_path / "link.h5").whole("features")) == [1, 2, 3]


def test_a_file_that_is_open_with_other_options_is_not_called_damaged(tmp_path):
    path = write(tmp_path / "a.h5", {"X": numbered(2, 2)})
    with (
        h5py.File(path, locking=False),
        pytest.raises(OSError, match=r"open already.*locking=False"),
    ):
        open_dataset(path)


@pytest.mark.parametrize("spoil", [str, os.remove, lambda path: os.utime(path, (1, 1))])
def test_escape_characters_in_a_name_stay_text_while_reading(tmp_path, spoil):
    path = write(tmp_path / "\x1b[2Ja.h5", {"X": numbered(4, 30)}, chunks=(1, 30), compression=1)
    flip_a_bit(path, "X", (3, 0))
    dataset = open_dataset(path)
    spoil(path)
    with pytest.raises(OSError, match=r"^[^\x1b]*\\x1b\[2Ja[^\x1b]*$"):
        dataset.read([3])


@pytest.mark.parametrize("command", ["inspect", "repack --output new.h5"])
@pytest.mark.parametrize("arrays", [None, {"X": numbered(2, 2), "y": [1]}, {"a": [1], "b": [1]}])
def test_escape_characters_in_a_name_stay_text_in_commands(tmp_path, capsys, command, arrays):
    path = tmp_path / "\x1b[2Ja.h5"
    write(path, arrays) if arrays else path.touch()
    main([*command.split(), str(path)])
    printed = "".join(capsys.readouterr())
    assert ("\x1b" in printed, r"\x1b" in printed) == (False, True)


def test_a_file_with_only_a_test_split_gives_the_calls_that_work(tmp_path, capsys):
    path = write(tmp_path / "a.h5", {"X_test": numbered(8, 2), "y_test": np.arange(8) % 2})
    for call in (open_dataset, streams.semi_supervised):
        with pytest.raises(KeyError, match=r"open_dataset\(.*, 'test'\)"):
            call(path)
    assert len(streams.semi_supervised(open_dataset(path, "test"), batch_size=2).dataset) == 8
    select = ["select", str(path), "--labeled", "4", "--output", str(tmp_path / "rows.json")]
    assert main(select) == 1
    flags = shlex.split(capsys.readouterr().err.rpartition("add: ")[2])
    assert main(select + flags) == main(["preview", str(path), "--labeled", "4", *flags]) == 0
