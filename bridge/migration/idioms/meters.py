"""The meters by which a runner of 21.x or 22.x averages its batch metrics, as Lightning does."""

import ast
import re
from typing import Any

from bridge.migration.generating.rewritten import UnfitError
from bridge.migration.idioms import syntax
from bridge.migration.idioms.reading import OwnClass

HOOKS = ("on_loader_start", "on_loader_end")
_METER = r"(\w+\.)*Additive(Value)?Metric\((compute_on_call=(True|False))?\)"
_UNKNOWN = "its loader hooks do more than average batch metrics"


class Meters:
    """`self.meters`, or whatever the dict of them is called."""

    def __init__(self, own: OwnClass) -> None:
        self._own, self.attribute = own, ""
        self.names: list[str] = []
        if not own.methods.keys() & set(HOOKS):
            return
        if own.layout.style != "shared_batch" or not own.methods.keys() >= set(HOOKS):
            raise UnfitError(_UNKNOWN)
        self._read_start()
        ending = self._without_base("on_loader_end")
        published = r"self\.loader_metrics\[KEY\] = METER\.compute\(\)\[0\]"
        names = [self._names_in(one, published) for one in ending]
        if not all(names) or {name for found in names for name in found} != set(self.names):
            raise UnfitError(_UNKNOWN)

    def _without_base(self, hook: str) -> list[Any]:
        body = [syntax.tree_of(one) for one in syntax.split_docstring(self._own.methods[hook])[1]]
        calling = re.compile(rf"super\([\w, ]*\)\.{hook}\(\w+\)")
        rest = [one for one in body if not calling.fullmatch(ast.unparse(one))]
        if len(rest) != len(body) - 1:
            raise UnfitError(f"`{hook}` does not call its base's")
        return rest

    def _read_start(self) -> None:
        match self._without_base("on_loader_start"):
            case [ast.Assign(targets=[ast.Attribute(ast.Name("self"), name)], value=value)]:
                self.attribute = name
            case _:
                raise UnfitError(_UNKNOWN)
        made: list[Any] = [value]
        match value:
            case ast.DictComp(key=ast.Name(key), generators=[loop]) if not loop.ifs:
                self.names = _texts(loop.iter) if ast.unparse(loop.target) == key else []
                made = [value.value]
            case ast.Dict():
                self.names, made = _texts(ast.List(list(filter(None, value.keys)))), value.values
        are_meters = all(re.fullmatch(_METER, ast.unparse(one)) for one in made)
        known = {node.name for node in self._own.file_tree.body if isinstance(node, ast.ClassDef)}
        if not (self.names and are_meters) or any(name.startswith("Additive") for name in known):
            raise UnfitError(_UNKNOWN)

    def _names_in(self, statement: Any, pattern: str) -> list[str]:
        """The meters for which the statement, or each turn of it, is spelled as this pattern."""
        held, names = f"self.{self.attribute}", self.names
        if not isinstance(statement, ast.For):
            turns = [(name, repr(name), f"{held}[{name!r}]") for name in names]
        elif len(statement.body) > 1 or statement.orelse:
            return []
        else:
            source, target = ast.unparse(statement.iter), ast.unparse(statement.target)
            key, meter = target, f"{held}[{target}]"
            if source == f"{held}.items()" and (pair := re.fullmatch(r"\((\w+), (\w+)\)", target)):
                key, meter = pair.groups()
            elif source not in (held, f"{held}.keys()"):
                names = _texts(statement.iter)
            turns, statement = [(name, key, meter) for name in names], statement.body[0]

        def fits(key: str, meter: str) -> bool:
            spelled = pattern.replace("KEY", "{0}").replace("METER", "{1}")
            spelled = spelled.format(re.escape(key), re.escape(meter))
            return bool(re.fullmatch(spelled, ast.unparse(statement)))

        return [name for name, key, meter in turns if fits(key, meter)]

    def taken_out(self, body: list[Any]) -> list[Any]:
        """The statements of `handle_batch` without those that feed the meters."""
        feeding = r"METER\.update\(self\.batch_metrics\[KEY\]\.item\(\), self\.batch_size\)"
        fed = [self._names_in(syntax.tree_of(one), feeding) if self.names else [] for one in body]
        if sorted(name for names in fed for name in names) != sorted(self.names):
            raise UnfitError("its meters are given more than each batch's metrics")
        first = next((index for index, names in enumerate(fed) if names), len(body))
        pairs = list(zip(body, fed, strict=True))
        if any("batch_metrics" in syntax.text_of(one) for one, names in pairs[first:] if not names):
            raise UnfitError("it uses its batch metrics after its meters have them")
        return [one for one, names in pairs if not names]


def _texts(node: Any) -> list[str]:
    items = node.elts if isinstance(node, ast.List | ast.Tuple) else []
    values = [getattr(one, "value", None) for one in items]
    return values if all(isinstance(value, str) for value in values) else []  # type: ignore[return-value]
