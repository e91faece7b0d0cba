"""Where bridge's names and signatures fall short of those recorded from the real releases.

python -m tests.compat.gaps 20 [TEXT]     lists a generation's gaps whose name holds TEXT
"""

import ast
import inspect
import json
import sys
from pathlib import Path

from bridge import releases
from bridge.releases.names import NOT_PROVIDED, LeftOut, Origin, table_of
from bridge.releases.serving import resolve

HERE = Path(__file__).parent


def accepted(generation):
    """{name: reason}, from the lines `name: reason` of the files in `accepted/`."""
    files = sorted((HERE / "accepted").glob(f"v{generation}_*.txt"))
    lines = [line for file in files for line in file.read_text().splitlines()]
    return dict(line.split(": ", 1) for line in lines if line.strip() and not line.startswith("#"))


def names_without_entry(generation):
    table, release = table_of(generation), releases.REFERENCES[generation]
    origins = {origin for module in table.modules for origin in table.names(module).values()}
    every_release = [it for it in releases.RELEASES if it.generation == generation]
    return {
        str(origin): "has no entry"
        for origin in origins
        if origin.name and not origin.name.startswith("_")
        if all(
            table.serve(origin, it) == LeftOut(NOT_PROVIDED) for it in (release, every_release[0])
        )
    }


def releases_in(spans):
    for first, last in (span.split("-") for span in spans.split()):
        bounds = releases.find(first).numbers, releases.find(last).numbers
        yield from (it for it in releases.RELEASES if bounds[0] <= it.numbers <= bounds[1])


def shortfall(real_text, ours):
    """How a call that fitted the real signature could fail or differ with ours, or None."""
    real = ast.parse(f"def real({real_text}): ...").body[0].args
    kinds = {it.kind for it in ours.values()}
    positional = [name for name, it in ours.items() if it.kind <= it.POSITIONAL_OR_KEYWORD]
    defaults = [None] * (len(real.args) - len(real.defaults)) + real.defaults + real.kw_defaults
    for position, (argument, default) in enumerate(
        zip(real.args + real.kwonlyargs, defaults, strict=True)
    ):
        name = argument.arg
        if name not in ours:
            if inspect.Parameter.VAR_KEYWORD not in kinds:
                return f"lacks `{name}`"
            continue
        if position < len(real.args) and positional[position : position + 1] != [name]:
            return f"has `{name}` in another position"
        if default is not None and not same_default(ast.literal_eval(default), ours[name].default):
            return f"has `{name}={ours[name].default!r}`, not {ast.unparse(default)}"
    given = {it.arg for it in real.args + real.kwonlyargs}
    named = [it for it in ours.values() if it.kind not in (it.VAR_POSITIONAL, it.VAR_KEYWORD)]
    extra = [it.name for it in named if it.default is it.empty and it.name not in given]
    return f"also needs {extra}" if extra and not (real.vararg or real.kwarg) else None


def same_default(real, ours):
    if real is ...:
        return ours is not inspect.Parameter.empty
    return list(real) == list(ours) if {type(real), type(ours)} == {list, tuple} else real == ours


def our_parameters(release, origin, method):
    served = resolve(release, origin)
    function = getattr(served, method, None) if method else served
    if function is None:
        return None
    parameters = inspect.signature(function).parameters
    return dict(list(parameters.items())[bool(method) :])


def signature_gaps(generation, text=""):
    table, found, before = table_of(generation), {}, releases.installed()
    recorded = json.loads((HERE / "signatures" / f"v{generation}.json").read_text())
    for key, variants in recorded.items():
        module, _, path = key.partition(":")
        name, _, method = path.partition(".")
        origin = Origin(module, name)
        for real_text, spans in variants.items() if text in key.replace(":", ".") else ():
            for release in releases_in(spans):
                if not isinstance(table.serve(origin, release), LeftOut):
                    releases.select(release)
                    ours = our_parameters(release, origin, method)
                    if problem := "is missing" if ours is None else shortfall(real_text, ours):
                        found.setdefault(f"{module}.{path}", {}).setdefault(problem, []).append(
                            release.name
                        )
    releases.select(before)
    return {
        name: "; ".join(f"{problem} ({it[0]} to {it[-1]})" for problem, it in problems.items())
        for name, problems in found.items()
    }


def gaps(generation, text=""):
    missing = {name: it for name, it in names_without_entry(generation).items() if text in name}
    return missing | signature_gaps(generation, text)


if __name__ == "__main__":
    known = accepted(sys.argv[1])
    for name, gap in sorted(gaps(int(sys.argv[1]), *sys.argv[2:]).items()):
        if name not in known:
            print(f"{name}: {gap}")
