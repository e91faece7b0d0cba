"""Python and YAML text for the new project. The user's text goes in as literals alone."""

import ast
import json
import re
import symtable
from collections.abc import Collection, Mapping
from importlib import resources
from typing import Any

import jinja2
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


_TEMPLATES = jinja2.Environment(
    loader=jinja2.FunctionLoader(template),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)


def render(name: str, values: Mapping[str, Any]) -> str:
    return _TEMPLATES.get_template(name).render(values)


def with_definitions(source: str, wanted: Collection[str]) -> str:
    """A module cut down to these functions and classes, and the ones that they use."""
    defined = {node.name: node for node in ast.parse(source).body if hasattr(node, "name")}
    needed = [name for name in defined if name in wanted]
    for name in needed:  # grows meanwhile
        needed += [
            used for used in _names_in(defined[name]) if used in defined and used not in needed
        ]
    lines = source.splitlines(keepends=True)
    for node in reversed(
        [definition for name, definition in defined.items() if name not in needed]
    ):
        first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
        del lines[first - 3 : node.end_lineno]  # with the two blank lines before it
    return without_unused_imports("".join(lines)) if needed else ""


def without_unused_imports(source: str) -> str:
    tree, lines = ast.parse(source), source.splitlines(keepends=True)
    used = _globals_in(symtable.symtable(source, "generated", "exec"))
    for node in reversed(
        [statement for statement in tree.body if isinstance(statement, ast.Import | ast.ImportFrom)]
    ):
        node.names = [alias for alias in node.names if (alias.asname or alias.name) in used]
        lines[node.lineno - 1 : node.end_lineno] = [ast.unparse(node) + "\n"] * bool(node.names)
    return re.sub(r"\n{4,}", "\n\n\n", "".join(lines))


def _globals_in(scope: symtable.SymbolTable) -> set[str]:
    """An argument that is named like an import does not use it."""
    read = (symbol for symbol in scope.get_symbols() if symbol.is_referenced())
    is_function = isinstance(scope, symtable.Function)
    names = {symbol.get_name() for symbol in read if symbol.is_global() or not is_function}
    return names.union(*map(_globals_in, scope.get_children()))


def _names_in(tree: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def represent_items(self, items: Any) -> yaml.Node:
        is_flat = not any(isinstance(item, Mapping | list | tuple) for item in items)
        return self.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=is_flat)


_Dumper.add_multi_representer(dict, lambda dumper, mapping: dumper.represent_dict(mapping.items()))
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
