"""Look-ups whose errors list the names that exist."""

from collections.abc import Iterable, Mapping
from typing import Any

from bridge.errors import UsageError, nearest, suggest

_LISTED = 40


class MissingKeyError(UsageError, KeyError):
    """A key or a name that is not there. Catalyst let the `KeyError` through."""


class UnknownNameError(MissingKeyError):
    """The run has no `what` named `key`. A caller that has the config adds the file and line."""

    key: Any
    what: str


def unknown_name(key: Any, known: Iterable[Any], what: str) -> UnknownNameError:
    names = sorted(map(str, known))
    fix = f"choose from {', '.join(names[:_LISTED])}{', ...' if names[_LISTED:] else ''}"
    if meant := nearest(key, names):
        fix = f"did you mean `{meant}`? Else {fix}"
    error = UnknownNameError(f"there is no {what} `{key}`", fix=fix if names else suggest(key, ()))
    error.key, error.what = key, what
    return error


def pick(mapping: Mapping[Any, Any], key: Any, what: str) -> Any:
    if key not in mapping:
        raise unknown_name(key, mapping, what)
    return mapping[key]


def require_valid_loader(loaders: Mapping[str, Any], name: str) -> None:
    if name not in loaders:
        error = unknown_name(name, loaders, "validation loader")
        error.fix = f"set `valid_loader`: {error.fix}"
        raise error


def loader_metric(epoch_metrics: Mapping[str, Any], loader: str | None, metric: str | None) -> Any:
    """Return a loader's metric or, without a loader, an epoch-level metric."""
    if loader is None:
        return pick(epoch_metrics, metric, "epoch metric")
    return pick(pick(epoch_metrics, loader, "loader"), metric, f"`{loader}` metric")


def component(owner: Any, kind: str, key: str | None, needed_by: object) -> Any:
    """Return the criterion, optimizer or scheduler that a callback works on."""
    found = getattr(owner, kind)
    if found is None:
        raise UsageError(
            f"{type(needed_by).__name__} needs the {kind}, but the run has none",
            fix=f"give the {kind}, or remove the callback",
        )
    if key is not None:
        if not hasattr(found, "keys"):
            raise UsageError(f"`{kind}_key` is `{key}`, but there is a single {kind}")
        return pick(found, key, kind)
    if isinstance(found, dict):
        raise UsageError(
            f"{type(needed_by).__name__} does not know which {kind} to use",
            fix=f"set `{kind}_key`: {suggest('', found)}",
        )
    return found
