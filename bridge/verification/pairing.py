"""Which of a port's weights, metrics and losses stand for which of the legacy project's."""

import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

import torch

from bridge.runtime.stage import is_training_loader
from bridge.verification.trace import StageTrace, Step

RELATIVE, ABSOLUTE = 1e-5, 1e-6

NETWORK = "model."
"""What the names of the legacy project's weights start with."""

LossReading = Literal["loss", "backpropagated"]


def are_close(old: float | None, new: float | None, absolute: float = ABSOLUTE) -> bool:
    if old is None or new is None:
        return old is new
    is_same = old == new or (math.isnan(old) and math.isnan(new))
    return is_same or (math.isfinite(old) and abs(old - new) <= absolute + RELATIVE * abs(old))


@dataclass
class Pairing:
    """Found in the real run, and kept for the rehearsals. Each key is a legacy name."""

    weights: dict[str, str] = field(default_factory=dict)
    lost: list[str] = field(default_factory=list)
    added: list[str] = field(default_factory=list)
    """Names inside the network that only one side has."""

    metrics: dict[str, str] = field(default_factory=dict)
    loss: LossReading | None = "loss"
    """The field of a `Step` to compare."""

    @classmethod
    def of(cls, old: StageTrace, new: StageTrace) -> "Pairing":
        pairing = cls._of_networks(old, new, [NETWORK])
        if pairing.lost and old.has_several_models:  # each may be an attribute of its own
            members = (f"{NETWORK}{name.split('.')[0]}." for name in _within(old, NETWORK))
            pairing = cls._of_networks(old, new, list(dict.fromkeys(members)))
        pairing.metrics, pairing.loss = _pair_metrics(old, new), _choose_loss(old, new)
        return pairing

    @classmethod
    def _of_networks(cls, old: StageTrace, new: StageTrace, networks: list[str]) -> "Pairing":
        pairing, taken = cls(), set[str]()
        for network in networks:
            taken.add(prefix := _find_network(old, network, new, taken))
            own, there = _within(old, network), _within(new, prefix)
            if not prefix:  # the module is the network, and also holds its loss and its metrics
                parts = {name.split(".")[0] for name in own}
                there = {name: there[name] for name in there if name.split(".")[0] in parts}
            pairing.weights |= {network + name: prefix + name for name in own if name in there}
            member = network.removeprefix(NETWORK)
            pairing.lost += (member + name for name in own if name not in there)
            pairing.added += (member + name for name in there if name not in own)
        return pairing


def _within(stage: StageTrace, prefix: str) -> dict[str, torch.Tensor]:
    weights = stage.initial.items()
    return {name.removeprefix(prefix): value for name, value in weights if name.startswith(prefix)}


def _find_network(old: StageTrace, network: str, new: StageTrace, taken: set[str]) -> str:
    """The attribute of the port's module that holds most of a legacy network's names."""
    own, trained = _within(old, network), (old.trained_names, new.trained_names)
    inner = (name[: dot.end()] for name in new.initial for dot in re.finditer(r"\.", name))
    counts = {
        prefix: sum(prefix + name in new.initial for name in own)
        for prefix in dict.fromkeys([network, "", *inner])
        if prefix not in taken
    }

    def likeness(prefix: str) -> tuple[int, ...]:
        """Tells a network from its average, its teacher or its twin."""
        shared = [name for name in own if prefix + name in new.initial]
        return (
            sum((network + name in trained[0]) == (prefix + name in trained[1]) for name in shared),
            prefix == network,
            sum(_are_equal(own[name], new.initial[prefix + name]) for name in shared),
            network.endswith(prefix),
        )

    most = max(counts.values(), default=0)
    best = [prefix for prefix, count in counts.items() if count == most] or [network]
    return best[0] if len(best) == 1 else max(best, key=likeness)


def _are_equal(old: torch.Tensor, new: torch.Tensor) -> bool:
    are_dense = old.layout == new.layout == torch.strided
    return are_dense and old.dtype == new.dtype and torch.equal(old, new)


def _pair_metrics(old: StageTrace, new: StageTrace) -> dict[str, str]:
    """By name; a validation's also by another spelling of it, or else by its values."""
    names, offered = old.metric_names, new.metric_names
    pairs = {name: name for name in names if name in offered}
    spare = [name for name in offered if name not in pairs and not is_training_loader(name)]
    for by_spelling, name in itertools.product((True, False), names):
        if name in pairs or is_training_loader(name):
            continue
        spelled = [other for other in spare if _spelling(other) == _spelling(name)]
        candidates = spelled if by_spelling else spare
        equal = [other for other in candidates if have_same_values(old, name, new, other)]
        if found := equal or spelled:
            pairs[name] = found[0]
            spare.remove(found[0])
    return pairs


def _spelling(name: str) -> str:
    """The same for `valid/loss` and `val_loss_epoch`."""
    bare = re.sub(r"(_epoch)?(/dataloader_idx_\d+)?$", "", name).replace("/", "_")
    return re.sub(r"^val(idation)?_", "valid_", bare)


def have_same_values(old: StageTrace, name: str, new: StageTrace, other: str) -> bool:
    """In the epochs that measured the first. Lightning keeps a value until the next one."""
    values = [
        (first.metrics[name], second.metrics.get(other))
        for first, second in zip(old.epochs, new.epochs, strict=False)
        if name in first.metrics
    ]
    return bool(values) and all(are_close(*pair) for pair in values)


def _choose_loss(old: StageTrace, new: StageTrace) -> LossReading | None:
    """What a step reports, or else what it backpropagates.

    With several optimizers neither need be alike, though every gradient is.
    """
    steps = list(_steps(old, new))
    readings: list[LossReading] = ["loss", "backpropagated"]
    agreeing: dict[LossReading, float] = {}
    for reading in readings:
        values = [(getattr(first, reading), getattr(second, reading)) for first, second in steps]
        known = [pair for pair in values if pair[0] is not None]
        if any(pair[1] is not None for pair in known):
            gaps = (index for index, pair in enumerate(known) if not are_close(*pair))
            agreeing[reading] = next(gaps, math.inf)
    best = max(agreeing, key=agreeing.__getitem__, default=None)
    if not steps or best is None or agreeing[best] > 0:
        return best if steps else "loss"
    must_agree = "loss" in agreeing and not new.is_manual
    updates = ((first, second) for first, second in steps if first.rates or second.rates)
    first, second = next(updates, steps[0])
    return best if must_agree or not are_close(first.gradient_norm, second.gradient_norm) else None


def _steps(old: StageTrace, new: StageTrace) -> Iterator[tuple[Step, Step]]:
    for first, second in zip(old.epochs, new.epochs, strict=False):
        yield from zip(first.steps, second.steps, strict=False)
