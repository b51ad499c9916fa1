"""The command line: a thin layer over the Python functions.

Each command is a module with a docstring, an ``EXAMPLE``, ``add_arguments(parser)`` and
``run(args)``. It imports what is heavy inside ``run``, so that help comes at once.
"""

import argparse
import atexit
import gc
import io
import sys
import warnings
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor
from importlib import import_module
from typing import Any, NoReturn

import nimdtl
from nimdtl.cli._options import add_flag

COMMANDS = ("demo", "label", "preprocess", "extract", "evaluate", "fit", "adapt", "predict")

_INTERRUPTED = 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message}\nSee `{self.prog} --help`.\n")


class _PrintVersion(argparse.Action):
    """Looks the version up only when asked, since that takes longer than all the rest of help."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        print(f"nimdtl {nimdtl.__version__}")
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    """Return the parser of all commands."""
    style: dict[str, Any] = {
        "formatter_class": argparse.RawDescriptionHelpFormatter,
        "allow_abbrev": False,
    }
    parser = _Parser(
        prog="nimdtl", description=nimdtl.__doc__, epilog="example:\n  nimdtl demo", **style
    )
    parser.add_argument("--version", action=_PrintVersion, nargs=0, help="show the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", title="commands")
    for name in COMMANDS:
        module = import_module(f"{__name__}.{name}")
        description = module.__doc__ or ""
        command = commands.add_parser(
            name,
            help=description.partition("\n")[0],
            description=description,
            epilog=f"example:\n  {module.EXAMPLE}",
            **style,
        )
        module.add_arguments(command)
        add_flag(command.add_argument_group("errors"), "--traceback", "show where an error arose")
        command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    if argv is None:
        # The libraries create a million lasting objects, which the collector would keep visiting.
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)
    parser = build_parser()
    args = parser.parse_args(argv)
    if args.command is None:
        parser.print_help()
        return 2
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A character that the terminal cannot encode must not end the run.
        sys.stdout.reconfigure(errors="backslashreplace")
    prefix = f"nimdtl {args.command}:"
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _tell(f"{prefix} warning: {message}")
            return args.run(args) or 0
    except KeyboardInterrupt:
        _tell(f"\n{prefix} interrupted. The same command resumes from the finished work.")
        return _INTERRUPTED
    except (ValueError, OSError, ImportError, MemoryError, BrokenExecutor) as error:
        if args.traceback:
            raise
        _tell(f"{prefix} error: {_describe(error)}")
        return 1


def _tell(message: str) -> None:
    print(message, file=sys.stderr)


def _describe(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "out of memory. Lower --n-jobs, or use an atlas with fewer regions."
    if isinstance(error, BrokenExecutor):
        return "a worker process was killed, most likely because memory ran out. Lower --n-jobs."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return str(error)
