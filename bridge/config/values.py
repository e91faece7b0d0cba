"""Checks a config's value against a type annotation."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

from bridge.config.templates import RENDER_IT, template_in

_NUMBERS = {"int", "float"}
_LISTS = {"tuple", "list", "Sequence", "Iterable", "Size", "ndarray"}
_NULLS = {"None", "NoneType", "Optional"}
_BESIDE = {"Union", "Tensor", "torch", "typing", "collections", "abc", "numpy", "np"}
_ELEMENTS = re.compile(rf"({'|'.join(_LISTS)})\[[^\]]*\]")
_EXAMPLES = {"a number": "0.001 or 1e-3", "a whole number": "10", "a list of numbers": "[1, 2]"}
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")
# Annotated as numbers, but they take words such as `inf`, `fro` and `warn` too.
_TAKE_WORDS = {"p", "norm_type", "l_norm", "zero_division"}


@dataclass(frozen=True)
class Fault:
    problem: str
    fix: str
    is_certain: bool = True
    """False for a value that is surely a mistake, but that may not make the run fail."""


def judge(name: str, value: Any, annotation: str, is_strict: bool = False) -> Fault | None:
    """Return the fault in a value, if any. With `is_strict`, null and "1" fail too."""
    annotation = re.sub(r"_size_\w+_t", "int | tuple[int]", annotation)
    words = set(re.findall(r"\w+", annotation)) - _BESIDE
    if words - _NULLS == {"bool"} and isinstance(value, str):
        problem = f"`{name}` is the text {value!r}, which counts as {str(bool(value)).lower()}"
        return Fault(problem, "write true or false, without quotes", is_certain=False)
    if not words & _NUMBERS or words - _NUMBERS - _LISTS - _NULLS or is_built(value):
        return None
    takes_list = bool(words & _LISTS)
    if isinstance(value, list | tuple) and takes_list:
        faults = filter(None, (misspelt_number(name, item) for item in value))
        return next((replace(fault, is_certain=is_strict) for fault in faults), None)
    takes_one = bool(_NUMBERS & {*re.findall(r"\w+", _ELEMENTS.sub("", annotation))})
    kind = "a number" if "float" in words else "a whole number"
    kind = kind if takes_one or not takes_list else "a list of numbers"
    problem, fix = f"`{name}` must be {kind}, not ", f"write it as in {_EXAMPLES[kind]}"
    if isinstance(value, str):
        return _judge_text(name, value, Fault(f"{problem}the text {value!r}", fix), is_strict)
    if value is None and is_strict and not words & _NULLS:
        return Fault(f"{problem}empty", "give it a value, or delete the line")
    if isinstance(value, float) and "float" not in words and not value.is_integer():
        return Fault(f"{problem}{value}", fix, is_strict)
    if isinstance(value, Mapping | list | tuple | set | date):
        shown = "mapping" if isinstance(value, Mapping) else type(value).__name__
        return Fault(f"{problem}a {shown}", fix, is_strict or not takes_list)
    return None


def _judge_text(name: str, text: str, otherwise: Fault, is_strict: bool) -> Fault | None:
    """Judge a string leniently: code may convert a quoted number, or only test that it is set."""
    if fault := misspelt_number(name, text):
        return replace(fault, is_certain=is_strict or not _is_number(text))
    if text.lower() in ("none", ""):
        return Fault(otherwise.problem, "write null for no value, or delete the line", is_strict)
    return None if name in _TAKE_WORDS else otherwise


def judge_argument(module: str, name: str, value: Any, annotation: str) -> Fault | None:
    """Judge an argument of a class or method that PyTorch or Catalyst defines in `module`."""
    if module.startswith("torch.") and (template := template_in(value)):
        return unrendered(template)
    is_optimizer = module.startswith("torch.optim") and not module.endswith("lr_scheduler")
    if name == "num_epochs" and isinstance(value, float):
        return None
    counts_epochs = name == "num_epochs" and isinstance(value, str)
    return judge(name, value, annotation, is_strict=is_optimizer or counts_epochs)


def misspelt_number(name: str, value: Any) -> Fault | None:
    """Return a fault if the value is a string that was meant as a number."""
    if not isinstance(value, str):
        return None
    if template := template_in(value):
        return unrendered(template)
    if _DECIMAL_COMMA.fullmatch(value):
        problem = f"`{name}` must be a number, not the text {value!r}"
        return Fault(problem, f"for a decimal, write {value.replace(',', '.')}")
    if _is_number(value) and name not in _TAKE_WORDS:
        problem = f"`{name}` must be a number, not the text {value!r}"
        return Fault(problem, "write it without quotes, with a digit before any point")
    return None


def is_garbled(value: Any) -> bool:
    return isinstance(value, str) and bool(template_in(value) or _DECIMAL_COMMA.fullmatch(value))


def split_decimal(key: Any, value: Any) -> Fault | None:
    """Detect `{lr: 0,001}`, which YAML reads as `lr: 0` and a separate key."""
    if value is None and not isinstance(key, bool) and _is_number(str(key)):
        problem = "a comma splits a number in two here"
        return Fault(problem, "write a decimal point, as in 0.001")
    return None


def unrendered(template: str) -> Fault:
    return Fault(f"`{template}` is a template that was not rendered", RENDER_IT)


def is_built(value: Any) -> bool:
    """Whether the value is built during the run, so that its type is not known yet."""
    return isinstance(value, Mapping) and ("_target_" in value or "_var_" in value)


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True
