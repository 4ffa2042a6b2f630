"""A folder of WAV and FLAC files as a store, with the classes and splits that its layout gives."""

import re
from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath

import numpy as np

from streams.datasets import Column
from streams.errors import listed, warn
from streams.formats.encoded import SOUND, codec_for, codec_of
from streams.formats.folders.files import Files, spelled
from streams.formats.folders.layouts import Contents
from streams.formats.folders.places import placed
from streams.formats.folders.store import FileStore, FolderClasses, Values
from streams.formats.names import usual_split
from streams.formats.text import read_text
from streams.spec import Array, Rows

_UNREAD = (".mp3", ".ogg", ".opus", ".m4a", ".aac", ".wma", ".aif", ".aiff", ".au", ".sph")
# Folders that say how sounds are stored, and not what they are.
_PLAIN = r"audios?|wavs?|flacs?|clips|recordings|data|(fold|part|session|batch|chunk)[ _-]?\d+"
# Speech Commands lists its held-out clips, and keeps long noises to mix in beside its classes.
_HELD_OUT = re.compile(r"(.*/)?(val|valid|validation|dev|test|testing)_list\.txt")
_NOISES = "/_background_noise_/"
# LibriSpeech's folders are speakers and chapters, and each has one of these.
_TRANSCRIPTS = ".trans.txt"


class SoundStore(FileStore):
    """The sounds below a folder, by class and then by path, with the unlabeled ones last.

    An unlabeled row has the target -1, and a split of only those has no targets. Beside
    LibriSpeech's transcripts the folders are no classes: the targets are the text, and the
    `speaker` is a further source.
    """

    def __init__(self, paths: Sequence[Path], *, mode: str | None = None) -> None:
        [root] = paths
        everything = list(Files.below(root))
        sounds = _sounds_among(everything, root)
        self._transcripts = [name for name in everything if name.endswith(_TRANSCRIPTS)]
        self._doubts: list[str] = []  # They concern only whoever reads the classes.
        plain = ".*" if self._transcripts else _PLAIN
        kind = Contents("sound", "open", plain, warn=self._doubts.append)
        files, self._codes, self._classes, parts = placed(root, Files.of(sounds), kind)
        homes = np.array([split for split, part in parts.items() for _ in part], object)
        lists = [name for name in everything if _HELD_OUT.fullmatch(name)]
        for name in lists:
            split = usual_split(name.rpartition("/")[2].partition("_")[0])
            homes[_listed_in(root, name, files) & (homes == "train")] = split
        splits = {s: np.flatnonzero(homes == s) for s in ("train", "valid", "test") if s in homes}
        self.lists = [root / name for name in lists + self._transcripts]
        super().__init__(root, files, splits, codec_for(sounds), mode)

    def offered(self, rows: Rows) -> Collection[str]:
        if self._transcripts:
            return ["targets", "speaker"]
        return ["targets"] if (self._codes[rows] >= 0).any() else []

    def column(self, name: str, rows: Rows) -> Column:
        if not self._transcripts:
            for doubt in self._doubts:
                warn(doubt)
            return FolderClasses(self._codes[rows], self._classes)
        stems = [file.rpartition("/")[2].rpartition(".")[0] for file in self._files.picked(rows)]
        if name == "targets":
            texts = [self._said.get(stem, "") for stem in stems]
            return Values(np.array(texts, object))
        speakers, codes = np.unique([stem.partition("-")[0] for stem in stems], return_inverse=True)
        return Values(codes.astype(np.int64), speakers.tolist())

    @cached_property
    def _said(self) -> dict[str, str]:
        texts = (read_text(self.root / name, "a transcript") for name in self._transcripts)
        lines = (line.split(None, 1) for text in texts for line in text.splitlines())
        return {words[0]: words[1].strip() for words in lines if words[1:]}


def _sounds_among(names: Sequence[str], root: Path) -> list[str]:
    sounds = [
        name
        for name in names
        if (codec := codec_of(name)) and codec.what == SOUND.what and _NOISES not in f"/{name}"
    ]
    if unread := [name for name in names if name.lower().endswith(_UNREAD)]:
        converted = {PurePosixPath(name).stem for name in sounds}
        unread = [name for name in unread if PurePosixPath(name).stem not in converted]
    advice = f"such as {listed(unread, 2)}. Convert them to WAV or FLAC."
    if not sounds:
        raise ValueError(
            f"There is no WAV or FLAC file to read in {root}"
            + (f", only sounds {advice}" if unread else ". Check the path.")
        )
    if unread:
        warn(f"Sounds in other formats are left out of {root}, {advice}")
    return sounds


def _listed_in(root: Path, name: str, sounds: Sequence[str]) -> Array:
    """Mark the `sounds` that the list `name` gives as `class/file`. Classes may be missing."""

    def end(path: str) -> str:
        return "/".join(path.strip().replace("\\", "/").split("/")[-2:]).rpartition(".")[0]

    lines = read_text(root / name, "a list of sounds").splitlines()
    ends, below = set(map(end, map(spelled, lines))) - {""}, name[: name.rfind("/") + 1]
    marks = np.array([path.startswith(below) and end(spelled(path)) in ends for path in sounds])
    if ends and not marks.any():
        warn(
            f"No line of {root / name} is a sound's class and file, as in {end(sounds[0])}.wav, so "
            "it holds none out. To read the files that it lists, pass it as index=."
        )
    return marks
