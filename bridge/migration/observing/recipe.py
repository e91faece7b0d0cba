"""What one stage does, as it was observed: descriptions, real objects and the user's code."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from bridge.descriptions import Description
from bridge.descriptions.components import StagePlan
from bridge.descriptions.flow import Wrapped
from bridge.migration.observing.usage import Usage

_Kind = TypeVar("_Kind", bound=Description)


@dataclass(eq=False)
class Own:
    """An object whose class is the user's: a callback, a runner or an experiment."""

    instance: Any
    classes: list[type]
    """The user's part of its ancestry."""
    base: type | None
    """The nearest class of Catalyst's."""
    methods: dict[str, Any]
    """What those classes define."""
    usage: Usage
    is_kept: bool = False
    """A script holds on to it, so it runs through the adapter even without code of the user's."""

    @property
    def name(self) -> str:
        return type(self.instance).__name__


@dataclass(eq=False)
class Listener:
    """A callback, out of its wrappers. A built-in one has a `description`, the user's an `own`."""

    name: str
    callback: Any
    description: Description | None
    own: Own | None = None
    gates: tuple[Wrapped, ...] = ()
    """The wrappers, outermost first."""
    is_main_rank_only: bool = False
    is_logger: bool = False
    """It comes first at a start, and last at an end."""


@dataclass(frozen=True)
class HookCall:
    """A call that Catalyst made to a method of the user's while it built the stage."""

    name: str
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]
    result: Any


@dataclass(frozen=True)
class Sample:
    """The first batch of a loader, and what the model made of it. Either may be unknown."""

    batch: Any = None
    output: Mapping[str, Any] | None = None


@dataclass(eq=False)
class Recipe:
    plan: StagePlan
    model: Any
    criterion: Any
    optimizer: Any
    scheduler: Any
    """Each of these four is one object, a dict of them, or None."""
    loaders: Mapping[str, Any]
    listeners: list[Listener]
    """In the order in which they get an event."""
    lightning_callbacks: list[Any]
    loggers: Mapping[str, Any]
    """Those of the runner that are no callbacks."""
    logdir: Any
    state: Any
    """What the callbacks are given."""
    runner: Any
    own_runner: Own | None
    own_experiment: Own | None
    hook_calls: list[HookCall] = field(default_factory=list)
    held_callbacks: Mapping[Any, Any] = field(default_factory=dict)
    """What `runner.callbacks[key]` gave."""
    sample: Sample = Sample()
    has_data: bool = True
    """False if the datasets could not be built, so that the loaders' names are assumed."""

    @property
    def trains(self) -> bool:
        return any(self.plan.loaders.values())

    @property
    def own_callbacks(self) -> list[Own]:
        return [listener.own for listener in self.listeners if listener.own]

    def described(self, kind: type[_Kind]) -> Iterator[tuple[Listener, _Kind]]:
        for listener in self.listeners:
            if isinstance(listener.description, kind):
                yield listener, listener.description

    def hook_call(self, name: str) -> HookCall | None:
        return next((call for call in self.hook_calls if call.name == name), None)


def by_key(component: Any) -> dict[Any, Any]:
    """The members of a dict, or the one object under None."""
    members = component if isinstance(component, Mapping) else {None: component}
    return {key: member for key, member in members.items() if member is not None}
