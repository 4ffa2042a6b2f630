"""`streams index`: scan tar shards once, and save the index beside them for every other machine."""

import argparse

from streams.cli.file_options import add_files, located, sources_of
from streams.errors import hearing, many, printable
from streams.formats import files_within, format_of
from streams.formats.saved_index import index_path
from streams.formats.shards import ShardStore


def configure(parser: argparse.ArgumentParser) -> None:
    add_files(parser, "SHARD")


def run(arguments: argparse.Namespace) -> None:
    paths = []
    for given in arguments.files:
        for path in located(given, arguments):
            within = files_within(path) if path.is_dir() else [path]
            if not (shards := [file for file in within if format_of(file).name == "tar"]):
                raise ValueError(
                    f"{path} is no tar shard, and holds none. Other formats need no index."
                )
            paths += shards
    with hearing(quiet=True):  # It would advise this very command.
        store = ShardStore(paths, arguments.names, arguments.mode)
        rows = len(store.dataset("train", sources_of(arguments)))
    store.save_indexes()
    summary = f"Indexed {many(rows, 'row')} in {many(len(paths), 'shard')}"
    print(printable(f"{summary}, as in {index_path(paths[0])}"))
