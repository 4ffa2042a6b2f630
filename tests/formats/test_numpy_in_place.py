"""NumPy files and folders, opened where they lie."""

import zipfile

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse

import streams
from streams import open_dataset
from streams.formats import npy

pytestmark = pytest.mark.filterwarnings("error")

X = np.arange(60, dtype="f4").reshape(12, 5)
Y = np.arange(12) % 3
SPARSE = np.where(X % 4 == 1, X, 0)
ROWS = [5, 1, 5, 11, 0]


def features(dataset, rows=ROWS):
    batch = dataset.read(rows)["features"]
    assert batch.flags.c_contiguous and batch.flags.writeable and batch.dtype.isnative
    return batch.tolist()


def folder(path, **arrays):
    for name, array in arrays.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        if scipy.sparse.issparse(array):
            scipy.sparse.save_npz(path / name, array)
        else:
            np.save(path / f"{name}.npy", array)
    return path


@pytest.mark.parametrize("budget", ["0", "64"])
@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
@pytest.mark.parametrize("stored", [X, np.asfortranarray(X), X.astype(">f4"), X.reshape(12, 1, 5)])
def test_any_layout_gives_the_same_rows(tmp_path, monkeypatch, budget, save, stored):
    monkeypatch.setenv("STREAMS_MEMORY_MB", budget)
    save(tmp_path / "a", stored)
    dataset = open_dataset(next(tmp_path.iterdir()))
    assert features(dataset) == stored[ROWS].tolist()
    is_mapped = save is not np.savez_compressed and stored.flags.c_contiguous
    assert dataset.storage("features").startswith("memory map") == is_mapped


def test_splits_classes_columns_and_rows_are_found_by_name(tmp_path):
    cells = [f"r{n}" for n in range(12)]
    lists = {"class_names": ["a", "b", "c"], "feature_names": list("vwxyz")}
    train = {"X_train": X, "y_train": Y, "row_names_train": cells}
    np.savez(tmp_path / "a.npz", **train, X_val=X[:4] + 1, y_val=Y[:4], **lists, version=3)
    dataset = open_dataset(tmp_path / "a.npz")
    assert dataset.spec["targets"].class_names == ("a", "b", "c")
    assert (dataset.spec["features"].columns, dataset.names) == (tuple("vwxyz"), cells)
    assert features(dataset.split("valid"), [3]) == [(X[3] + 1).tolist()]
    both = open_dataset(tmp_path / "a.npz", ["train", "valid"])
    assert (len(both), both.sources) == (16, ("features", "targets"))


def test_names_takes_an_array_out_of_the_sources_in_every_split(tmp_path):
    np.savez(tmp_path / "a.npz", x_train=X, id_train=Y + 10 * X[:, 0], x_test=X[:2], id_test=[7, 8])
    test = open_dataset(tmp_path / "a.npz", "test", names="id")
    assert (test.sources, test.names) == (("features",), ["7", "8"])
    with pytest.raises(ValueError, match="names='x_train' gives 12 rows of"):
        open_dataset(tmp_path / "a.npz", names="x_train", sources=["features"])
    with pytest.raises(KeyError, match="Did you mean 'id'"):
        open_dataset(tmp_path / "a.npz", names="ids")


def test_opening_and_selecting_unzip_no_features(tmp_path, monkeypatch):
    np.savez_compressed(tmp_path / "a.npz", X=X, y=Y)
    scanned, blocks = [], npy.Member.blocks
    monkeypatch.setattr(npy.Member, "blocks", lambda m: scanned.append(m.name) or blocks(m))
    dataset = open_dataset(tmp_path / "a.npz")
    streams.select(dataset, labeled=6)
    assert set(scanned) == {"y.npy"}
    for _ in range(3):
        dataset.read(ROWS)
    assert scanned.count("X.npy") == 1


@pytest.mark.parametrize(("save", "prefix"), [(np.save, ""), (np.savez_compressed, "arr_0/")])
def test_a_structured_array_is_a_table_of_fields(tmp_path, save, prefix):
    table = np.zeros(12, [("id", "U3"), ("age", "u1"), ("mass", ">f4"), ("label", "i2")])
    table["id"], table["age"], table["mass"], table["label"] = range(12), Y + 40, X[:, 0], Y
    save(tmp_path / "a", table)
    [path] = tmp_path.iterdir()
    with pytest.raises(ValueError, match=rf"'features': \['{prefix}age', '{prefix}mass'\]"):
        open_dataset(path)
    sources = {"features": [f"{prefix}age", f"{prefix}mass"], "targets": f"{prefix}label"}
    dataset = open_dataset(path, sources=sources, names=f"{prefix}id")
    assert features(dataset, [4]) == [[41, 20]]
    assert (dataset.spec["features"].columns, dataset.names[11]) == (("age", "mass"), "11")


def test_labels_may_be_one_row(tmp_path):
    np.savez(tmp_path / "a.npz", X=X, y=Y[None])
    assert open_dataset(tmp_path / "a.npz").read([2, 4])["targets"].tolist() == [[2], [1]]


class Trap:
    def __reduce__(self):
        return pytest.fail, ("It was unpickled.",)


def test_objects_are_refused_only_where_they_are_wanted(tmp_path):
    np.savez(tmp_path / "a.npz", X=X, y=np.array([Trap()] * 12), notes={"a": Trap()})
    with pytest.raises(ValueError, match=r"'y' in .*a\.npz holds pickled Python objects"):
        open_dataset(tmp_path / "a.npz")
    assert features(open_dataset(tmp_path / "a.npz", sources=["features"])) == X[ROWS].tolist()


@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
def test_a_cut_off_file_is_refused_by_name(tmp_path, save):
    save(tmp_path / "a", X)
    [path] = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ValueError, match=r"a\.np. is cut off or damaged"):
        open_dataset(path)


def test_members_are_mapped_whoever_zipped_them(tmp_path):
    folder(tmp_path, X=X, y=Y)
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.write(tmp_path / "X.npy", "données/X.npy")
        archive.writestr("__MACOSX/données/._X.npy", "junk")
    assert features(open_dataset(tmp_path / "a.npz")) == X[ROWS].tolist()


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("kind", ["csr_matrix", "csc_array", "coo_array"])
def test_scipys_own_files_stay_sparse(tmp_path, kind, compressed):
    scipy.sparse.save_npz(tmp_path / "a.npz", getattr(scipy.sparse, kind)(SPARSE), compressed)
    dataset = open_dataset(tmp_path / "a.npz")
    assert (features(dataset), dataset.sources) == (SPARSE[ROWS].tolist(), ("features",))
    assert "sparse" in dataset.storage("features")


@pytest.mark.parametrize("kind", ["bsr", "dia"])
def test_other_sparse_formats_are_never_read_as_their_values(tmp_path, kind):
    scipy.sparse.save_npz(tmp_path / "a.npz", scipy.sparse.csr_matrix(SPARSE).asformat(kind))
    with pytest.raises(ValueError, match=f"format '{kind}'.*tocsr"):
        open_dataset(tmp_path / "a.npz")


def parts_of(matrix, prefix):
    return {prefix + part: getattr(matrix, part) for part in ("data", "indices", "indptr", "shape")}


@pytest.mark.parametrize("prefix", ["", "X_", "attr_", "matrix."])
@pytest.mark.parametrize("kind", ["csr_matrix", "csc_matrix"])
def test_sparse_parts_go_with_the_labels_beside_them(tmp_path, prefix, kind):
    np.savez(tmp_path / "a.npz", **parts_of(getattr(scipy.sparse, kind)(SPARSE), prefix), labels=Y)
    dataset = open_dataset(tmp_path / "a.npz")
    assert (features(dataset), dataset.sources) == (SPARSE[ROWS].tolist(), ("features", "targets"))


def test_a_graph_beside_the_features_is_a_source_only_if_it_is_named(tmp_path):
    graph = parts_of(scipy.sparse.csr_matrix(np.eye(12)), "adj_") | {"adj_format": "csr"}
    np.savez(tmp_path / "a.npz", X=X, **graph)
    assert open_dataset(tmp_path / "a.npz").sources == ("features",)
    assert open_dataset(tmp_path / "a.npz", sources=["adj"]).read([3])["adj"].argmax() == 3


def test_a_square_matrix_without_its_format_is_not_guessed(tmp_path):
    np.savez(tmp_path / "a.npz", **parts_of(scipy.sparse.csc_matrix(SPARSE[:5]), ""))
    with pytest.raises(ValueError, match="don't tell CSR from CSC"):
        open_dataset(tmp_path / "a.npz")


@pytest.mark.parametrize(
    "names",
    [
        "X_train y_train X_test y_test",
        "train/images train/labels test/images test/labels",
        "trainX trainY testX testY",
    ],
)
def test_a_folders_files_are_arrays_by_their_names(tmp_path, names):
    folder(tmp_path, **dict(zip(names.split(), [X, Y, X[:3] + 1, Y[:3]], strict=True)))
    (tmp_path / "README.txt").write_text("Twelve rows.")
    data = streams.semi_supervised(tmp_path, labeled=6, batch_size=3)
    assert next(iter(data.test))["features_labeled"].tolist() == (X[:3] + 1).tolist()


def test_a_folder_may_hold_a_sparse_matrix_and_be_asked_by_file_names(tmp_path):
    folder(tmp_path, tfidf=scipy.sparse.csr_matrix(SPARSE), topic=Y, year=Y + 2000)
    dataset = open_dataset(tmp_path, sources={"features": "tfidf.npz", "targets": "topic.npy"})
    assert (features(dataset), dataset.whole("targets").tolist()) == (
        SPARSE[ROWS].tolist(),
        Y.tolist(),
    )


@pytest.mark.parametrize(
    ("x", "y"),
    [
        ("X_part{}", "y_part{}"),
        ("shard-{}/data", "shard-{}/labels"),
        ("train-{:05}-of-00012", "train-labels-{:05}-of-00012"),
    ],
)
def test_files_that_say_they_are_parts_follow_each_other_by_number(tmp_path, x, y):
    for n in range(12):
        folder(tmp_path, **{x.format(n): X[n : n + 1], y.format(n): Y[n : n + 1]})
    dataset = open_dataset(tmp_path)
    assert (features(dataset), dataset.whole("targets").tolist()) == (X[ROWS].tolist(), Y.tolist())


def test_merely_numbered_files_need_a_pattern_which_keeps_the_splits_apart(tmp_path):
    folder(tmp_path, X_2=X[:7], y_2=Y[:7], X_10=X[7:], y_10=Y[7:], X_test_0=X[:2], y_test_0=Y[:2])
    with pytest.raises(ValueError, match=r"may be parts.*sources=\{'features': 'X_\*', ") as caught:
        open_dataset(tmp_path)
    data = streams.semi_supervised(tmp_path, sources=caught.value.sources, batch_size=2)
    assert data.dataset.whole("features").tolist() == X.tolist()
    assert next(iter(data.test))["targets_labeled"].tolist() == [0, 1]


def test_files_that_may_each_be_one_example_are_not_joined(tmp_path):
    folder(tmp_path, **{f"img_{n}": X for n in range(3)})
    with pytest.raises(ValueError, match="If each is one example"):
        open_dataset(tmp_path)
    assert len(open_dataset(tmp_path / "*.npy")) == 36


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"X_part0": X, "X_part1": X, "y_part0": Y, "y_part2": Y}, "'X_part1'.*with 'y_part2'"),
        ({"X_part0": X, "X_part1": X[:2], "y_part0": Y[:2], "y_part1": Y}, "would go with"),
        ({"part0": X, "part1": X[:0]}, "'part1' in .* is empty"),
        ({"part0": X, "part1": X[:, :2]}, "'part1' in "),
        ({"a-0-of-3": X, "a-2-of-3": X}, "2 of the 3 parts"),
    ],
)
def test_parts_that_dont_go_together_are_refused_by_name(tmp_path, arrays, message):
    with pytest.raises(ValueError, match=message):
        open_dataset(folder(tmp_path, **arrays))


def test_a_part_without_labels_is_not_silently_a_class_beside_another_marker(tmp_path):
    files = [tmp_path / "a.npz", tmp_path / "b.npy"]
    np.savez(files[0], X=np.zeros((9, 2)), y=np.array([0, 1, 255] * 3, "u1"))
    np.save(files[1], np.zeros((4, 2)))
    dataset = open_dataset(files)
    with pytest.warns(UserWarning, match="-1 counts as a class.* part without labels"):
        streams.select(dataset, labeled=None, no_label=255)
    assert len(streams.select(dataset, labeled=None, no_label=[255, -1]).labeled) == 6


def test_only_an_hdf5_file_is_told_to_link_to_its_features(tmp_path):
    np.savez(tmp_path / "labels.npz", y=np.arange(3))
    with h5py.File(tmp_path / "labels.h5", "w") as file:
        file["y"] = np.arange(3)
    for name, way_out in {"labels.npz": "save them in one", "labels.h5": "ExternalLink"}.items():
        with pytest.raises(ValueError, match=way_out):
            streams.open_dataset(tmp_path / name)


@pytest.mark.parametrize("name", ["rows.npz", "rows.mat"])
def test_a_loaded_matrix_is_the_same_rows_by_any_path(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    scipy.sparse.save_npz("rows.npz", scipy.sparse.coo_matrix(SPARSE))
    scipy.io.savemat("rows.mat", {"X": scipy.sparse.csc_matrix(SPARSE), "y": Y[:, None]})
    columns = [open_dataset(path).stored_column("features") for path in (name, tmp_path / name)]
    assert len({column.address(np.arange(3))[0] for column in columns}) == 1
