"""Reaching a metric as the release in force defined it. The names tables say which that is."""

import inspect
from collections.abc import Callable
from typing import Any

from bridge.compat import hook, releases
from bridge.compat.names import Origin


def served(generation: int, name: str) -> Any:
    return hook.resolve(releases.current(generation), Origin("catalyst.metrics", name))


class Served:
    """A class attribute that is `served` anew each time, since another release may be installed."""

    def __init__(self, generation: int, name: str) -> None:
        self.generation = generation
        self.name = name

    def __get__(self, instance: object, owner: type) -> Any:
        return served(self.generation, self.name)


def keyword_only(function: Callable[..., Any], **defaults: Any) -> Any:
    """`function` as it was before it gained these parameters, which give up their positions."""
    signature = inspect.signature(function)
    parameters = [
        it.replace(kind=it.KEYWORD_ONLY, default=defaults[name]) if name in defaults else it
        for name, it in signature.parameters.items()
    ]
    earlier = signature.replace(parameters=sorted(parameters, key=lambda it: it.kind))

    def call(*args: Any, **kwargs: Any) -> Any:
        return function(**defaults | earlier.bind(*args, **kwargs).arguments)

    call.__signature__ = earlier  # type: ignore[attr-defined]
    return call
