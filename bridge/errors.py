"""The errors that bridge itself raises. Errors in users' code pass through untouched."""

import difflib
from collections.abc import Iterable, Sequence


class BridgeError(Exception):
    """A problem that the user can fix. The command line shows it without a traceback."""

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


class ConfigErrors(ConfigError):
    """Several mistakes, reported together. Its own fields are those of the first."""

    _SHOWN = 30

    def __init__(self, mistakes: Sequence[BridgeError]) -> None:
        super().__init__(mistakes[0].problem, fix=mistakes[0].fix, where=mistakes[0].where)
        self.mistakes = list(mistakes)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), (self.mistakes,)

    def __str__(self) -> str:
        hidden = len(self.mistakes) - self._SHOWN
        lines = [f"{len(self.mistakes)} mistakes", *map(str, self.mistakes[: self._SHOWN])]
        return "\n".join([*lines, *([f"and {hidden} more"] if hidden > 0 else [])])


def each_mistake(error: BridgeError) -> list[BridgeError]:
    return error.mistakes if isinstance(error, ConfigErrors) else [error]


def raise_together(errors: Iterable[BridgeError]) -> None:
    """Raise the errors, if any, as one. A mistake that several stages share is reported once."""
    distinct = list(
        {str(mistake): mistake for error in errors for mistake in each_mistake(error)}.values()
    )
    if distinct:
        raise distinct[0] if len(distinct) == 1 else ConfigErrors(distinct)


class UsageError(BridgeError, AssertionError, ValueError):
    """A call that cannot work. Catalyst raised either base here, and legacy code catches them."""


class UsageNotImplementedError(UsageError, NotImplementedError):
    """A call that cannot work, where Catalyst raised `NotImplementedError`."""


class UsageTypeError(UsageError, TypeError):
    """A call that cannot work, where Catalyst raised `TypeError`."""


class ConfigSuffixError(ConfigError, UsageError):
    """A file that is named like no config, where Catalyst raised `AssertionError`."""


class UnsupportedError(BridgeError, NotImplementedError):
    """Something that Catalyst or Lightning allows, but that bridge cannot honour."""


class StorageError(BridgeError, OSError):
    """A file of a run that cannot be written or read."""

    exit_status = 1


def nearest(name: object, known: Iterable[str], cutoff: float = 0.75) -> str | None:
    """Return the spelling that was probably meant, tolerating case and swapped letters."""
    text, candidates = str(name), list(known)
    if close := difflib.get_close_matches(text, candidates, n=1, cutoff=cutoff):
        return close[0]
    letters = sorted(text.lower())
    alike = (
        known_name
        for known_name in candidates
        if len(known_name) == len(text) and sorted(known_name.lower()) == letters
    )
    return next(alike, None)


def suggest(name: object, known: Iterable[object]) -> str:
    """Return advice for a name that was not found: the nearest spelling, else the candidates."""
    candidates = sorted({str(candidate) for candidate in known})
    if spelling := nearest(name, candidates):
        return f"did you mean `{spelling}`?"
    if not candidates:
        return "there is none to choose from"
    more = ", ..." if len(candidates) > 20 else ""
    return f"choose from {', '.join(candidates[:20])}{more}"
