"""Python and YAML text for the new project. The user's text goes in as literals alone."""

import ast
import json
import re
import string
from collections.abc import Collection, Mapping
from importlib import resources
from typing import Any

import yaml


def literal(value: Any) -> str:
    """The Python for a text, a number, or lists and tuples of them."""
    if isinstance(value, list | tuple):
        inner = ", ".join(map(literal, value))
        return f"[{inner}]" if isinstance(value, list) else f"({inner})"
    is_tame = isinstance(value, str) and value.isascii()
    return json.dumps(value) if is_tame else ascii(value)


def template(name: str) -> str:
    return (resources.files("bridge.migration.templates") / name).read_text(encoding="utf-8")


def render(name: str, values: Mapping[str, Any]) -> str:
    """Keep the lines whose `#if [not] NAME` holds, up to `#else` or `#end`; fill in `$NAME`."""
    holds: list[bool] = []
    lines = []
    for line in template(name).splitlines(keepends=True):
        if line.startswith("#if "):
            holds.append(bool(values[line.split()[-1]]) != line.startswith("#if not "))
        elif line.startswith(("#else", "#end")):
            last = holds.pop()
            holds += [not last] if line.startswith("#else") else []
        elif all(holds):
            lines.append(line)
    return string.Template("".join(lines)).substitute(values)


def with_definitions(source: str, wanted: Collection[str]) -> str:
    """A module cut down to these functions and classes, and the ones that they use."""
    defined = {it.name: it for it in ast.parse(source).body if hasattr(it, "name")}
    needed = [name for name in defined if name in wanted]
    for name in needed:  # grows meanwhile
        needed += [it for it in _names_in(defined[name]) if it in defined and it not in needed]
    lines = source.splitlines(keepends=True)
    for node in reversed([it for name, it in defined.items() if name not in needed]):
        first = min(it.lineno for it in (node, *getattr(node, "decorator_list", ())))
        del lines[first - 3 : node.end_lineno]  # with the two blank lines before it
    return without_unused_imports("".join(lines)) if needed else ""


def without_unused_imports(source: str) -> str:
    tree, lines = ast.parse(source), source.splitlines(keepends=True)
    used = _names_in(tree)
    for node in reversed([it for it in tree.body if isinstance(it, ast.Import | ast.ImportFrom)]):
        node.names = [it for it in node.names if (it.asname or it.name) in used]
        lines[node.lineno - 1 : node.end_lineno] = [ast.unparse(node) + "\n"] * bool(node.names)
    return re.sub(r"\n{4,}", "\n\n\n", "".join(lines))


def _names_in(tree: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def represent_items(self, items: Any) -> yaml.Node:
        is_flat = not any(isinstance(it, Mapping | list | tuple) for it in items)
        return self.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=is_flat)


_Dumper.add_multi_representer(dict, lambda dumper, it: dumper.represent_dict(it.items()))
_Dumper.add_representer(list, _Dumper.represent_items)
_Dumper.add_representer(tuple, _Dumper.represent_items)
# LightningCLI reads `1e-3` as a number, so the text `1e-3` needs quotes.
_Dumper.add_implicit_resolver(
    "tag:yaml.org,2002:float",
    re.compile(r"^[-+]?[0-9._]+[eE][-+]?[0-9]+$"),
    list("-+.0123456789"),
)


def to_yaml(data: Mapping[str, Any]) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)
