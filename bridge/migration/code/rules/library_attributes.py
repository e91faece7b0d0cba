"""`nn.Linear`, where `nn` is Catalyst's, becomes `torch.nn.Linear`."""

import ast
from collections.abc import Iterator

from bridge.migration.code import served
from bridge.migration.code.project import CopiedProject
from bridge.migration.code.removal import separator
from bridge.migration.code.source import Edit, Source

_COME_WITH_TORCH = ("torch.nn", "torch.optim", "torch.optim.lr_scheduler")


def edits(project: CopiedProject, source: Source) -> Iterator[Edit]:
    scopes = project.scopes(source)
    for node in source.nodes:
        if not (isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load)):
            continue
        path = project.meaning(source, node)
        if not (isinstance(path, str) and served.is_catalyst(path)):
            continue
        if path != served.definition(path) or not (home := served.library_home(path)):
            continue
        library = home[0].partition(".")[0]
        module = library if home[0] in _COME_WITH_TORCH else home[0]
        taken = scopes.reaching(library, node)
        first = next(it for it in ast.walk(node) if isinstance(it, ast.Name))
        statement = scopes.reaching(first.id, first)[0].statement
        if not isinstance(statement, ast.Import | ast.ImportFrom) or any(
            project.bound_meaning(source, it) != library for it in taken
        ):
            continue
        yield source.replace(node, ".".join(home))
        if module != library or not any(source.end(it.node) < source.start(node) for it in taken):
            at = source.start(statement)
            yield Edit(at, at, f"import {module}{separator(source, statement)}")
