"""Descriptions of the callbacks that change a batch, or compute losses from it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from bridge.descriptions import Description


@dataclass(frozen=True, kw_only=True)
class Loss(Description):
    """`criterion(output, target, **arguments) * multiplier`, logged as `name`.

    A key is a name, or else a list, a mapping to new names, or None, which stand for a dict.
    """

    name: str
    criterion_key: str | None = None
    output_key: Any
    target_key: Any
    takes_target: bool = True
    by_keyword: bool = False
    """The entries of both dicts are keyword arguments."""
    multiplier: float = 1.0
    arguments: Mapping[str, Any] = field(default_factory=dict)
    known_as: str | None
    """What an `Optimization` or an `Aggregation` of losses calls it."""


@dataclass(frozen=True, kw_only=True)
class GradientPenalty(Description):
    """A loss whose criterion gets the critic, the real and fake rows, and the conditions."""

    name: str
    criterion_key: str | None
    critic: str
    real_key: str
    fake_key: str
    condition_keys: tuple[str, ...]
    keywords: tuple[str, str, str, str]
    """What the criterion calls those four."""
    multiplier: float


@dataclass(frozen=True, kw_only=True)
class Aggregation(Description):
    """The sum or mean of the weighted terms, times `multiplier`, logged as `name`."""

    name: str
    terms: tuple[tuple[str, float], ...] | None
    """Names with their weights. None for all that there are so far, but for timings."""
    averages: bool = False
    multiplier: float = 1.0
    among: Literal["losses", "metrics"] = "metrics"
    scopes: tuple[Literal["batch", "loader", "epoch"], ...] = ("batch",)
    """In each, it is computed from that scope's own values."""
    keeps_gradient: bool = True
    function: Callable[..., Any] | None = None
    """The user's own, of the metrics and the runner, in place of the sum."""


@dataclass(frozen=True, kw_only=True)
class Mixing(Description):
    """Mixes each row of `keys` with another, in a share that is drawn from Beta(alpha, alpha)."""

    method: Literal["mixup", "cutmix"]
    keys: tuple[str, ...]
    alpha: float
    on_train_only: bool
    partner: Literal["random", "next"]
    appends: bool = False
    """The mixed rows join the batch, and do not replace it."""
    loss: Loss | None = None
    """What the same callback computes."""
    mixes_loss: bool = False


@dataclass(frozen=True, kw_only=True)
class BatchTransform(Description):
    """Applies a function in every loader; without keys, to the whole batch."""

    function: Callable[..., Any]
    arguments: Mapping[str, Any] = field(default_factory=dict)
    input_keys: tuple[Any, ...] | None
    output_keys: tuple[Any, ...] | None
    moment: Literal["batch_start", "batch_end"] = "batch_start"
    takes_tuple: bool = False
    """Several inputs are one argument."""
