"""What a script asks of `runner.callbacks` between and after its trainings."""

import ast
from collections.abc import Iterable

import libcst as cst

from bridge.migration.observing.lookups import Lookup, lookup_of
from bridge.migration.scripts.files import File
from bridge.migration.scripts.runners import Runners, is_in_event


def lookups_outside(files: Iterable[File], runners: Runners) -> dict[Lookup, str]:
    """Each with its place."""
    found = {}
    for file in files:
        source = file.source
        for node in source.find(cst.Attribute):
            is_of_runner = node.attr.value == "callbacks" and runners.is_runner(file, node.value)
            if is_of_runner and not is_in_event(file, node):
                line, text = source.start(node)[0], ast.unparse(ast.parse(file.inline(node)))
                for twin in ast.walk(source.tree):
                    is_here = isinstance(twin, ast.Attribute) and twin.lineno == line
                    if is_here and ast.unparse(twin) == text:
                        found[lookup_of(twin, source.tree)] = file.place(node)
    return found
