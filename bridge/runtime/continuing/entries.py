"""Reading and writing entries: attributes, globals, closure variables and class attributes."""

import contextlib
import dis
import functools
import sys
import threading
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from enum import Enum
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from bridge.base import state
from bridge.runtime.continuing import kinds
from bridge.runtime.continuing.sources import is_project_module

_GLOBAL, _CELL, _STATE = "global ", "variable ", "state "
_USE_GLOBALS = {"LOAD_GLOBAL", "STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME"}


def is_project_code(thing: Any) -> bool:
    """A function, a class or a module that the project defines."""
    if isinstance(thing, FunctionType):  # a decorator copies `__module__`
        return is_project_module(thing.__globals__.get("__name__"))
    if isinstance(thing, ModuleType):
        return is_project_module(vars(thing).get("__name__"))
    return isinstance(thing, type) and is_project_module(thing.__module__)


def has_entries(thing: Any) -> bool:
    is_variable = isinstance(thing, ContextVar | threading.local)
    return is_variable or is_project_code(thing) or kinds.has_state_in_attributes(thing)


def is_stateful_cache(thing: Any) -> bool:
    """A cached function of the project that draws random numbers or returns one shared object."""
    if not (hasattr(type(thing), "cache_info") and is_project_code(thing.__wrapped__)):
        return False
    code = getattr(thing.__wrapped__, "__code__", None)
    return code is not None and (
        not code.co_argcount or any("rand" in name for name in code.co_names)
    )


def is_definition(value: Any) -> bool:
    """Code, or what a statement such as `import` or `class` has put beside it."""
    kind = type(value)
    is_code = issubclass(kind, type | ModuleType | FunctionType | BuiltinFunctionType | Enum)
    is_typing = kind.__module__ in ("typing", "re", "__future__", "functools")
    return is_code or is_typing or hasattr(kind, "__get__")


def read(thing: Any) -> dict[str, Any]:
    """A function's entries are the globals that it names. Bridge's classes use their state keys."""
    if isinstance(thing, FunctionType):
        return _of_function(thing)
    if isinstance(thing, type | ModuleType):
        return _without_dunders(vars(thing))
    if isinstance(thing, ContextVar):
        return {} if (value := thing.get(thing)) is thing else {"value": value}
    if isinstance(thing, threading.local):
        return dict(vars(thing))
    attributes = kinds.attributes_of(thing)
    if not (declared := state.state_keys(type(thing))):
        return attributes
    others = {name: value for name, value in attributes.items() if name not in declared.values()}
    return others | {
        state_entry(thing, key): value for key, value in state.state_dict(thing).items()
    }


def read_some(holder: Any, names: Iterable[str]) -> dict[str, Any]:
    """Some attributes of a class or a module. Those of `torch.backends` are properties."""
    if isinstance(holder, type):
        return {name: vars(holder)[name] for name in names if name in vars(holder)}
    return {name: getattr(holder, name) for name in names if hasattr(holder, name)}


def state_entry(part: Any, key: str) -> str:
    """The key of a private attribute is set apart, since a subclass may use that very name."""
    return key if state.state_keys(type(part))[key] == key else f"{_STATE}{key}"


def is_state(part: Any, entry: Any) -> bool:
    return str(entry).startswith(_STATE) or state.state_keys(type(part)).get(entry) == entry


def write(thing: Any, key: str, value: Any) -> None:
    """Bypass an object's `__setattr__` and properties, as `read` does."""
    if isinstance(thing, FunctionType) and key.startswith(_GLOBAL):
        thing.__globals__[key.removeprefix(_GLOBAL)] = value
    elif isinstance(thing, FunctionType) and key.startswith(_CELL):
        _cells_of(thing)[key].cell_contents = value
    elif isinstance(thing, type):
        type.__setattr__(thing, key, value)
    elif isinstance(thing, ContextVar):
        thing.set(value)
    elif isinstance(thing, ModuleType):
        setattr(thing, key, value)
    elif is_state(thing, key):
        state.load_state_dict(thing, {key.removeprefix(_STATE): value})
    elif (slot := kinds.slots_of(type(thing)).get(key)) is not None:  # type: ignore[arg-type]
        slot.__set__(thing, value)
    else:
        vars(thing)[key] = value


def delete(thing: Any, key: str) -> None:
    if isinstance(thing, FunctionType) and key.startswith(_GLOBAL):
        del thing.__globals__[key.removeprefix(_GLOBAL)]
    elif isinstance(thing, FunctionType) and key.startswith(_CELL):
        del _cells_of(thing)[key].cell_contents
    elif isinstance(thing, type):
        type.__delattr__(thing, key)
    elif (slot := kinds.slots_of(type(thing)).get(key)) is not None:  # type: ignore[arg-type]
        slot.__delete__(thing)
    else:
        names = state.state_keys(type(thing))
        del vars(thing)[names[key.removeprefix(_STATE)] if is_state(thing, key) else key]


def label_of(thing: Any, key: Any) -> str:
    """How a message names an entry."""
    if str(key).startswith((_GLOBAL, _CELL)):
        return str(key)
    is_named = isinstance(thing, type | ModuleType | FunctionType)
    return f"{(thing if is_named else type(thing)).__name__}.{key}"


def bound_objects(thing: Any) -> dict[str, Any]:
    """The references that cannot be reassigned: classes, wrapped functions, bound arguments."""
    if isinstance(thing, MethodType):
        return {"self": thing.__self__, "function": thing.__func__}
    if isinstance(thing, functools.partial):
        return {"function": thing.func, "args": thing.args, "keywords": thing.keywords}
    if isinstance(thing, property):
        return {"get": thing.fget, "set": thing.fset}
    if isinstance(thing, staticmethod | classmethod):
        return {"function": thing.__func__}
    if isinstance(thing, FunctionType) and is_project_code(thing):
        imported = {
            name: sys.modules.get(name) for name in _names_in(thing.__code__, {"IMPORT_NAME"})
        }
        modules = {
            f"import {name}": module for name, module in imported.items() if is_project_code(module)
        }
        return {"defaults": thing.__defaults__, "keywords": thing.__kwdefaults__, **modules}
    if callable(thing) and type(thing).__dictoffset__ and "__wrapped__" in vars(thing):
        is_filled = is_stateful_cache(thing) and not thing.__wrapped__.__code__.co_argcount
        result = {"result": thing()} if is_filled and thing.cache_info().currsize else {}
        return {"function": vars(thing)["__wrapped__"], **result}
    classes = thing.__bases__ if isinstance(thing, type) else [type(thing)]
    return {f"class {cls.__name__}": cls for cls in classes if is_project_code(cls)}


def _without_dunders(names: Any) -> dict[str, Any]:
    """Methods such as `__getitem__` stay. The rest is bookkeeping that Python adds at any time."""
    return {
        name: value
        for name, value in list(names.items())
        if not name.startswith(("__", "_abc_")) or isinstance(value, FunctionType)
    }


def _of_function(function: FunctionType) -> dict[str, Any]:
    scope, names = function.__globals__, _names_in(function.__code__, _USE_GLOBALS)
    if "globals" in names:
        names = list(_without_dunders(scope))
    found = {f"{_GLOBAL}{name}": scope[name] for name in names if name in scope}
    for key, cell in _cells_of(function).items():
        with contextlib.suppress(ValueError):  # it is empty
            found[key] = cell.cell_contents
    return found | vars(function)


def _cells_of(function: FunctionType) -> dict[str, CellType]:
    named = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return {f"{_CELL}{name}": cell for name, cell in named}


def _names_in(code: CodeType, operations: set[str]) -> list[str]:
    return list(
        dict.fromkeys(name for operation, name in _uses_of_names(code) if operation in operations)
    )


@functools.lru_cache(maxsize=16384)
def _uses_of_names(code: CodeType) -> list[tuple[str, str]]:
    return list(_walk(code))


def _walk(code: CodeType) -> Iterator[tuple[str, str]]:
    for instruction in dis.get_instructions(code):
        if instruction.opcode in dis.hasname:
            yield instruction.opname, instruction.argval
        elif isinstance(instruction.argval, CodeType):
            yield from _walk(instruction.argval)
