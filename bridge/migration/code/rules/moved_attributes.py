"""`nn.Linear` and `utils.imread`, where the module is Catalyst's, come from their new homes."""

import builtins
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import libcst as cst

from bridge.migration.code.editing import Edits
from bridge.migration.code.project import CopiedProject, Meaning, module_name
from bridge.migration.code.rules.moved_imports import Homes, import_as
from bridge.migration.code.scopes import Binding
from bridge.migration.code.served import needs_bridge
from bridge.migration.code.source import Source

_COME_WITH_TORCH = ("torch.nn", "torch.optim", "torch.optim.lr_scheduler")


class _Spelling(NamedTuple):
    """A way to write a home: `statement` binds the name `bound` to `path`."""

    bound: str
    path: str
    expression: str
    statement: str


def rewrite(project: CopiedProject, source: Source, homes: Homes) -> cst.Module:
    edits, scopes = Edits(source), project.scopes(source)
    chosen: dict[str, _Spelling] = {}
    for read, meanings in project.references(source):
        steps = [step for step in range(1, len(meanings)) if needs_bridge(meanings[step - 1])]
        found = ((step, home) for step in steps if (home := homes(str(meanings[step]))))
        step, home = next(found, (0, ""))
        if not home:
            continue
        roots = _bindings_of_module(project, source, read.names[0], read.nodes[0], meanings[0])
        if not roots:
            continue
        if home not in chosen:
            taken = {other.bound: other.path for other in chosen.values()}
            chosen[home] = next(
                spelling
                for spelling in _spellings(home)
                if taken.get(spelling.bound, spelling.path) == spelling.path
                and _is_free(project, source, spelling.bound, spelling.path)
            )
        bound, _, expression, statement = chosen[home]
        edits.replace_name(read.nodes[step], ".".join(read.names[: step + 1]), expression)
        if not any(
            scopes.is_certain(binding)
            and source.end(binding.statement) <= source.start(read.nodes[0])
            and (
                statement.startswith("from") or statement == f"import {binding.node.evaluated_name}"
            )
            for binding in scopes.reaching(bound, read.nodes[0])
        ):
            for root in roots:
                edits.insert(root.statement, statement)
    return edits.apply()


def _spellings(home: str) -> Iterator[_Spelling]:
    """The plainest first."""
    module, _, name = home.rpartition(".")
    top, last = module.partition(".")[0], module.rpartition(".")[2]
    if top != "torch":
        yield _Spelling(name, home, name, import_as(home, name))
        if last != module:
            yield _Spelling(last, module, f"{last}.{name}", import_as(module, last))
    yield _Spelling(top, top, home, f"import {top if module in _COME_WITH_TORCH else module}")
    for underscores in itertools.count():
        alias = home.replace(".", "_") + "_" * underscores
        yield _Spelling(alias, home, alias, import_as(home, alias))


def _bindings_of_module(
    project: CopiedProject, source: Source, name: str, at: cst.CSTNode, meaning: Meaning
) -> list[Binding]:
    """None if some branch gives the name another value. A fallback for an error never runs."""
    scopes, roots = project.scopes(source), []
    for binding in scopes.reaching(name, at):
        bound = project.bound_meaning(source, binding)
        is_later_variable = bound is None and scopes.is_certain(binding)
        if bound == meaning:
            roots.append(binding)
        elif not (is_later_variable or source.enclosing(binding.node, cst.ExceptHandler, cst.Try)):
            return []
    return roots


def _is_free(project: CopiedProject, source: Source, name: str, path: str) -> bool:
    """A file that takes all names of an own module would get the new one too."""
    takers = [
        other
        for other in project.involved
        if other is source
        or any(
            isinstance(project.origin(other, other.parents[star]), Path)
            for star in other.find(cst.ImportStar)
        )
    ]
    return not hasattr(builtins, name) and all(
        _imported_path(binding) == path
        for other in takers
        for binding in project.scopes(other).bindings
        if binding.name == name
    )


def _imported_path(binding: Binding) -> str | None:
    if not binding.is_import or binding.is_starred:
        return None
    statement, name = binding.statement, binding.node.evaluated_name
    if isinstance(statement, cst.Import):
        return name if binding.node.asname else binding.name
    return f"{'.' * len(statement.relative)}{module_name(statement)}.{name}"
