"""Makes a number in a callback's description stand for the expression that it came from."""

import contextlib
import dataclasses
import inspect
import io
from collections.abc import Mapping
from typing import Any

from bridge.descriptions import description_of
from bridge.descriptions.batches import Aggregation, Loss, Mixing
from bridge.descriptions.decisions import EarlyStop
from bridge.descriptions.optimization import Optimization, SoftUpdate
from bridge.migration.generating import written_as
from bridge.migration.observing.recipe import Listener
from bridge.migration.scripts.running import Invocation

POSITIVE = ("patience", "min_delta", "accumulation_steps", "grad_clip_params", "alpha")
"""The generated code holds for any value of these that is above 0."""
_CARRIED = {
    EarlyStop: ("patience", "min_delta"),
    Optimization: ("accumulation_steps", "grad_clip_params"),
    Loss: ("multiplier",),
    Aggregation: ("multiplier", "metrics", "loss_keys"),
    Mixing: ("alpha",),
    SoftUpdate: ("tau",),
}
"""The parameters that the generator hands on as arguments, and never writes into its code."""
_COUNTS = ("patience", "accumulation_steps")


def carry(listener: Listener, made: Invocation, path: tuple[Any, ...], code: str) -> bool:
    """Whether it could. `path` is a parameter, and perhaps a key of the dict that it was given.

    The callback is made again with a probe for that number. The probe must come out in the
    description as it went in, and change nothing else there.
    """
    name, *keys = path
    if name not in _CARRIED.get(type(listener.description), ()) or len(keys) > 1:
        return False
    names = inspect.signature(made.callee).parameters
    given = dict(zip(names, made.args, strict=False)) | made.kwargs
    value = given[name][keys[0]] if keys else given[name]
    if (name in POSITIVE and value <= 0) or keys == ["norm_type"]:
        return False
    probe = 7919 if name in _COUNTS else 0.7919

    def described(number: float) -> Any:
        others = {key: dict(one) if type(one) is dict else one for key, one in given.items()}
        changed = {**given[name], keys[0]: number} if keys else number
        return description_of(made.callee(**others | {name: changed}))

    with contextlib.redirect_stderr(io.StringIO()):  # a notice would name the probe
        probed = described(probe)
    plain = described(value)
    if probed == plain or _replaced(probed, probed, probe, value) != plain:
        return False
    listener.description = _replaced(probed, listener.description, probe, written_as(code, probe))
    return True


def _replaced(probed: Any, target: Any, probe: float, new: Any) -> Any:
    """`target`, with `new` wherever `probed` has the probe."""

    def inner(one: Any, other: Any) -> Any:
        return _replaced(one, other, probe, new)

    if hasattr(probed, "__dataclass_fields__") and isinstance(target, type(probed)):
        fields = {name: inner(one, getattr(target, name)) for name, one in vars(probed).items()}
        return dataclasses.replace(target, **fields)
    if isinstance(probed, Mapping) and isinstance(target, Mapping):
        return {key: inner(probed.get(key), item) for key, item in target.items()}
    if isinstance(probed, tuple) and isinstance(target, tuple):
        return tuple(map(inner, probed, target))
    return new if isinstance(probed, int | float) and probed == probe else target
