"""Descriptions of the callbacks that choose which loaders, batches and callbacks run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from bridge.descriptions import Description


@dataclass(frozen=True, kw_only=True)
class EpochRule:
    """Holds in `epochs`, or in those that `period` divides; if `is_negated`, in the others."""

    epochs: frozenset[int] | None = None
    period: int | None = None
    is_negated: bool = False


@dataclass(frozen=True, kw_only=True)
class LoaderRule:
    """Holds for each loader in its epochs, or in all for None; if `is_negated`, elsewhere."""

    loaders: Mapping[str, frozenset[int] | None]
    is_negated: bool = False


@dataclass(frozen=True, kw_only=True)
class Wrapped(Description):
    """Passes every event on. The callback may be the user's, and then has no description."""

    callback: Any = field(compare=False)
    inner: Description | None
    is_enabled: bool = True


@dataclass(frozen=True, kw_only=True)
class Conditional(Wrapped):
    """On in the loaders where all rules and the filter allow, and in the epochs that have one."""

    rules: tuple[EpochRule | LoaderRule, ...] = ()
    filter: Callable[..., Any] | None = None
    filter_arguments: tuple[str, ...] = ()
    filter_excludes: bool = False
    counts_global_epochs: bool = False


@dataclass(frozen=True, kw_only=True)
class InPhases(Wrapped):
    """On in `phases`, or if `is_negated` in the others; and always while there is no phase."""

    phases: tuple[str, ...]
    is_negated: bool = False
    batches_only: bool = False
    """The events of loaders, epochs and stages always pass."""


@dataclass(frozen=True, kw_only=True)
class Group(Description):
    """Several callbacks that run as one."""

    members: tuple[Wrapped, ...]


@dataclass(frozen=True, kw_only=True)
class Phases(Description):
    """Two cycles of names with their numbers of batches, which run on across epochs."""

    training: tuple[tuple[str | None, int | None], ...]
    validation: tuple[tuple[str | None, int | None], ...]


@dataclass(frozen=True, kw_only=True)
class LoaderPeriods(Description):
    """A named loader runs in the epochs, counted from 1, that its period divides. 0 is never."""

    periods: Mapping[str, int]


@dataclass(frozen=True, kw_only=True)
class Overfit(Description):
    """Each loader repeats its first batch, or its first `batches`. A float is a share."""

    batches: Mapping[str, float]


@dataclass(frozen=True, kw_only=True)
class CheckRun(Description):
    """Cuts each loader and each stage short."""

    batches: int
    epochs: int
