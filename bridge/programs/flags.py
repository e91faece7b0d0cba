"""Flags as data, each with the releases that had it."""

import argparse
from collections.abc import Iterable
from typing import Any

from bridge.programs.release import is_within


class Flag:
    """The arguments of `add_argument`, with the spellings as one text."""

    def __init__(self, spellings: str, meaning: str, spans: str = "-", **options: Any) -> None:
        self.spellings, self.spans = spellings.split(), spans
        self.options: dict[str, Any] = {"help": meaning, **options}


def switch(spelling: str, meaning: str, spans: str = "-", default: bool | None = None) -> Flag:
    """A flag that also has a `--no-` form."""
    return Flag(spelling, meaning, spans, action=argparse.BooleanOptionalAction, default=default)


def add_flags(parser: argparse.ArgumentParser, flags: Iterable[Flag]) -> argparse.ArgumentParser:
    """Add those that the installed release has."""
    for flag in flags:
        if is_within(flag.spans):
            parser.add_argument(*flag.spellings, **flag.options)
    return parser


def add_without_defaults(parser: argparse.ArgumentParser, flags: Iterable[Flag]) -> None:
    """A flag that is not given stays out of the result, so that a config can set it."""
    for flag in flags:
        if is_within(flag.spans):
            options: dict[str, Any] = {**flag.options, "default": argparse.SUPPRESS}
            parser.add_argument(*flag.spellings, **options)


def parser_of(flags: Iterable[Flag]) -> argparse.ArgumentParser:
    return add_flags(argparse.ArgumentParser(), flags)
