"""Refuses an override of a private method that Catalyst would have called, and bridge would not.

The class is refused as it is instantiated, so a project may define others that it does not use.
"""

import functools
import inspect
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

from bridge.base.introspection import is_ours
from bridge.errors import UnsupportedError

_ANYONE = "*"
# By class, what bridge has only for subclasses to call.
NEVER_CALLED = {
    "ListwiseLoss": {"_assert_equal_size"},
    "MetricManager": {"_to_single_value"},
    "PairwiseLoss": {"_assert_equal_size"},
    "StageFields": {"_freeze", "_unfreeze"},
}


@dataclass
class _Original:
    """The class of a release that one of ours stands in for."""

    release: str
    callers: dict[str, Collection[str]] = field(default_factory=dict)


_originals: dict[type, _Original] = {}


def watch(ours: type, release: str, callers: Mapping[str, Collection[str]]) -> None:
    """Note which methods called which in the class that `ours` now stands in for."""
    if ours not in _originals or _originals[ours].release != release:
        _originals[ours] = _Original(release)
    _originals[ours].callers.update(callers)
    if callers and not hasattr(ours, "_refuses_idle_overrides"):
        _check_subclasses_of(ours)
    for base in ours.__mro__:
        _defined_by(base)


@functools.cache
def _defined_by(ours: type) -> frozenset[str]:
    """Cached before a script has the class, since it may add to it."""
    return frozenset(vars(ours).keys() - NEVER_CALLED.get(ours.__name__, set()))


def _check_subclasses_of(ours: Any) -> None:
    def on_subclass(kind: Any, **options: Any) -> None:
        super(ours, kind).__init_subclass__(**options)
        if not is_ours(kind) and _find_idle(kind, {}):
            kind.__new__ = _refusing(kind.__new__)

    ours.__init_subclass__, ours._refuses_idle_overrides = classmethod(on_subclass), True


def _refusing(create: Callable[..., Any]) -> Any:
    def new(kind: type, *args: Any, **kwargs: Any) -> Any:
        refuse_idle_overrides([kind])  # a further subclass may have replaced what calls it
        return create(kind) if create is object.__new__ else create(kind, *args, **kwargs)

    return staticmethod(new)


def refuse_idle_overrides(parts: Iterable[Any]) -> None:
    """Takes classes, and objects, to which a script may have assigned methods."""
    for part in parts:
        is_class = isinstance(part, type)
        kind, assigned = (part, {}) if is_class else (type(part), getattr(part, "__dict__", {}))
        if error := _find_idle(kind, assigned):
            raise error


def _find_idle(kind: type, assigned: Mapping[str, Any]) -> UnsupportedError | None:
    lineage = kind.__mro__
    provided = {name for it in lineage if is_ours(it) for name in _defined_by(it)}
    nearest = {kind, *(base for it in lineage if not is_ours(it) for base in it.__bases__)}
    for place, base in enumerate(lineage):
        original = _originals.get(base)
        if base in nearest and original is not None and original.callers:
            scopes = [assigned, *(vars(it) for it in lineage[:place]), *_patches_of(base)]
            own = _OwnMethods(scopes)
            for name in sorted(original.callers.keys() - provided):
                if name.startswith("_") and name in own and own.reaches(name, original.callers):
                    return _refusal(kind, name, own, original)
    return None


def _patches_of(ours: type) -> Iterator[Mapping[str, Any]]:
    return (vars(it) for it in ours.__mro__ if is_ours(it))


class _OwnMethods:
    """What a user's code has put in front of a built-in class."""

    def __init__(self, scopes: Iterable[Mapping[str, Any]]) -> None:
        self.by_name: dict[str, list[Any]] = {}
        for name, member in (it for scope in scopes for it in scope.items()):
            function = _function_of(member)
            if callable(function) and not is_ours(function):
                self.by_name.setdefault(name, []).append(function)

    def __contains__(self, name: str) -> bool:
        return name in self.by_name

    def reaches(self, target: str, callers: Mapping[str, Collection[str]]) -> bool:
        """Whether Catalyst's own code would have come to call it. If not, it is a helper."""
        waiting, seen = list(callers[target]), set()
        while waiting:
            seen.add(name := waiting.pop())
            if all(_may_call(it, name) for it in self.by_name.get(name, ())):  # through `super`
                everything = (it for functions in self.by_name.values() for it in functions)
                if name not in callers or any(_may_call(it, name) for it in everything):
                    return True
                waiting += set(callers[name]) - seen
        return False


def _function_of(member: Any) -> Any:
    return member.fget if isinstance(member, property) else getattr(member, "__func__", member)


def _code_of(function: Any) -> CodeType | None:
    return getattr(inspect.unwrap(function), "__code__", None)


def _may_call(function: Any, name: str) -> bool:
    code = _code_of(function)
    return code is None or name in _names_in(code)


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(it) for it in code.co_consts if isinstance(it, CodeType))
    return set(code.co_names).union(*inner)


def _refusal(kind: type, name: str, own: _OwnMethods, original: _Original) -> UnsupportedError:
    code = _code_of(own.by_name[name][0])
    public = sorted(it for it in original.callers[name] if it[0] not in ("_", _ANYONE))
    return UnsupportedError(
        f"{kind.__name__} overrides `{name}`, which Catalyst {original.release} called and bridge "
        "does not, so the run would differ",
        where=code and f"{code.co_filename}:{code.co_firstlineno}",
        fix=f"move its code into {' and '.join(map('`{}`'.format, public)) or 'a public method'}, "
        "and delete or rename it",
    )
