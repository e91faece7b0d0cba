"""The arguments of a call in code or in a config, and whether they fit a signature."""

import ast
import inspect
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from bridge.checking.findings import Finding, Place
from bridge.checking.sources import Source
from bridge.errors import suggest

COMPUTED = object()
"""The value of an argument that only a run would know."""

_Parameter = inspect.Parameter


@dataclass
class Call:
    """`is_complete` says that these are all of its arguments."""

    positional: int
    keywords: Mapping[str, Any]
    places: Mapping[str, Place]
    is_complete: bool = False
    has_pair: bool = False
    """One of the first two positional arguments may be a pair, as a size is today."""

    supplied: Collection[str] = ()
    """The arguments that Catalyst adds to those of a config."""


def call_in(source: Source, call: ast.Call) -> Call:
    keywords = {keyword.arg: keyword for keyword in call.keywords if keyword.arg}
    positional = [value for value in call.args if not isinstance(value, ast.Starred)]
    first_two = set(map(ast.dump, positional[:2]))
    are_numbers = any(isinstance(value, ast.Constant) for value in positional[1:2])
    return Call(
        len(positional),
        {
            key: keyword.value.value if isinstance(keyword.value, ast.Constant) else COMPUTED
            for key, keyword in keywords.items()
        },
        {key: source.place(keyword) for key, keyword in keywords.items()},
        is_complete=len(keywords) + len(positional) == len(call.keywords) + len(call.args),
        has_pair=not (are_numbers or len(first_two) == 1),
    )


def signature_of(arguments: ast.arguments, is_method: bool = False) -> inspect.Signature:
    positional = [*arguments.posonlyargs, *arguments.args]
    defaults = [None] * (len(positional) - len(arguments.defaults)) + arguments.defaults
    groups = (
        (positional[is_method:], _Parameter.POSITIONAL_OR_KEYWORD, defaults[is_method:]),
        ([arguments.vararg], _Parameter.VAR_POSITIONAL, [None]),
        (arguments.kwonlyargs, _Parameter.KEYWORD_ONLY, arguments.kw_defaults),
        ([arguments.kwarg], _Parameter.VAR_KEYWORD, [None]),
    )
    parameters = {
        argument.arg: _Parameter(argument.arg, kind, default=default or _Parameter.empty)
        for names, kind, values in groups
        for argument, default in zip(names, values, strict=True)
        if argument
    }
    return inspect.Signature(list(parameters.values()))


def misfits(name: str, place: Place, call: Call, signature: inspect.Signature) -> Iterator[Finding]:
    """An unknown keyword is mostly the missing one misspelt, so it is reported alone."""
    parameters = signature.parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    unknown = [key for key in call.keywords if key not in parameters and not takes_any]
    for key in unknown:
        cause, fix = f"`{name}` has no argument `{key}`", suggest(key, parameters)
        yield Finding(call.places[key], "error", "unknown-argument", cause, fix)
    if not unknown:
        yield from miscounts(name, place, call, signature)


def miscounts(
    name: str, place: Place, call: Call, signature: inspect.Signature
) -> Iterator[Finding]:
    """Too many positional arguments, or too few of any kind."""
    parameters = signature.parameters
    keywords = dict.fromkeys(key for key in (*call.keywords, *call.supplied) if key in parameters)
    try:
        given = signature.bind_partial(*range(call.positional), **keywords).arguments
    except TypeError as error:
        is_by_name = all(one.kind is one.KEYWORD_ONLY for one in parameters.values())
        fix = f"it takes {', '.join(parameters) or 'nothing'}"
        fix += ", all by name" if parameters and is_by_name else ""
        yield Finding(place, "error", "unknown-argument", f"`{name}`: {error}", fix)
        return
    missing = [
        f"`{key}`"
        for key, parameter in parameters.items()
        if parameter.default is parameter.empty
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        and key not in given
    ]
    if missing and call.is_complete:
        cause, fix = f"`{name}` is missing a required argument", f"add {', '.join(missing)}"
        yield Finding(place, "error", "missing-argument", cause, fix)
