import io
import itertools
import threading

import numpy as np
import pytest
import soundfile

from streams.formats.encoded import EncodedColumn, codec_of


def sound(samples, rate=8000, format="WAV", **options):
    file = io.BytesIO()
    soundfile.write(file, np.asarray(samples).T, rate, format=format, **options)
    return file.getvalue()


def annotated(wave):
    """With a chunk of an odd size before the samples, as editors save it."""
    notes = b"iXML" + (3001).to_bytes(4, "little") + b"x" * 3001 + b"\0"
    body = wave[8:36] + notes + wave[36:]
    return b"RIFF" + len(body).to_bytes(4, "little") + body


def array(values):
    file = io.BytesIO()
    np.save(file, values)
    return file.getvalue()


def noise(channels, length):
    return np.random.default_rng(length).uniform(-1, 1, (channels, length))


def column(extension, rows, *, surveyed=False, sized=False):
    return EncodedColumn(
        codec_of(extension),
        len(rows),
        rows.__getitem__,
        "row {}".format,
        sizes=list(map(len, rows)) if sized else None,
        peek=(lambda row: io.BytesIO(rows[row])) if surveyed else None,
    )


def read(rows_of, *rows):
    return rows_of.open()(np.array(rows, np.int64))


@pytest.mark.parametrize("channels", [1, 2, 3])
@pytest.mark.parametrize(
    ("format", "subtype"),
    [
        *(("WAV", s) for s in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "ULAW")),
        *(("FLAC", "PCM_16"), ("FLAC", "PCM_24"), ("WAVEX", "PCM_16"), ("RF64", "PCM_16")),
        ("NIST", "PCM_16"),
    ],
)
def test_sounds_are_what_soundfile_reads_with_the_channels_first(format, subtype, channels):
    files = [sound(noise(channels, n), format=format, subtype=subtype) for n in (101, 50)]
    sounds = column("wav", files)
    assert (sounds.spec.shape, sounds.spec.kind) == ((channels, None), "signal")
    assert sounds.spec.rate == 8000
    for row, found in zip([1, 0, 1], read(sounds, 1, 0, 1), strict=True):
        expected = soundfile.read(io.BytesIO(files[row]), dtype="float32", always_2d=True)[0].T
        np.testing.assert_array_equal(found, expected, strict=True)
        assert found.flags.carray


def test_the_bytes_are_handed_over_unchanged():
    files = [sound(noise(1, n), format="FLAC") for n in (10, 20)]
    assert column("flac", files).encoded(np.array([1, 0])).tolist() == files[::-1]


def test_rows_are_dense_only_where_that_is_known():
    waves = [sound(noise(1, 40)), sound(-noise(1, 40))]
    assert column("wav", waves).spec.shape == (1, None)
    assert read(column("wav", waves, sized=True), 0, 1, 1).shape == (3, 1, 40)
    silences = [sound(np.zeros((1, n)), format="FLAC") for n in (40, 41)]
    assert len(silences[0]) == len(silences[1])
    assert column("flac", silences, sized=True).spec.shape == (1, None)


def test_a_survey_knows_the_lengths_and_the_axes_that_vary():
    arrays = column("npy", [array(np.ones((4, n, 2), ">f4")) for n in (3, 5, 3)], surveyed=True)
    assert (arrays.spec.shape, arrays.lengths().tolist()) == ((4, None, 2), [3, 5, 3])
    assert read(arrays, 1)[0].dtype == np.dtype("=f4")


def test_text_and_lone_numbers_are_rows():
    assert read(column("txt", [b"\xef\xbb\xbfa", "é".encode(), b""]), 0, 1, 2).tolist() == [
        "a",
        "é",
        "",
    ]
    assert read(column("npy", [array(3), array(4)]), 1, 0).tolist() == [4, 3]


@pytest.mark.parametrize("surveyed", [False, True])
@pytest.mark.parametrize(
    ("extension", "bad", "cause"),
    [
        ("wav", b"", "it is empty"),
        ("wav", b"<html>Not found</html>", "not recognised"),
        ("wav", sound(noise(1, 5000))[:-2], "cut off"),
        ("wav", sound(noise(1, 5000), subtype="FLOAT")[:3000], "cut off"),
        ("wav", sound(noise(1, 5000), format="RF64")[:3000], "cut off"),
        ("wav", sound(noise(1, 5000), format="NIST")[:3000], "cut off"),
        ("wav", annotated(sound(noise(1, 5000)))[:-2], "cut off"),
        ("wav", sound(noise(1, 5000))[:30], "cannot be read"),
        ("wav", sound(noise(1, 0)), "no samples"),
        ("flac", sound(noise(1, 9000), format="FLAC")[:-100], "cannot be read"),
        ("wav", sound(noise(1, 9), 44100), "44,100 samples a second, but row 0 has 8,000"),
        ("wav", sound(noise(2, 9)), "2 channels, but row 0 has 1"),
        ("npy", array(np.array([{}])), "pickled"),
        ("npy", array(np.ones(9))[:-1], "cut off"),
        ("npy", array(np.ones(9, int)), "int64, but row 0"),
        ("npy", b"", "it is empty"),
        ("txt", "é".encode("cp1252"), "UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_or_odd_row_is_refused_by_its_name(extension, bad, cause, surveyed):
    good = {"npy": array(np.ones(3)), "txt": b"a"}.get(extension) or sound(noise(1, 9))
    with pytest.raises(ValueError, match=f"^row 1 .*{cause}"):
        read(column(extension, [good, bad, good], surveyed=surveyed), 0, 1)


def test_a_sound_that_was_written_to_a_pipe_is_not_cut_off():
    whole = sound(noise(1, 100))
    piped = whole[:4] + b"\xff" * 4 + whole[8:40] + b"\xff" * 4 + whole[44:]
    np.testing.assert_array_equal(*read(column("wav", [whole, piped]), 0, 1))


def test_notes_before_and_after_the_samples_are_no_samples():
    whole = sound(noise(2, 100))
    noted = annotated(whole) + b"LIST\4\0\0\0INFO"
    assert soundfile.info(io.BytesIO(noted)).frames == 100
    np.testing.assert_array_equal(*read(column("wav", [whole, noted]), 0, 1))


def test_a_changed_byte_in_a_header_gives_soundfiles_samples_or_a_refusal():
    whole = sound(noise(2, 100))
    for place, value in itertools.product(range(44), (0, 1, 3, 255)):
        changed = whole[:place] + bytes([value]) + whole[place + 1 :]
        try:
            [found] = read(column("wav", [changed]), 0)
            expected = soundfile.read(io.BytesIO(changed), dtype="float32", always_2d=True)[0]
        except (ValueError, soundfile.LibsndfileError):
            continue
        np.testing.assert_array_equal(found, expected.T)


def test_threads_keep_the_order_of_the_rows_and_fetch_none(monkeypatch):
    monkeypatch.setattr("streams.datasets.sharing.thread_count", lambda: 3)
    sounds = column("flac", [sound(noise(1, n + 1), format="FLAC") for n in range(20)])
    fetch, fetchers = sounds.fetch, set()
    sounds.fetch = lambda row: fetchers.add(threading.get_ident()) or fetch(row)
    rows = np.random.default_rng(0).integers(20, size=50)
    for _ in range(3):
        assert [row.size - 1 for row in read(sounds, *rows)] == rows.tolist()
    assert fetchers == {threading.get_ident()}
