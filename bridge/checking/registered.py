"""The names that a project's own code may give to a config."""

import ast
from collections.abc import Sequence

from bridge.checking.catalog import is_catalysts
from bridge.checking.definitions import Definition
from bridge.checking.sources import Source, last_name

# Libraries that register components when they are imported.
_REGISTERING = {"catalyst", "mlcomp"}


class Registered:
    """It errs towards knowing a name. `may_have_more` says that a run may register yet others."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self.names: set[str] = set()
        self.may_have_more = False
        self._sources, self._adds_modules = sources, False
        self._methods: set[str] = set()
        for source in sources:
            self.names |= source.bound
            for _, name, local, _ in source.imports:
                if not is_catalysts(name):
                    self.names |= {local, name.rpartition(".")[2]}
                    self.may_have_more |= bool(_REGISTERING & {*name.split(".")})
            for node in source.nodes:
                if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
                    self.may_have_more |= "registry" in source.resolve(node.value).lower()
            members = (member for node in source.classes for member in node.body)
            self._methods |= {
                member.name for member in members if isinstance(member, ast.FunctionDef)
            }
            for call in source.calls:
                if "registry" in source.resolve(call.func).lower():
                    self._read_registration(source, call)

    def builds(self, kind: str) -> bool:
        """An experiment or runner with its own `get_model` may read that section as it likes."""
        return any(method.lstrip("_").startswith(f"get_{kind}") for method in self._methods)

    def plain_class(self, name: str) -> Definition | None:
        """The project's only class of that name."""
        classes = (Definition(source, node) for source in self._sources for node in source.classes)
        found = [definition for definition in classes if definition.node.name == name]
        return found[0] if len(found) == 1 else None

    def only_method(self, name: str) -> ast.FunctionDef | None:
        members = (one for source in self._sources for node in source.classes for one in node.body)
        match [member for member in members if getattr(member, "name", None) == name]:
            case [ast.FunctionDef(decorator_list=[]) as method]:
                return method
        return None

    def is_forgotten(self, name: str) -> bool:
        """Whether a class is defined, but nothing could have registered it."""
        found = self.plain_class(name)
        if not found or found.node.decorator_list or not found.is_as_written or self._adds_modules:
            return False
        words = {last_name(node) for source in self._sources for node in source.nodes}
        words |= {
            imported.rpartition(".")[2]
            for source in self._sources
            for _, imported, local, _ in source.imports
            if local != name
        }
        return not words & {name, "__subclasses__"} and "__init_subclass__" not in self._methods

    def _is_in_sight(self, source: Source, call: ast.Call) -> bool:
        """Whether it adds a module of the project's, whose names are among `names` already."""
        stems = {
            other.path.parent.name if other.path.stem == "__init__" else other.path.stem
            for other in self._sources
        }
        module = source.resolve(call.args[0]) if len(call.args) == 1 and not call.keywords else ""
        starred = (
            name.removesuffix(".*")
            for other in self._sources
            for _, name, local, _ in other.imports
            if local == "*"
        )
        return all(
            path.rpartition(".")[2] in stems and (path[0] == "." or path.split(".")[0] in stems)
            for path in (module, *starred)
        )

    def _read_registration(self, source: Source, call: ast.Call) -> None:
        if last_name(call.func) == "add_from_module" and self._is_in_sight(source, call):
            self._adds_modules = True
            return
        self.may_have_more |= last_name(call.func) in ("add_from_module", "late_add")
        for argument in call.args:
            self.names.add(last_name(argument))
            is_named = source.resolve(argument) or any(
                node.name == last_name(argument) for node in source.classes
            )
            self.may_have_more |= not is_named and not call.keywords
        for keyword in call.keywords:
            if keyword.arg == "name" and isinstance(keyword.value, ast.Constant):
                self.names.add(str(keyword.value.value))
            elif keyword.arg in ("name", None):
                self.may_have_more = True
            else:
                self.names.add(str(keyword.arg))
