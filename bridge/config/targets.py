"""Builds a tree of `_target_`, `_var_` and `_mode_` nodes, depth first in file order."""

import builtins
import copy
import functools
import importlib
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from bridge.config.build_errors import RegistryException, also_raised_as
from bridge.config.calling import ComponentError, call, parameters_of
from bridge.config.config import KeyPath
from bridge.config.registry import BaseRegistry, RegistryError
from bridge.errors import BridgeError, suggest
from bridge.libraries.prefixes import advice_for_prefixed
from bridge.libraries.removals import known_advice

_MODES = ("auto", "call", "partial")


def locate(dotted_name: str) -> Any:
    """Return the object at an import path.

    An error inside a module on the way keeps its traceback.
    """
    found: Any = None
    parts = dotted_name.split(".")
    for count, part in enumerate(parts, 1):
        if count > 1 and hasattr(found, part) and (count == len(parts) or not _is_package(found)):
            found = getattr(found, part)
            continue
        module = ".".join(parts[:count])
        try:
            if not part or (count > 1 and not _is_package(found)):
                raise ModuleNotFoundError(name=module)
            found = importlib.import_module(module)
        except ModuleNotFoundError as error:
            if error.name != module:
                raise
            found = _attribute(found if count > 1 else builtins, part, dotted_name)
    return found


def _is_package(candidate: Any) -> bool:
    return inspect.ismodule(candidate) and hasattr(candidate, "__path__")


def _attribute(owner: Any, name: str, dotted_name: str) -> Any:
    if hasattr(owner, name):
        return getattr(owner, name)
    if owner is builtins:
        fix = f"give a full import path, and run from the folder that holds `{name}`"
    else:
        fix = suggest(name, (known for known in dir(owner) if not known.startswith("_")))
    fix = advice_for_prefixed(dotted_name) or known_advice(dotted_name) or fix
    raise RegistryError(
        f"`{dotted_name}` cannot be found", fix=fix, component=dotted_name
    ) from None


class TargetRegistry(BaseRegistry):
    """A registry that falls back on import paths, and builds whole trees."""

    def __init__(
        self,
        name_key: str = "_target_",
        var_key: str = "_var_",
        attrs_delimiter: str = ".",
        *,
        built_in: Callable[[], dict[str, Any]] = dict,
    ) -> None:
        super().__init__(built_in)
        self.name_key = name_key
        self.var_key = var_key
        self.attrs_delimiter = attrs_delimiter
        self._vars_dict: dict[str, Any] = {}

    def _missing(self, name: Any) -> Any:
        return locate(name) if isinstance(name, str) else name

    def get_instance(self, /, *args: Any, **kwargs: Any) -> Any:
        """Build one component, named by the first argument or by `_target_`."""
        name = kwargs.pop(self.name_key, None)
        if name is None:
            if not args:
                raise ComponentError(f"`{self.name_key}` names nothing")
            name, args = args[0], args[1:]
        factory = self.get(name)
        spread, kwargs = _unpack_starred(factory, kwargs)
        return _instantiate(factory, str(name), (*args, *spread), kwargs)

    def get_from_params(self, /, *, shared_params: Any = None, **kwargs: Any) -> Any:
        return TreeBuilder(self, self._vars_dict, shared_params).build(kwargs)


class TreeBuilder:
    """Builds one tree. `locate` turns the path of a faulty node into a file and line."""

    def __init__(
        self,
        registry: TargetRegistry,
        variables: dict[str, Any],
        shared: Mapping[str, Any] | None = None,
        locate: Callable[[KeyPath], str] | None = None,
    ) -> None:
        self._registry = registry
        self._variables = variables
        self._shared = shared or {}
        self._locate = locate

    def build(self, node: Any, path: KeyPath = ()) -> Any:
        if isinstance(node, list):
            return [self.build(item, (*path, index)) for index, item in enumerate(node)]
        if not isinstance(node, dict):
            return node
        built = copy.copy(node)
        for key, item in node.items():
            built[key] = self.build(item, (*path, key))
        try:
            return self._resolve(built)
        except BridgeError as error:
            if self._locate is not None and error.where is None:
                key = getattr(error, "argument", None) or self._registry.name_key
                error.where = self._locate((*path, key))
            raise

    def _resolve(self, node: dict[Any, Any]) -> Any:
        registry = self._registry
        arguments = {**self._shared, **node}
        node.pop(registry.var_key, None)
        reference = str(arguments.pop(registry.var_key, None) or "")
        variable, _, attribute = reference.partition(registry.attrs_delimiter)
        has_target = registry.name_key in arguments
        if variable in self._variables:
            if has_target:
                raise ComponentError(f"the variable `{variable}` is defined a second time")
            return _read(self._variables[variable], attribute, reference, arguments)
        if variable and not has_target and (attribute or not node):
            raise ComponentError(
                f"the variable `{variable}` is not defined above this point",
                fix=suggest(variable, self._variables),
                argument=registry.var_key,
            )
        value = registry.get_instance(**arguments) if has_target else node
        if variable:
            self._variables[variable] = value
        return value


def _read(value: Any, attribute: str, reference: str, arguments: dict[str, Any]) -> Any:
    if not attribute:
        return value
    for name in attribute.split("."):
        value = _attribute(value, name, reference)
    return call(value, reference, *_unpack_starred(value, arguments)) if callable(value) else value


def _unpack_starred(factory: Any, arguments: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Unpack the keys that are named like the callable's `*args` and `**kwargs`."""
    positional, keywords = (), dict(arguments)
    for name, parameter in parameters_of(factory).items():
        if parameter.kind is parameter.VAR_POSITIONAL:
            positional = keywords.pop(name, ())
        elif parameter.kind is parameter.VAR_KEYWORD:
            keywords.update(keywords.pop(name, {}))
    return positional, keywords


# Up to 21.07 callers caught the first type, and then the second.
@also_raised_as(RegistryException, RuntimeError)
def _instantiate(factory: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    meta_factory, mode = kwargs.pop("_meta_factory_", None), kwargs.pop("_mode_", "auto")
    if not callable(factory):
        raise ComponentError(f"`{name}` is neither a class nor a function")
    if hasattr(factory, "get_from_params"):
        return call(factory.get_from_params, name, args, kwargs)
    if meta_factory is not None:
        return meta_factory(factory, args=args, kwargs=kwargs)
    if mode not in _MODES:
        raise ComponentError(f"unknown mode `{mode}`", fix=suggest(mode, _MODES), argument="_mode_")
    if mode == "call" or (mode == "auto" and inspect.isclass(factory)):
        return call(factory, name, args, kwargs)
    if mode == "partial" or inspect.isfunction(factory) or inspect.ismethod(factory):
        return functools.partial(factory, *args, **kwargs)
    raise ComponentError(
        f"`{name}` is neither a class nor a Python function",
        fix="add `_mode_: call` to call it, or `_mode_: partial` to pass it on",
    )
