"""Signatures as earlier releases had them."""

import inspect
from collections.abc import Callable
from operator import attrgetter
from typing import Any


def keyword_only(function: Callable[..., Any], **defaults: Any) -> Any:
    """`function` as it was before it gained these parameters, which give up their positions."""
    signature = inspect.signature(function)
    parameters = [
        parameter.replace(kind=parameter.KEYWORD_ONLY, default=defaults[name])
        if name in defaults
        else parameter
        for name, parameter in signature.parameters.items()
    ]
    earlier = signature.replace(parameters=sorted(parameters, key=attrgetter("kind")))

    def call(*args: Any, **kwargs: Any) -> Any:
        return function(**defaults | earlier.bind(*args, **kwargs).arguments)

    call.__signature__ = earlier  # type: ignore[attr-defined]
    return call


def renamed(function: Callable[..., Any], **earlier_names: str) -> Any:
    """`function` as it was when these parameters had other names."""
    signature = inspect.signature(function)
    parameters = [
        parameter.replace(name=earlier_names.get(name, name))
        for name, parameter in signature.parameters.items()
    ]
    earlier = signature.replace(parameters=parameters)

    def call(*args: Any, **kwargs: Any) -> Any:
        given = earlier.bind(*args, **kwargs)
        given.apply_defaults()
        return function(*given.args, **given.kwargs)

    call.__signature__ = earlier  # type: ignore[attr-defined]
    return call


def alias(attribute: str) -> Any:
    """A property that gives an attribute a second name."""
    return property(attrgetter(attribute), lambda owner, value: setattr(owner, attribute, value))
