"""The `streams` command.

Each subcommand is a module here with `configure(parser)` and `run(arguments)`.
"""

import _thread
import argparse
import importlib
import io
import os
import shlex
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from streams.errors import NeedsOption, Option, printable

COMMANDS = {
    "build": "build a dataset, or convert your own data",
    "preview": "show what an experiment would train on",
    "select": "choose labeled rows and save the choice",
    "labels": "show a label book, add answers, and ask for more",
    "inspect": "describe what files hold",
    "index": "save the index of tar shards beside them, for reading from a server",
    "repack": "rewrite files as one HDF5 file that reads fast",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(printable(message))  # A shell's * may have put any file's name in it.


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    argv = list(sys.argv[1:] if argv is None else argv)
    parser = _Parser(prog="streams", description="Data for semi-supervised experiments.")
    version = sys.modules["streams"].__version__  # Of the running code, whatever pip has installed.
    parser.add_argument("--version", action="version", version=f"streams {version}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary.capitalize() + ".")
        if argv[:1] == [name]:  # Only the chosen command pays for its imports.
            module = importlib.import_module(f"streams.cli.{name}")
            module.configure(command)
            command.set_defaults(run=module.run)
    arguments = parser.parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A class's name may not fit the terminal's code.
        sys.stdout.reconfigure(errors="backslashreplace")

    def run() -> None:
        try:
            arguments.run(arguments)
        except NeedsOption as error:
            raise ValueError(in_flags(error)) from None

    return reporting_errors("streams", run)


def reporting_errors(program: str, work: Callable[[], object]) -> int:
    """Do `work`, printing a refusal or a warning as a line with no traceback; return the status."""

    def say(message: object) -> None:
        print(printable(f"{program}: {message}"), file=sys.stderr)

    def interrupt_again(lost: Any) -> None:
        """Python drops a Ctrl-C that lands in a finalizer, and h5py runs some for every write."""
        if lost.exc_type is KeyboardInterrupt:
            _thread.start_new_thread(_thread.interrupt_main, ())  # Raised here, it is dropped too.
        else:
            report(lost)

    report, sys.unraisablehook = sys.unraisablehook, interrupt_again
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
            work()
        sys.stdout.flush()
    except BrokenPipeError:  # As under `| head`. Python would complain again when it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ValueError, TypeError, KeyError, OSError, ModuleNotFoundError) as error:
        say(error)
        return 1
    except KeyboardInterrupt:
        say("interrupted")
        return 130
    finally:
        sys.unraisablehook = report
    return 0


def as_flags(option: Option) -> str:
    """Spell `option` for a shell."""
    name, value = option.name.replace("_", "-"), option.value
    if name == "sources":
        name = "source"
        if isinstance(value, dict):
            lists = {
                key: paths if isinstance(paths, list | tuple) else [paths]
                for key, paths in value.items()
            }
            value = [
                f"{key}={'...' if path is ... else path}" for key in lists for path in lists[key]
            ]
    elif name in ("labeled", "unlabeled") and value is None:
        value = "all"
    elif name == "stratify" and isinstance(value, tuple):
        value = ":".join(map(str, value))
    elif name == "classes" and isinstance(value, list):
        value = ",".join(map(str, value))
    elif isinstance(value, dict):
        value = ",".join(f"{key}={count}" for key, count in value.items())
    if value is ... or isinstance(value, bool):
        return f"--{'no-' * (value is False)}{name}"
    values = value if isinstance(value, list) else ["none" if value is None else str(value)]
    return shlex.join(word for one in values for word in (f"--{name}", one))


def in_flags(error: NeedsOption) -> str:
    """Return the message of `error`, with flags in place of Python's arguments."""
    message, example = error.worded(as_flags), error.example and as_flags(error.example)
    return (
        f"{message} {error.lead} as in: {example}"
        if example and example not in message
        else message
    )
