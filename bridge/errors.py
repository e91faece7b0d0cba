"""Errors that bridge itself gives. Errors in users' code pass through untouched."""

import difflib
from collections.abc import Iterable


class BridgeError(Exception):
    """A problem that the user can mend. The command line shows it without a traceback."""

    exit_status = 2

    def __init__(self, problem: str, *, fix: str | None = None, where: object = None) -> None:
        super().__init__(problem)
        self.problem = problem
        self.fix = fix
        self.where = where

    def __str__(self) -> str:
        place = f"{self.where}: " if self.where else ""
        advice = f"\n  fix: {self.fix}" if self.fix else ""
        return f"{place}{self.problem}{advice}"


class ConfigError(BridgeError, ValueError):
    """A config file or a command-line override that cannot be used."""


class UsageError(BridgeError, AssertionError, ValueError):
    """A call that cannot work. Catalyst raised either base here, and legacy code catches them."""


class UnsupportedError(BridgeError, NotImplementedError):
    """Something that Catalyst or Lightning allows, but that bridge cannot honour."""


class StorageError(BridgeError, OSError):
    """A file of a run that cannot be written or read."""

    exit_status = 1


def suggest(name: object, known: Iterable[object]) -> str:
    """Advice for a name that was not found: the nearest spelling, else the candidates."""
    candidates = sorted({str(candidate) for candidate in known})
    if nearest := difflib.get_close_matches(str(name), candidates, n=1, cutoff=0.75):
        return f"did you mean `{nearest[0]}`?"
    if not candidates:
        return "there is none to choose from"
    more = ", ..." if len(candidates) > 20 else ""
    return f"choose from {', '.join(candidates[:20])}{more}"
