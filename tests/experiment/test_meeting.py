"""What would go wrong unseen where datasets, or a dataset and a function, meet."""

import warnings

import anndata
import numpy as np
import pandas as pd
import pytest

from streams import open_dataset, select, semi_supervised
from streams import transforms as T

CELLS = {"features": "X", "targets": "obs/cell_type"}
VISITS = {"features": ["age"], "targets": "label", "patient": "patient"}


@pytest.fixture(autouse=True)
def no_other_warnings():
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        yield


def cells(types, column="cell_type", genes="abc"):
    obs = pd.DataFrame({column: pd.Categorical(types)}, [f"c{n}" for n in range(len(types))])
    counts = np.ones((len(types), len(genes)), np.float32)
    return anndata.AnnData(counts, obs, pd.DataFrame(index=list(genes)))


def warning(*arguments, **options):
    return " ".join(semi_supervised(*arguments, **options).report().warnings)


@pytest.mark.parametrize(("own", "other"), [("f4", "i8"), ("i8", "f4"), ("f8", "u1"), ("u1", "u2")])
def test_a_fit_sees_both_sides_whatever_their_types(own, other):
    labeled = {"features": np.zeros((40, 1), own), "targets": [0, 1] * 20}
    pool = {"features": np.tile([[9], [11]], (20, 1)).astype(other)}
    data = semi_supervised(labeled, unlabeled=pool, transform=T.Normalize())
    assert data.train.batch_at(0)["features_labeled"] == pytest.approx(-0.99, abs=0.01)


@pytest.mark.parametrize("side", ["unlabeled", "test"])
def test_whole_pixels_beside_fractions_are_told_unless_a_step_evens_them(side):
    def evened(batch):
        pixels = batch["features"]
        return batch | {"features": pixels / 255 if pixels.dtype == np.uint8 else pixels}

    pixels = np.random.default_rng(0).integers(0, 256, (40, 8, 8), np.uint8)
    labeled, other = ({"features": x, "targets": [0, 1] * 20} for x in (pixels / 255, pixels))
    with pytest.warns(UserWarning, match="span 1 in the training data, but 255 in the"):
        semi_supervised(labeled, transform=T.Normalize(), **{side: other})
    semi_supervised(labeled, transform=[evened, T.Normalize()], **{side: other})
    semi_supervised(labeled | {"features": pixels * 1.0}, **{side: other})


def visits(prefix="P", ids=range(1000, 1090)):
    patients = [f"{prefix}{n // 3}" for n in range(90)]
    return pd.DataFrame({"id": ids, "patient": patients, "age": range(90), "label": [0, 1] * 45})


@pytest.mark.parametrize(("side", "rows"), [("unlabeled", "15 validation"), ("test", "90 test")])
def test_patients_on_both_sides_of_two_datasets_are_reported(side, rows):
    table = open_dataset(visits(), sources=VISITS)
    chosen = select(table, labeled=None, groups="patient", valid=5, stratify=None)
    found = warning(table, selection=chosen, **{side: visits()})
    assert f"same groups: of the {rows} rows, {15 if side == 'unlabeled' else 75} have" in found
    assert not warning(table, selection=chosen, **{side: visits("Q")})


@pytest.mark.parametrize(
    ("ids", "are_shared"),
    [(range(1000, 1090), True), (range(90), False), ([f"{n}.png" for n in range(90)], False)],
)
def test_a_pool_with_the_ids_of_held_out_rows_is_reported(ids, are_shared):
    table = open_dataset(visits(ids=ids), sources=VISITS, names="id")
    found = warning(table, valid=10, unlabeled=visits(ids=ids))
    assert ("10 are also in the pool" in found) == are_shared


def test_a_frames_own_index_is_no_id():
    frame = visits()[20:]
    assert not warning(frame, sources=VISITS, valid=10, unlabeled=frame.copy())


@pytest.mark.parametrize("as_files", [True, False])
def test_a_part_with_nearly_the_name_of_the_labels_is_told(tmp_path, as_files):
    def opened(column):
        parts = [cells(["B", "T"]), cells(["B", "T"], column)]
        for number, part in enumerate(parts if as_files else ()):
            part.write_h5ad(tmp_path / f"{column}{number}.h5ad")
        return open_dataset(tmp_path / f"{column}?.h5ad" if as_files else parts, sources=CELLS)

    with pytest.warns(UserWarning, match="count as unlabeled, though it has 'obs/celltype'"):
        opened("celltype")
    assert opened("cell_size").whole("targets").tolist() == [0, 1, -1, -1]


def test_a_table_with_nearly_the_name_of_the_labels_is_told():
    with pytest.warns(UserWarning, match="though it has 'labels'"):
        open_dataset([visits(), visits().rename(columns={"label": "labels"})], sources=VISITS)


@pytest.mark.parametrize("as_files", [True, False])
def test_an_inner_join_counts_its_columns_and_warns_of_few(tmp_path, as_files):
    def joined(start):
        parts = [cells(["B", "T"], genes=[f"g{n + s}" for n in range(50)]) for s in (0, start)]
        for number, part in enumerate(parts if as_files else ()):
            part.write_h5ad(tmp_path / f"{start}-{number}.h5ad")
        given = tmp_path / f"{start}-?.h5ad" if as_files else parts
        return semi_supervised(open_dataset(given, sources=CELLS, join="inner")).report()

    assert "join='inner' keeps 40 of the 50 columns of 'features'" in str(joined(10))
    with pytest.warns(UserWarning, match="keeps only 2 of the columns"):
        report = joined(48)
    assert "keeps only 2" in report.warnings[0]


def test_a_function_that_drops_the_labels_is_reported_but_not_one_that_renames_them():
    def renamed(row):
        return {"ids": [1, 2]} | ({"y": row["targets"]} if "targets" in row else {})

    texts = {"features": ["a b", "c"] * 4, "targets": [0, 1] * 4}
    assert "have no labels" in warning(texts, transform=T.RowFunction(lambda r: {"features": [1]}))
    assert not warning(texts, transform=T.RowFunction(renamed))


def test_categories_in_two_spellings_are_told():
    frame = pd.DataFrame({"city": ["Oslo", "OSLO", "oslo "] * 4, "age": 1, "label": [0, 1] * 6})
    with pytest.warns(UserWarning, match="'city' .* has 'OSLO', 'Oslo', 'oslo '"):
        open_dataset(frame)
    open_dataset(frame.assign(city=["AA", "Aa", "aa"] * 4))


@pytest.mark.parametrize(
    "tokenize",
    [
        T.RowFunction(lambda r: r | {"features": [*map(ord, r["features"])]}, ragged="features"),
        lambda batch: batch | {"features": [[*map(ord, text)] for text in batch["features"]]},
    ],
)
def test_a_batch_of_empty_texts_has_whole_tokens_too(tokenize):
    texts = {"features": ["", "ab"], "targets": [0, 1]}
    data = semi_supervised(texts, batch_size=1, transform=tokenize, finish=T.Pad())
    assert [batch["features_unlabeled"].dtype for batch in data.train] == [np.int64] * 2


def test_missing_labels_are_no_class_beside_a_named_marker():
    rows = open_dataset(cells(["B", "T", "Unknown"] * 10))
    chosen = select(rows, labeled=None, no_label="Unknown")
    assert not warning(rows, selection=chosen, unlabeled=cells(["B", "T", None] * 10))
    found = warning(rows, selection=chosen, test=cells(["B", "T", None, "Unknown"] * 10))
    assert found.startswith("20 test rows without a label") and "-1" not in found
    with pytest.raises(ValueError, match=r"from 'B', 'Unknown'\. Did you mean 'Unknown'"):
        select(open_dataset(cells(["B", None, "Unknown"])), labeled=None, no_label="unknown")
