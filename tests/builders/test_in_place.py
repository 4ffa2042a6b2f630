import io
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import streams
from streams.builders import convert
from streams.cli import main
from streams.formats import blocks
from tests.builders.helpers import peak_bytes, provenance

pytestmark = pytest.mark.filterwarnings("error")
X = np.arange(12, dtype=np.float32).reshape(6, 2)
VISITS = pd.DataFrame(
    {
        "visit": [f"00{n}" for n in range(6)],
        "patient": list("ppqqrr"),
        "age": [30, None, 50, 60, 70, 80],
        "city": ["Oslo", "Rom", None, "Oslo", "Bonn", "Rom"],
        "kind": ["ill", "well", None, "ill", "well", "ill"],
    }
)


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def built(arguments):
    assert main(["build", "--output", "out.hdf5", "--from", *arguments.split()]) == 0
    return streams.open_dataset("out.hdf5")


def assert_same(found, wanted):
    def names(dataset):
        return {
            s: (r.columns, r.class_names, r.categories, r.kind, r.rate, r.hidden)
            for s, r in dataset.spec.items()
        }

    assert names(found) == names(wanted)
    assert list(found.names or ()) == list(wanted.names or ())
    for source in wanted.sources:
        np.testing.assert_equal(list(found.whole(source)), list(wanted.whole(source)))


def halves(suffix, write):
    for n in range(2):
        write(VISITS[3 * n : 3 * n + 3], f"part-{n}.{suffix}")


WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "csv.gz": lambda frame, path: frame.to_csv(path, index=False),
    "parquet": lambda frame, path: frame.to_parquet(path, index=False),
    "feather": lambda frame, path: frame.reset_index(drop=True).to_feather(path),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
}


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("given", ["part-*.@", "part-{0..1}.@", "part-0.@ part-1.@", "."])
def test_the_parts_of_a_table_keep_their_gaps_categories_and_names(suffix, given):
    halves(suffix, WRITERS[suffix])
    found = built(f"{given.replace('@', suffix)} --target kind --keep patient --names visit")
    sources = {"features": ..., "targets": "kind", "patient": "patient"}
    assert_same(found, streams.open_dataset(VISITS, sources=sources, names="visit"))


def test_a_csv_keeps_the_rules_of_a_build_until_a_flag_says_otherwise(capsys):
    VISITS.to_csv("t.csv", index=False)
    drops = "--drop visit --drop patient"
    assert main(f"build --from t.csv --output o --target kind --drop city {drops}".split()) == 1
    assert "the cell is empty" in (error := capsys.readouterr().err) and "--table" in error
    found = built(f"t.csv --table --target kind {drops}")
    sources = {"features": ["age", "city"], "targets": "kind"}
    assert_same(found, streams.open_dataset(VISITS, sources=sources))
    assert_same(built("t.csv --source features=age --source features=city --target kind"), found)
    assert built(f"t.csv --table --drop kind {drops}").sources == ("categories", "features")


@pytest.mark.parametrize("labels", [{}, {"label": [0, 1, 0, 1, 0, 1]}])
def test_a_table_finds_its_labels_by_name_or_is_a_pool(labels):
    pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "site": 7, **labels}).to_csv("t.csv", index=False)
    assert_same(built("t.csv --table"), streams.open_dataset("t.csv"))
    found = built("t.csv --keep site")
    assert set(found.sources) == {"features", "site", *["targets"] * len(labels)}
    np.testing.assert_array_equal(found.whole("features"), X)


def test_splits_get_one_coding_and_one_without_labels_is_kept():
    Path("data").mkdir()
    frame = VISITS[["age", "city", "kind"]]
    frame[:2].to_csv("data/train.csv", index=False)
    frame[3:].iloc[:, ::-1].to_csv("data/test.csv", index=False)
    frame[2:5].drop(columns="kind").to_csv("data/unlabeled.csv", index=False)
    built("data --target kind")
    test, pool = (streams.open_dataset("out.hdf5", split) for split in ("test", "unlabeled"))
    [cities] = test.spec["categories"].categories
    assert [cities[code] for [code] in test.whole("categories")] == ["Oslo", "Bonn", "Rom"]
    assert (len(pool), set(pool.sources)) == (3, {"features", "categories"})


def test_a_frame_is_converted_with_what_its_sources_declare():
    sources = {"features": ["age"], "truth": streams.Source("kind", hidden=True)}
    frame = VISITS.set_index("visit")
    path = convert(frame, "new/", sources=sources)
    assert_same(streams.open_dataset(path), streams.open_dataset(frame, sources=sources))
    assert provenance(path)["options"]["sources"]["features"] == ["age"]


def test_a_column_of_dates_is_kept():
    Path("t.csv").write_text("a,day\n1,2024-02-29\n2,\n")
    assert built("t.csv --keep day").whole("day").astype(str).tolist() == ["2024-02-29", "NaT"]


def arrays():
    for n in range(2):
        np.savez(f"{n}.npz", a=X + n, b=np.arange(6) % 2)
    return "*.npz", {"sources": {"features": "a", "targets": "b"}}, "--features a --target b"


def matlab():
    from scipy.io import savemat

    savemat("d.mat", {"X": X, "y": np.arange(6)[:, None] % 2})
    return "d.mat", {}, ""


def zarr_store():
    import zarr

    zarr.save("d.zarr", X=X, y=np.arange(6) % 2)
    return "d.zarr", {}, ""


def cells():
    import anndata
    from scipy.sparse import csr_matrix

    for n, genes in enumerate([["a", "b"], ["b", "c"]]):
        obs = pd.DataFrame(
            {"t": pd.Categorical(list("TB"[n:] * 6)[:6])}, [f"c{n}{r}" for r in range(6)]
        )
        anndata.AnnData(csr_matrix(X), obs, pd.DataFrame(index=genes)).write_h5ad(f"{n}.h5ad")
    options = {"sources": {"features": "X", "targets": "obs/t"}, "join": "inner"}
    return "*.h5ad", options, "--source features=X --source targets=obs/t --join inner"


def shards():
    for n in range(2):
        with tarfile.open(f"s-{n}.tar", "w") as tar:
            for row in range(3):
                np.save(stream := io.BytesIO(), X[row] + n)
                for end, data in {"npy": stream.getvalue(), "cls": b"%d" % row}.items():
                    (member := tarfile.TarInfo(f"k{n}{row}.{end}")).size = len(data)
                    tar.addfile(member, io.BytesIO(data))
    return "s-{0..1}.tar", {}, ""


def sounds():
    import soundfile

    for n, word in enumerate(["no", "yes"]):
        Path("clips", word).mkdir(parents=True)
        soundfile.write(f"clips/{word}/{n}.wav", np.linspace(0, 0.5, 20 + n), 8000)
    return "clips", {}, ""


def indexed():
    sounds()
    Path("list.txt").write_text("yes/1.wav on\nno/0.wav off\n")
    return "clips", {"index": "list.txt"}, "--index list.txt"


@pytest.mark.parametrize("write", [arrays, matlab, zarr_store, cells, shards, sounds, indexed])
def test_what_opens_in_place_is_written_as_it_opens(write):
    given, options, flags = write()
    assert_same(built(f"{given} {flags}"), streams.open_dataset(given, **options))
    assert all(digest.startswith("md5:") for digest in provenance("out.hdf5")["inputs"].values())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("part-*.csv --target knid", "Did you mean 'kind'"),
        ("part-*.csv --target kind --keep nurse", "no column 'nurse'"),
        ("part-*.csv --target kind --drop nurse", "no column 'nurse'"),
        ("part-*.csv --keep patient visit", "Pass --keep patient --keep visit"),
        ("part-*.csv --size 8", "--size doesn't apply"),
        ("part-*.csv --output part-1.csv", "also an input"),
        (". --output part-1.csv", "also an input"),
        ("*.tsv", "No file matches"),
        ("part-0.csv absent.csv", "There is no absent.csv"),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(capsys, arguments, message):
    halves("csv", WRITERS["csv"])
    assert main(["build", "--output", "o", "--from", *arguments.split()]) == 1
    assert message in capsys.readouterr().err and not Path("o").exists()


def test_arrays_need_both_sources_named():
    arrays()
    with pytest.raises(ValueError, match="is no table, so say where each of its sources lies"):
        convert("*.npz", "o", target="b")


def test_a_published_name_may_follow_the_folder(capsys):
    assert main(["build", "--from", "absent", "mnist"]) == 1
    assert "There is no absent" in capsys.readouterr().err
    assert main(["build", "--from", ".", "mnist"]) == 1
    assert "which mnist needs" in capsys.readouterr().err


def test_memory_does_not_grow_with_a_tables_rows(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1 << 16)
    monkeypatch.setattr("streams.formats.text._SAMPLE_BYTES", 1 << 10)

    def peak(count):
        Path("t.csv").write_text("a,b,c,d,label\n" + "1.5,,3,4,u\n" * count)
        return peak_bytes(lambda: convert("t.csv", "o", table=True))

    peak(10)
    assert peak(20_000) < 1.3 * peak(5000)


@pytest.mark.parametrize("is_all_sparse", [True, False])
def test_sparse_rows_are_built_sparse(is_all_sparse):
    from scipy import sparse

    counts = sparse.eye(200, 20_000, dtype=np.float32, format="csr")
    Path("cells").mkdir()
    sparse.save_npz("cells/X_train.npz", counts)
    if is_all_sparse:
        sparse.save_npz("cells/X_test.npz", counts[5:7])
    else:
        np.save("cells/X_test.npy", counts[5:7].toarray())
    dataset = built("cells")
    assert Path("out.hdf5").stat().st_size < 100_000
    np.testing.assert_array_equal(dataset.whole("features"), counts.toarray())
    np.testing.assert_array_equal(dataset.split("test").whole("features"), counts[5:7].toarray())
