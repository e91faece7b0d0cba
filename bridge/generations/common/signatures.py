"""Signatures as earlier releases had them."""

import inspect
from collections.abc import Callable
from typing import Any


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
