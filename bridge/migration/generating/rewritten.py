"""What the generator knows of a class of the user's that has been rewritten as plain Lightning."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from bridge.descriptions import Description

OWN_BODY = "__own_body__"
"""The statement of a generated `step` that stands for the body of the user's `handle_batch`."""

ANY_ENDING = "NN"
"""Ends a name that stands for all the metrics that start as it does."""


class UnfitError(Exception):
    """A class cannot be rewritten to train the same, so it stays behind the adapter."""

    def __init__(self, reason: str, kind: type | None = None) -> None:
        super().__init__(reason)
        self.reason, self.kind = reason, kind


@dataclass(frozen=True, kw_only=True)
class Rewritten(Description):
    kind: type
    write: Callable[[Any, Any], None] = lambda writer, listener: None
    """Given the writer and the listener, it adds the module's statements."""
    losses: tuple[str, ...] = ()
    """The batch metrics of its own that may be trained on."""
    gives: tuple[str, ...] = ()
    """The metrics that no other part may give too."""
    reads: tuple[str, ...] = ()
    """The metrics that some part must give."""
    needs_plain_steps: bool = False
    """It does not work in an `EventModule`."""
    suits_adapter: bool = True

    def check_form(self, form: Any) -> None:
        if form.adapts and (self.needs_plain_steps or not self.suits_adapter):
            raise UnfitError("other code of the project needs the adapter's runner", self.kind)
        if form.has_events and self.needs_plain_steps:
            raise UnfitError("its stage needs the start and the end of each loader", self.kind)

    def check_metrics(self, known: list[str]) -> None:
        for name in self.gives:
            start = name.removesuffix(ANY_ENDING)
            if sum(one == name or (start != name and one.startswith(start)) for one in known) > 1:
                raise UnfitError(f"another part gives `{name}` too", self.kind)
        for name in self.reads:
            if name not in known:
                raise UnfitError(f"it reads `{name}`, which the module would not log", self.kind)


@dataclass(frozen=True, kw_only=True)
class OwnStep(Rewritten):
    """The user's runner, which is now the LightningModule."""

    naming: str | None
    """The expression that makes a dict of a batch that is a pair."""
    running: tuple[str, ...]
    """The statements that run the model."""
    prediction: tuple[str, ...]
    """Those of `predict_step`, unless the user's class has it."""
    steps_by_hand: bool = False
    takes_arguments: bool = False
    """The class has a constructor of its own."""
    predicts: bool = False
    """It can stand in for the runner's `predict_batch`."""
    remembers: bool = False
    """It sets attributes, which a second training of the same runner would have found."""
    needs_plain_steps: bool = True
