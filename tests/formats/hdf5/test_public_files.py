"""Files that other people's programs wrote."""

import h5py
import hdf5plugin  # noqa: F401  (It gives h5py the filter of one file.)
import numpy as np
import pytest
import scipy.sparse

from streams.formats.hdf5.contents import contents
from streams.formats.hdf5.store import open_hdf5
from streams.spec import texts

PBMC = "10x_pbmc68k_reduced_2025.h5ad"
OPENS = {
    "array_mdatom.h5": "arr",
    "ecoli.hdf5": "X",
    "iris.hdf5": "X",
    "optdigits.tes.hdf5": "X",
    "optdigits.tra.hdf5": "X",
    "satimage.trn.hdf5": "X",
    "slink.h5": "arr",
    "smpl_enum.h5": "EnumTest",
    "smpl_f64be.h5": "TestArray",
    "test_szip.h5": "dset_szip",
}
REFUSED = {
    PBMC: "ambiguous.*obs/bulk_labels",
    "blosc_bigendian.h5": "ambiguous.*'i8'",
    "elink.h5": "holds no arrays",
    "elink2.h5": "holds no arrays",
    "flavored_vlarrays-format1.6.h5": "ambiguous.*'vlarray2'",
    "scalar.h5": r"no array with a row.*\(\) text",
    "smpl_compound_chunked.h5": "ambiguous.*'CompoundChunked/d_name'",
}


@pytest.fixture
def folder(shared):
    return shared / "reference" / "public-files"


@pytest.mark.parametrize("name", OPENS)
def test_a_file_with_plain_features_opens_as_it_is(folder, name):
    dataset = open_hdf5(folder / name)
    with h5py.File(folder / name) as file:
        np.testing.assert_array_equal(dataset.whole("features"), file[OPENS[name]][()])
        assert ("targets" in dataset.sources) == ("y" in file)


@pytest.mark.parametrize("name", REFUSED)
def test_any_other_says_what_it_holds(folder, name):
    with pytest.raises(ValueError, match=REFUSED[name]):
        open_hdf5(folder / name)


def as_h5py_reads(file, entry):
    if entry.kind == "sparse":
        parts = tuple(file[entry.path][part][()] for part in ("data", "indices", "indptr"))
        return scipy.sparse.csr_matrix(parts, entry.shape).toarray()
    if entry.kind == "field":
        table = entry.path
        while not isinstance(file.get(table), h5py.Dataset):
            table = table.rpartition("/")[0]
        values = file[table][()][entry.path[len(table) + 1 :]]
    else:
        values = file[entry.path + "/codes" * (entry.kind == "categorical")][()]
    return texts(values) if entry.is_text and values.dtype == object else values


@pytest.mark.parametrize("name", [*OPENS, *REFUSED])
def test_every_array_reads_as_in_h5py_when_it_is_named(folder, name):
    with h5py.File(folder / name) as file:
        for entry in contents(file):
            if not entry.shape:
                with pytest.raises(ValueError, match="single value"):
                    open_hdf5(folder / name, sources={"it": entry.path})
                continue
            expected = as_h5py_reads(file, entry)
            rows = np.random.default_rng(0).integers(len(expected), size=20)
            batch = open_hdf5(folder / name, sources={"it": entry.path}).read(rows)["it"]
            for row, found in zip(rows, batch, strict=True):
                np.testing.assert_array_equal(found, expected[row], entry.path)


def test_a_real_h5ad_gives_the_names_of_its_cell_types(folder):
    dataset = open_hdf5(folder / PBMC, sources={"features": "raw/X", "targets": "obs/bulk_labels"})
    assert (len(dataset), dataset.spec["features"].shape) == (700, (765,))
    assert dataset.spec["targets"].class_names[-1] == "Dendritic"
