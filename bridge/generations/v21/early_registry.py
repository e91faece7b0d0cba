"""`catalyst.tools.registry`, which served until hydra-slayer took its place."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from bridge.generations.v21.registry import ComponentRegistry

Factory = Callable[..., Any]


def call_meta_factory(factory: Factory, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
    return factory(*args, **kwargs)


def partial_meta_factory(factory: Factory, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
    return functools.partial(factory, *args, **kwargs)


def default_meta_factory(factory: Factory, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
    """A function gets its arguments bound; anything else is called."""
    make = partial_meta_factory if inspect.isfunction(factory) else call_meta_factory
    return make(factory, args, kwargs)


class Registry(ComponentRegistry):
    """An empty registry, whose `meta_factory` makes a component of a factory and arguments."""

    def __init__(
        self, meta_factory: Any = None, name_key: str = "_target_", default_meta_factory: Any = None
    ) -> None:
        super().__init__(name_key)
        self.meta_factory = meta_factory or default_meta_factory

    def get_instance(self, /, *args: Any, meta_factory: Any = None, **kwargs: Any) -> Any:
        if not args and self.name_key not in kwargs:
            args = (kwargs.pop("name"),)
        if make := meta_factory or self.meta_factory:
            kwargs["_meta_factory_"] = lambda factory, args, kwargs: make(factory, args, kwargs)
        return super().get_instance(*args, **kwargs)
