"""The arguments that several commands take."""

from __future__ import annotations

import argparse
import math
from collections.abc import Callable, Sequence
from typing import NoReturn, TypeVar

from recio._cpus import usable_cpus
from recio.cli._terminal import printable
from recio.storage._files import File
from recio.storage._paths import companions

_Number = TypeVar("_Number", int, float)

_MOST_THREADS = 1024


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(printable(message))  # it may quote a file's name


def number(kind: type[_Number], least: float, most: float = math.inf) -> Callable[[str], _Number]:
    """An argument's type."""
    bounds = f"of at least {least}" if most == math.inf else f"from {least} to {most}"

    def parse(text: str) -> _Number:
        try:
            if least <= (value := kind(text)) <= most:
                return value
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"expected a {'whole ' * (kind is int)}number {bounds}, not {text}")

    return parse


def add_dataset(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="FILE.rec", help="files, globs or folders")
    parser.add_argument("--idx", help="the .idx file, or the folder of them, if not beside the .rec")


def add_threads(parser: argparse._ActionsContainer, flag: str = "--threads") -> None:
    kind = number(int, 1, _MOST_THREADS)
    parser.add_argument(flag, type=kind, default=usable_cpus(), metavar="N", help="default: all cores")


def for_each(rec_paths: Sequence[str], given: str | None, suffix: str) -> Sequence[str | None]:
    """The companion that a flag such as `--idx` gives each .rec file."""
    return companions(rec_paths, given, suffix) if given else [None] * len(rec_paths)


def total_size(paths: Sequence[str]) -> int:
    """Opens each file, so that a missing or remote one is refused before any work."""
    total = 0
    for path in paths:
        with File(path) as file:
            total += file.size
    return total
