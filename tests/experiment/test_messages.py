"""Usual first tries, and the way out that each is shown."""

import warnings

import numpy as np
import pandas as pd
import pytest
import soundfile
from PIL import Image

from streams import open_dataset, select, semi_supervised


def folder(root, suffix=".wav", classes=("no", "yes")):
    names = [f"{classes[n % len(classes)]}/{n}{suffix}".lstrip("/") for n in range(24)]
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if suffix == ".wav":
            soundfile.write(root / name, np.zeros(8), 8000)
        else:
            Image.new("RGB", (4, 4)).save(root / name)
    return names


@pytest.mark.parametrize("suffix", [".wav", ".png"])
@pytest.mark.parametrize("split", ["", "train"])
def test_metadata_with_other_labels_than_the_folders_is_told(tmp_path, suffix, split):
    home = tmp_path / split
    table = pd.DataFrame({"file_name": folder(home, suffix), "label": ["glad"] * 12 + ["sad"] * 12})
    table.to_csv(home / "metadata.csv", index=False)
    with pytest.warns(UserWarning, match="has others, and is not read.*index='metadata.csv'"):
        open_dataset(tmp_path)
    assert open_dataset(home, index="metadata.csv").spec["targets"].class_names == ("glad", "sad")
    table.assign(label=[0, 1] * 12).to_csv(home / "metadata.csv", index=False)
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        open_dataset(tmp_path)


def test_a_folder_without_labels_says_where_they_may_be(tmp_path):
    table = pd.DataFrame({"path": folder(tmp_path, classes=[""]), "word": "a", "speaker": "b"})
    table.to_csv(tmp_path / "metadata.csv", index=False)
    with pytest.raises(ValueError, match=r"no 'targets'.* with index='metadata\.csv'"):
        semi_supervised(tmp_path)
    with pytest.raises(ValueError, match="index has the columns 'path', 'word', 'speaker'"):
        semi_supervised(open_dataset(tmp_path, index="metadata.csv"))
    with pytest.raises(ValueError, match=r"files that 'path' lists, open their folder.* index="):
        open_dataset(tmp_path / "metadata.csv")


def test_a_patient_among_the_features_is_offered_as_a_source():
    frame = pd.DataFrame({"patient": np.arange(12) // 3, "age": 1, "label": [0, 1] * 6})
    with pytest.warns(UserWarning, match=r"'patient': 'patient'}.* groups='patient'"):
        open_dataset(frame)


def test_a_workbook_is_to_be_exported(tmp_path):
    (tmp_path / "visits.XLSX").write_bytes(b"PK\3\4")
    with pytest.raises(ValueError, match=r"is a workbook\. Save the sheet as CSV"):
        open_dataset(tmp_path / "visits.XLSX")


def test_a_webdataset_is_to_be_given_as_its_shards():
    webdataset = pytest.importorskip("webdataset")
    with pytest.raises(TypeError, match="Pass the paths of its shards"):
        open_dataset(webdataset.WebDataset("part-0.tar", shardshuffle=False))


def test_the_cell_that_is_no_number_is_blamed(tmp_path):
    rows = (f"{n},{'<0.1' if n % 10 < 6 else n % 15 + 0.5},{n % 2}\n" for n in range(400))
    (tmp_path / "lab.csv").write_text("a,b,label\n" + "".join(rows))
    with pytest.raises(ValueError, match=r"line 2, .* such as '<0\.1' are text"):
        open_dataset(tmp_path / "lab.csv")


def test_an_unknown_group_in_a_list_is_shown_the_known_ones():
    rows = {"features": np.zeros(6), "targets": [0, 1] * 3, "subject": [1, 1, 2, 2, 3, 3]}
    with pytest.raises(ValueError, match=r"names no group.* '1', '2', '3'\. Correct it\.$"):
        select(rows, labeled=None, groups="subject", test=[9])
