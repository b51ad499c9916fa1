"""Options that several commands share."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any


def at_least(minimum: int) -> Callable[[str], int]:
    """Return an argument type for whole numbers from `minimum` up."""

    def parse(text: str) -> int:
        if not text.isdecimal() or int(text) < minimum:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {minimum} up")
        return int(text)

    return parse


def add_option(group: Any, flag: str, metavar: Any, text: str, **settings: Any) -> None:
    """Add an option that takes a value. Its help states the default, unless `text` does."""
    if settings.get("default") is not None and "(default" not in text:
        text += " (default: %(default)s)"
    group.add_argument(flag, metavar=metavar, help=text, **settings)


def add_list(group: Any, flag: str, metavar: str, text: str) -> None:
    """Add an option that takes several values, and may be repeated."""
    add_option(group, flag, metavar, text, nargs="+", action="extend")


def add_number(group: Any, flag: str, metavar: Any, text: str, **settings: Any) -> None:
    """Add an option that takes a real number."""
    add_option(group, flag, metavar, text, type=float, **settings)


def add_count(group: Any, flag: str, text: str, least: int = 0, default: int | None = None) -> None:
    """Add an option that takes a whole number."""
    add_option(group, flag, "N", text, type=at_least(least), default=default)


def add_flag(group: Any, flag: str, text: str) -> None:
    """Add an option that takes no value."""
    group.add_argument(flag, action="store_true", help=text)


def add_output(
    parser: argparse.ArgumentParser, what: str, default: str | None = None, *, required: bool = True
) -> None:
    """Add --out and --overwrite."""
    required = required and default is None
    add_option(parser, "--out", "PATH", what, type=Path, default=default, required=required)
    add_flag(parser, "--overwrite", "replace earlier results")


def add_jobs(parser: Any) -> None:
    """Add --n-jobs and --quiet."""
    add_option(
        parser,
        "--n-jobs",
        "N",
        "cores to use (default: -1, all of them)",
        type=lambda text: -1 if text == "-1" else at_least(1)(text),
        default=-1,
    )
    add_flag(parser, "--quiet", "show no progress")


def add_seed(group: Any) -> None:
    """Add --seed."""
    add_count(group, "--seed", "the random seed", default=0)
