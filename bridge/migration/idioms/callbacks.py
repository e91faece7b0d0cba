"""What the rules for callbacks share."""

import inspect
import keyword
import re
from typing import Any

from lightning.pytorch import LightningModule

from bridge.migration.generating import Writer
from bridge.migration.generating.rewritten import UnfitError
from bridge.migration.idioms import syntax
from bridge.migration.idioms.reading import OwnClass
from bridge.migration.observing.recipe import Listener

_OF_THE_MODULE = {"model", "criterion", "callbacks", "scores", "run", "step", "experiment"}


def events_of(own: OwnClass) -> set[str]:
    """Those in which it does something."""
    return {name for name in own.methods if name.startswith("on_") and not is_idle(own, name)}


def is_idle(own: OwnClass, name: str) -> bool:
    body = syntax.split_docstring(own.methods[name])[1]
    is_empty = all(syntax.text_of(one) in ("pass", "...") for one in body)
    return name.startswith("on_") and is_empty and own.base_name == "Callback"


def working_methods(own: OwnClass, base_call: str | None) -> dict[str, Any]:
    """Without the idle events, and with a constructor that gives Catalyst's base nothing."""
    if own.base_name != "Callback":
        raise UnfitError(f"it extends `{own.base_name}`")
    methods = {name: method for name, method in own.methods.items() if not is_idle(own, name)}
    if "__init__" in methods:
        methods["__init__"] = constructor = own.constructor(base_call)[0]
        body = map(syntax.text_of, syntax.split_docstring(constructor)[1])
        if set(body) <= {base_call, "pass"} and syntax.text_of(constructor).count("(self):"):
            del methods["__init__"]
    elif inspect.signature(own.kind).parameters:
        raise UnfitError("it is given Catalyst's arguments, having no constructor of its own")
    return methods


def hold(writer: Writer, listener: Listener, wrapper: str = "{}") -> str:
    """Makes the callback an argument and an attribute of the module. Returns its expression."""
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", type(listener.callback).__name__).lower()
    stem = re.sub(r"[^a-z0-9]+", "_", words).strip("_").removesuffix("_callback")
    if not re.fullmatch(r"[a-z]\w*", stem) or _is_taken(stem):
        stem = f"own_{stem}"
    name, count = stem, 1
    while name in writer.arguments:
        name = f"{stem}_{(count := count + 1)}"
    given = writer.parts.take(writer, name, listener.callback)
    writer.init.append(f"self.{name} = {wrapper.format(given)}")
    return f"self.{name}"


def _is_taken(name: str) -> bool:
    of_parts = ("metrics", "network", "optimizer", "scheduler", "settings", "stage", "build")
    is_reserved = name in (*_OF_THE_MODULE, *of_parts, "training", "epoch", "runner", "callback")
    is_reserved |= name in ("running_means", "model_keys")
    return is_reserved or keyword.iskeyword(name) or hasattr(LightningModule, name)


def is_name(text: str) -> bool:
    return text.isascii() and text.isidentifier() and not keyword.iskeyword(text)
