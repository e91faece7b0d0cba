"""A call that the observed run did not make. Where only other arguments lead to it, it refuses."""

import re

import libcst as cst
from libcst import matchers

from bridge.migration.scripts.files import File

_OF_ARGUMENTS = re.compile(r"args|opts?|flags|FLAGS|sys|__name__")
_BY_OUTCOME = (cst.While, cst.Try, cst.IfExp, cst.BooleanOperation, cst.Lambda, cst.ClassDef)


def needs_other_arguments(file: File, node: cst.CSTNode, depth: int = 0) -> bool:
    """Otherwise a longer training might reach it, and would then be stopped after its work."""
    source, is_chosen = file.source, False
    for outer in source.ancestors(node):
        if isinstance(outer, _BY_OUTCOME):
            return False
        if isinstance(outer, cst.If):
            if not _asks_arguments(file, outer.test):
                return False
            is_chosen |= "__name__" not in source.code(outer.test)
        if isinstance(outer, cst.FunctionDef):
            uses = file.references(outer.name)
            chosen = (needs_other_arguments(file, use, depth + 1) for use in uses)
            return is_chosen or (bool(uses) and depth < 3 and all(chosen))
    return is_chosen


def _asks_arguments(file: File, test: cst.BaseExpression) -> bool:
    parents = file.source.parents
    names = matchers.findall(test, matchers.Name())
    roots = (name for name in names if getattr(parents[name], "attr", None) is not name)
    variables = [file.source.code(name) for name in roots if not file.is_literal(name)]
    return bool(variables) and all(map(_OF_ARGUMENTS.fullmatch, variables))
