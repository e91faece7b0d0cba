"""Look-ups that say what there is when they fail."""

from collections.abc import Mapping
from typing import Any

from bridge.errors import UsageError, suggest
from bridge.metrics.lookup import MissingKeyError


def pick(mapping: Mapping[Any, Any], key: Any, what: str) -> Any:
    if key not in mapping:
        raise MissingKeyError(f"there is no {what} `{key}`", fix=suggest(key, mapping))
    return mapping[key]


def loader_metric(epoch_metrics: Mapping[str, Any], loader: str | None, metric: str | None) -> Any:
    """A metric of one loader, or without a loader one that lies beside the loaders."""
    if loader is None:
        return pick(epoch_metrics, metric, "epoch metric")
    return pick(pick(epoch_metrics, loader, "loader"), metric, f"`{loader}` metric")


def component(owner: Any, kind: str, key: str | None, needed_by: object) -> Any:
    """The criterion, optimizer or scheduler that a callback works on."""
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
