"""Removed names of NumPy and `collections` whose replacement is the very same object."""

import builtins
import collections.abc
import importlib

# Each old name, and what to write for it, where `{}` is the library.
NUMPY = {
    **{name: name for name in ("bool", "int", "float", "complex", "object", "str")},
    "long": "int",
    "unicode": "str",
    "NINF": "-{}.inf",
    **{
        old: "{}." + new
        for new, olds in {
            "inf": "Inf Infinity infty PINF",
            "nan": "NaN NAN",
            "bool_": "bool8",
            "intp": "int0",
            "uintp": "uint0",
            "float64": "float_",
            "longdouble": "longfloat",
            "complex64": "singlecomplex",
            "complex128": "complex_ cfloat",
            "clongdouble": "clongfloat longcomplex",
            "bytes_": "string_ bytes0",
            "str_": "unicode_ str0",
            "object_": "object0",
            "all": "alltrue",
            "any": "sometrue",
            "prod": "product",
            "cumprod": "cumproduct",
            "round": "round_",
            "trapezoid": "trapz",
            "vstack": "row_stack",
            "asmatrix": "mat",
        }.items()
        for old in olds.split()
    },
}
COLLECTIONS = frozenset(collections.abc.__all__) - {"Buffer", "ByteString"}

restored_in_numpy: set[str] = set()
"""Those that the installed NumPy lacks, once it is imported."""


def is_restored(dotted_name: str) -> bool:
    library, name, *_ = [*dotted_name.split("."), ""]
    return name in {"numpy": NUMPY, "collections": COLLECTIONS}.get(library, ())


def restore_numpy() -> None:
    names = vars(importlib.import_module("numpy"))
    for old in NUMPY.keys() - names.keys():
        owner, _, new = NUMPY[old].rpartition(".")
        value = names[new] if owner else getattr(builtins, new)
        names[old] = -value if owner.startswith("-") else value
        restored_in_numpy.add(old)


def restore_collections() -> None:
    for name in COLLECTIONS:
        vars(collections).setdefault(name, getattr(collections.abc, name))
