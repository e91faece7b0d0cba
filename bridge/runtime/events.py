"""The listeners to a run's events, and the limit to what a runner can override."""

import inspect
import traceback
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NoReturn, TypeVar

from lightning.pytorch import Callback

from bridge.descriptions import Description, description_of
from bridge.errors import UnsupportedError, UsageError

_Description = TypeVar("_Description", bound=Description)
_MOVE_IT = "move its code into a callback or the runner's batch method, and delete it"


class NativeCallback:
    """Holds a Lightning callback's place among a runner's. The Trainer calls it, not the runner."""

    order = 1000
    node = scope = 0  # on every rank, and built anew for each stage

    def __init__(self, callback: Callback) -> None:
        self.native = callback

    def __getattr__(self, name: str) -> Callable[[Any], None]:
        if not name.startswith("on_"):
            raise AttributeError(name)
        return lambda _: None


def as_listener(callback: Any) -> Any:
    return NativeCallback(callback) if isinstance(callback, Callback) else callback


def sort_by_order(callbacks: Any) -> OrderedDict[Any, Any]:
    """Callbacks by ascending order, ties as given. A list gets its new positions as keys."""
    if isinstance(callbacks, Mapping):
        items = ((key, as_listener(callback)) for key, callback in callbacks.items())
        return OrderedDict(sorted(items, key=lambda item: _order_of(item[1])))
    if callbacks is None or isinstance(callbacks, list | tuple):
        return OrderedDict(enumerate(sorted(map(as_listener, callbacks or ()), key=_order_of)))
    raise TypeError(f"callbacks must be a list or a dict, not {type(callbacks).__name__}")


def _order_of(callback: Any) -> int:
    if hasattr(callback, "order"):
        return callback.order
    if inspect.isclass(callback):
        raise UsageError(f"the callback {callback.__name__} is a class", fix="pass an instance")
    raise UsageError(
        f"the callback {type(callback).__name__} has no `order`",
        fix="subclass Catalyst's Callback, and call `super().__init__(order=...)`",
    )


def with_wrapped(callbacks: Any) -> Iterator[Any]:
    """The callbacks, and those that they wrap."""
    for callback in callbacks:
        yield callback
        yield from with_wrapped(
            attribute for attribute in vars(callback).values() if _is_callback(attribute)
        )


def described(callbacks: Any, kind: type[_Description]) -> list[tuple[Any, _Description]]:
    """The built-in callbacks that do this kind of thing, wrapped ones too, with what they do."""
    pairs = ((callback, description_of(callback)) for callback in with_wrapped(callbacks))
    return [(callback, found) for callback, found in pairs if isinstance(found, kind)]


def _is_callback(candidate: Any) -> bool:
    return hasattr(type(candidate), "on_loader_start") and "order" in vars(candidate)


def fire(callbacks: Iterable[Any], event: str, argument: Any) -> None:
    for callback in callbacks:
        getattr(callback, event)(argument)


def followers(callbacks: Iterable[Any], unfinished: str) -> list[Any]:
    """The callbacks that hear of each validation as an epoch's end, since they decide by it."""
    return [
        callback
        for callback in callbacks
        if getattr(callback, "_follows_validations", False)
        and getattr(callback, "loader_key", None) != unfinished
    ]


def users_calling_line() -> str:
    """The file and line of the nearest caller that is not a part of bridge or of its libraries."""
    for frame, line in traceback.walk_stack(inspect.currentframe()):
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package not in ("bridge", "contextlib", "lightning", "torch"):
            return f"{frame.f_code.co_filename}:{line}"
    return "a built-in callback"


class LoopMethod:
    """Stands where a runner had a method of the loop that Lightning now owns."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise UnsupportedError(f"`{self.name}` cannot be called: Lightning owns the loop")


def refuse_loop_overrides(runner: object, names: Iterable[str]) -> None:
    """An override of the loop would never be called, and the run would look fine."""
    for name in names:
        method = getattr(runner, name)
        if not isinstance(method, LoopMethod):
            raise UnsupportedError(
                f"{type(runner).__name__} overrides `{name}`, which would never be called: "
                "Lightning owns the loop over epochs and loaders",
                where=_defined_at(method),
                fix=_MOVE_IT,
            )


def _defined_at(method: Callable[..., Any]) -> str | None:
    code = getattr(inspect.unwrap(method), "__code__", None)
    return f"{code.co_filename}:{code.co_firstlineno}" if code else None
